//! Going back to a backup, by the steps of the manual.

use testkit::world::World;

use crate::support::*;

on_github!(a_restored_database_applies_no_merge_a_second_time);

/// The backup has a reviewed plan that fits the state again, as its merge has been reverted since.
async fn a_restored_database_applies_no_merge_a_second_time(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    world.execute(&format!("VACUUM INTO '{}'", world.path("backup.db"))).await;
    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
    let (_, reverted) = land(world, "Revert", &[("app/main.tf", "")], "success").await;

    world.planwire = None;
    let file = |ending: &str| world.home(&format!("planwire-data/planwire.db{ending}"));
    std::fs::rename(world.path("backup.db"), file("")).unwrap();
    ["-wal", "-shm"].into_iter().for_each(|ending| std::fs::remove_file(file(ending)).unwrap());
    world.setup.repo = "apply_on_merge = false".into();
    world.restart_and_settle().await;
    until_rows(world, "rollouts WHERE resolved = 1", 2).await;

    world.setup.repo = String::new();
    world.restart_and_settle().await;
    expect(world, &reverted, APPLY, "success").await;
    land(world, "Next", &[("app/main.tf", &traced(world, "next"))], "success").await;
    assert_eq!(journal(world), ["app", "next"]);
    assert_eq!(world.count("incidents WHERE closed_at IS NULL").await, 0);
}
