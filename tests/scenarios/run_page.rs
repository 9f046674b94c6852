//! The page of a run, and the links to it.

use serde_json::json;
use testkit::browser::Browser;
use testkit::forge::Role;
use testkit::slack::Member;
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_each_forge!(no_link_is_posted_on_a_public_repository);
on_github!(
    a_browser_follows_a_plan_and_its_apply,
    a_link_opens_only_its_own_page_and_only_for_a_time,
    a_link_shows_no_more_than_the_place_where_it_is_posted,
    every_attempt_keeps_its_error,
    a_plan_says_when_it_was_replaced_or_closed_and_why_it_cannot_be_applied,
    a_page_follows_a_run_that_has_yet_to_start,
);

const PUBLIC_URL: &str = "https://planwire.example/base";

fn publish(world: &mut World) {
    world.setup.top += &format!("\npublic_url = {PUBLIC_URL:?}");
}

/// Of the first link to a run in a message or a status.
#[track_caller]
fn path_in(text: &str) -> String {
    let (_, rest) = text
        .split_once(PUBLIC_URL)
        .unwrap_or_else(|| panic!("no link in {text}"));
    rest.split('|').next().unwrap().replace("&amp;", "&")
}

async fn a_browser_follows_a_plan_and_its_apply(world: &mut World) {
    publish(world);
    // The plan waits after its work, as a slow provider would make it.
    let wait = wait_for_release(world);
    wrap_engine(
        world,
        &format!(
            "$engine \"$@\"; code=$?; if [[ $1 = plan && -e stall ]]; then {wait}; fi; exit $code"
        ),
    );
    world.setup.database_url = Some(testkit::postgres::new_database().await);
    world.setup.repo = "plan_env.'**' = { TF_VAR_token = 'hunter2-hunter2' }".into();
    let order = "projects:\n  - dir: app\n    depends_on: [network]\n";
    begin_with(world, &["app", "network"], &[("planwire.yaml", order)]).await;
    land(
        world,
        "Old",
        &[("network/main.tf", &traced(world, "old"))],
        "success",
    )
    .await;
    let server = world.replica("b").await;
    let browser = Browser::start().await;
    let evaluate = async |expression: &str| browser.evaluate(expression).await.unwrap();

    let markup = "</pre><img src=x onerror=alert(1)>";
    let network = format!(
        "variable \"token\" {{}}\nresource \"terraform_data\" \"new\" {{\n  input = {markup:?}\n}}\n"
    );
    let talker = running(
        "talker",
        &format!("echo said $TF_VAR_token; rm {}", world.path("released")),
    );
    let app = talker
        + &slow(world, "slow").replacen("{\n", "{\n  depends_on = [terraform_data.talker]\n", 1);
    let files = [
        ("network/main.tf", network.as_str()),
        ("network/stall", ""),
        ("app/main.tf", &app),
    ];
    let pull = world.open_pull(&format!("New {markup}"), &files).await;
    let link = until("a link", async || {
        world.forge.statuses(&pull.head, PLAN).await.pop()
    })
    .await
    .url;
    browser
        .open(&format!("{}{}", server.url, path_in(&link)))
        .await;
    assert_has(
        &browser
            .until_shown("terraform_data.old: Refreshing state...")
            .await,
        &["Planning", "network"],
    );

    release(world);
    let text = browser.until_shown("Plan of").await;
    assert_has(
        &text,
        &[markup, "3 to add, 1 to destroy", "network", markup, "app"],
    );
    assert_eq!(
        evaluate("document.querySelectorAll('img, script, meta[http-equiv]').length").await,
        0
    );
    let colours = "['.diff', '.diff .add', '.diff .destroy'].map(it => getComputedStyle(document.querySelector(it)).color)";
    assert_eq!(evaluate(&format!("new Set({colours}).size")).await, 3);
    let boxes =
        "[...document.querySelectorAll('svg a')].sort((a, b) => a.getBBox().x - b.getBBox().x)";
    assert_eq!(
        evaluate(&format!("{boxes}.map(it => it.lastChild.textContent)")).await,
        json!(["network", "app"])
    );
    assert_eq!(
        evaluate("document.querySelectorAll('svg path').length").await,
        1
    );

    expect(world, &pull.head, PLAN, "success").await;
    let commit = world.merge(&pull, "merge").await;
    let link = until("a link", async || {
        world.forge.statuses(&commit, APPLY).await.pop()
    })
    .await
    .url;
    browser
        .open(&format!("{}{}", server.url, path_in(&link)))
        .await;
    let text = browser
        .until_shown("terraform_data.slow: Provisioning")
        .await;
    assert_has(
        &text,
        &[
            "Applying",
            "terraform_data.old: Destruction complete",
            "terraform_data.talker: Creation complete",
        ],
    );
    assert!(
        !text.contains("hunter2") && !text.contains("[id="),
        "{text}"
    );
    until_journal_is(world, &["old", "slow"]).await;
    release(world);
    assert_has(
        &browser.until_shown("✅ Applied").await,
        &["2 of 2 projects done", "Apply complete! Resources: 2 added"],
    );
}

async fn a_link_opens_only_its_own_page_and_only_for_a_time(world: &mut World) {
    publish(world);
    begin_talking(world, "", &["app"], &[]).await;
    let (pull, commit) = land(
        world,
        "Broken",
        &[("app/main.tf", &running("app", "echo no quota; exit 1"))],
        "failure",
    )
    .await;
    let thread = world.thread(&pull);
    let [root, plan, result] =
        [&thread[0], &thread[1], thread.last().unwrap()].map(|message| path_in(&message.text));
    assert_eq!([&root, &path_in(&world.alerts()[0].text)], [&result; 2]);
    assert_has(
        &get(world, &plan).await.1,
        &["Plan of", "terraform_data.app"],
    );
    assert_has(&get(world, &result).await.1, &["Apply failed", "no quota"]);
    let in_status = path_in(&world.outcome(&commit, APPLY).await.url);
    assert_has(
        &get(world, &in_status).await.1,
        &[
            "Apply failed",
            "no quota",
            "terraform_data.app: Creating...",
        ],
    );

    let (page, pass) = plan.split_once('?').unwrap();
    let (other_page, _) = result.split_once('?').unwrap();
    for forged in [
        page.to_owned(),
        format!("{other_page}?{pass}"),
        plan.replace("expires=", "expires=1"),
        format!("{plan}0"),
    ] {
        let (status, text) = get(world, &forged).await;
        assert!(
            status == 403 && !text.contains("Broken"),
            "{forged}: {text}"
        );
    }

    world.setup.top += "\nlink_lifetime = '1s'";
    world.restart_and_settle().await;
    let fresh = path_in(
        &slash(world, Member::Stranger, "status $#1")
            .await
            .answered(),
    );
    assert_ne!(fresh, result);
    let (_, text) = until("the link to expire", async || {
        Some(get(world, &fresh).await).filter(|it| it.0 == 410)
    })
    .await;
    assert!(text.contains("expired") && !text.contains("Broken"));
}

async fn a_link_shows_no_more_than_the_place_where_it_is_posted(world: &mut World) {
    publish(world);
    begin_talking(world, "", &["app"], &[]).await;
    let code = traced(world, "app").replacen("{\n", "{\n  input = \"the-value\"\n", 1);
    let (pull, _) = land(world, "Add", &[("app/main.tf", &code)], "success").await;
    let in_channel = Vec::from_iter(
        world
            .thread(&pull)
            .iter()
            .map(|message| path_in(&message.text)),
    );
    let shows_value = async |world: &World, path: &str| {
        let (status, page) = get(world, path).await;
        assert!(
            status == 200 && page.contains("terraform_data.app"),
            "{page}"
        );
        page.contains("the-value")
    };
    for path in &in_channel {
        assert!(!shows_value(world, path).await, "{path}");
    }

    let private = path_in(
        &slash(world, Member::Stranger, "status $#1")
            .await
            .answered(),
    );
    assert!(shows_value(world, &private).await);
    let expires: i64 = private.split(['=', '&']).nth(1).unwrap().parse().unwrap();
    assert!(expires <= chrono::Utc::now().timestamp() + 15 * 60);
    slash(world, Member::Namesake, "status $#1")
        .await
        .refused("not_linked");

    world.setup.repo = "slack_detail = 'diff'".into();
    world.restart_and_settle().await;
    assert!(shows_value(world, &in_channel[1]).await);
}

async fn no_link_is_posted_on_a_public_repository(world: &mut World) {
    publish(world);
    world.slack.subscribe_to_messages();
    begin_talking(world, "mirror = 'both'", &["app"], &[]).await;
    let private = planned_pull(world, "Private", &[("app/a.tf", &traced(world, "a"))]).await;
    assert_eq!(
        get(
            world,
            &path_in(&world.outcome(&private.head, PLAN).await.url)
        )
        .await
        .0,
        200
    );

    world.make_public().await;
    let (pull, commit) = land(
        world,
        "Public",
        &[("app/b.tf", &traced(world, "b"))],
        "success",
    )
    .await;
    let path = path_in(&root(world, &pull).text);
    comment(world, Role::Author, &pull, "status")
        .await
        .answered();
    deliver(
        world,
        world
            .slack
            .say(
                Member::Author,
                Some(&root(world, &pull)),
                &format!("See {PUBLIC_URL}{path}"),
            )
            .1,
    )
    .await;
    let is_mirrored =
        async || Some(said_on(world, &pull).await).filter(|said| said.contains("wrote in"));
    let said = until("the reply to be mirrored", is_mirrored).await;
    assert!(
        said.matches("signature").count() == 1 && !said.contains(path.rsplit('=').next().unwrap()),
        "{said}"
    );
    for status in world
        .forge
        .statuses(&pull.head, PLAN)
        .await
        .iter()
        .chain(&world.forge.statuses(&commit, APPLY).await)
    {
        assert!(status.url.starts_with(&world.forge.url), "{status:?}");
    }
}

async fn every_attempt_keeps_its_error(world: &mut World) {
    publish(world);
    begin_talking(world, "", &["app", "db"], &[]).await;
    let file = world.path("error");
    let code = running("it", &format!("! cat {file} 2>/dev/null"));
    std::fs::write(&file, "first trouble").unwrap();
    land(world, "Add", &[("app/main.tf", &code)], "failure").await;
    let path = path_in(&world.alerts()[0].text);

    std::fs::write(&file, "second trouble").unwrap();
    slash(world, Member::Reviewer, "apply $#1").await;
    world.settle().await;
    click(world, Member::Author, &world.alerts()[0], "Recheck").await;
    world.settle().await;
    assert_has(&world.alerts()[0].text, &["second trouble"]);
    let attempts = [
        "Attempt 1, 20",
        "first trouble",
        "Attempt 2, 20",
        "asked by reviewer",
        "second trouble",
    ];
    assert_has(&get(world, &path).await.1, &attempts);

    land(world, "Revert", &[("app/main.tf", "")], "success").await;
    let page = get(world, &path).await.1;
    assert_has(
        &page,
        &[&["Superseded"][..], &attempts, &["Attempt 3", "held"]].concat(),
    );
}

async fn a_plan_says_when_it_was_replaced_or_closed_and_why_it_cannot_be_applied(
    world: &mut World,
) {
    publish(world);
    let workflow = "workflow = 'own'\n[workflow.own]\napply.steps = [{ run = 'true' }]";
    begin_talking(world, workflow, &["app"], &[]).await;
    let pull = world
        .open_pull("Add", &[("app/main.tf", &traced(world, "app"))])
        .await;
    let first = path_in(&world.outcome(&pull.head, PLAN).await.url);
    let page = get(world, &first).await.1;
    assert_has(&page, &["cannot be applied", "Started 20", "$PLANFILE"]);
    assert!(!page.contains("no longer current"));

    let head = world
        .push(
            &pull.branch,
            &pull.branch,
            "More",
            &[("app/more.tf", &traced(world, "more"))],
        )
        .await;
    let second = path_in(&world.outcome(&head, PLAN).await.url);
    assert_has(
        &get(world, &first).await.1,
        &[
            "no longer current: the push of",
            &head[..7],
            "replaced it on 20",
        ],
    );

    world
        .forge
        .edit_pull(pull.number, json!({"state": "closed"}))
        .await;
    until_rows(world, "pulls WHERE is_open = 0", 1).await;
    assert_has(
        &get(world, &second).await.1,
        &["Its pull was closed on 20", "UTC, without merging"],
    );
}

async fn a_page_follows_a_run_that_has_yet_to_start(world: &mut World) {
    publish(world);
    begin_talking(world, "", &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    slash(world, Member::Reviewer, "lock $ -p app")
        .await
        .done("locked");
    let commit = world.merge(&pull, "merge").await;
    let path = path_in(&world.until_status(&commit, APPLY, "pending").await.url);
    let url = format!("{}{path}", world.balancer.url);
    let browser = Browser::start().await;
    browser.open(&url).await;
    browser.until_shown("Waiting to apply").await;
    browser.click("button[name=pause]").await;
    browser.until_shown("has stopped keeping up").await;
    assert_eq!(
        browser
            .evaluate("document.querySelectorAll('meta[http-equiv]').length")
            .await
            .unwrap(),
        0
    );
    browser.click("button").await;
    browser.until_shown("This page keeps up").await;
    slash(world, Member::Reviewer, "unlock $ -p app").await;
    browser.until_shown("✅ Applied").await;
}
