//! How the server's time and memory grow with its input.

use std::time::Instant;

use serde_json::{Value, json};
use testkit::world::World;

use super::{measured_world, sharing_a_module};
use crate::support::*;

/// Starts a measurement. What it returns ends that, and reports it.
fn measuring(world: &World) -> impl Fn(&str) {
    let server = world.planwire.as_ref().unwrap();
    let start = Instant::now();
    let used = server.cpu_seconds().own;
    move |what| {
        let wall = start.elapsed().as_secs_f64();
        let cpu = server.cpu_seconds().own - used;
        let memory = server.memory()[1];
        report(&format!(
            "{what}: {wall:.1} s in all, {cpu:.1} s of the server's CPU, {memory:.0} MiB at its peak"
        ));
    }
}

#[tokio::test]
#[ignore = "a benchmark; scripts/bench runs it"]
async fn with_the_number_of_projects() {
    let most = setting("PLANWIRE_PROJECTS", 1_500) as i64;
    for count in [most / 10, most] {
        let mut world = measured_world().await;
        let files = sharing_a_module(&world, count as usize);
        world.begin(&borrowed(&files)).await;

        let end = measuring(&world);
        let pull = world
            .open_pull(
                "All",
                &[("shared/main.tf", "resource \"terraform_data\" \"it\" {}")],
            )
            .await;
        until_there_are(&world, count, "plans WHERE report IS NOT NULL").await;
        expect(&world, &pull.head, PLAN, "success").await;
        end(&format!("planning {count} projects"));

        let end = measuring(&world);
        let commit = world.merge(&pull, "merge").await;
        until_there_are(&world, count, "attempts WHERE finished_at IS NOT NULL").await;
        expect(&world, &commit, APPLY, "success").await;
        end(&format!("applying {count} projects"));
        world.check_complaints().await;
    }
}

/// The engine takes minutes to make such a plan, so a script hands over one that is made here.
#[tokio::test]
#[ignore = "a benchmark; scripts/bench runs it"]
async fn with_the_size_of_a_plan() {
    for megabytes in [10, 100] {
        let mut world = measured_world().await;
        let file = world.path("plan.json");
        let count = megabytes * 1_000_000 / large_plan(100).len() * 100;
        std::fs::write(&file, large_plan(count)).unwrap();
        wrap_engine(
            &mut world,
            &format!("if [ $1 = show ]; then exec cat {file}; fi\nexec $engine \"$@\""),
        );
        begin_with(&mut world, &["app"], &[]).await;
        let end = measuring(&world);
        let pull = planned_pull(&world, "Large", &[("app/main.tf", &traced(&world, "app"))]).await;
        let size = std::fs::metadata(file).unwrap().len() / 1_000_000;
        end(&format!(
            "a plan of {size} MB that changes {count} resources"
        ));
        assert_has(
            &world.thread(&pull)[0].text,
            &[&format!("{count} to change")],
        );
        world.check_complaints().await;
    }
}

/// Each resource has forty attributes, one of them secret, and appears four times, as in a real
/// plan.
fn large_plan(count: usize) -> String {
    let values = |number: usize, size: u32| {
        let tags = (0..38).map(|tag| {
            (
                format!("attribute_{tag}"),
                json!(format!("value-{number:08}-{tag}")),
            )
        });
        Value::from_iter(tags.chain([
            ("size".into(), json!(size)),
            ("key".into(), json!(format!("key-{number:020}"))),
        ]))
    };
    let address = |number| format!("example.it[{number}]");
    let marks = json!({"key": true});
    let state = |size| {
        let resource = |at| json!({"address": address(at), "values": values(at, size), "sensitive_values": marks});
        json!({"root_module": {"resources": Value::from_iter((0..count).map(resource))}})
    };
    let change = |at| {
        let change = json!({
            "actions": ["update"], "before": values(at, 1), "after": values(at, 2),
            "before_sensitive": marks, "after_sensitive": marks,
        });
        json!({"address": address(at), "mode": "managed", "provider_name": "example", "change": change})
    };
    let changes = Value::from_iter((0..count).map(change));
    json!({"format_version": "1.2", "planned_values": state(2), "prior_state": {"values": state(1)}, "resource_changes": changes})
        .to_string()
}
