//! Drift, made by changing a project's state behind Planwire's back.

use testkit::slack::Member;
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(
    drift_is_announced_once_and_closes_when_it_is_gone,
    the_apply_button_mends_drift,
    refreshing_leaves_drift_open_and_its_thread_takes_locks,
    a_check_that_cannot_find_the_projects_says_so_once
);

/// Returns the state that it has removed.
async fn begin_and_drift(world: &mut World) -> Vec<u8> {
    begin_talking(world, "drift_every = \"1h\"", &["app", "idle"], &[]).await;
    land(
        world,
        "First",
        &[("app/main.tf", &traced(world, "app"))],
        "success",
    )
    .await;
    let_an_hour_pass(world).await;
    assert!(world.alerts().is_empty());
    let state = std::fs::read(world.path("state/app")).unwrap();
    std::fs::remove_file(world.path("state/app")).unwrap();
    let_an_hour_pass(world).await;
    state
}

pub async fn let_an_hour_pass(world: &mut World) {
    world.settle().await;
    world.execute("UPDATE repos SET drift_checked_at = 0").await;
    world.start().await;
    until_rows(world, "repos WHERE drift_checked_at > 0", 1).await;
    world.settle().await;
}

async fn drift_is_announced_once_and_closes_when_it_is_gone(world: &mut World) {
    let state = begin_and_drift(world).await;
    let_an_hour_pass(world).await;
    let [alert] = &world.alerts()[..] else {
        panic!("{:#?}", world.alerts())
    };
    assert_has(&alert.text, &["Drift", "app", "1 to add"]);

    let mut tainted: serde_json::Value = serde_json::from_slice(&state).unwrap();
    tainted["resources"][0]["instances"][0]["status"] = "tainted".into();
    std::fs::write(world.path("state/app"), tainted.to_string()).unwrap();
    let_an_hour_pass(world).await;
    let [repeat] = &world.slack.replies(alert)[..] else {
        panic!("other drift is news, once")
    };
    assert!(
        repeat.is_broadcast && repeat.text.contains("1 to replace"),
        "{repeat:#?}"
    );

    std::fs::write(world.path("state/app"), state).unwrap();
    let_an_hour_pass(world).await;
    for message in [&world.alerts()[0], &world.slack.replies(alert)[0]] {
        assert_has(&message.text, &["Resolved"]);
    }
    assert_eq!(journal(world), ["app"]);
}

async fn the_apply_button_mends_drift(world: &mut World) {
    begin_and_drift(world).await;
    assert!(
        world
            .slack
            .click(Member::Author, &world.alerts()[0], "Refresh")
            .is_some()
    );
    click(world, Member::Author, &world.alerts()[0], "Apply")
        .await
        .done("applying");
    until_journal_is(world, &["app", "app"]).await;
    until("the alert to close", async || {
        world.alerts()[0].text.contains("Resolved").then_some(())
    })
    .await;
}

async fn refreshing_leaves_drift_open_and_its_thread_takes_locks(world: &mut World) {
    begin_and_drift(world).await;
    let alert = world.alerts().remove(0);
    mention(world, Member::Author, &alert, "lock")
        .await
        .done("locked");
    mention(world, Member::Author, &alert, "unlock")
        .await
        .done("unlocked");
    click(world, Member::Author, &alert, "Refresh")
        .await
        .done("refreshing");
    world.settle().await;
    assert_eq!(
        (
            journal(world).len(),
            world.count("incidents WHERE closed_at IS NULL").await
        ),
        (1, 1)
    );
}

async fn a_check_that_cannot_find_the_projects_says_so_once(world: &mut World) {
    let repo = format!(
        "drift_every = '1h'\nbefore = ['test ! -e {}']",
        world.path("broken")
    );
    begin_talking(world, &repo, &["app"], &[]).await;
    std::fs::write(world.path("broken"), "").unwrap();
    let_an_hour_pass(world).await;
    let_an_hour_pass(world).await;
    let [alert] = &world.alerts()[..] else {
        panic!("{:#?}", world.alerts())
    };
    assert_has(
        &alert.text,
        &["Drift cannot be checked", "hook 1 ended with status 1"],
    );
    std::fs::remove_file(world.path("broken")).unwrap();
    let_an_hour_pass(world).await;
    assert_has(&world.alerts()[0].text, &["Resolved"]);
}
