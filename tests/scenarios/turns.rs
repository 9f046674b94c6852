//! A large pull shares the engine slots.

use testkit::until;
use testkit::world::World;

use crate::support::*;

on_github!(a_large_pull_starves_neither_a_small_one_nor_an_apply);

/// Each project of the large pull plans only once it is let through, so the test decides when a
/// slot comes free.
async fn a_large_pull_starves_neither_a_small_one_nor_an_apply(world: &mut World) {
    let journal_file = world.path("journal");
    let outside = world.path("");
    let gate = format!(
        "while [ -d {outside} -a ! -e {outside}released -a ! -e {outside}go-$name ]; do sleep 0.05; done"
    );
    let script = format!(
        "name=${{PWD##*/}}; [ $1 = plan ] && echo $name >> {journal_file} && [ -e stall ] && {gate}"
    );
    wrap_engine(world, &format!("{script}\nexec $engine \"$@\""));
    let large = ["l1", "l2", "l3", "l4", "l5"];
    begin_with(world, &[&large[..], &["small", "merged"]].concat(), &[]).await;
    let merged = planned_pull(
        world,
        "Merged",
        &[("merged/main.tf", &running("it", "true"))],
    )
    .await;
    let stalls = large.map(|name| (format!("{name}/stall"), String::new()));
    let large = world.open_pull("Large", &borrowed(&stalls)).await;
    until("both slots to be taken", async || {
        (journal(world).len() == 3).then_some(())
    })
    .await;

    let small = world
        .open_pull("Small", &[("small/main.tf", &running("it", "true"))])
        .await;
    let commit = world.merge(&merged, "merge").await;
    until_rows(world, "plans WHERE dir = 'small'", 1).await;
    until_rows(world, "projects WHERE lease_holder IS NOT NULL", 1).await;
    std::fs::write(world.path("go-l1"), "").unwrap();
    world.until_status(&small.head, PLAN, "success").await;
    assert_eq!(
        world
            .count("plans WHERE dir LIKE 'l%' AND report IS NOT NULL")
            .await,
        1
    );

    // The apply may have come to the line only after that slot had gone round.
    std::fs::write(world.path("go-l2"), "").unwrap();
    world.until_status(&commit, APPLY, "success").await;
    release(world);
    expect(world, &large.head, PLAN, "success").await;
}
