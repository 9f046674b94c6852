//! Benchmarks, which `scripts/bench` runs one at a time on a release build. They print figures, and
//! fail only if the work was not done.

mod aws;
mod console;
mod discovery;
mod floor;
mod growth;
mod intake;
mod memory;
mod merges;
mod plans;
mod runners;

use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use testkit::forge::Kind;
use testkit::world::{Pull, World};

use crate::support::*;

type Files = Vec<(String, String)>;

const APPLIED: &str = "attempts WHERE outcome LIKE '%applied%'";

fn binary() -> PathBuf {
    std::env::var_os("PLANWIRE_BINARY").map_or(PLANWIRE.into(), Into::into)
}

async fn measured_world() -> World {
    let mut world = world_on(Kind::GitHub).await;
    world.setup.binary = binary();
    world
}

fn rounds(usual: u64) -> std::ops::Range<u64> {
    0..setting("PLANWIRE_ROUNDS", usual)
}

fn dirs(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("apps/{number}")).collect()
}

/// Projects that each call `shared` with their number, and have nothing else.
fn sharing_a_module(world: &World, count: usize) -> Files {
    let code = |number: usize| {
        let call =
            format!("module \"it\" {{\n  source = \"../../shared\"\n  number = {number}\n}}");
        (
            format!("apps/{number}/main.tf"),
            backend(world, &number.to_string()) + &call,
        )
    };
    (0..count)
        .map(code)
        .chain([(
            "shared/variables.tf".into(),
            "variable \"number\" {}".into(),
        )])
        .collect()
}

fn seconds_between(start: SystemTime, end: SystemTime) -> f64 {
    end.duration_since(start).unwrap().as_secs_f64()
}

/// From the first webhook after `since` to the last status of `head`.
async fn time_to_plan(world: &World, since: SystemTime, head: &str) -> f64 {
    let writes = |part: &str| {
        let all = world
            .traffic
            .seen()
            .into_iter()
            .filter(|seen| seen.at > since && !seen.line.starts_with("GET"));
        all.filter(|seen| seen.line.contains(part))
            .map(|seen| seen.at)
            .collect::<Vec<_>>()
    };
    // Asking the forge again and again would take a share of the machine. The comment comes just
    // before the status.
    let status = format!("/statuses/{head}");
    while writes("/comments")
        .last()
        .is_none_or(|comment| writes(&status).last().is_none_or(|status| status < comment))
    {
        assert!(since.elapsed().unwrap() < Duration::from_secs(3600));
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    expect(world, head, PLAN, "success").await;
    let about_pulls = world
        .relay
        .webhooks()
        .into_iter()
        .filter(|it| it.at > since && it.payload()["ref"].is_null());
    seconds_between(
        about_pulls.map(|webhook| webhook.at).min().unwrap(),
        writes(&status).pop().unwrap(),
    )
}

/// Returns when the first webhook of the merge was sent.
async fn merge(world: &World, pull: &Pull) -> SystemTime {
    let earlier = world.relay.webhooks().len();
    world.forge.merge(pull.number, "merge").await;
    testkit::until("a webhook", async || {
        let webhooks = world.relay.webhooks();
        webhooks.get(earlier).map(|webhook| webhook.at)
    })
    .await
}

/// From `start` until the server has applied `count` projects in all.
async fn time_to_apply(world: &World, start: SystemTime, count: i64) -> f64 {
    while world.count(APPLIED).await < count {
        assert!(start.elapsed().unwrap() < Duration::from_secs(600));
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    let end = world
        .text(&format!("CAST(MAX(finished_at) AS TEXT) FROM {APPLIED}"))
        .await;
    seconds_between(
        start,
        UNIX_EPOCH + Duration::from_millis(end.parse().unwrap()),
    )
}

fn median(figures: &[f64]) -> f64 {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

/// Each round has Planwire's time and then the baseline's.
fn compare(what: &str, rounds: &[[f64; 2]]) {
    let [own, floor] =
        [0, 1].map(|side| median(&rounds.iter().map(|round| round[side]).collect::<Vec<_>>()));
    report(&format!(
        "{what}: {own:.2} s against {floor:.2} s, so {:.2} times; rounds {rounds:.2?}",
        own / floor
    ));
}
