//! What polling finds, and what it costs. `conversations` has it do the whole job.

use testkit::forge::{Role, http};
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_each_forge!(a_glob_finds_its_repositories_with_no_webhook);
on_github!(an_idle_repository_costs_no_rate_limit, a_full_page_of_comments_hides_no_later_one);
on_gitlab!(a_merge_request_is_watched_until_its_time_can_be_trusted);

async fn a_glob_finds_its_repositories_with_no_webhook(world: &mut World) {
    world.setup.poll_only();
    world.setup.repo_name = format!("{{{},none/such}}", world.forge.repo);
    begin_with(world, &["app"], &[]).await;
    planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    assert_eq!(world.count("repos").await, 1);

    let url = &world.planwire.as_ref().unwrap().url;
    for route in
        [&format!("webhooks/{}", world.forge.kind.name()), "slack/commands", "slack/events", "slack/interactions"]
    {
        assert_eq!(http().post(format!("{url}/{route}")).send().await.unwrap().status(), 404, "{route}");
    }
}

/// Waits until every open pull is known to be quiet. Returns the calls to the API in the next three polls.
async fn idle_calls(world: &World) -> Vec<(u16, String)> {
    until("quiet pulls", async || {
        (world.count("pulls WHERE is_open = 1 AND quiet_since IS NULL").await == 0).then_some(())
    })
    .await;
    world.settle().await;
    let before = world.traffic.seen().len();
    for _ in 0..3 {
        world.settle().await;
    }
    world
        .traffic
        .seen()
        .into_iter()
        .skip(before)
        .filter(|seen| !seen.is_git)
        .map(|seen| (seen.status, seen.line))
        .collect()
}

async fn an_idle_repository_costs_no_rate_limit(world: &mut World) {
    world.setup.poll_only();
    begin_with(world, &["app"], &[]).await;
    let pull = approved_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    comment(world, Role::Author, &pull, "status").await.answered();
    let mut calls = idle_calls(world).await;
    assert!(calls.len() >= 9, "{calls:#?}");
    calls.retain(|(status, _)| *status != 304);
    // Comments are asked for from a new time once in an hour.
    assert!(calls.len() <= 1 && calls.iter().all(|(_, line)| line.contains("?since=")), "{calls:#?}");
}

async fn a_full_page_of_comments_hides_no_later_one(world: &mut World) {
    world.setup.poll_only();
    world.setup.repo = r#"mirror = "off""#.into();
    begin_with(world, &["app"], &[]).await;
    let (pull, _) = land(world, "Docs", &[("README.md", "")], "success").await;
    for number in 0..100 {
        world.forge.comment(Role::Stranger, pull.number, &format!("Number {number}")).await;
    }
    idle_calls(world).await;
    comment(world, Role::Author, &pull, "status").await.answered();
}

async fn a_merge_request_is_watched_until_its_time_can_be_trusted(world: &mut World) {
    world.setup.poll_only();
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    world.gitlab.as_ref().unwrap().let_time_pass(70).await;
    let calls = idle_calls(world).await;
    assert!(!calls.is_empty() && calls.iter().all(|(_, line)| !line.contains("merge_requests/1")), "{calls:#?}");

    // The first moves the merge request's time, and the second comes too soon after to move it again.
    comment(world, Role::Author, &pull, "status").await.answered();
    world.settle().await;
    comment(world, Role::Author, &pull, "lock").await.done("locked");
}
