//! What only GitLab has.

use reqwest::Method;
use serde_json::json;
use testkit::forge::{Role, WEBHOOK_SECRET, http};
use testkit::git::write_files;
use testkit::gitlab::{GitLab, OTHER_BOT_TOKEN, REPO, SIGNING_TOKEN, sign};
use testkit::slack::Member::*;
use testkit::traffic::Fault;
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_gitlab!(
    a_secret_token_opens_the_route_and_nothing_authentic_gets_an_error,
    a_signing_token_must_have_signed_the_body_just_now,
    recorded_deliveries_are_accepted,
    no_note_is_a_quick_action_and_no_internal_note_gets_out,
    an_approval_counts_only_for_the_head_that_it_was_given_on,
    statuses_join_the_pipeline_of_the_real_ci,
    on_premium_statuses_join_a_merged_results_pipeline_and_rules_count,
    merge_requests_that_share_commits_are_told_apart,
    a_status_that_is_forbidden_for_a_day_is_given_up,
    every_kind_of_fast_forward_is_one_landing,
    rights_come_from_groups_above_and_teams_do_not,
);

fn gitlab(world: &World) -> GitLab {
    world.gitlab.clone().unwrap()
}

async fn post(world: &World, headers: &[(&str, &str)], body: &str) -> String {
    let request = headers.iter().fold(
        http().post(world.webhook_url()),
        |request, (name, value)| request.header(*name, *value),
    );
    let response = request.body(body.to_owned()).send().await.unwrap();
    format!(
        "{} {}",
        response.status().as_u16(),
        response.text().await.unwrap().trim()
    )
}

fn push_to(branch: &str) -> String {
    json!({"object_kind": "push", "ref": format!("refs/heads/{branch}"), "project": {"path_with_namespace": REPO}})
        .to_string()
}

async fn a_secret_token_opens_the_route_and_nothing_authentic_gets_an_error(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    for wrong in [
        &[][..],
        &[("x-gitlab-token", "")],
        &[("x-gitlab-token", &WEBHOOK_SECRET[1..])],
    ] {
        assert_has(&post(world, wrong, &push_to("a")).await, &["401 "]);
    }
    let no_iid = json!({"object_kind": "merge_request", "project": {"path_with_namespace": REPO}})
        .to_string();
    let cases = [
        ("1", push_to("a"), "200 accepted"),
        ("2", push_to("a"), "200 accepted"),
        (
            "1",
            push_to("a"),
            "200 ignored: this delivery was accepted before",
        ),
        ("3", "{".to_owned(), "200 ignored: the body is not JSON"),
        (
            "4",
            no_iid,
            "200 ignored: the merge request's iid is missing",
        ),
        (
            "5",
            push_to("a").replace(REPO, "../x"),
            "200 ignored: project.path_with_namespace",
        ),
        (
            "6",
            json!({"object_kind": "pipeline"}).to_string(),
            "200 ignored: Planwire has no use",
        ),
    ];
    for (key, body, expected) in cases {
        assert_has(
            &post(
                world,
                &[("x-gitlab-token", WEBHOOK_SECRET), ("idempotency-key", key)],
                &body,
            )
            .await,
            &[expected],
        );
    }
}

async fn a_signing_token_must_have_signed_the_body_just_now(world: &mut World) {
    world.setup.webhook_secret = Some(SIGNING_TOKEN);
    gitlab(world)
        .configure(|settings| settings.signs_webhooks = true)
        .await;
    begin_with(world, &["app"], &[]).await;
    planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;

    let body = push_to("a");
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
    assert_has(
        &post(world, &[("x-gitlab-token", SIGNING_TOKEN)], &body).await,
        &["401 the signature is missing"],
    );
    let cases = [
        (
            now,
            sign("id", now, b"another body"),
            "401 the signature is missing or wrong",
        ),
        (
            now,
            sign("another id", now, body.as_bytes()),
            "401 the signature is missing or wrong",
        ),
        (
            now - 400,
            sign("id", now - 400, body.as_bytes()),
            "401 the signature's time",
        ),
        (
            now + 900,
            sign("id", now + 900, body.as_bytes()),
            "401 the signature's time",
        ),
        (
            now,
            format!("v1,b2xkIGtleQ== v2,x {}", sign("id", now, body.as_bytes())),
            "200 accepted",
        ),
    ];
    for (time, signature, expected) in cases {
        let headers = [
            ("webhook-id", "id"),
            ("webhook-timestamp", &time.to_string()),
            ("webhook-signature", &signature),
        ];
        assert_has(&post(world, &headers, &body).await, &[expected]);
    }
}

async fn recorded_deliveries_are_accepted(world: &mut World) {
    let Some(folder) = recordings("PLANWIRE_GITLAB_PAYLOADS") else {
        return;
    };
    world.setup.repo_name = "**".into();
    world.start().await;
    let files = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    for file in files.filter(|file| {
        file.extension()
            .is_some_and(|extension| extension == "json")
    }) {
        let answer = post(
            world,
            &[("x-gitlab-token", WEBHOOK_SECRET)],
            &std::fs::read_to_string(&file).unwrap(),
        )
        .await;
        assert_eq!(answer, "200 accepted", "{file:?}");
    }
    for kind in [
        "pull_changed",
        "reviewed",
        "commented",
        "pushed",
        "subgroup/sub-subgroup",
    ] {
        assert!(
            world
                .count(&format!("events WHERE event LIKE '%{kind}%'"))
                .await
                > 0,
            "{kind}"
        );
    }
}

async fn no_note_is_a_quick_action_and_no_internal_note_gets_out(world: &mut World) {
    write_files(
        world.home("wording").as_ref(),
        &[("reply/help.hbs", "Try\n/merge\n/CLOSE now")],
    );
    world.setup.top = r#"templates_dir = "wording""#.into();
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    for body in ["Between ourselves", "planwire lock"] {
        world
            .forge
            .call(
                Role::Reviewer,
                Method::POST,
                "merge_requests/1/notes",
                json!({"body": body, "internal": true}),
            )
            .await;
    }
    let by_bot = http()
        .post(format!(
            "{}/projects/1/merge_requests/1/notes",
            world.forge.api
        ))
        .bearer_auth(OTHER_BOT_TOKEN);
    by_bot
        .json(&json!({"body": "planwire lock"}))
        .send()
        .await
        .unwrap()
        .error_for_status()
        .unwrap();

    assert_has(
        &comment(world, Role::Reviewer, &pull, "help")
            .await
            .answered(),
        &["Try\n\u{200b}/merge"],
    );
    world.settle().await;
    assert_eq!(
        (
            world.thread(&pull).len(),
            world.count("audit").await,
            world.count("locks").await
        ),
        (2, 1, 0)
    );
}

/// GitLab still lists the approval after the push, and Planwire first sees both together.
async fn an_approval_counts_only_for_the_head_that_it_was_given_on(world: &mut World) {
    world.setup.repo = "apply_before_merge = true".into();
    begin_with(world, &["app", "db"], &[]).await;
    for (project, is_old) in [("app", false), ("db", true)] {
        gitlab(world)
            .configure(|settings| settings.is_old = is_old)
            .await;
        let file = format!("{project}/main.tf");
        let pull = planned_pull(world, project, &[(&file, &traced(world, "harmless"))]).await;
        world.planwire = None;
        world.forge.approve(Role::Reviewer, pull.number).await;
        let head = world
            .push(
                &pull.branch,
                &pull.branch,
                "Sneak",
                &[(&file, &traced(world, project))],
            )
            .await;
        world.start().await;
        expect(world, &head, PLAN, "success").await;
        world.forge.approve(Role::Author, pull.number).await;
        world
            .forge
            .comment(Role::Reviewer, pull.number, "approved this merge request")
            .await;
        assert_has(
            &comment(world, Role::Author, &pull, "apply")
                .await
                .refused("needs_approvals"),
            &["merge request has 0"],
        );

        if is_old {
            // So soon after the push, this could be the late note of an approval from before it.
            world.forge.approve(Role::Reviewer, pull.number).await;
            comment(world, Role::Author, &pull, "apply")
                .await
                .refused("needs_approvals");
            gitlab(world).let_time_pass(130).await;
        }
        world
            .forge
            .review(Role::Reviewer, pull.number, "UNAPPROVE")
            .await;
        world.forge.approve(Role::Reviewer, pull.number).await;
        comment(world, Role::Author, &pull, "apply")
            .await
            .done("applying");
        world.settle().await;
    }
    assert_eq!(journal(world), ["app", "db"]);
}

async fn statuses_join_the_pipeline_of_the_real_ci(world: &mut World) {
    use_stalling_engine(world);
    begin_with(world, &["app"], &[]).await;
    let repeated =
        json!({"message": "Cannot transition status via :enqueue from :pending"}).to_string();
    let pull = world
        .open_pull(
            "Add",
            &[("app/main.tf", &traced(world, "app")), ("app/stall", "")],
        )
        .await;
    until_journal_is(world, &["stalled"]).await;
    until_delivered(world).await;
    assert_eq!(
        gitlab(world).pipelines().await,
        ["external: planwire/plan pending"],
        "with no CI, it makes its own"
    );

    // CI starts late, and takes the merge request over. GitLab is also busy with the first try.
    gitlab(world).start_pipeline(pull.number, "head").await;
    world
        .traffic
        .inject("/statuses/", Fault::Answer(409, Vec::new(), String::new()));
    release(world);
    expect(world, &pull.head, PLAN, "success").await;
    let ended = [
        "external: planwire/plan success",
        "merge_request_event: ci running, planwire/plan success",
    ];
    assert_eq!(gitlab(world).pipelines().await, ended);

    // Now that there is CI, a new head waits for its pipeline.
    let head = world
        .push(&pull.branch, &pull.branch, "More", &[("app/more.tf", "")])
        .await;
    until_logged(world, "the status waits for the pipeline of !1").await;
    gitlab(world).start_pipeline(pull.number, "head").await;
    expect(world, &head, PLAN, "success").await;
    assert_eq!(gitlab(world).pipelines().await[1..], [ended[1]; 2]);

    world
        .traffic
        .inject("/statuses/", Fault::Answer(400, Vec::new(), repeated));
    let merge = world.merge(&pull, "rebase").await;
    expect(world, &merge, APPLY, "success").await;
    assert_eq!(
        (merge, &gitlab(world).pipelines().await[3..]),
        (head, &["external: planwire/apply success".to_owned()][..])
    );
}

async fn on_premium_statuses_join_a_merged_results_pipeline_and_rules_count(world: &mut World) {
    world.setup.repo =
        "apply_before_merge = true\napply_on_merge = false\nrequired_approvals = 0".into();
    begin_with(world, &["app"], &[]).await;
    world.protect_main().await;
    gitlab(world)
        .configure(|settings| (settings.is_premium, settings.approvals_required) = (true, 1))
        .await;
    let pull = world
        .open_pull("Add", &[("app/main.tf", &traced(world, "app"))])
        .await;
    let jobs_are = async |wanted: &[&str]| {
        let has_them = |pipelines: &[String]| {
            pipelines.len() == 1 && wanted.iter().all(|job| pipelines[0].contains(job))
        };
        until(&format!("{wanted:?}"), async || {
            has_them(&gitlab(world).pipelines().await).then_some(())
        })
        .await
    };
    jobs_are(&[
        "merge_request_event: ci running",
        "planwire/plan success",
        "planwire/apply",
    ])
    .await;

    gitlab(world).finish_ci("failed").await;
    assert_has(
        &comment(world, Role::Author, &pull, "apply")
            .await
            .refused("unmergeable"),
        &["`ci` must pass"],
    );
    gitlab(world).finish_ci("success").await;
    assert_has(
        &comment(world, Role::Author, &pull, "apply")
            .await
            .refused("unmergeable"),
        &["more reviews"],
    );
    world.forge.approve(Role::Reviewer, pull.number).await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .done("applying");
    jobs_are(&["planwire/apply success"]).await;

    // A new status must not push a merge train's pipeline aside.
    gitlab(world).start_pipeline(pull.number, "train").await;
    gitlab(world).let_time_pass(60).await;
    comment(world, Role::Author, &pull, "plan")
        .await
        .done("planning");
    world.settle().await;
    assert_eq!(
        gitlab(world).pipelines().await[1..],
        ["merge_request_event: ci running"]
    );
}

async fn merge_requests_that_share_commits_are_told_apart(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    world.push("main", "staging", "Branch off", &[]).await;
    gitlab(world)
        .configure(|settings| settings.has_ci = true)
        .await;
    let part = world
        .open_pull("Part", &[("app/part.tf", &traced(world, "part"))])
        .await;
    world
        .forge
        .open_pull(Role::Author, "Part, staged", &part.branch, "staging")
        .await;
    expect(world, &part.head, PLAN, "success").await;
    assert_eq!(
        gitlab(world).pipelines().await,
        ["merge_request_event: ci running, planwire/plan success"; 2]
    );

    let head = world
        .push(
            &part.branch,
            "whole",
            "More",
            &[("app/rest.tf", &traced(world, "rest"))],
        )
        .await;
    let whole = world
        .forge
        .open_pull(Role::Author, "Whole", "whole", "main")
        .await;
    expect(world, &head, PLAN, "success").await;
    expect(
        world,
        &world.forge.merge(whole, "merge").await,
        APPLY,
        "success",
    )
    .await;
    assert_eq!(
        (
            world.forge.is_merged(part.number).await,
            journal(world).len(),
            world.alerts().len()
        ),
        (true, 2, 0)
    );
}

async fn a_status_that_is_forbidden_for_a_day_is_given_up(world: &mut World) {
    gitlab(world).set_member(REPO, Role::Bot, 30).await;
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    world.merge(&pull, "merge").await;
    until_logged(world, "on a protected branch, the right to merge").await;
    until("the apply", async || {
        last_reply(world, &pull).contains("*Applied*").then_some(())
    })
    .await;
    world
        .execute("UPDATE jobs SET failures = 300 WHERE queue = 'forge'")
        .await;
    until_logged(world, "a message was refused").await;
    world.expects_complaints = true;
}

async fn every_kind_of_fast_forward_is_one_landing(world: &mut World) {
    begin_with(world, &["app", "db", "dns"], &[]).await;
    let mut pulls = Vec::new();
    for (project, name) in [("app", "squashed"), ("db", "rebased"), ("dns", "updated")] {
        let pull = world
            .open_pull(name, &[(&format!("{project}/main.tf"), "resource {")])
            .await;
        let head = world
            .push(
                name,
                name,
                "Finish",
                &[(&format!("{project}/main.tf"), &traced(world, name))],
            )
            .await;
        expect(world, &head, PLAN, "success").await;
        pulls.push(pull);
    }
    // The base has moved under the second, so GitLab rebases it and does not say where it landed.
    for (pull, method) in pulls.iter().zip(["squash and rebase", "rebase"]) {
        expect(world, &world.merge(pull, method).await, APPLY, "success").await;
    }
    // The third merges its base in, and then goes on.
    for step in [
        &["fetch", "--quiet", "origin"][..],
        &["checkout", "--quiet", "origin/updated"],
        &["merge", "--no-edit", "origin/main"],
    ] {
        world.clone.run(step).await;
    }
    let head = world.clone.commit("Go on", &[]).await;
    world
        .clone
        .run(&["push", "--quiet", "origin", "HEAD:updated"])
        .await;
    expect(world, &head, PLAN, "success").await;
    expect(
        world,
        &world.merge(&pulls[2], "rebase").await,
        APPLY,
        "success",
    )
    .await;

    assert_eq!(journal(world), ["squashed", "rebased", "updated"]);
    assert_eq!(
        (world.count("rollouts").await, world.alerts().len()),
        (3, 0)
    );
}

async fn rights_come_from_groups_above_and_teams_do_not(world: &mut World) {
    begin_talking(
        world,
        r#"allow_apply = ["acme/platform/ops"]"#,
        &["app"],
        &[],
    )
    .await;
    let gitlab = gitlab(world);
    slash(world, Reviewer, &format!("plan {}/$", world.forge.url))
        .await
        .done("planning_branch");
    slash(world, Reviewer, "apply $")
        .await
        .refused("not_allowed");
    gitlab
        .set_member("acme/platform/ops", Role::Reviewer, 30)
        .await;
    world.settle().await;
    slash(world, Reviewer, "apply $")
        .await
        .done("planning_branch");
    gitlab
        .configure(|settings| settings.blocked.push("reviewer"))
        .await;
    slash(world, Reviewer, "status $")
        .await
        .refused("unknown_repo");

    for (level, is_public, refusal) in [
        (25, false, "no_access"),
        (15, false, "unknown_repo"),
        (0, true, "no_access"),
    ] {
        gitlab.set_member(REPO, Role::Stranger, level).await;
        gitlab
            .configure(|settings| settings.is_public = is_public)
            .await;
        slash(world, Stranger, "lock $").await.refused(refusal);
    }
    gitlab.set_member("acme/platform", Role::Stranger, 30).await;
    world.settle().await;
    slash(world, Stranger, "lock $").await.done("locked");
}
