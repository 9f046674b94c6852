//! `[[notify]]`: pages in PagerDuty, and signed webhooks.

use serde_json::{Value, json};
use testkit::endpoints::{Endpoints, OTHER_ROUTING_KEY, ROUTING_KEY};
use testkit::slack::Member;
use testkit::until;
use testkit::world::World;

use crate::drift::let_an_hour_pass;
use crate::support::*;
use crate::talk::*;

on_github!(
    an_incident_is_triggered_acknowledged_and_resolved_under_one_key,
    events_wait_in_order_for_a_receiver_and_hold_up_nothing_else,
    an_acknowledgement_does_not_silence_the_page_of_another_team,
    drift_is_an_event_and_pages_only_where_that_is_asked_for,
    a_rewritten_branch_pages_every_team_and_can_be_acknowledged,
);

fn types(webhooks: &[Value]) -> Vec<&str> {
    webhooks
        .iter()
        .map(|it| it["type"].as_str().unwrap())
        .collect()
}

async fn an_incident_is_triggered_acknowledged_and_resolved_under_one_key(world: &mut World) {
    let endpoints = Endpoints::start().await;
    world.setup.database_url = Some(testkit::postgres::new_database().await);
    world.setup.top = "public_url = 'https://planwire.example'".into();
    world.setup.tables = endpoints
        .pagerduty(ROUTING_KEY, "repos = ['ACME/*']\nprojects = ['prod/**']")
        + &endpoints.pagerduty(OTHER_ROUTING_KEY, "projects = ['dev/**']")
        + &endpoints.webhook("");
    let secret = "apply_env.'**' = { CLOUD_TOKEN = 'hunter2-hunter2' }";
    begin_talking(world, secret, &["prod/db", "dev/db"], &[]).await;
    let quota = world.path("quota");
    let code = running(
        "db",
        &format!("test -e {quota} || {{ echo no quota for $CLOUD_TOKEN; exit 1; }}"),
    );
    let title = format!("Grow, with {ROUTING_KEY}");
    let (pull, _) = land(world, &title, &[("prod/db/main.tf", &code)], "failure").await;

    slash(world, Member::Reviewer, "apply $#1").await;
    world.settle().await;
    slash(world, Member::Reviewer, "acknowledge $")
        .await
        .done("acknowledged");
    std::fs::write(quota, "").unwrap();
    slash(world, Member::Reviewer, "apply $#1").await;
    world.settle().await;

    let [alert] = &endpoints.alerts()[..] else {
        panic!("{:#?}", endpoints.alerts())
    };
    assert_eq!(alert.routing_key, ROUTING_KEY);
    assert_eq!(
        alert.actions,
        ["trigger", "trigger", "acknowledge", "resolve"]
    );
    let payload = &alert.trigger["payload"];
    assert_eq!(
        [
            &payload["summary"],
            &payload["severity"],
            &payload["source"]
        ],
        [
            "Apply failed in acme/infra#1: prod/db",
            "error",
            "acme/infra"
        ]
    );
    assert_has(
        &payload["custom_details"]["projects"][0]["error"].to_string(),
        &["no quota for"],
    );
    assert_has(
        &alert.trigger["links"].to_string(),
        &["https://planwire.example/runs/apply/", "/pull/1"],
    );

    let webhooks = endpoints.webhooks();
    let expected = [
        "apply.finished",
        "incident.opened",
        "apply.finished",
        "incident.recurred",
        "incident.acknowledged",
        "apply.finished",
        "incident.resolved",
    ];
    assert_eq!(types(&webhooks), expected);
    let applied = &webhooks[5]["data"];
    assert_eq!(
        json!([
            webhooks[0]["data"]["result"],
            applied["result"],
            applied["pull"],
            applied["asker"],
            applied["changed"]
        ]),
        json!([
            "failed",
            "applied",
            pull.number,
            "reviewer",
            ["terraform_data.db"]
        ])
    );
    assert_eq!(webhooks[4]["data"]["acknowledged_by"], "reviewer");
    assert!(webhooks[6]["data"]["closed_at"].is_string());

    let sent = format!("{payload} {} {webhooks:?}", alert.trigger["links"]);
    assert!(
        !sent.contains("hunter2") && !sent.contains(ROUTING_KEY),
        "{sent}"
    );
    assert_eq!(
        world
            .count(&format!("messages WHERE body LIKE '%{ROUTING_KEY}%'"))
            .await,
        0
    );
    assert_eq!(endpoints.complaints(), [""; 0]);
}

async fn events_wait_in_order_for_a_receiver_and_hold_up_nothing_else(world: &mut World) {
    let endpoints = Endpoints::start().await;
    world.setup.tables = endpoints.webhook("") + &endpoints.pagerduty(ROUTING_KEY, "");
    begin_with(world, &["app", "db"], &[]).await;
    let good = planned_pull(world, "Good", &[("app/main.tf", &traced(world, "app"))]).await;
    let bad = planned_pull(world, "Bad", &[("db/main.tf", &running("db", "exit 1"))]).await;

    endpoints.set_hanging(true);
    for (pull, state) in [(&good, "success"), (&bad, "failure")] {
        let commit = world.merge(pull, "merge").await;
        world.until_status(&commit, APPLY, state).await;
    }
    until("the page", async || endpoints.alerts().pop()).await;
    assert!(!endpoints.tries().is_empty() && endpoints.webhooks().is_empty());

    world.stop();
    endpoints.fail_with(&[500, 429, 307]);
    endpoints.set_hanging(false);
    world.start().await;
    world.settle().await;
    let webhooks = endpoints.webhooks();
    assert_eq!(
        types(&webhooks),
        ["apply.finished", "apply.finished", "incident.opened"]
    );
    assert_eq!(
        [
            &webhooks[0]["data"]["project"],
            &webhooks[1]["data"]["project"]
        ],
        ["app", "db"]
    );
    let tries = endpoints.tries();
    assert!(tries[..4].iter().all(|id| *id == tries[0]), "{tries:?}");
    assert_eq!(endpoints.complaints(), [""; 0]);
}

async fn drift_is_an_event_and_pages_only_where_that_is_asked_for(world: &mut World) {
    let endpoints = Endpoints::start().await;
    world.setup.tables = endpoints.pagerduty(ROUTING_KEY, "")
        + &endpoints.pagerduty(OTHER_ROUTING_KEY, "events = ['drift']")
        + &endpoints.webhook("events = ['drift']");
    begin_talking(world, "drift_every = '1h'", &["app"], &[]).await;
    land(
        world,
        "First",
        &[("app/main.tf", &traced(world, "app"))],
        "success",
    )
    .await;
    std::fs::rename(world.path("state/app"), world.path("aside")).unwrap();
    let_an_hour_pass(world).await;
    std::fs::rename(world.path("aside"), world.path("state/app")).unwrap();
    let_an_hour_pass(world).await;

    let webhooks = endpoints.webhooks();
    assert_eq!(types(&webhooks), ["drift.opened", "drift.resolved"]);
    assert_eq!(webhooks[0]["data"]["projects"][0]["totals"]["add"], 1);
    assert_eq!(webhooks[1]["data"]["drifted"], "app");
    let [alert] = &endpoints.alerts()[..] else {
        panic!("{:#?}", endpoints.alerts())
    };
    assert_eq!(alert.routing_key, OTHER_ROUTING_KEY);
    assert_eq!(alert.actions, ["trigger", "resolve"]);
    assert_eq!(alert.trigger["payload"]["severity"], "warning");
    assert_eq!(endpoints.complaints(), [""; 0]);
}

async fn a_rewritten_branch_pages_every_team_and_can_be_acknowledged(world: &mut World) {
    let endpoints = Endpoints::start().await;
    world.setup.tables = endpoints.pagerduty(ROUTING_KEY, "projects = ['prod/**']")
        + &endpoints.pagerduty(OTHER_ROUTING_KEY, "repos = ['other/*']");
    begin_talking(world, "", &["app"], &[]).await;
    world
        .clone
        .run(&["commit", "--quiet", "--amend", "--message", "Again"])
        .await;
    world
        .clone
        .run(&["push", "--quiet", "--force", "origin", "HEAD:main"])
        .await;
    until("the page", async || endpoints.alerts().pop()).await;
    slash(world, Member::Reviewer, "acknowledge $")
        .await
        .done("acknowledged");
    slash(world, Member::Reviewer, "resolve $ --reason Meant")
        .await
        .done("tip_confirmed");
    let [alert] = &endpoints.alerts()[..] else {
        panic!("{:#?}", endpoints.alerts())
    };
    assert_eq!(alert.actions, ["trigger", "acknowledge", "resolve"]);
    assert_eq!(
        alert.trigger["payload"]["summary"],
        "Applies are paused, as main was rewritten in acme/infra"
    );
}

async fn an_acknowledgement_does_not_silence_the_page_of_another_team(world: &mut World) {
    let endpoints = Endpoints::start().await;
    world.setup.tables = endpoints.pagerduty(ROUTING_KEY, "projects = ['prod']");
    begin_talking(world, "", &["dev", "prod"], &[]).await;
    let quota = world.path("quota");
    let dev = running("it", &format!("test -e {quota}"));
    let files = [
        (
            "planwire.yaml",
            "projects: [{dir: prod, depends_on: [dev]}]",
        ),
        ("dev/main.tf", &dev),
        ("prod/main.tf", &running("it", "false")),
    ];
    land(world, "Both", &files, "failure").await;
    assert_eq!(endpoints.alerts().len(), 0);

    slash(world, Member::Reviewer, "acknowledge $")
        .await
        .done("acknowledged");
    std::fs::write(quota, "").unwrap();
    slash(world, Member::Reviewer, "apply $#1").await;
    world.settle().await;
    assert_eq!(endpoints.alerts()[0].actions, ["trigger"]);
}
