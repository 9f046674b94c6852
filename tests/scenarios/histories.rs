//! Histories in which it would be easy to apply the wrong thing, or to forget a merge.

use testkit::forge::{Kind, Role};
use testkit::git::DELETED;
use testkit::setup::ON_CALL;
use testkit::slack::Member;
use testkit::until;
use testkit::world::{Pull, World};

use crate::support::*;

on_each_forge!(an_approval_is_found_behind_many_other_reviews,);
on_github_with_repeats!(
    two_merges_apply_in_order_though_their_webhooks_come_in_reverse,
    a_held_merge_is_closed_by_its_revert,
    a_stacked_pull_applies_nothing_until_its_parent_lands,
);
on_gitea!(
    a_merge_just_after_the_default_branch_is_renamed_is_applied,
    so_is_one_after_the_rename_has_been_noticed,
    so_is_one_just_before_the_rename,
);
on_github!(
    reverting_a_failed_merge_applies_none_of_what_was_waiting,
    approving_again_accepts_the_changed_plan,
    a_readers_approval_does_not_bless_a_changed_plan,
    a_pull_merged_in_mid_plan_is_held,
    a_broken_manifest_forgets_no_merge,
    history_from_before_the_first_start_is_never_applied,
);

async fn two_merges_apply_in_order_though_their_webhooks_come_in_reverse(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let first = planned_pull(world, "First", &[("app/first.tf", &traced(world, "first"))]).await;
    let second = planned_pull(
        world,
        "Second",
        &[("app/second.tf", &traced(world, "second"))],
    )
    .await;

    world.relay.forward_to(None);
    let before = world.relay.webhooks().len();
    let commits = [
        world.merge(&first, "squash").await,
        world.merge(&second, "rebase").await,
    ];
    world.relay.wait_for("closed", first.number).await;
    world.relay.wait_for("closed", second.number).await;
    for webhook in world.relay.webhooks()[before..].iter().rev() {
        assert_eq!(webhook.send(&world.webhook_url()).await.unwrap().0, 200);
    }

    for commit in &commits {
        expect(world, commit, APPLY, "success").await;
    }
    assert_eq!(journal(world), ["first", "second"]);
    for pull in [&first, &second] {
        assert_has(&last_reply(world, pull), &["*Applied*", "`app`: 1 added"]);
    }
    assert_eq!(
        (world.count("attempts").await, world.alerts().len()),
        (2, 0)
    );
}

pub async fn a_failed_merge_raises_one_alert_which_its_fix_closes(world: &mut World) {
    begin_with(
        world,
        &["app", "dns", "net"],
        &[("planwire.yaml", "projects: [{dir: app, depends_on: [net]}]")],
    )
    .await;
    let app = traced(world, "app");
    let dns = traced(world, "dns");
    let net = running("fine", "true")
        + &running("net", "echo out of addresses; exit 1").replace(
            "{\n  prov",
            "{\n  depends_on = [terraform_data.fine]\n  prov",
        );
    let (pull, failed) = land(
        world,
        "Grow",
        &[
            ("app/main.tf", &app),
            ("dns/main.tf", &dns),
            ("net/main.tf", &net),
        ],
        "failure",
    )
    .await;

    assert_eq!(
        journal(world),
        ["dns"],
        "an independent project goes on, and a dependent waits"
    );
    assert_has(
        &last_reply(world, &pull),
        &[
            "*Apply failed*",
            Member::Author.id(),
            "`net`: the apply failed",
            "`app`: waits until `net`",
        ],
    );
    let [alert] = &world.alerts()[..] else {
        panic!("expected one alert")
    };
    let thread = format!("/p{}|Thread>", world.thread(&pull)[0].ts.replace('.', ""));
    let on_call = format!("<!subteam^{ON_CALL}>");
    let author = format!("<@{}>", Member::Author.id());
    assert_has(
        &alert.first_text,
        &[
            "*Apply failed*",
            &format!("{} Grow", world.forge.label(1)),
            &on_call,
            &failed[..7],
            &author,
            "merged by reviewer",
            &thread,
        ],
    );
    assert_has(
        &alert.text,
        &[
            "Applied: `dns`",
            "Not applied yet: `app`",
            "after finishing `terraform_data.fine`",
            "out of addresses",
        ],
    );

    land(
        world,
        "Fix",
        &[(
            "net/main.tf",
            &(running("fine", "true") + &traced(world, "net")),
        )],
        "success",
    )
    .await;
    expect(world, &failed, APPLY, "success").await;
    assert_eq!(journal(world), ["dns", "net", "app"]);
    assert_has(
        &last_reply(world, &pull),
        &[
            "*Applied*",
            "`net`: had failed, and was taken care of by",
            "`app`: 1 added",
        ],
    );
    let [alert] = &world.alerts()[..] else {
        panic!("expected no second alert")
    };
    assert_has(&alert.text, &["*Resolved*"]);
    assert_eq!(world.slack.replies(alert).len(), 1);
    assert_eq!(world.count("incidents WHERE closed_at IS NULL").await, 0);
}

/// A resource whose value comes from outside the repository, so that its plan can change with no
/// push.
fn reading_outside(world: &World, value: &str) -> String {
    std::fs::write(world.path("outside"), value).unwrap();
    traced(world, "sized").replacen(
        '\n',
        &format!("\n  input = file({:?})\n", world.path("outside")),
        1,
    )
}

async fn a_held_merge_is_closed_by_its_revert(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(
        world,
        "Resize",
        &[("app/main.tf", &reading_outside(world, "small"))],
    )
    .await;
    reading_outside(world, "huge");
    let held = world.merge(&pull, "merge").await;

    assert_eq!(
        expect(world, &held, APPLY, "failure").await.description,
        "Apply held in app"
    );
    let difference = "`terraform_data.sized` would get other values for `input`";
    assert_has(
        &last_reply(world, &pull),
        &["*Apply held*", Member::Author.id(), difference],
    );
    assert_has(
        &world.forge.comments(pull.number).await[1],
        &[difference, "```diff", "\"huge\""],
    );
    assert_has(&world.alerts()[0].text, &["*Apply held*", difference]);

    let (revert, _) = land(world, "Revert", &[("app/main.tf", DELETED)], "success").await;
    expect(world, &held, APPLY, "success").await;
    assert_eq!(journal(world), [""; 0]);
    assert_eq!(world.thread(&revert), [], "a clean pull is silent");
    assert_eq!(world.alerts().len(), 1);
    assert_has(&world.alerts()[0].text, &["*Resolved*"]);
}

async fn a_stacked_pull_applies_nothing_until_its_parent_lands(world: &mut World) {
    begin_with(
        world,
        &["app", "db"],
        &[("planwire.yaml", "projects: [{dir: app, depends_on: [db]}]")],
    )
    .await;
    let parent = planned_pull(world, "Parent", &[("db/main.tf", &traced(world, "parent"))]).await;
    let child = world
        .open_pull_into(
            &parent.branch,
            "Child",
            &[("app/main.tf", &traced(world, "child"))],
        )
        .await;
    expect(world, &child.head, PLAN, "success").await;
    assert_has(
        &last_reply(world, &child),
        &["1 to add", "For information only"],
    );

    let parent_head = world.merge(&child, "merge").await;
    world.relay.wait_for("closed", child.number).await;
    assert_eq!(
        expect(world, &parent_head, PLAN, "success")
            .await
            .description,
        "2 to add"
    );
    assert_has(
        &world.thread(&child)[0].text,
        &["*Merged* into `parent`, so nothing is applied"],
    );
    assert_eq!(
        (journal(world).len(), world.count("rollouts").await),
        (0, 0)
    );
    assert_eq!(world.forge.statuses(&parent_head, APPLY).await, []);

    expect(
        world,
        &world.merge(&parent, "merge").await,
        APPLY,
        "success",
    )
    .await;
    assert_eq!(journal(world), ["parent", "child"]);
}

/// Leaves an approved pull whose latest plan, made after another pull's apply, is not the approved
/// one.
async fn approved_and_then_changed(world: &mut World) -> testkit::world::Pull {
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(
        world,
        "Resize",
        &[("app/main.tf", &reading_outside(world, "small"))],
    )
    .await;
    world.forge.approve(Role::Reviewer, pull.number).await;
    next_second().await;
    reading_outside(world, "huge");
    land(
        world,
        "Other",
        &[("app/other.tf", &traced(world, "other"))],
        "success",
    )
    .await;

    assert_eq!(
        expect(world, &pull.head, PLAN, "success").await.description,
        "Changed since it was approved; approve again"
    );
    assert_has(
        &last_reply(world, &pull),
        &[
            Member::Author.id(),
            "`app` has changed since it was approved",
        ],
    );
    let [comment] = &world.forge.comments(pull.number).await[..] else {
        panic!("expected the comment to be edited")
    };
    assert_has(comment, &["changed since it was approved", "\"huge\""]);
    next_second().await;
    pull
}

pub async fn a_plan_that_changes_after_the_approval_is_held(world: &mut World) {
    let pull = approved_and_then_changed(world).await;
    assert_eq!(
        expect(world, &world.merge(&pull, "merge").await, APPLY, "failure")
            .await
            .description,
        "Apply held in app"
    );
    assert_eq!(journal(world), ["other"]);
}

async fn approving_again_accepts_the_changed_plan(world: &mut World) {
    let pull = approved_and_then_changed(world).await;
    world.forge.approve(Role::Reviewer, pull.number).await;
    assert_eq!(
        expect(world, &pull.head, PLAN, "success").await.description,
        "1 to add"
    );
    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
    assert_eq!(journal(world), ["other", "sized"]);
}

async fn a_readers_approval_does_not_bless_a_changed_plan(world: &mut World) {
    let pull = approved_and_then_changed(world).await;
    world.forge.approve(Role::Stranger, pull.number).await;
    expect(world, &world.merge(&pull, "merge").await, APPLY, "failure").await;
    assert_eq!(journal(world), ["other"]);
}

pub async fn a_direct_push_is_planned_and_held(world: &mut World) {
    world.setup.direct_push_grace = "6s";
    begin_with(world, &["app", "db"], &[]).await;
    let pull = planned_pull(
        world,
        "Reviewed",
        &[("db/main.tf", &traced(world, "reviewed"))],
    )
    .await;
    let pushed = world
        .push(
            "main",
            "main",
            "Sneak it in",
            &[("app/main.tf", &traced(world, "pushed"))],
        )
        .await;
    let merged = world.merge(&pull, "rebase").await;

    expect(world, &pushed, APPLY, "failure").await;
    expect(world, &merged, APPLY, "success").await;
    assert_eq!(journal(world), ["reviewed"]);
    let [alert] = &world.alerts()[..] else {
        panic!("expected one alert")
    };
    assert_has(
        &alert.text,
        &[
            "*Apply held*",
            "pushed directly",
            "`app`: held, as nobody reviewed",
        ],
    );
    assert_has(
        &world.slack.replies(alert)[0].text,
        &["add `terraform_data.pushed`"],
    );
}

async fn a_pull_merged_in_mid_plan_is_held(world: &mut World) {
    use_stalling_engine(world);
    begin_with(world, &["app"], &[]).await;
    let pull = world
        .open_pull(
            "Hasty",
            &[("app/main.tf", &traced(world, "hasty")), ("app/stall", "")],
        )
        .await;
    until_journal_is(world, &["stalled"]).await;
    let commit = world.merge(&pull, "merge").await;
    until("the pull's plan to stop", async || {
        journal(world)
            .contains(&"interrupted".to_owned())
            .then_some(())
    })
    .await;
    release(world);

    expect(world, &commit, APPLY, "failure").await;
    assert_has(
        &last_reply(world, &pull),
        &["`app`: held, as nobody reviewed"],
    );
    assert!(!journal(world).contains(&"hasty".to_owned()));
    expect(world, &pull.head, PLAN, "error").await;
}

pub async fn a_rewritten_branch_pauses_applies_until_it_is_restored(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let start = world.clone.run(&["rev-parse", "HEAD"]).await;
    let (_, applied) = land(
        world,
        "First",
        &[("app/first.tf", &traced(world, "first"))],
        "success",
    )
    .await;
    world
        .clone
        .run(&["fetch", "--quiet", "origin", "main"])
        .await;
    world
        .clone
        .run(&[
            "push",
            "--quiet",
            "--force",
            "origin",
            &format!("{start}:main"),
        ])
        .await;
    assert_has(
        &until("an alert", async || world.alerts().pop()).await.text,
        &["*Applies are paused*", "was rewritten", &applied],
    );

    world
        .clone
        .run(&["push", "--quiet", "origin", &format!("{applied}:main")])
        .await;
    land(
        world,
        "Second",
        &[("app/second.tf", &traced(world, "second"))],
        "success",
    )
    .await;
    assert_eq!(journal(world), ["first", "second"]);
    assert_eq!(world.alerts().len(), 1);
    assert_has(&world.alerts()[0].text, &["*Resolved*"]);
}

async fn a_broken_manifest_forgets_no_merge(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let pull = world
        .open_pull(
            "Break",
            &[
                ("planwire.yaml", "project: []"),
                ("app/main.tf", &traced(world, "app")),
            ],
        )
        .await;
    expect(world, &pull.head, PLAN, "failure").await;
    assert_has(
        &world.thread(&pull)[1].text,
        &[
            "planwire.yaml:1: unknown key `project`; did you mean `projects`?"
                .replace('`', "ˋ")
                .as_str(),
        ],
    );
    expect(world, &world.merge(&pull, "merge").await, APPLY, "failure").await;

    let bystander = world
        .open_pull("Bystander", &[("README.md", "Hello")])
        .await;
    expect(world, &bystander.head, PLAN, "failure").await;

    land(
        world,
        "Mend",
        &[("planwire.yaml", "projects: []")],
        "failure",
    )
    .await;
    expect(world, &bystander.head, PLAN, "success").await;
    let [broken, held] = &world.alerts()[..] else {
        panic!("expected an alert for each landing")
    };
    assert_has(&broken.text, &["*Resolved*"]);
    assert_has(&held.text, &["`app`: held, as nobody reviewed"]);
}

async fn history_from_before_the_first_start_is_never_applied(world: &mut World) {
    let old = traced(world, "old");
    begin_with(world, &["app", "db"], &[("app/main.tf", &old)]).await;
    land(
        world,
        "New",
        &[("db/main.tf", &traced(world, "new"))],
        "success",
    )
    .await;
    assert_eq!(
        (journal(world), world.count("rollouts").await),
        (vec!["new".to_owned()], 1)
    );
}

async fn reverting_a_failed_merge_applies_none_of_what_was_waiting(world: &mut World) {
    begin_with(
        world,
        &["app", "net"],
        &[("planwire.yaml", "projects: [{dir: app, depends_on: [net]}]")],
    )
    .await;
    let files = [
        ("net/main.tf", &*running("net", "exit 1")),
        ("app/main.tf", &traced(world, "regretted")),
    ];
    let (pull, failed) = land(world, "Grow", &files, "failure").await;
    land(
        world,
        "Revert",
        &[("net/main.tf", DELETED), ("app/main.tf", DELETED)],
        "success",
    )
    .await;

    expect(world, &failed, APPLY, "success").await;
    assert_eq!(journal(world), [""; 0]);
    assert_eq!(
        world.thread(&pull).len(),
        4,
        "a root, a summary, the failure, and how it ended"
    );
    assert_has(
        &last_reply(world, &pull),
        &[
            "`net`: had failed, and was taken care of by",
            "`app`: taken care of by",
        ],
    );
    assert_has(&world.alerts()[0].text, &["*Resolved*"]);
}

async fn an_approval_is_found_behind_many_other_reviews(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    if let Some(gitlab) = &world.gitlab {
        gitlab.configure(|settings| settings.is_old = true).await;
    }
    let pull = planned_pull(world, "Much discussed", &[("app/main.tf", "# Nothing")]).await;
    world.relay.forward_to(None);
    let page = if world.forge.kind == Kind::Gitea {
        50
    } else {
        100
    };
    for _ in 0..page {
        world
            .forge
            .review(Role::Stranger, pull.number, "COMMENT")
            .await;
    }
    world.forge.approve(Role::Reviewer, pull.number).await;
    world.relay.forward_to(Some(world.webhook_url()));
    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
    assert_eq!(world.count("pulls WHERE approved_at IS NOT NULL").await, 1);
}

async fn approved_pull(world: &mut World) -> Pull {
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    next_second().await;
    world.forge.approve(Role::Reviewer, pull.number).await;
    world.settle().await;
    pull
}

async fn rename_main(world: &World) {
    world
        .forge
        .call(
            Role::Author,
            reqwest::Method::PATCH,
            "branches/main",
            serde_json::json!({"name": "trunk"}),
        )
        .await;
}

async fn expect_applied_as_reviewed(world: &World, commit: &str) {
    expect(world, commit, APPLY, "success").await;
    assert_eq!(journal(world), ["app"]);
    assert_eq!(
        world
            .count("runs WHERE state = 'planned' AND base_branch = 'trunk'")
            .await,
        1
    );
    assert!(world.alerts().is_empty());
}

async fn a_merge_just_after_the_default_branch_is_renamed_is_applied(world: &mut World) {
    let pull = approved_pull(world).await;
    rename_main(world).await;
    expect_applied_as_reviewed(world, &world.merge(&pull, "merge").await).await;
}

async fn so_is_one_after_the_rename_has_been_noticed(world: &mut World) {
    let pull = approved_pull(world).await;
    rename_main(world).await;
    world.restart_and_settle().await;
    assert_eq!(world.text("apply_branch FROM repos").await, "trunk");
    expect_applied_as_reviewed(world, &world.merge(&pull, "merge").await).await;
}

async fn so_is_one_just_before_the_rename(world: &mut World) {
    let pull = approved_pull(world).await;
    world.planwire = None;
    let commit = world.merge(&pull, "merge").await;
    rename_main(world).await;
    world.start().await;
    expect_applied_as_reviewed(world, &commit).await;
}
