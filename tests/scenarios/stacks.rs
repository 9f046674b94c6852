//! GitHub's stacked pulls, which land together.

use testkit::forge::Role;
use testkit::github::{GitHub, MERGING_PERMISSIONS};
use testkit::slack::Member;
use testkit::until;
use testkit::world::{Pull, World};

use crate::support::*;
use crate::talk::*;

on_github!(
    a_stack_that_lands_as_one_merge_commit_is_applied_with_no_hold,
    a_stack_of_squashes_is_applied_with_no_hold,
    a_rebased_stack_is_applied_with_no_hold,
    an_open_stack_is_applied_and_merged_from_the_bottom_up,
    whoever_wrote_a_lower_pull_cannot_confirm_its_destroy_alone,
);
repeats!(repeat_polled on GitHub, |setup| setup.poll_only() => a_stack_of_squashes_is_applied_with_no_hold);

fn sized(size: u32) -> String {
    format!("resource \"terraform_data\" \"server\" {{\n  input = {size}\n}}\n")
}

/// The upper pull changes a resource that the lower one adds, and each has a project to itself.
async fn planned_stack(world: &mut World) -> (GitHub, Pull, Pull) {
    begin_with(world, &["app", "db", "shared"], &[]).await;
    let github = world.github.clone().unwrap();
    let files = [
        ("db/main.tf", &*traced(world, "db")),
        ("shared/main.tf", &sized(1)),
    ];
    let lower = planned_pull(world, "Lower", &files).await;
    let files = [
        ("app/main.tf", &*traced(world, "app")),
        ("shared/main.tf", &sized(2)),
    ];
    let upper = world.open_pull_into(&lower.branch, "Upper", &files).await;
    expect(world, &upper.head, PLAN, "success").await;
    github.make_stack(&[lower.number, upper.number]).await;
    world.settle().await;
    next_second().await;
    (github, lower, upper)
}

async fn lands_with_no_hold(world: &mut World, method: &str) {
    let (github, lower, upper) = planned_stack(world).await;
    let shown = said_on(world, &upper).await;
    let commit = github.merge_stack(upper.number, method).await;
    expect(world, &commit, APPLY, "success").await;

    let mut applied = journal(world);
    applied.sort();
    assert_eq!(applied, ["app", "db"]);
    let state: serde_json::Value =
        serde_json::from_slice(&std::fs::read(world.path("state/shared")).unwrap()).unwrap();
    assert_eq!(
        state["resources"][0]["instances"][0]["attributes"]["input"]["value"],
        2
    );
    assert_eq!(world.alerts(), []);
    assert_has(&shown, &["includes the pulls below it", "db"]);
    for pull in [&lower, &upper] {
        assert_has(&world.thread(pull)[0].text, &["✅"]);
    }
    assert_eq!(world.count("locks").await, 0);
}

async fn a_stack_that_lands_as_one_merge_commit_is_applied_with_no_hold(world: &mut World) {
    world.setup.repo = "lock_on = 'plan'".into();
    lands_with_no_hold(world, "merge").await;
}

async fn a_stack_of_squashes_is_applied_with_no_hold(world: &mut World) {
    lands_with_no_hold(world, "squash").await;
}

async fn a_rebased_stack_is_applied_with_no_hold(world: &mut World) {
    world.setup.repo = "lock_on = 'plan'".into();
    lands_with_no_hold(world, "rebase").await;
}

async fn an_open_stack_is_applied_and_merged_from_the_bottom_up(world: &mut World) {
    world.setup.repo = "apply_before_merge = true\nrequired_approvals = 0\nautomerge = true".into();
    let (github, lower, upper) = planned_stack(world).await;
    github.permit(MERGING_PERMISSIONS).await;
    assert_has(
        &comment(world, Role::Author, &upper, "apply")
            .await
            .refused("stacked"),
        &["lower"],
    );

    for pull in [&lower, &upper] {
        comment(world, Role::Author, pull, "apply")
            .await
            .done("applying");
        until("the merge", async || {
            world.forge.is_merged(pull.number).await.then_some(())
        })
        .await;
        world.settle().await;
    }
    assert_eq!(journal(world), ["db", "app"]);
    assert_eq!(world.alerts(), []);
}

async fn whoever_wrote_a_lower_pull_cannot_confirm_its_destroy_alone(world: &mut World) {
    begin_talking(world, "confirm_destroys = ['**']", &["app", "db"], &[]).await;
    let github = world.github.clone().unwrap();
    land(world, "Add", &[("db/main.tf", &sized(1))], "success").await;
    world
        .push("main", "lower", "Destroy", &[("db/main.tf", "")])
        .await;
    let lower = world
        .forge
        .open_pull(Role::Reviewer, "Destroy", "lower", "main")
        .await;
    let upper = world
        .open_pull_into("lower", "Upper", &[("app/main.tf", &sized(1))])
        .await;
    github.make_stack(&[lower, upper.number]).await;
    expect(world, &upper.head, PLAN, "success").await;
    next_second().await;

    github.merge_stack(upper.number, "merge").await;
    until("the alert", async || world.alerts().pop()).await;
    world.settle().await;
    click(world, Member::Reviewer, &world.alerts()[0], "Apply")
        .await
        .done("confirmed_first");
    world.settle().await;
    assert_has(
        &std::fs::read_to_string(world.path("state/db")).unwrap(),
        &["terraform_data"],
    );
}
