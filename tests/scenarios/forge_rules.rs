//! The forges' own rules for a merge, which an apply before the merge must neither get around nor
//! be needlessly held by.

use reqwest::Method;
use serde_json::{Value, json};
use testkit::forge::{Kind, Role};
use testkit::github::GitHub;
use testkit::until;
use testkit::world::{Pull, World};

use crate::support::*;
use crate::talk::*;

on_github!(
    a_rulesets_reviews_are_counted_and_what_cannot_be_judged_is_named,
    a_required_team_must_approve_changes_to_its_files,
    a_required_workflow_must_pass,
    a_plan_waits_for_github_to_work_out_whether_the_pull_can_merge,
    only_a_later_run_of_the_same_workflow_makes_up_for_a_failed_check,
    an_approval_that_github_has_moved_is_not_one_of_the_head,
    a_comment_that_only_looks_edited_is_obeyed,
    the_repositorys_own_file_chooses_the_merge_method,
);
on_gitlab!(
    no_status_turns_a_pipeline_without_jobs_green,
    no_status_stands_in_for_a_pipeline_that_is_required,
    an_author_cannot_clear_a_request_for_changes,
    automerge_joins_the_merge_train,
    a_status_follows_the_head_pipeline,
    a_branch_that_gitlab_would_rebase_is_not_behind,
    a_service_account_is_no_person_whatever_it_is_called,
);
scenarios!(polled on GitLab, |setup| setup.poll_only() => a_status_follows_the_head_pipeline);
on_each_forge!(a_pull_is_merged_by_a_method_that_is_allowed);

const BEFORE_MERGE: &str =
    "apply_before_merge = true\napply_on_merge = false\nrequired_approvals = 0";

async fn pull_to_apply(world: &mut World, settings: &str, files: &[(&str, &str)]) -> Pull {
    world.setup.repo = settings.to_owned();
    begin_with(world, &["app"], files).await;
    planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await
}

/// Planwire's own status is required, so GitHub says `blocked` whatever else is met.
async fn blocked_pull(world: &mut World, checks: &[&str]) -> (GitHub, Pull) {
    let pull = pull_to_apply(world, BEFORE_MERGE, &[]).await;
    let github = world.github.clone().unwrap();
    github.permit(testkit::github::MERGING_PERMISSIONS).await;
    github.protect_main(0, &[&[APPLY], checks].concat()).await;
    (github, pull)
}

async fn merge_blocker(world: &World, pull: &Pull) -> String {
    comment(world, Role::Author, pull, "apply")
        .await
        .refused("unmergeable")
}

fn review_rule(key: &str, value: Value) -> Value {
    let mut parameters = json!({
        "dismiss_stale_reviews_on_push": false, "require_code_owner_review": false, "require_last_push_approval": false,
        "required_approving_review_count": 1, "required_review_thread_resolution": true,
    });
    parameters[key] = value;
    parameters
}

async fn a_rulesets_reviews_are_counted_and_what_cannot_be_judged_is_named(world: &mut World) {
    let (github, pull) = blocked_pull(world, &[]).await;
    let usual = review_rule("required_reviewers", json!([]));
    github.set_rule("pull_request", usual.clone(), false).await;
    assert_has(&merge_blocker(world, &pull).await, &["more reviews"]);
    world.forge.approve(Role::Reviewer, pull.number).await;
    github.set_open_thread(pull.number, true).await;
    assert_has(
        &merge_blocker(world, &pull).await,
        &["conversations must be resolved"],
    );
    github.set_open_thread(pull.number, false).await;

    let unjudged = [
        (
            "require_code_owner_review",
            "pull_request",
            review_rule("require_code_owner_review", json!(true)),
        ),
        (
            "required_deployments",
            "required_deployments",
            json!({"required_deployment_environments": ["stage"]}),
        ),
    ];
    for (name, kind, parameters) in unjudged {
        github.set_rule(kind, parameters, false).await;
        assert_has(
            &merge_blocker(world, &pull).await,
            &[&format!("a ruleset asks for `{name}`")],
        );
    }

    github.set_rule("pull_request", usual, true).await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .done("applying");
    until_journal_is(world, &["app"]).await;
}

async fn a_required_team_must_approve_changes_to_its_files(world: &mut World) {
    let (github, pull) = blocked_pull(world, &[]).await;
    let team = |id: u64, pattern: &str| json!({"file_patterns": [pattern], "minimum_approvals": 1, "reviewer": {"id": id, "type": "Team"}});
    let teams = json!([team(1, "app/"), team(2, "network/**")]);
    github
        .set_rule(
            "pull_request",
            review_rule("required_reviewers", teams),
            false,
        )
        .await;
    github.set_team("acme/apps", &[]).await;
    github.set_team("acme/network", &[]).await;
    world.forge.approve(Role::Reviewer, pull.number).await;
    world.expects_complaints = true;
    assert_has(
        &merge_blocker(world, &pull).await,
        &["a ruleset asks for `required_reviewers`"],
    );

    github
        .permit(&format!(
            "{},members=read",
            testkit::github::MERGING_PERMISSIONS
        ))
        .await;
    assert_has(
        &merge_blocker(world, &pull).await,
        &["`acme/apps` must approve"],
    );
    github.set_team("acme/apps", &[Role::Reviewer]).await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .done("applying");
    until_journal_is(world, &["app"]).await;
    let complaints = world.traffic.complaints();
    assert!(
        complaints.iter().all(|it| it.contains("teams: 403")),
        "{complaints:#?}"
    );
}

async fn a_required_workflow_must_pass(world: &mut World) {
    let (github, pull) = blocked_pull(world, &[]).await;
    let workflows = json!({"workflows": [{"path": ".github/workflows/7.yml", "repository_id": 2}]});
    github.set_rule("workflows", workflows, false).await;
    // The pull can bring a workflow of that name itself.
    github.run_workflow(7, &pull.head, "scan", "success").await;
    assert_has(&merge_blocker(world, &pull).await, &["7.yml` must pass"]);
    github.run_required_workflow(7, &pull.head, "failure").await;
    assert_has(&merge_blocker(world, &pull).await, &["7.yml` must pass"]);
    github.run_required_workflow(7, &pull.head, "success").await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .done("applying");
    until_journal_is(world, &["app"]).await;
}

async fn a_plan_waits_for_github_to_work_out_whether_the_pull_can_merge(world: &mut World) {
    world.setup.repo = "plan_requirements = ['mergeable']".into();
    begin_with(world, &["app"], &[]).await;
    world.github.as_ref().unwrap().stay_undecided(8).await;
    planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
}

async fn only_a_later_run_of_the_same_workflow_makes_up_for_a_failed_check(world: &mut World) {
    let (github, pull) = blocked_pull(world, &["ci"]).await;
    github.run_workflow(1, &pull.head, "ci", "cancelled").await;
    github.run_workflow(2, &pull.head, "ci", "success").await;
    assert_has(&merge_blocker(world, &pull).await, &["`ci` must pass"]);
    github.run_workflow(1, &pull.head, "ci", "success").await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .done("applying");
    until_journal_is(world, &["app"]).await;
}

async fn an_approval_that_github_has_moved_is_not_one_of_the_head(world: &mut World) {
    let pull = pull_to_apply(world, "apply_before_merge = true", &[]).await;
    world.forge.approve(Role::Reviewer, pull.number).await;
    next_second().await;
    let head = world
        .push(&pull.branch, &pull.branch, "Update", &[("readme.txt", "")])
        .await;
    world
        .github
        .as_ref()
        .unwrap()
        .move_reviews_to_head(pull.number)
        .await;
    expect(world, &head, PLAN, "success").await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .refused("needs_approvals");
}

async fn a_comment_that_only_looks_edited_is_obeyed(world: &mut World) {
    let pull = pull_to_apply(world, "", &[]).await;
    world.github.as_ref().unwrap().save_comments_slowly().await;
    comment(world, Role::Author, &pull, "lock")
        .await
        .done("locked");

    world.stop();
    let id = world
        .forge
        .comment(Role::Author, pull.number, "Thanks")
        .await;
    world
        .forge
        .amend_comment(Role::Author, pull.number, id, Some("planwire unlock"))
        .await;
    world.restart_and_settle().await;
    assert_eq!(world.count("audit WHERE detail LIKE '%edited%'").await, 1);
}

async fn until_status_waits(world: &World, pull: &Pull) {
    let waits = format!(
        "messages WHERE last_error LIKE '%a pipeline of !{} that runs its CI%'",
        pull.number
    );
    let has_waited = async || {
        world.count(&waits).await > 0 && !world.forge.comments(pull.number).await.is_empty()
    };
    until("the status to wait", async || {
        has_waited().await.then_some(())
    })
    .await;
}

async fn no_status_turns_a_pipeline_without_jobs_green(world: &mut World) {
    let gitlab = world.gitlab.clone().unwrap();
    world.setup.repo = BEFORE_MERGE.into();
    begin_with(world, &["app"], &[]).await;
    world.protect_main().await;
    let mut last = None;
    for (status, file) in [("failed", "app/a.tf"), ("skipped", "app/b.tf")] {
        gitlab
            .configure(|settings| settings.jobless_pipelines = Some(status))
            .await;
        let pull = world
            .open_pull(status, &[(file, &traced(world, status))])
            .await;
        until_status_waits(world, &pull).await;
        last = Some(pull);
    }
    assert_eq!(gitlab.pipelines().await, ["merge_request_event: "; 2]);
    let pull = last.unwrap();
    world
        .forge
        .comment(Role::Author, pull.number, "planwire apply")
        .await;
    until_rows(
        world,
        "audit WHERE outcome = 'refused' AND detail LIKE '%pipeline%'",
        1,
    )
    .await;

    gitlab.start_pipeline(pull.number, "head").await;
    world.until_status(&pull.head, PLAN, "success").await;
    assert_eq!(gitlab.pipelines().await[..2], ["merge_request_event: "; 2]);
}

async fn no_status_stands_in_for_a_pipeline_that_is_required(world: &mut World) {
    let gitlab = world.gitlab.clone().unwrap();
    gitlab
        .configure(|settings| settings.pipeline_must_succeed = true)
        .await;
    begin_with(
        world,
        &["app"],
        &[(".gitlab-ci.yml", "test: {script: 'true'}")],
    )
    .await;
    let files = [
        ("app/main.tf", &*traced(world, "app")),
        (".gitlab-ci.yml", testkit::git::DELETED),
    ];
    let pull = world.open_pull("Add", &files).await;
    until_status_waits(world, &pull).await;
    assert_eq!(gitlab.pipelines().await, [""; 0]);

    gitlab.start_pipeline(pull.number, "head").await;
    world.until_status(&pull.head, PLAN, "success").await;
    assert_eq!(
        gitlab.pipelines().await,
        ["merge_request_event: ci running, planwire/plan success"]
    );
}

async fn an_author_cannot_clear_a_request_for_changes(world: &mut World) {
    let pull = pull_to_apply(world, BEFORE_MERGE, &[]).await;
    world
        .forge
        .review(Role::Reviewer, pull.number, "REQUEST_CHANGES")
        .await;
    world
        .gitlab
        .as_ref()
        .unwrap()
        .reset_reviewers(pull.number)
        .await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .refused("changes_requested");
    world.forge.approve(Role::Reviewer, pull.number).await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .done("applying");
    until_journal_is(world, &["app"]).await;
}

async fn a_pull_is_merged_by_a_method_that_is_allowed(world: &mut World) {
    let settings = format!("{BEFORE_MERGE}\nautomerge = true");
    let pull = pull_to_apply(world, &settings, &[]).await;
    match world.forge.kind {
        Kind::GitHub => {
            let github = world.github.as_ref().unwrap();
            github.permit(testkit::github::MERGING_PERMISSIONS).await;
            github.forbid_merge_methods(&["merge"]).await;
        }
        Kind::GitLab => {
            world
                .gitlab
                .as_ref()
                .unwrap()
                .configure(|settings| settings.requires_squash = true)
                .await
        }
        Kind::Gitea => {
            let squash_only = json!({
                "has_pull_requests": true, "allow_merge_commits": false, "allow_squash_merge": true,
                "default_merge_style": "squash",
            });
            world
                .forge
                .call(Role::Author, Method::PATCH, "", squash_only)
                .await;
        }
    }
    comment(world, Role::Author, &pull, "apply")
        .await
        .done("applying");
    let outcome = async || {
        Some(world.forge.comments(pull.number).await.concat())
            .filter(|said| said.contains("🔀") || said.contains("not merge"))
    };
    assert_has(&until("the merge", outcome).await, &["has merged the"]);

    world.setup.repo = format!("{settings}\nmerge_method = 'merge'");
    world.write_configuration();
    let said = beside(world, &["doctor"]).await.stdout;
    assert_has(
        &said,
        &[
            "FAULT   repo",
            r#"does not allow the `merge_method` "merge"; leave that key out, or use "squash""#,
        ],
    );
}

async fn the_repositorys_own_file_chooses_the_merge_method(world: &mut World) {
    let settings = format!("{BEFORE_MERGE}\nautomerge = true\nmerge_method = 'merge'");
    let pull = pull_to_apply(
        world,
        &settings,
        &[("planwire.yaml", "merge_method: squash")],
    )
    .await;
    world
        .github
        .as_ref()
        .unwrap()
        .permit(testkit::github::MERGING_PERMISSIONS)
        .await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .done("applying");
    until_said(world, "has merged the", 1).await;
    world
        .clone
        .run(&["fetch", "--quiet", "origin", "main"])
        .await;
    assert_eq!(
        world
            .clone
            .run(&["log", "-1", "--format=%s", "FETCH_HEAD"])
            .await,
        "Add (#1)"
    );
}

async fn automerge_joins_the_merge_train(world: &mut World) {
    let gitlab = world.gitlab.clone().unwrap();
    gitlab
        .configure(|settings| (settings.is_premium, settings.has_merge_trains) = (true, true))
        .await;
    let pull = pull_to_apply(world, &format!("{BEFORE_MERGE}\nautomerge = true"), &[]).await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .done("applying");
    assert_has(
        &until_said(world, "Every project is applied", 1).await.text,
        &["in the merge queue"],
    );
    assert_eq!(
        gitlab.pipelines().await.pop().unwrap(),
        "merge_request_event: ci running"
    );
    assert!(!world.forge.is_merged(pull.number).await);
}

async fn a_status_follows_the_head_pipeline(world: &mut World) {
    let gitlab = world.gitlab.clone().unwrap();
    begin_with(world, &["app"], &[]).await;
    let pull = world
        .open_pull("Broken", &[("app/main.tf", "resource {")])
        .await;
    expect(world, &pull.head, PLAN, "failure").await;
    gitlab.let_time_pass(600).await;
    world.restart_and_settle().await;

    gitlab.start_pipeline(pull.number, "head").await;
    let has_followed = async || {
        gitlab
            .pipelines()
            .await
            .pop()
            .filter(|jobs| jobs.contains(PLAN))
    };
    assert_eq!(
        until("the status", has_followed).await,
        "merge_request_event: ci running, planwire/plan failed"
    );
}

async fn a_branch_that_gitlab_would_rebase_is_not_behind(world: &mut World) {
    let gitlab = world.gitlab.clone().unwrap();
    gitlab
        .configure(|settings| {
            (settings.fast_forwards, settings.pipeline_must_succeed) = (true, true)
        })
        .await;
    let pull = pull_to_apply(world, BEFORE_MERGE, &[]).await;
    world
        .push("main", "main", "Ahead", &[("readme.txt", "")])
        .await;
    assert_has(&merge_blocker(world, &pull).await, &["behind its base"]);
    gitlab
        .configure(|settings| settings.rebases_at_merge = true)
        .await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .done("applying");
    until_journal_is(world, &["app"]).await;
}

async fn a_service_account_is_no_person_whatever_it_is_called(world: &mut World) {
    let pull = pull_to_apply(world, "", &[]).await;
    let gitlab = world.gitlab.clone().unwrap();
    gitlab
        .configure(|settings| settings.service_accounts = vec![Role::Reviewer.login()])
        .await;
    world
        .forge
        .comment(Role::Reviewer, pull.number, "The scan found nothing")
        .await;
    world.forge.comment(Role::Author, pull.number, "Good").await;
    until_said(world, "Good", 1).await;
    assert!(
        world
            .thread(&pull)
            .iter()
            .all(|message| !message.text.contains("The scan"))
    );
}
