//! The conversations that run unchanged on every forge, once with webhooks and once with polling
//! alone.

use serde_json::json;
use testkit::forge::Role;
use testkit::setup::Setup;
use testkit::slack::Member::*;
use testkit::until;
use testkit::world::World;

use crate::before_merge::a_protected_pull_is_applied_and_then_merged;
use crate::histories::{
    a_direct_push_is_planned_and_held, a_failed_merge_raises_one_alert_which_its_fix_closes,
    a_plan_that_changes_after_the_approval_is_held,
    a_rewritten_branch_pauses_applies_until_it_is_restored,
};
use crate::main_job::{
    a_pull_is_planned_in_order_and_applied_on_merge, each_way_of_merging_is_one_landing,
};
use crate::mirror::comments_and_reviews_appear_in_the_thread;
use crate::support::*;
use crate::talk::*;

macro_rules! repeated_with_polling {
    ($($scenario:ident),+ $(,)?) => {
        repeats!(repeat_polled_github on GitHub, super::Setup::poll_only => $($scenario),+);
        repeats!(repeat_polled_gitlab on GitLab, super::Setup::poll_only => $($scenario),+);
        repeats!(repeat_polled_gitea on Gitea, super::Setup::poll_only => $($scenario),+);
    };
}

on_each_forge!(
    a_pull_is_planned_in_order_and_applied_on_merge,
    each_way_of_merging_is_one_landing,
    comments_and_reviews_appear_in_the_thread,
    a_protected_pull_is_applied_and_then_merged,
);
on_github_with_repeats!(
    a_pull_is_followed_from_draft_to_close,
    a_plan_that_changes_after_the_approval_is_held,
    a_failed_merge_raises_one_alert_which_its_fix_closes,
    what_happened_while_the_server_was_down_is_caught_up,
    a_direct_push_is_planned_and_held,
    a_rewritten_branch_pauses_applies_until_it_is_restored,
);

// This one has pushes, an approval, a comment and a close, each of which a poll has to notice.
scenarios!(polled_github on GitHub, super::Setup::poll_only => a_pull_is_followed_from_draft_to_close);
scenarios!(polled_gitlab on GitLab, super::Setup::poll_only => a_pull_is_followed_from_draft_to_close);
scenarios!(polled_gitea on Gitea, super::Setup::poll_only => a_pull_is_followed_from_draft_to_close);
repeated_with_polling!(
    a_pull_is_planned_in_order_and_applied_on_merge,
    each_way_of_merging_is_one_landing,
    comments_and_reviews_appear_in_the_thread,
    a_protected_pull_is_applied_and_then_merged,
    a_plan_that_changes_after_the_approval_is_held,
    a_failed_merge_raises_one_alert_which_its_fix_closes,
    what_happened_while_the_server_was_down_is_caught_up,
    a_direct_push_is_planned_and_held,
    a_rewritten_branch_pauses_applies_until_it_is_restored,
);

async fn a_pull_is_followed_from_draft_to_close(world: &mut World) {
    begin_talking(world, "", &["app"], &[]).await;
    let pull = world
        .open_pull("WIP: Thinking", &[("app/main.tf", &traced(world, "app"))])
        .await;
    let first = until("a status", async || {
        world.forge.statuses(&pull.head, PLAN).await.pop()
    })
    .await;
    assert_eq!(
        (&*first.state, &*first.description),
        ("pending", "Not planned: it is a draft")
    );
    assert_eq!(world.count("runs").await, 0);

    world
        .forge
        .edit_pull(pull.number, json!({"title": "Ready", "draft": false}))
        .await;
    expect(world, &pull.head, PLAN, "success").await;
    let root_says = async |words: &str| {
        until(words, async || {
            root(world, &pull).text.contains(words).then_some(())
        })
        .await
    };
    let approve = format!("Review and approve the {}.", world.forge.pull_word());
    assert_has(&root(world, &pull).text, &["Ready>", &approve]);
    world.forge.approve(Role::Reviewer, pull.number).await;
    root_says("It is ready to merge").await;

    let head = world
        .push(
            &pull.branch,
            &pull.branch,
            "More",
            &[("app/more.tf", &traced(world, "more"))],
        )
        .await;
    assert_eq!(
        expect(world, &head, PLAN, "success").await.description,
        "2 to add"
    );
    assert_has(&root(world, &pull).text, &[&approve]);

    slash(
        world,
        Reviewer,
        &format!("lock {}", world.forge.label(pull.number)),
    )
    .await
    .done("locked");
    let held_by = format!(
        "`app` is locked by {} (reviewer)",
        world
            .forge
            .label(pull.number)
            .replace(&world.forge.repo, "")
    );
    assert_has(
        &slash(world, Stranger, "locks $").await.answered(),
        &[&held_by],
    );
    comment(world, Role::Stranger, &pull, "unlock")
        .await
        .refused("no_access");
    for (state, words, runs) in [
        ("closed", "*Closed* without merging", 2),
        ("open", "*Planned*", 3),
    ] {
        world
            .forge
            .edit_pull(pull.number, json!({"state": state}))
            .await;
        root_says(words).await;
        world.settle().await;
        assert_eq!(
            (
                world.count("runs").await,
                world.count("rollouts").await,
                world.count("locks").await
            ),
            (runs, 0, 0)
        );
    }
}

async fn what_happened_while_the_server_was_down_is_caught_up(world: &mut World) {
    begin_with(world, &["app", "db", "dns"], &[]).await;
    let flaky = running("db", &format!("test -e {}", world.path("released")));
    let (failed, failure) = land(world, "Flaky", &[("db/main.tf", &flaky)], "failure").await;
    let kept = planned_pull(world, "Kept", &[("app/main.tf", &traced(world, "merged"))]).await;
    world.planwire = None;

    let merge = world.forge.merge(kept.number, "merge").await;
    world
        .push(
            &kept.branch,
            &kept.branch,
            "Next",
            &[("app/next.tf", &traced(world, "unmerged"))],
        )
        .await;
    let opened = world
        .open_pull("New", &[("dns/main.tf", &traced(world, "dns"))])
        .await;
    release(world);
    world
        .forge
        .comment(Role::Reviewer, failed.number, "planwire apply")
        .await;
    for _ in 0..2 {
        world.start().await;
        until("the command", async || {
            (world.count("audit WHERE outcome = 'done'").await > 0).then_some(())
        })
        .await;
        for (commit, context) in [(&merge, APPLY), (&failure, APPLY), (&opened.head, PLAN)] {
            expect(world, commit, context, "success").await;
        }
    }
    assert_eq!(
        (journal(world), world.count("audit").await),
        (vec!["merged".to_owned()], 1)
    );
    assert_eq!(
        root(world, &opened).button_labels(),
        [""; 0],
        "no click could reach Planwire"
    );
}
