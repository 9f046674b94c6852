//! What a runner costs: in time for one project, and in the server's own work for many at once.

use std::fs::File;
use std::time::{Instant, SystemTime};

use super::{Files, compare, dirs, measured_world, rounds, time_to_plan};
use crate::support::*;

const RESOURCE: &str = "resource \"terraform_data\" \"it\" {}\n";

/// The runner is a local process, so this leaves out the time that a pod takes to start.
#[tokio::test]
#[ignore = "a benchmark; scripts/bench runs it"]
async fn overhead() {
    let mut plans = Vec::new();
    let mut merges = Vec::new();
    for _ in rounds(7) {
        let [on_runner, on_server] = [plan_and_merge(true).await, plan_and_merge(false).await];
        plans.push([on_runner[0], on_server[0]]);
        merges.push([on_runner[1], on_server[1]]);
    }
    compare("a plan on a runner, and on the server", &plans);
    compare("a merge on a runner, and on the server", &merges);
}

async fn plan_and_merge(is_on_runner: bool) -> [f64; 2] {
    let mut world = measured_world().await;
    if is_on_runner {
        world.use_runners("");
    }
    begin_with(&mut world, &["app"], &[]).await;
    let since = SystemTime::now();
    let pull = world.open_pull("Add", &[("app/main.tf", RESOURCE)]).await;
    let plan = time_to_plan(&world, since, &pull.head).await;
    let commit = world.merge(&pull, "merge").await;
    let merged = Instant::now();
    expect(&world, &commit, APPLY, "success").await;
    [plan, merged.elapsed().as_secs_f64()]
}

/// The engine is simulated: its plan waits until all are under way, and is then clean.
#[tokio::test]
#[ignore = "a benchmark; scripts/bench runs it"]
async fn at_once() {
    for count in [10, 50, 200] {
        let mut world = measured_world().await;
        world.use_runners(&format!("parallelism = {count}"));
        let gate = world.path("gate");
        let closed = File::create(&gate).unwrap();
        closed.lock().unwrap();
        let plan = format!(
            "echo >> {}; flock -s {gate} true; for word; do [[ $word != -out=* ]] || touch ${{word#-out=}}; done",
            world.path("journal")
        );
        wrap_engine(&mut world, &format!("if [ $1 = plan ]; then {plan}; fi"));
        // The repository is the same at each size, as each runner is sent all of it.
        let dirs = dirs(200);
        let file = |name: &str, text: String, dir: &String| (format!("{dir}/{name}"), text);
        let backends: Files = dirs
            .iter()
            .map(|dir| file("backend.tf", backend(&world, dir), dir))
            .collect();
        world.begin(&borrowed(&backends)).await;
        let notes: Files = dirs[..count]
            .iter()
            .map(|dir| file("main.tf", "# New".into(), dir))
            .collect();

        let server = world.planwire.as_ref().unwrap();
        let before = server.cpu_seconds().own;
        let pull = world.open_pull("Many", &borrowed(&notes)).await;
        until_journal_is(&world, &vec![""; count]).await;
        drop(closed);
        expect(&world, &pull.head, PLAN, "success").await;
        report(&format!(
            "{count} runs at once: {:.0} ms of the server's processor time for each, and {:.0} MiB at its peak",
            (server.cpu_seconds().own - before) * 1000.0 / count as f64,
            server.memory()[1]
        ));
    }
}
