//! From a merge to its applies.

use std::time::{Duration, UNIX_EPOCH};

use super::{
    APPLIED, compare, floor, measured_world, median, merge, rounds, seconds_between,
    sharing_a_module, time_to_apply,
};
use crate::support::*;

const IN_THREE: &str =
    "resource \"terraform_data\" \"it\" {\n  count = var.number % 50 == 49 ? 1 : 0\n}\n";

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
        times.push([time_to_apply(&world, start, 3).await, floor]);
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

/// It counts what the whole machine writes, so nothing else should be running.
#[tokio::test]
#[ignore = "a benchmark; scripts/bench runs it"]
async fn in_a_large_repository() {
    let written_mib = || {
        let all = std::fs::read_to_string("/proc/vmstat").unwrap();
        let pages = all.lines().find_map(|it| it.strip_prefix("nr_dirtied "));
        pages.unwrap().parse::<u64>().unwrap() * 4096 / (1 << 20)
    };
    let mut world = measured_world().await;
    let mut files = sharing_a_module(&world, 8);
    let asset = |number: usize| format!("{number:09}\n").repeat(10_000);
    files.extend((0..2_000).map(|it| (format!("assets/{}/{it}.txt", it / 50), asset(it))));
    world.begin(&borrowed(&files)).await;
    for (earlier, which) in [(0, "the first"), (8, "the next")] {
        let code = running(&format!("it_{earlier}"), "test -s ../../assets/0/0.txt");
        let pull = planned_pull(&world, which, &[("shared/main.tf", &code)]).await;
        world.settle().await;
        // The forge's stand-in makes a checkout of its own for the merge.
        let start = merge(&world, &pull).await;
        let before = written_mib();
        let time = time_to_apply(&world, start, earlier + 8).await;
        report(&format!(
            "{which} merge of 8 projects in a repository of 200 MB: {} MiB written, in {time:.1} s",
            written_mib() - before
        ));
    }
}
