//! Freezes that come back every week.

use chrono::{TimeDelta, Utc};
use testkit::slack::Member::Author;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(a_weekly_freeze_holds_merges_until_it_is_lifted,);

async fn a_weekly_freeze_holds_merges_until_it_is_lifted(world: &mut World) {
    // Tokyo is nine hours ahead all year, so this window is open only by its clock.
    let in_tokyo = |hours: i64| (Utc::now() + TimeDelta::hours(9 + hours)).format("%a %R");
    let freeze = format!(
        "[[repo.freeze]]\nfrom = '{}'\nuntil = '{}'\ntime_zone = 'Asia/Tokyo'\nreason = 'The weekend'",
        in_tokyo(-1),
        in_tokyo(2)
    );
    begin_talking(world, &freeze, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    assert_has(
        &said_on(world, &pull).await,
        &["frozen by its schedule", "The weekend"],
    );
    assert_has(
        &world.outcome(&pull.head, PLAN).await.description,
        &["Frozen until"],
    );
    let commit = world.merge(&pull, "merge").await;
    until_said(world, "Waiting to apply", 1).await;
    assert_eq!(journal(world), [""; 0]);

    slash(world, Author, "unlock $").await.refused("not_yours");
    slash(world, Author, "unlock $ --force")
        .await
        .done("force_unlocked");
    world.restart_and_settle().await;
    click(world, Author, &latest(world, "waited behind it"), "Apply")
        .await
        .done("backlog_confirmed");
    world.until_status(&commit, APPLY, "success").await;
    assert_eq!(world.count("locks").await, 0);
}
