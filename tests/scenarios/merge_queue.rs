//! GitHub's merge queue.

use testkit::forge::Role;
use testkit::github::GitHub;
use testkit::setup::Setup;
use testkit::traffic::Fault;
use testkit::until;
use testkit::world::{Pull, World};

use crate::support::*;
use crate::talk::*;

on_github!(
    groups_get_statuses_and_are_applied_in_order_once_they_land,
    a_group_waits_for_a_plan_under_way_and_for_nothing_else,
    a_forks_plan_that_goes_stale_does_not_stall_the_queue,
    automerge_goes_through_the_queue,
);
scenarios!(polled on GitHub, super::Setup::poll_only => groups_get_statuses_and_are_applied_in_order_once_they_land);

/// The queue waits for `planwire/plan` and `ci`.
async fn begin_with_queue(world: &mut World, projects: &[&str]) -> GitHub {
    begin_with(world, projects, &[]).await;
    let github = world.github.clone().unwrap();
    github.protect_main(0, &[PLAN, "ci"]).await;
    github.require_merge_queue().await;
    github
}

/// Returns the commit of its group.
async fn enqueue(world: &World, pull: &Pull) -> String {
    world.pass_ci(&pull.head).await;
    world
        .github
        .as_ref()
        .unwrap()
        .enqueue(pull.number, Role::Reviewer)
        .await;
    let (number, commit) = world
        .github
        .as_ref()
        .unwrap()
        .merge_queue()
        .await
        .pop()
        .unwrap();
    assert_eq!(number, pull.number);
    commit
}

async fn groups_get_statuses_and_are_applied_in_order_once_they_land(world: &mut World) {
    begin_with_queue(world, &["app"]).await;
    let second = planned_pull(
        world,
        "Second",
        &[("app/second.tf", &traced(world, "second"))],
    )
    .await;
    let first = planned_pull(world, "First", &[("app/first.tf", &traced(world, "first"))]).await;
    let groups = [enqueue(world, &first).await, enqueue(world, &second).await];
    for group in &groups {
        assert_eq!(
            expect(world, group, PLAN, "success").await.description,
            "1 to add"
        );
    }
    assert_eq!(
        (
            world.count("rollouts").await,
            world.count("runs").await,
            journal(world).len()
        ),
        (0, 2, 0)
    );

    for group in groups.iter().rev() {
        world.pass_ci(group).await;
    }
    for group in &groups {
        expect(world, group, APPLY, "success").await;
    }
    assert_eq!(
        (journal(world), world.alerts().len()),
        (vec!["first".to_owned(), "second".to_owned()], 0)
    );
    assert_has(
        &last_reply(world, &second),
        &["*Applied*", "`app`: 1 added"],
    );
    assert_eq!(world.text("merge_queue FROM repos").await, "[]");
}

async fn a_group_waits_for_a_plan_under_way_and_for_nothing_else(world: &mut World) {
    use_stalling_engine(world);
    release(world);
    let github = begin_with_queue(world, &["app", "db"]).await;
    let ahead = planned_pull(
        world,
        "Ahead",
        &[("app/main.tf", &traced(world, "app")), ("app/stall", "")],
    )
    .await;
    let behind = planned_pull(world, "Behind", &[("db/main.tf", &traced(world, "db"))]).await;
    let groups = [enqueue(world, &ahead).await, enqueue(world, &behind).await];
    let turns = async |group: &str, state: &str| world.until_status(group, PLAN, state).await;
    turns(&groups[1], "success").await;

    std::fs::remove_file(world.path("released")).unwrap();
    comment(world, Role::Author, &ahead, "plan")
        .await
        .done("planning");
    for group in &groups {
        turns(group, "pending").await;
    }
    // Both groups now fail. If the one behind were the first to say so, its pull would be dropped.
    let status_ahead = format!("/statuses/{}", groups[0]).leak();
    world
        .traffic
        .inject(status_ahead, Fault::Answer(503, Vec::new(), String::new()));
    comment(world, Role::Author, &ahead, "cancel")
        .await
        .done("cancelled");
    turns(&groups[0], "error").await;
    world.settle().await;
    let [(number, alone)] = &github.merge_queue().await[..] else {
        panic!("expected the pull ahead to be dropped")
    };
    assert_eq!(
        (*number, turns(alone, "success").await.description.as_str()),
        (behind.number, "1 to add")
    );
}

async fn a_forks_plan_that_goes_stale_does_not_stall_the_queue(world: &mut World) {
    let github = begin_with_queue(world, &["app"]).await;
    let head = world
        .push(
            "main",
            "gift",
            "Gift",
            &[("app/gift.tf", &traced(world, "gift"))],
        )
        .await;
    let fork = Pull {
        number: world
            .forge
            .open_pull(Role::Stranger, "Gift", "stranger:gift", "main")
            .await,
        branch: "gift".into(),
        head,
    };
    world.settle().await;
    next_second().await;
    comment(world, Role::Reviewer, &fork, "plan")
        .await
        .done("planning");
    expect(world, &fork.head, PLAN, "success").await;
    let group = enqueue(world, &fork).await;
    expect(world, &group, PLAN, "success").await;

    // Nobody will plan a fork again unasked.
    world.setup.direct_push_grace = "0s";
    world.start().await;
    world
        .push("main", "main", "Meanwhile", &[("app/other.tf", "")])
        .await;
    until("the group to be dropped", async || {
        github.merge_queue().await.is_empty().then_some(())
    })
    .await;
    assert_has(
        &expect(world, &group, PLAN, "failure").await.description,
        &["Out of date"],
    );
}

async fn automerge_goes_through_the_queue(world: &mut World) {
    world.setup.repo = "apply_before_merge = true\napply_on_merge = false\nautomerge = true".into();
    begin_with(world, &["app"], &[]).await;
    world.protect_main().await;
    let github = world.github.clone().unwrap();
    github.require_merge_queue().await;
    let pull = approved_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    world.pass_ci(&pull.head).await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .done("applying");

    let (_, group) = until("a group", async || github.merge_queue().await.pop()).await;
    assert_eq!(
        expect(world, &group, APPLY, "success").await.description,
        "Applied"
    );
    assert_has(
        &last_reply(world, &pull),
        &["has put the pull in the merge queue"],
    );
    world.pass_ci(&group).await;
    assert_eq!(
        expect(world, &group, APPLY, "success").await.description,
        "Nothing left to apply in 1 project"
    );
    assert_eq!(
        (
            journal(world).len(),
            world.count("locks").await,
            world.alerts().len()
        ),
        (1, 0, 0)
    );
}
