//! Crashes, lost webhooks, and services that fail.

use axum::http::{Method, StatusCode};
use rustix::process::{Pid, Signal, kill_process};
use testkit::cable::{Cable, Link};
use testkit::forge::Role;
use testkit::slack::Fault;
use testkit::world::{Pull, World};
use testkit::{traffic, until};

use crate::support::*;

on_github!(
    a_plan_is_redone_after_a_crash,
    an_apply_branch_that_cannot_be_followed_raises_an_alert,
    state_that_cannot_be_saved_is_kept_and_pauses_its_project,
    a_refused_comment_fails_the_status,
    an_apply_outlives_a_crash_and_runs_once,
    stopping_waits_for_a_running_apply,
    an_engine_that_dies_leaves_an_unknown_outcome_and_is_not_retried,
    slack_being_down_delays_nothing_but_its_messages,
    a_lost_answer_posts_nothing_twice,
    the_status_is_not_green_until_the_comment_is_there,
    a_repository_that_cannot_be_fetched_says_so_and_recovers,
    a_plan_does_not_outlive_a_crash,
    an_apply_that_fails_while_the_server_is_down_is_reported_as_it_was,
    an_engine_whose_supervisor_is_killed_is_waited_for,
    slack_being_slow_delays_nothing_but_its_messages,
    an_apply_rides_out_an_outage_of_the_database,
);

async fn a_plan_is_redone_after_a_crash(world: &mut World) {
    use_stalling_engine(world);
    begin_with(world, &["app"], &[]).await;
    let pull = world
        .open_pull(
            "Add",
            &[("app/main.tf", &traced(world, "app")), ("app/stall", "")],
        )
        .await;
    until_journal_is(world, &["stalled"]).await;
    world.planwire = None;
    release(world);
    world.start().await;
    expect(world, &pull.head, PLAN, "success").await;
    assert_eq!(
        (world.thread(&pull).len(), world.count("plans").await),
        (2, 1)
    );
}

async fn an_apply_outlives_a_crash_and_runs_once(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let (_, commit) = start_slow_apply(world).await;
    world.start().await;
    until_rows(world, "jobs WHERE queue = 'apply' AND claim IS NOT NULL", 1).await;
    release(world);
    expect(world, &commit, APPLY, "success").await;
    assert_eq!(
        (journal(world).len(), world.count("attempts").await),
        (1, 1)
    );
}

async fn stopping_waits_for_a_running_apply(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let (_, commit) = start_slow_apply(world).await;
    world.planwire.as_ref().unwrap().terminate();
    until("the server to say that it is stopping", async || {
        world.log().contains("stopping once").then_some(())
    })
    .await;
    release(world);
    assert!(
        until("the server to stop", async || world
            .planwire
            .as_mut()
            .unwrap()
            .exit_status())
        .await
        .success()
    );
    assert_eq!(
        world.count("attempts WHERE outcome LIKE '%applied%'").await,
        1
    );
    world.start().await;
    expect(world, &commit, APPLY, "success").await;
}

async fn an_engine_that_dies_leaves_an_unknown_outcome_and_is_not_retried(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let (_, commit) = start_slow_apply(world).await;
    let engine = std::fs::read_to_string(world.path("engine.pid"))
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    kill_process(Pid::from_raw(engine).unwrap(), Signal::KILL).unwrap();
    expect(world, &commit, APPLY, "failure").await;
    release(world);
    assert_has(&world.alerts()[0].text, &["`app`: outcome unknown"]);

    world.start().await;
    let next = planned_pull(world, "Next", &[("app/next.tf", &traced(world, "next"))]).await;
    world.merge(&next, "merge").await;
    world.settle().await;
    assert_has(&last_reply(world, &next), &["*Waiting to apply*"]);
    assert_eq!(
        (journal(world).len(), world.count("attempts").await),
        (1, 1)
    );
}

async fn slack_being_down_delays_nothing_but_its_messages(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    world.slack.set_down(true);
    let pull = land_without_slack(world).await;
    world.slack.set_down(false);
    world.restart_and_settle().await;
    assert_thread_is_whole(world, &pull);
}

async fn slack_being_slow_delays_nothing_but_its_messages(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    world.slack.set_hanging(true);
    let pull = land_without_slack(world).await;
    world.slack.set_hanging(false);
    world.settle().await;
    assert_thread_is_whole(world, &pull);
}

async fn land_without_slack(world: &World) -> Pull {
    let pull = world
        .open_pull("Add", &[("app/main.tf", &traced(world, "app"))])
        .await;
    world.until_status(&pull.head, PLAN, "success").await;
    let commit = world.merge(&pull, "merge").await;
    world.until_status(&commit, APPLY, "success").await;
    assert_eq!(world.slack.messages(), []);
    pull
}

#[track_caller]
fn assert_thread_is_whole(world: &World, pull: &Pull) {
    let thread = Vec::from_iter(world.thread(pull).into_iter().map(|message| message.text));
    assert_eq!(thread.len(), 3);
    assert_has(
        &thread.join("\n"),
        &["*Applied* · 1 of 1", "*Plan of*", "*Applied*"],
    );
}

async fn a_lost_answer_posts_nothing_twice(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    world
        .slack
        .inject(&[Fault::RateLimit(1), Fault::LostAnswer, Fault::LostAnswer]);
    world.traffic.inject(
        "POST /api/v3/repos/acme/infra/issues/",
        traffic::Fault::LostAnswer,
    );
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    assert_eq!(
        (
            world.thread(&pull).len(),
            world.forge.comments(pull.number).await.len()
        ),
        (2, 1)
    );
    assert_has(&world.log(), &["rate limited for 1 s"]);
}

async fn the_status_is_not_green_until_the_comment_is_there(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    world.traffic.set_outage(Some("comments"));
    let pull = world
        .open_pull("Add", &[("app/main.tf", &traced(world, "app"))])
        .await;
    until("the comment to fail twice", async || {
        (world.count("jobs WHERE failures > 1").await > 0).then_some(())
    })
    .await;
    assert_eq!(latest_state(world, &pull.head, PLAN).await, "pending");

    // The retry looks for its own comment on every page, and is not taken in by someone else's copy
    // of its marker.
    let marker = format!(
        "<!-- planwire:{} -->",
        world
            .text("message_key FROM messages WHERE message_key LIKE '%:plan:1'")
            .await
    );
    world
        .forge
        .comment(Role::Stranger, pull.number, &marker)
        .await;
    world.traffic.set_outage(None);
    expect(world, &pull.head, PLAN, "success").await;
    assert_eq!(world.forge.comments(pull.number).await.len(), 1);
}

async fn a_repository_that_cannot_be_fetched_says_so_and_recovers(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    world.traffic.set_outage(Some(".git"));
    let pull = world
        .open_pull("Add", &[("app/main.tf", &traced(world, "app"))])
        .await;
    let latest = async |state| world.until_status(&pull.head, PLAN, state).await;
    assert_has(
        &latest("error").await.description,
        &["Trying again: cannot fetch refs/heads/main and refs/pull/1/head"],
    );
    world.traffic.set_outage(None);
    assert_eq!(latest("success").await.description, "1 to add");
}

async fn an_apply_branch_that_cannot_be_followed_raises_an_alert(world: &mut World) {
    world.setup.poll_interval = "1s";
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    world.traffic.set_outage(Some("reviews"));
    let commit = world.merge(&pull, "merge").await;
    assert_has(
        &until("an alert", async || world.alerts().pop()).await.text,
        &["*Merges are not being applied*", "503"],
    );

    world.traffic.set_outage(None);
    expect(world, &commit, APPLY, "success").await;
    assert_eq!(world.alerts().len(), 1);
    assert_has(&world.alerts()[0].text, &["*Resolved*"]);
}

async fn state_that_cannot_be_saved_is_kept_and_pauses_its_project(world: &mut World) {
    let answer = |method: Method| async move {
        if method == Method::GET {
            StatusCode::NOT_FOUND
        } else {
            StatusCode::FORBIDDEN
        }
    };
    let address = testkit::serve(axum::Router::new().fallback(answer)).await;
    let read_only = format!("terraform {{\n  backend \"http\" {{ address = \"{address}\" }}\n}}\n");
    world.begin(&[("app/backend.tf", &read_only)]).await;
    land(
        world,
        "Add",
        &[("app/main.tf", &traced(world, "made"))],
        "failure",
    )
    .await;
    let alert = world.alerts().remove(0).text;
    let kept = alert
        .split_once("recover it from `")
        .and_then(|(_, rest)| rest.split_once('`'))
        .expect(&alert)
        .0;
    assert_has(&std::fs::read_to_string(kept).unwrap(), &["\"made\""]);
    let notes = std::fs::read_to_string(kept.replace("checkout/app/errored.tfstate", "apply.json"))
        .unwrap();
    assert!(!notes.contains(world.forge.token(Role::Bot)));

    let next = planned_pull(world, "Next", &[("app/note.txt", "")]).await;
    world.merge(&next, "merge").await;
    world.settle().await;
    assert_has(&last_reply(world, &next), &["*Waiting to apply*"]);
    assert_eq!(journal(world), ["made"]);
}

async fn a_refused_comment_fails_the_status(world: &mut World) {
    // A label that makes each part longer than GitHub allows.
    testkit::git::write_files(
        world.home("wording").as_ref(),
        &[("forge/part.hbs", &"x".repeat(70_000))],
    );
    world.setup.top = r#"templates_dir = "wording""#.into();
    begin_with(world, &["app"], &[]).await;
    let long = "resource \"terraform_data\" \"a\" {\n  input = [for n in range(1000) : format(\"%099d\", n)]\n}\n";
    let pull = world.open_pull("Long", &[("app/main.tf", long)]).await;
    assert_eq!(
        expect(world, &pull.head, PLAN, "failure").await.description,
        "the forge refused the comment with the plan"
    );
    assert_has(&world.thread(&pull)[1].text, &["422"]);
    world.expects_complaints = true;
}

/// It may hold the state lock, which the plan that is made in its place needs.
async fn a_plan_does_not_outlive_a_crash(world: &mut World) {
    use_stalling_engine(world);
    begin_with(world, &["app"], &[]).await;
    world.open_pull("Add", &[("app/stall", "")]).await;
    until_journal_is(world, &["stalled"]).await;
    world.planwire = None;
    until_journal_is(world, &["stalled", "interrupted"]).await;
}

async fn an_apply_that_fails_while_the_server_is_down_is_reported_as_it_was(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let command = format!(
        "echo began >> {}; {}; echo no quota; exit 1",
        world.path("journal"),
        wait_for_release(world)
    );
    let commit = world
        .merge(
            &planned_pull(world, "Add", &[("app/a.tf", &running("a", &command))]).await,
            "merge",
        )
        .await;
    until_journal_is(world, &["began"]).await;
    world.planwire = None;
    release(world);
    let exit = world.home(&format!(
        "planwire-data/applies/{}/apply.exit",
        left_in(world, "applies")[0]
    ));
    until("the engine to end", async || {
        std::fs::read_to_string(&exit)
            .unwrap()
            .starts_with('1')
            .then_some(())
    })
    .await;
    world.start().await;
    expect(world, &commit, APPLY, "failure").await;
    let [alert] = &world.alerts()[..] else {
        panic!("expected one alert")
    };
    assert_has(&alert.text, &["the apply failed", "Output: no quota"]);
    assert_eq!(journal(world), ["began"]);
}

/// Otherwise someone could resolve it, and have the next apply run beside it.
async fn an_engine_whose_supervisor_is_killed_is_waited_for(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let (_, commit) = start_slow_apply(world).await;
    let engine = std::fs::read_to_string(world.path("engine.pid")).unwrap();
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", engine.trim())).unwrap();
    let supervisor = stat
        .rsplit_once(") ")
        .unwrap()
        .1
        .split(' ')
        .nth(1)
        .unwrap()
        .parse()
        .unwrap();
    kill_process(Pid::from_raw(supervisor).unwrap(), Signal::KILL).unwrap();
    let other = world
        .open_pull("Take some time", &[("other/main.tf", "")])
        .await;
    world.until_status(&other.head, PLAN, "success").await;
    assert_eq!(world.count("attempts WHERE finished_at IS NULL").await, 1);
    release(world);
    expect(world, &commit, APPLY, "failure").await;
    assert_has(&world.alerts()[0].text, &["`app`: outcome unknown"]);
}

async fn an_apply_rides_out_an_outage_of_the_database(world: &mut World) {
    let database = testkit::postgres::new_database().await;
    let cable = Cable::to(&database, &world.tripwire).await;
    world.setup.database_url = Some(cable.url.clone());
    world.forgives_errors = true;
    begin_with(world, &["app", "db"], &[]).await;
    world.setup.database_url = Some(database);
    let (slow, commit) = start_slow_apply(world).await;

    cable.set(Link::Cut);
    release(world);
    let next = world
        .open_pull("Meanwhile", &[("db/main.tf", &traced(world, "db"))])
        .await;
    let webhook = world.relay.wait_for("opened", next.number).await;
    assert_eq!(
        webhook.send(&world.webhook_url()).await.unwrap().0,
        503,
        "what is not stored is not acknowledged"
    );

    cable.set(Link::Whole);
    let is_taken = async || {
        webhook
            .send(&world.webhook_url())
            .await
            .filter(|(status, _)| *status == 200)
    };
    until("the webhook to be taken", is_taken).await;
    expect(world, &commit, APPLY, "success").await;
    expect(world, &next.head, PLAN, "success").await;
    assert_eq!(
        (
            journal(world).len(),
            world.thread(&slow).len(),
            world.alerts().len()
        ),
        (1, 3, 0)
    );
}
