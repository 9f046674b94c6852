//! Runners and servers that go away in the middle of a run.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::Signal;
use testkit::cable::Cable;
use testkit::forge::{Kind, Role};
use testkit::until;
use testkit::world::World;

use crate::crashes::report_engine_steps;
use crate::support::*;
use crate::talk::stamp_in;

on_github!(
    one_that_vanishes_in_a_plan_is_replaced,
    one_that_vanishes_in_an_apply_is_unknown_until_it_returns,
    one_that_vanishes_before_it_is_told_to_apply_is_replaced,
    a_plan_and_an_apply_outlast_a_restart,
    another_replica_answers_in_the_middle_of_an_apply,
);

const SHORT_LEASE: &str = "lease_time = '6s'";

async fn one_that_vanishes_in_a_plan_is_replaced(world: &mut World) {
    world.use_runners("");
    world.setup.top = SHORT_LEASE.into();
    use_stalling_engine(world);
    begin_with(world, &["app"], &[]).await;
    let pull = world
        .open_pull("Stall", &[("app/stall", ""), ("app/main.tf", "# New")])
        .await;
    until_journal_is(world, &["stalled"]).await;
    assert!(world.runner_signaller()(Signal::KILL));
    until_journal_is(world, &["stalled", "interrupted", "stalled"]).await;
    release(world);
    expect(world, &pull.head, PLAN, "success").await;
}

async fn one_that_vanishes_in_an_apply_is_unknown_until_it_returns(world: &mut World) {
    world.use_runners("");
    world.setup.top = SHORT_LEASE.into();
    begin_with(world, &["app"], &[]).await;
    let (_, commit) = start_slow_apply(world).await;
    let signal = world.runner_signaller();
    assert!(signal(Signal::STOP));
    expect(world, &commit, APPLY, "failure").await;
    let alert = until("the alert", async || world.alerts().pop()).await;
    assert_has(&alert.text, &["outcome unknown", "The runner `local`"]);

    release(world);
    assert!(signal(Signal::CONT));
    world.until_status(&commit, APPLY, "success").await;
    assert_eq!(journal(world), ["slow"]);
}

async fn one_that_vanishes_before_it_is_told_to_apply_is_replaced(world: &mut World) {
    world.use_runners("");
    world.setup.top = SHORT_LEASE.into();
    begin_with(world, &["app"], &[]).await;
    let input = world.path("input");
    std::fs::write(&input, "reviewed").unwrap();
    let reader = format!("resource \"terraform_data\" \"b\" {{\n  input = file({input:?})\n}}\n");
    let code = traced(world, "app") + &reader;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &code)]).await;
    std::fs::write(&input, "tampered").unwrap();
    let commit = world.merge(&pull, "merge").await;
    expect(world, &commit, APPLY, "failure").await;

    // It is waiting with the held plan.
    assert!(world.runner_signaller()(Signal::KILL));
    next_second().await;
    let stamp = stamp_in(&said_on(world, &pull).await);
    let confirmation = format!("planwire apply --plan {stamp}");
    world
        .forge
        .comment(Role::Reviewer, pull.number, &confirmation)
        .await;
    world.until_status(&commit, APPLY, "success").await;
    assert_eq!(world.count("attempts").await, 2);
    assert_eq!(journal(world), ["app"]);
    assert_eq!(world.runner_phases(), ["plan", "apply", "apply"]);
}

async fn a_plan_and_an_apply_outlast_a_restart(world: &mut World) {
    world.use_runners("");
    world.setup.top = SHORT_LEASE.into();
    use_stalling_engine(world);
    begin_with(world, &["app"], &[]).await;
    let code = slow(world, "slow").replace("released", "applied");
    let pull = world
        .open_pull("Slow", &[("app/stall", ""), ("app/main.tf", &code)])
        .await;
    until_journal_is(world, &["stalled"]).await;
    world.start().await;
    until("the old plan to stop, and a new one to start", async || {
        (journal(world).len() == 3).then_some(())
    })
    .await;
    release(world);
    expect(world, &pull.head, PLAN, "success").await;

    let commit = world.merge(&pull, "merge").await;
    until("the apply", async || {
        journal(world).pop().filter(|it| it == "slow")
    })
    .await;
    // It has no engine of its own to wait for.
    let server = world.planwire.as_mut().unwrap();
    server.terminate();
    until("the server to stop", async || server.exit_status()).await;
    std::fs::write(world.path("applied"), "").unwrap();
    let state = world.path("state/app");
    until("the apply to end", async || {
        std::fs::read_to_string(&state)
            .ok()
            .filter(|state| state.contains("slow"))
    })
    .await;
    world.start().await;
    expect(world, &commit, APPLY, "success").await;
    assert_eq!(journal(world).iter().filter(|it| *it == "slow").count(), 1);
}

async fn another_replica_answers_in_the_middle_of_an_apply(world: &mut World) {
    world.use_runners("");
    world.setup.top = SHORT_LEASE.into();
    world.setup.database_url = Some(testkit::postgres::new_database().await);
    begin_with(world, &["app"], &[]).await;
    let other = world.replica("other").await;
    world.balancer.lead_to(&other.url);
    let (_, commit) = start_slow_apply(world).await;

    let third = world.replica("third").await;
    world.stop();
    world.balancer.lead_to(&third.url);
    drop(other);
    release(world);
    expect(world, &commit, APPLY, "success").await;
    assert_eq!(journal(world), ["slow"]);
}

#[tokio::test]
#[ignore = "long; scripts/hunt runs it"]
async fn a_runner_is_killed_once_at_each_step() {
    let numbers = (0..).step_by(setting("PLANWIRE_STRIDE", 1) as usize);
    for (kills, number) in numbers.enumerate() {
        let mut world = world_on(Kind::GitHub).await;
        let step = story(&mut world, number).await;
        world.check_complaints().await;
        let Some(step) = step else {
            report(&format!("runners: {kills} were killed"));
            return assert!(number > 15, "there were only {number} steps");
        };
        report(&format!("{step}: {} alerts", world.alerts().len()));
    }
}

/// A pull is planned and merged. The runner is killed at the `number`th kind of step at which one is
/// alive. Returns that step, if there are so many.
///
/// The merge has to be applied once, or else be reported as unknown and applied no more than once.
async fn story(world: &mut World, number: usize) -> Option<String> {
    world.use_runners("");
    world.setup.top = SHORT_LEASE.into();
    report_engine_steps(world).await;
    let direct = testkit::postgres::new_database().await;
    world.setup.database_url = Some(Cable::to(&direct, &world.tripwire).await.url);
    begin_with(world, &["app"], &[]).await;
    world.setup.database_url = Some(direct);

    let (chapter, current) = tokio::sync::watch::channel("plan");
    let killed_at = Arc::new(Mutex::new(None));
    let killed = killed_at.clone();
    let signal = world.runner_signaller();
    let mut seen = HashSet::new();
    world.tripwire.kill_at(move |step| {
        let step_in_chapter = format!("{}: {step}", *current.borrow());
        let is_of_the_run = ["engine", "UPDATE runner_tasks", "attempts"]
            .iter()
            .any(|it| step.contains(it));
        let is_new = is_of_the_run && signal(Signal::CONT) && seen.insert(step_in_chapter.clone());
        if is_new && killed.lock().is_none() && seen.len() - 1 == number && signal(Signal::KILL) {
            *killed.lock() = Some(step_in_chapter);
        }
        false
    });
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    chapter.send_replace("apply");
    let commit = world.merge(&pull, "merge").await;
    let status = world.outcome(&commit, APPLY).await;
    world.settle().await;
    let killed_at = killed_at.lock().clone();
    if status.state == "success" {
        assert_eq!(journal(world), ["app"], "{killed_at:?}");
    } else {
        assert_has(&world.alerts()[0].text, &["outcome unknown"]);
        assert!(journal(world).len() <= 1, "{killed_at:?}");
    }
    killed_at
}
