//! The server's own memory, without that of git and the engines.

use testkit::forge::Role;

use super::measured_world;
use crate::support::*;

#[tokio::test]
#[ignore = "a benchmark; scripts/bench runs it"]
async fn idle() {
    let mut world = measured_world().await;
    begin_with(&mut world, &["app"], &[]).await;
    let [all, _, own] = world.planwire.as_ref().unwrap().memory();
    report(&format!(
        "idle: {all:.1} MiB, and {own:.1} MiB without the pages of its binary and libraries"
    ));
}

/// They are opened faster than the forge takes comments, so this ends with most of those still to
/// be posted.
#[tokio::test]
#[ignore = "a benchmark; scripts/bench runs it"]
async fn with_open_pulls() {
    let mut world = measured_world().await;
    let count = setting("PLANWIRE_PULLS", 1_000);
    begin_with(&mut world, &["app"], &[]).await;
    for number in 0..count {
        world
            .clone
            .run(&[
                "checkout",
                "--quiet",
                "-b",
                &format!("pull-{number}"),
                "main",
            ])
            .await;
        world
            .clone
            .commit(
                "Add",
                &[("app/main.tf", &running(&format!("it_{number}"), "true"))],
            )
            .await;
    }
    world
        .clone
        .run(&["push", "--quiet", "--all", "origin"])
        .await;
    for number in 0..count {
        world
            .forge
            .open_pull(Role::Author, "Add", &format!("pull-{number}"), "main")
            .await;
    }
    until_there_are(&world, count as i64, "runs WHERE state = 'planned'").await;
    let [now, peak, _] = world.planwire.as_ref().unwrap().memory();
    report(&format!(
        "with {count} open pulls: {now:.0} MiB, and {peak:.0} MiB at its peak"
    ));
}
