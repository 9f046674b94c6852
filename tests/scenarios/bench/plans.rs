//! From a webhook to the final status.

use std::time::SystemTime;

use testkit::planwire::CpuSeconds;

use super::{Files, compare, dirs, floor, measured_world, rounds, time_to_plan};
use crate::support::*;

const RESOURCE: &str = "resource \"terraform_data\" \"it\" {}\n";

#[tokio::test]
#[ignore = "a benchmark; scripts/bench runs it"]
async fn few() {
    measure(20, 7).await;
}

#[tokio::test]
#[ignore = "a benchmark; scripts/bench runs it"]
async fn many() {
    measure(200, 3).await;
}

/// Each round has a new server.
async fn measure(count: usize, usual_rounds: u64) {
    let dirs = dirs(count);
    let mut cold = Vec::new();
    let mut cpu = Vec::new();
    let mut pushed = Vec::new();
    for _ in rounds(usual_rounds) {
        let mut world = measured_world().await;
        let backends: Files = dirs
            .iter()
            .map(|dir| (format!("{dir}/backend.tf"), backend(&world, dir)))
            .collect();
        let resources: Files = dirs
            .iter()
            .map(|dir| (format!("{dir}/main.tf"), RESOURCE.to_owned()))
            .collect();
        world.begin(&borrowed(&backends)).await;
        let of_children = || CpuSeconds::of(std::process::id()).children;
        let earlier = of_children();
        let floor = floor::time(
            &[backends, resources.clone()].concat(),
            &dirs,
            floor::PLANNING,
            None,
        )
        .await;

        let floor_cpu = of_children() - earlier;

        let of_server = || world.planwire.as_ref().unwrap().cpu_seconds().total();
        let (since, earlier) = (SystemTime::now(), of_server());
        let pull = world.open_pull("All", &borrowed(&resources)).await;
        cold.push([time_to_plan(&world, since, &pull.head).await, floor]);
        cpu.push([of_server() - earlier, floor_cpu]);

        let since = SystemTime::now();
        let more = RESOURCE.replace("it", "more");
        let head = world
            .push(
                &pull.branch,
                &pull.branch,
                "One",
                &[("apps/0/more.tf", &more)],
            )
            .await;
        pushed.push([time_to_plan(&world, since, &head).await, floor]);
        assert_has(
            &world.thread(&pull)[0].text,
            &[&format!("{} to add", count + 1)],
        );
        world.check_complaints().await;
    }
    compare(&format!("{count} projects, cold"), &cold);
    compare(&format!("{count} projects, cold, in processor time"), &cpu);
    compare(&format!("a push that edits 1 of {count}"), &pushed);
}
