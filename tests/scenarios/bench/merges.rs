//! From a merge to its applies.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use testkit::world::{Pull, World};

use super::{compare, floor, measured_world, median, rounds, seconds_between, sharing_a_module};
use crate::support::*;

const IN_THREE: &str =
    "resource \"terraform_data\" \"it\" {\n  count = var.number % 50 == 49 ? 1 : 0\n}\n";
const APPLIED: &str = "attempts WHERE outcome LIKE '%applied%'";

/// Returns when the first webhook of the merge was sent.
async fn merge(world: &World, pull: &Pull) -> SystemTime {
    let earlier = world.relay.webhooks().len();
    world.forge.merge(pull.number, "merge").await;
    testkit::until("a webhook", async || {
        world
            .relay
            .webhooks()
            .get(earlier)
            .map(|webhook| webhook.at)
    })
    .await
}

#[tokio::test]
#[ignore = "a benchmark; scripts/bench runs it"]
async fn three_of_150() {
    let mut times = Vec::new();
    for _ in rounds(3) {
        let mut world = measured_world().await;
        let mut files = sharing_a_module(&world, 150);
        world.begin(&borrowed(&files)).await;
        files.push(("shared/main.tf".into(), IN_THREE.into()));
        let changed = [49, 99, 149].map(|number| format!("apps/{number}"));
        let floor = floor::time(&files, &changed, floor::APPLYING, None).await;
        std::fs::remove_dir_all(world.path("state")).unwrap();

        let pull = world
            .open_pull("Three", &[("shared/main.tf", IN_THREE)])
            .await;
        until_there_are(&world, 150, "plans WHERE report IS NOT NULL").await;
        expect(&world, &pull.head, PLAN, "success").await;
        let start = merge(&world, &pull).await;
        until_there_are(&world, 3, APPLIED).await;
        let end = world
            .text(&format!("CAST(MAX(finished_at) AS TEXT) FROM {APPLIED}"))
            .await;
        times.push([
            seconds_between(
                start,
                UNIX_EPOCH + Duration::from_millis(end.parse().unwrap()),
            ),
            floor,
        ]);
    }
    compare(
        "a merge of 150 projects, until the 3 that change are applied",
        &times,
    );
}

#[tokio::test]
#[ignore = "a benchmark; scripts/bench runs it"]
async fn until_the_engine_starts() {
    let mut times = Vec::new();
    for _ in rounds(7) {
        let mut world = measured_world().await;
        let script = format!(
            "echo $EPOCHREALTIME >> {}\nexec $engine \"$@\"",
            world.path("journal")
        );
        wrap_engine(&mut world, &script);
        begin_with(&mut world, &["app"], &[]).await;
        let pull = planned_pull(&world, "Add", &[("app/main.tf", &running("it", "true"))]).await;
        let earlier = journal(&world).len();
        let start = merge(&world, &pull).await;
        until_there_are(&world, 1, APPLIED).await;
        let started =
            UNIX_EPOCH + Duration::from_secs_f64(journal(&world)[earlier].parse().unwrap());
        times.push(seconds_between(start, started) * 1000.0);
    }
    report(&format!(
        "a merge, until the engine starts: {:.0} ms; rounds {times:.0?}",
        median(&times)
    ));
}
