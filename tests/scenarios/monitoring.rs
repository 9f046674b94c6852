//! Metrics, readiness, logs as JSON, and the audit trail.

use serde_json::{Value, json};
use testkit::cable::{Cable, Link};
use testkit::forge::Role;
use testkit::github::CALLS_LEFT;
use testkit::slack::{self, Member};
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(
    metrics_count_runs_incidents_and_what_waits,
    without_its_database_or_while_stopping_a_server_is_not_ready,
    json_logs_carry_the_pull_and_the_run,
    the_audit_trail_is_printed_beside_the_server,
);

async fn until_metric(world: &World, name: &str, is_wanted: impl Fn(f64) -> bool) {
    let value = async || {
        let (_, text) = get(world, "/metrics").await;
        text.lines().find_map(|line| {
            line.strip_prefix(&format!("planwire_{name} "))?
                .parse()
                .ok()
        })
    };
    until(name, async || {
        value().await.filter(|value| is_wanted(*value))
    })
    .await;
}

async fn metrics_count_runs_incidents_and_what_waits(world: &mut World) {
    begin_with(world, &["app", "db"], &[]).await;
    let files = [
        ("app/main.tf", traced(world, "app")),
        ("db/main.tf", running("db", "exit 1")),
    ];
    land(
        world,
        "Half",
        &files.each_ref().map(|(path, text)| (*path, text.as_str())),
        "failure",
    )
    .await;
    let (_, text) = get(world, "/metrics").await;
    for line in [
        r#"planwire_run_seconds_count{kind="plan",outcome="success"} 4"#,
        r#"planwire_run_seconds_count{kind="plan",outcome="failure"} 0"#,
        r#"planwire_run_seconds_count{kind="apply",outcome="success"} 1"#,
        r#"planwire_run_seconds_count{kind="apply",outcome="failure"} 1"#,
        r#"planwire_undelivered_messages{state="waiting"} 0"#,
        r#"planwire_queue_age_seconds{queue="apply"} 0"#,
        "planwire_open_incidents 1",
        &format!(r#"planwire_rate_limit_remaining{{forge="github"}} {CALLS_LEFT}"#),
    ] {
        assert!(text.lines().any(|own| own == line), "no {line} in:\n{text}");
    }
    assert!(!text.contains("acme"));

    // Three applies, and two workers.
    world.slack.set_down(true);
    let stuck = |name: &str| {
        (
            format!("{name}/main.tf"),
            backend(world, name) + &slow(world, name),
        )
    };
    let pull = world
        .open_pull("Slow", &borrowed(&["a", "b", "c"].map(stuck)))
        .await;
    world.until_status(&pull.head, PLAN, "success").await;
    until_metric(world, r#"undelivered_messages{state="waiting"}"#, |count| {
        count >= 2.0
    })
    .await;
    until_metric(world, "failing_jobs", |count| count >= 1.0).await;
    world.slack.set_down(false);
    world.merge(&pull, "merge").await;
    until_metric(world, r#"queue_age_seconds{queue="apply"}"#, |age| {
        age >= 1.0
    })
    .await;
    until_metric(world, r#"queue_jobs{queue="apply"}"#, |count| count == 1.0).await;
    release(world);
    until_metric(
        world,
        r#"run_seconds_count{kind="apply",outcome="success"}"#,
        |count| count == 4.0,
    )
    .await;
}

async fn without_its_database_or_while_stopping_a_server_is_not_ready(world: &mut World) {
    let database = testkit::postgres::new_database().await;
    let cable = Cable::to(&database, &world.tripwire).await;
    world.setup.database_url = Some(cable.url.clone());
    world.forgives_errors = true;
    begin_with(world, &["app"], &[]).await;
    world.setup.database_url = Some(database);
    let until_readiness_is = async |status: u16, text: &str| {
        until(text, async || {
            Some(get(world, "/readyz").await).filter(|it| it.0 == status && it.1.contains(text))
        })
        .await;
    };
    until_readiness_is(200, "ok").await;
    until_metric(world, r#"queue_age_seconds{queue="plan"}"#, |age| {
        age == 0.0
    })
    .await;

    cable.set(Link::Cut);
    until_readiness_is(503, "database").await;
    until_metric(world, "database_up", |is_up| is_up == 0.0).await;
    assert_eq!(get(world, "/healthz").await.0, 200);
    cable.set(Link::Whole);
    until_readiness_is(200, "ok").await;

    start_slow_apply(world).await;
    world.planwire.as_ref().unwrap().terminate();
    until_readiness_is(503, "stopping").await;
    release(world);
}

async fn json_logs_carry_the_pull_and_the_run(world: &mut World) {
    world.setup.variables = vec![("PLANWIRE_LOG_FORMAT".into(), "json".into())];
    begin_with(world, &["app"], &[]).await;
    land(
        world,
        "First",
        &[("app/main.tf", &traced(world, "app"))],
        "success",
    )
    .await;
    let lines: Vec<Value> = world
        .log()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    for (message, table) in [
        ("planned", "runs"),
        ("applying", "rollouts"),
        ("applied", "rollouts"),
    ] {
        let span = &lines
            .iter()
            .find(|line| line["message"] == message)
            .unwrap()["span"];
        let run = world.text(&format!("id FROM {table}")).await;
        assert_eq!(
            [&span["repo"], &span["pull"], &span["run"]],
            [&json!("github:acme/infra"), &json!(1), &json!(run)]
        );
    }

    land(
        world,
        "Second",
        &[("app/more.tf", &running("fails", "exit 1"))],
        "failure",
    )
    .await;
    let failed: Value =
        serde_json::from_str(&until_logged(world, r#""message":"failed""#).await).unwrap();
    assert_eq!(
        [&failed["level"], &failed["error"]],
        ["WARN", "Error: local-exec provisioner error"]
    );
    let second_server = beside(world, &["serve"]).await;
    let refusal: Value =
        serde_json::from_str(second_server.stderr.lines().last().unwrap()).unwrap();
    assert_eq!(
        (second_server.status, &refusal["message"]),
        (2, &json!("cannot serve"))
    );
}

async fn the_audit_trail_is_printed_beside_the_server(world: &mut World) {
    world.write_configuration();
    assert_has(
        &beside(world, &["audit"]).await.stderr,
        &["there is no database yet"],
    );
    begin_talking(world, "", &["app"], &[]).await;
    let pull = planned_pull(world, "First", &[("app/main.tf", &traced(world, "app"))]).await;
    slash(
        world,
        Member::Reviewer,
        &format!("lock $ -p app --reason {}", slack::TOKEN),
    )
    .await
    .done("locked");
    comment(world, Role::Stranger, &pull, "unlock")
        .await
        .refused("no_access");
    let trail = async |args: &[&str]| {
        let ran = beside(world, &[&["audit"], args].concat()).await;
        assert!(
            ran.status == 0 && !ran.stdout.contains(slack::TOKEN),
            "{}{}",
            ran.stdout,
            ran.stderr
        );
        ran.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect::<Vec<Value>>()
    };
    let brief = |line: &Value| {
        json!(
            [
                "way",
                "slack_user",
                "login",
                "verb",
                "repo",
                "pull",
                "outcome"
            ]
            .map(|key| &line[key])
        )
    };
    let all = trail(&["--since", "1h"]).await;
    let expected = [
        json!([
            "slash",
            "U0REVIEWER",
            "reviewer",
            "lock",
            "acme/infra",
            null,
            "done"
        ]),
        json!([
            "comment",
            null,
            "stranger",
            "unlock",
            "acme/infra",
            1,
            "refused"
        ]),
    ];
    assert_eq!(all.iter().map(brief).collect::<Vec<_>>(), expected);
    assert_eq!(
        trail(&["--since", all[1]["received_at"].as_str().unwrap()]).await,
        all[1..]
    );
    assert!(trail(&["--repo", "acme/other"]).await.is_empty());

    // Several pages of it, all from one moment.
    let copies = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 600)
                  INSERT INTO audit (id, delivery_id, asker, request, received_at, finished_at)
                  SELECT id || i, id || i, asker, request, 1, 2 FROM audit, n";
    world.execute(copies).await;
    assert_eq!(trail(&[]).await.len(), 1_202);
}
