//! Drift, made by changing a project's state behind Planwire's back.

use testkit::slack::Member;
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(drift_is_announced_once_and_closes_when_it_is_gone, the_apply_button_mends_drift);

/// Returns the state that it has removed.
async fn begin_and_drift(world: &mut World) -> Vec<u8> {
    begin_talking(world, "drift_every = \"1h\"", &["app", "idle"], &[]).await;
    land(world, "First", &[("app/main.tf", &traced(world, "app"))], "success").await;
    let_an_hour_pass(world).await;
    assert!(world.alerts().is_empty());
    let state = std::fs::read(world.path("state/app")).unwrap();
    std::fs::remove_file(world.path("state/app")).unwrap();
    let_an_hour_pass(world).await;
    state
}

async fn let_an_hour_pass(world: &mut World) {
    world.settle().await;
    world.execute("UPDATE repos SET drift_checked_at = 0").await;
    world.start().await;
    until_rows(world, "repos WHERE drift_checked_at > 0", 1).await;
    world.settle().await;
}

async fn drift_is_announced_once_and_closes_when_it_is_gone(world: &mut World) {
    let state = begin_and_drift(world).await;
    let_an_hour_pass(world).await;
    let [alert] = &world.alerts()[..] else { panic!("{:#?}", world.alerts()) };
    assert_has(&alert.text, &["Drift", "app", "1 to add"]);
    std::fs::write(world.path("state/app"), state).unwrap();
    let_an_hour_pass(world).await;
    assert_has(&world.alerts()[0].text, &["Resolved"]);
    assert_eq!(journal(world), ["app"]);
}

async fn the_apply_button_mends_drift(world: &mut World) {
    begin_and_drift(world).await;
    assert!(world.slack.click(Member::Author, &world.alerts()[0], "Refresh").is_some());
    click(world, Member::Author, &world.alerts()[0], "Apply").await.done("applying");
    until_journal_is(world, &["app", "app"]).await;
    until("the alert to close", async || world.alerts()[0].text.contains("Resolved").then_some(())).await;
}
