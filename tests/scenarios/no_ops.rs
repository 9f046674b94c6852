//! Labels, and the pulls that Planwire approves and merges by itself.

use testkit::forge::Role;
use testkit::slack::{self, Member};
use testkit::until;
use testkit::world::{Pull, World};

use crate::support::*;
use crate::talk::*;

on_each_forge!(
    the_label_follows_the_head,
    a_no_op_is_approved_and_merged_once_its_checks_pass,
    a_push_withdraws_the_approval
);
on_github!(
    a_token_that_may_not_make_labels_still_works,
    a_pull_that_does_not_meet_the_rule_is_left_to_people,
    an_approval_is_withdrawn_when_another_merge_gives_the_plan_changes,
    a_move_is_merged_and_applied_and_told_of_in_the_digest,
    a_plan_that_changes_while_the_forge_is_merging_is_held,
    nothing_is_merged_into_a_freeze_or_over_an_objection,
    the_status_is_not_green_beside_an_approval_that_is_out_of_date,
    a_dismissal_leaves_the_pull_to_people,
);
on_gitlab!(a_refused_approval_is_not_put_down_to_the_token);

const VERSIONS: &str = "app/versions.tf";
const BUMP: &str = "terraform {\n  required_version = \">= 1.1\"\n}\n";
const KEPT: &str = r#"resource "terraform_data" "old" {}"#;
const MOVED: &str = "resource \"terraform_data\" \"new\" {}\nmoved {\n  from = terraform_data.old\n  to = terraform_data.new\n}\n";

fn rule(more: &str) -> String {
    format!("[repo.no_op]\nauthors = [\"Author\"]\nfiles = [\"**/versions.tf\"]\n{more}")
}

async fn may_merge(world: &World) {
    if let Some(github) = &world.github {
        github.permit(testkit::github::MERGING_PERMISSIONS).await;
    }
}

async fn until_approved(world: &World, pull: &Pull, is_approved: bool) {
    let is_so =
        async || (world.forge.is_approved_by_bot(pull.number).await == is_approved).then_some(());
    until("the approval to come or go", is_so).await;
}

async fn until_merged(world: &World, pull: &Pull) {
    until("the merge", async || {
        world.forge.is_merged(pull.number).await.then_some(())
    })
    .await;
    let is_landed = async || {
        world
            .count(&format!(
                "rollouts WHERE pull_id IN (SELECT id FROM pulls WHERE number = {})",
                pull.number
            ))
            .await
    };
    until("the landing", async || {
        (is_landed().await > 0).then_some(())
    })
    .await;
    world.settle().await;
}

/// Waits until Planwire has looked at a pull that it would merge, and has decided to look again
/// later.
async fn until_put_off(world: &World) {
    let now = chrono::Utc::now().timestamp_millis();
    let later = format!(
        "jobs WHERE job LIKE '%finish_no_op%' AND claim IS NULL AND failures = 0 AND run_at > {}",
        now + 2_000
    );
    until("the merge to be put off", async || {
        (world.count(&later).await > 0).then_some(())
    })
    .await;
}

async fn the_label_follows_the_head(world: &mut World) {
    use_stalling_engine(world);
    begin_with(world, &["app"], &[]).await;
    land(world, "Start", &[("app/main.tf", KEPT)], "success").await;
    let pull = planned_pull(world, "Change", &[(VERSIONS, BUMP)]).await;
    assert_eq!(
        world.forge.labels(pull.number).await,
        ["planwire:no-changes"]
    );

    let labels = async || world.forge.labels(pull.number).await;
    let head = world
        .push(&pull.branch, &pull.branch, "Slow", &[("app/stall", "")])
        .await;
    until_journal_is(world, &["stalled"]).await;
    until("the label that says all is safe to come off", async || {
        labels().await.is_empty().then_some(())
    })
    .await;
    release(world);
    expect(world, &head, PLAN, "success").await;

    let added = format!("{KEPT}\nresource \"terraform_data\" \"more\" {{}}");
    for (code, label) in [
        (MOVED, "planwire:state-only"),
        (&added, "planwire:changes"),
        ("", "planwire:destroys"),
    ] {
        let head = world
            .push(&pull.branch, &pull.branch, "More", &[("app/main.tf", code)])
            .await;
        expect(world, &head, PLAN, "success").await;
        assert_eq!(labels().await, [label]);
    }
}

async fn a_token_that_may_not_make_labels_still_works(world: &mut World) {
    world
        .github
        .as_ref()
        .unwrap()
        .permit("contents=read,pull_requests=write,statuses=write")
        .await;
    world.expects_complaints = true;
    begin_with(world, &["app"], &[]).await;
    land(world, "Start", &[("app/main.tf", KEPT)], "success").await;
    assert_has(
        &until_logged(world, "cannot label").await,
        &["WARN", "`labels = false`"],
    );
    assert_eq!(world.traffic.complaints().len(), 1, "it is tried once");
}

async fn a_no_op_is_approved_and_merged_once_its_checks_pass(world: &mut World) {
    world.setup.repo = format!(
        "apply_on_merge = false\napply_before_merge = true\n{}",
        rule("merge = true")
    );
    begin_with(world, &["app"], &[]).await;
    world.protect_main().await;
    let pull = world.open_pull("Bump", &[(VERSIONS, BUMP)]).await;
    until_approved(world, &pull, true).await;
    until_put_off(world).await;
    assert!(!world.forge.is_merged(pull.number).await);

    world.pass_ci(&pull.head).await;
    until_merged(world, &pull).await;
    assert!(
        std::fs::exists(world.path("state/app")).unwrap(),
        "the clean plan was applied, and wrote the state"
    );
    assert_has(
        &world.forge.comments(pull.number).await.concat(),
        &[
            "no changes",
            "Planwire has approved",
            "once the other checks",
        ],
    );
    assert!(world.slack.messages().is_empty());
}

async fn a_push_withdraws_the_approval(world: &mut World) {
    world.setup.repo = rule("");
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Bump", &[(VERSIONS, BUMP)]).await;
    assert!(world.forge.is_approved_by_bot(pull.number).await);
    let head = world
        .push(&pull.branch, &pull.branch, "Slip in", &[(VERSIONS, KEPT)])
        .await;
    expect(world, &head, PLAN, "success").await;
    assert!(!world.forge.is_approved_by_bot(pull.number).await);
    assert_has(
        &world.forge.comments(pull.number).await.concat(),
        &["has withdrawn its approval"],
    );

    let head = world
        .push(&pull.branch, &pull.branch, "Take out", &[(VERSIONS, BUMP)])
        .await;
    expect(world, &head, PLAN, "success").await;
    assert!(
        world.forge.is_approved_by_bot(pull.number).await
            && !world.forge.is_merged(pull.number).await
    );
}

async fn a_pull_that_does_not_meet_the_rule_is_left_to_people(world: &mut World) {
    world.setup.repo = rule("merge = true");
    begin_with(world, &["app"], &[]).await;
    land(world, "Start", &[(VERSIONS, KEPT)], "success").await;
    let forgets = "removed {\n  from = terraform_data.old\n  lifecycle { destroy = false }\n}";
    let bumped = format!("{KEPT}\n{BUMP}");
    let cases: [(&str, &[(&str, &str)]); 4] = [
        (
            "Another file",
            &[(VERSIONS, &bumped), (".github/workflows/ci.yaml", "")],
        ),
        ("No project", &[("docs/versions.tf.md", "")]),
        ("A move", &[(VERSIONS, MOVED)]),
        ("A forget", &[(VERSIONS, forgets)]),
    ];
    for (title, files) in cases {
        let pull = planned_pull(world, title, files).await;
        assert!(
            !world.forge.is_approved_by_bot(pull.number).await,
            "{title}"
        );
    }
    let head = world
        .push("main", "other", "Bump", &[(VERSIONS, &bumped)])
        .await;
    let number = world
        .forge
        .open_pull(Role::Reviewer, "Another author", "other", "main")
        .await;
    expect(world, &head, PLAN, "success").await;
    assert!(!world.forge.is_approved_by_bot(number).await);
}

/// A pull that is clean until `switch` is merged.
const SWITCHED: &str = "resource \"terraform_data\" \"it\" {\n  count = local.count\n}";

async fn an_approval_is_withdrawn_when_another_merge_gives_the_plan_changes(world: &mut World) {
    world.setup.repo = rule("");
    begin_with(
        world,
        &["app"],
        &[("app/switch.tf", "locals { count = 0 }")],
    )
    .await;
    let pull = planned_pull(world, "Dormant", &[(VERSIONS, SWITCHED)]).await;
    assert!(world.forge.is_approved_by_bot(pull.number).await);
    land(
        world,
        "Switch",
        &[("app/switch.tf", "locals { count = 1 }")],
        "success",
    )
    .await;
    assert!(!world.forge.is_approved_by_bot(pull.number).await);
    assert_eq!(world.forge.labels(pull.number).await, ["planwire:changes"]);
}

async fn a_plan_that_changes_while_the_forge_is_merging_is_held(world: &mut World) {
    world.setup.repo = rule("merge = true");
    begin_with(
        world,
        &["app"],
        &[("app/switch.tf", "locals { count = 0 }")],
    )
    .await;
    may_merge(world).await;
    // The forge takes the call, and merges some time later.
    world.traffic.inject(
        "/pulls/1/merge",
        testkit::traffic::Fault::Answer(200, Vec::new(), "{}".into()),
    );
    let pull = planned_pull(world, "Dormant", &[(VERSIONS, SWITCHED)]).await;
    land(
        world,
        "Switch",
        &[("app/switch.tf", "locals { count = 1 }")],
        "success",
    )
    .await;
    next_second().await;
    let commit = world.merge(&pull, "squash").await;
    assert_has(
        &expect(world, &commit, APPLY, "failure").await.description,
        &["Apply held"],
    );
}

async fn a_move_is_merged_and_applied_and_told_of_in_the_digest(world: &mut World) {
    let far_off = (chrono::Utc::now() + chrono::TimeDelta::hours(12)).format("%H:%M");
    world.setup.repo = rule(&format!(
        "merge = true\nallow_moves = true\ndigest_at = \"{far_off}\""
    ));
    begin_with(world, &["app", "db"], &[]).await;
    may_merge(world).await;
    land(world, "Start", &[(VERSIONS, KEPT)], "success").await;
    let earlier = world.slack.messages().len();
    for (title, file, code) in [
        ("Move <!here>", VERSIONS, MOVED),
        ("Bump", "db/versions.tf", BUMP),
    ] {
        until_merged(world, &world.open_pull(title, &[(file, code)]).await).await;
    }
    assert_has(
        &std::fs::read_to_string(world.path("state/app")).unwrap(),
        &["\"new\""],
    );
    assert_eq!(world.slack.messages().len(), earlier);

    world
        .execute("UPDATE no_ops SET approved_at = approved_at - 86400000")
        .await;
    world.restart_and_settle().await;
    let digest = world.slack.roots(slack::CHANNEL).pop().unwrap();
    assert_has(
        &digest.text,
        &[
            "Approved as no-ops",
            "2 since the last digest, 2 of them merged",
            "Move &lt;",
            "Bump",
        ],
    );
    world.restart_and_settle().await;
    assert_eq!(world.slack.messages().len(), earlier + 1);
}

async fn nothing_is_merged_into_a_freeze_or_over_an_objection(world: &mut World) {
    begin_talking(world, &rule("merge = true"), &["app"], &[]).await;
    may_merge(world).await;
    slash(world, Member::Reviewer, "lock $ --reason holidays")
        .await
        .done("locked");
    let pull = world.open_pull("Bump", &[(VERSIONS, BUMP)]).await;
    until_put_off(world).await;
    world
        .forge
        .review(Role::Reviewer, pull.number, "REQUEST_CHANGES")
        .await;
    slash(world, Member::Reviewer, "unlock $")
        .await
        .done("unlocked");
    world.settle().await;
    assert!(!world.forge.is_merged(pull.number).await);
    world.forge.approve(Role::Reviewer, pull.number).await;
    until_merged(world, &pull).await;
}

async fn the_status_is_not_green_beside_an_approval_that_is_out_of_date(world: &mut World) {
    world.setup.repo = rule("");
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Bump", &[(VERSIONS, BUMP)]).await;
    world.traffic.set_outage(Some("/dismissals"));
    let head = world
        .push(&pull.branch, &pull.branch, "Slip in", &[(VERSIONS, KEPT)])
        .await;
    let is_waiting = async || {
        let status = world.forge.statuses(&head, PLAN).await.pop();
        status.filter(|status| status.description.contains("approval to be withdrawn"))
    };
    assert_eq!(
        until("the plan to be done", is_waiting).await.state,
        "pending"
    );

    world.traffic.set_outage(None);
    world.until_status(&head, PLAN, "success").await;
    assert!(!world.forge.is_approved_by_bot(pull.number).await);
}

async fn a_dismissal_leaves_the_pull_to_people(world: &mut World) {
    world.setup.repo = rule("merge = true");
    begin_with(world, &["app"], &[]).await;
    may_merge(world).await;
    world.protect_main().await;
    let pull = world.open_pull("Bump", &[(VERSIONS, BUMP)]).await;
    until_approved(world, &pull, true).await;
    until_put_off(world).await;
    world.forge.dismiss_first_review(pull.number).await;
    world.pass_ci(&pull.head).await;
    let is_told = async || {
        world
            .forge
            .comments(pull.number)
            .await
            .concat()
            .contains("was dismissed")
            .then_some(())
    };
    until("the dismissal to be seen", is_told).await;

    let head = world
        .push(
            &pull.branch,
            &pull.branch,
            "Again",
            &[(VERSIONS, &BUMP.replace("1.1", "1.2"))],
        )
        .await;
    expect(world, &head, PLAN, "success").await;
    assert!(
        !world.forge.is_approved_by_bot(pull.number).await
            && !world.forge.is_merged(pull.number).await
    );
}

async fn a_refused_approval_is_not_put_down_to_the_token(world: &mut World) {
    world.setup.repo = rule("");
    world.expects_complaints = true;
    begin_with(world, &["app"], &[]).await;
    let gitlab = world.gitlab.clone().unwrap();
    gitlab.configure(|it| it.refuses_bots_approval = true).await;
    let pull = world.open_pull("Bump", &[(VERSIONS, BUMP)]).await;
    let refusal = until("the refusal", async || {
        let comments = world.forge.comments(pull.number).await;
        comments
            .into_iter()
            .find(|it| it.contains("approval rules"))
    })
    .await;
    assert!(!refusal.contains("token"), "{refusal}");
}
