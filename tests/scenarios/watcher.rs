//! What polling finds, and what it costs. `conversations` has it do the whole job.

use testkit::forge::{Role, http};
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_each_forge!(a_glob_finds_its_repositories_with_no_webhook);
on_github!(
    an_idle_repository_costs_no_rate_limit,
    a_dormant_pull_is_left_alone_until_it_is_touched,
    a_new_pull_goes_before_those_that_were_there_at_the_first_start,
    a_repository_that_leaves_the_configuration_has_its_apply_recorded_and_its_jobs_kept,
    a_full_page_of_comments_hides_no_later_one,
    a_repository_that_is_found_late_brings_no_history,
    an_edited_command_gets_an_answer
);
on_gitea!(a_renamed_repository_keeps_its_threads_and_locks);
on_gitlab!(a_merge_request_is_watched_until_its_time_can_be_trusted);

async fn a_glob_finds_its_repositories_with_no_webhook(world: &mut World) {
    world.setup.poll_only();
    world.setup.repo_name = format!("{{{},none/such}}", world.forge.repo);
    begin_with(world, &["app"], &[]).await;
    planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    assert_eq!(world.count("repos").await, 1);

    let url = &world.planwire.as_ref().unwrap().url;
    for route in [
        &format!("webhooks/{}", world.forge.kind.name()),
        "slack/commands",
        "slack/events",
        "slack/interactions",
    ] {
        assert_eq!(
            http()
                .post(format!("{url}/{route}"))
                .send()
                .await
                .unwrap()
                .status(),
            404,
            "{route}"
        );
    }
}

async fn a_dormant_pull_is_left_alone_until_it_is_touched(world: &mut World) {
    world.setup.poll_only();
    begin_with(world, &["app"], &[]).await;
    world.planwire = None;
    let dormant = world
        .open_pull("Dormant", &[("app/main.tf", "# Old")])
        .await;
    let recent = world.open_pull("Recent", &[("app/main.tf", "# New")]).await;
    world
        .github
        .as_ref()
        .unwrap()
        .backdate(dormant.number, 365)
        .await;
    world
        .github
        .as_ref()
        .unwrap()
        .backdate(recent.number, 7)
        .await;
    world.launch().await;
    expect(world, &recent.head, PLAN, "success").await;
    assert_eq!(
        (world.count("pulls").await, world.thread(&dormant).len()),
        (1, 0)
    );

    world
        .forge
        .comment(Role::Reviewer, dormant.number, "Is this still wanted?")
        .await;
    expect(world, &dormant.head, PLAN, "success").await;
}

async fn a_new_pull_goes_before_those_that_were_there_at_the_first_start(world: &mut World) {
    world.setup.parallelism = 1;
    let journal_file = world.path("journal");
    let wait = wait_for_release(world);
    wrap_engine(
        world,
        &format!(
            "if [ $1 = plan ]; then cat age >> {journal_file}; {wait}; fi\nexec $engine \"$@\""
        ),
    );
    begin_with(world, &["app"], &[]).await;
    world.planwire = None;
    for number in 0..4 {
        let old = world
            .open_pull(&format!("Old {number}"), &[("app/age", "old\n")])
            .await;
        world.github.as_ref().unwrap().backdate(old.number, 7).await;
    }
    world.launch().await;
    until_journal_is(world, &["old"]).await;
    world.open_pull("New", &[("app/age", "new\n")]).await;
    until_rows(world, "plans", 5).await;
    release(world);
    until_journal_is(world, &["old", "new", "old", "old", "old"]).await;
}

async fn a_repository_that_leaves_the_configuration_has_its_apply_recorded_and_its_jobs_kept(
    world: &mut World,
) {
    begin_with(world, &["app"], &[]).await;
    let (_, commit) = start_slow_apply(world).await;
    let name = std::mem::replace(&mut world.setup.repo_name, "other/*".into());
    world.start().await;
    release(world);
    until_logged(
        world,
        "an apply has ended in a repository that is no longer configured",
    )
    .await;
    world.settle().await;
    assert_eq!(world.count("jobs WHERE failures > 0").await, 0);

    world.setup.repo_name = name;
    world.start().await;
    expect(world, &commit, APPLY, "success").await;
    assert_eq!(journal(world), ["slow"]);
}

async fn a_repository_that_is_found_late_brings_no_history(world: &mut World) {
    let github = world.github.clone().unwrap();
    world.setup.poll_interval = "1s";
    world.setup.repo_name = "acme/*".into();
    world.setup.forge = "list_repositories = true".into();
    world.setup.direct_push_grace = "0s";
    world.start().await;
    world.relay.forward_to(None);
    let listings = || {
        world
            .traffic
            .seen()
            .iter()
            .filter(|seen| seen.line.contains("/user/repos"))
            .count()
    };
    let after_listings = async |count| {
        let wanted = listings() + count;
        until("more listings", async || {
            (listings() >= wanted).then_some(())
        })
        .await
    };
    after_listings(3).await;
    assert!(
        !world.log().contains("WARN"),
        "an empty repository is no fault"
    );

    github.set_write_access(Role::Bot, Some(false)).await;
    after_listings(2).await;
    world
        .clone
        .commit("Start", &[("app/backend.tf", &backend(world, "app"))])
        .await;
    let tip = commit_to_main(world, "History", &[("app/main.tf", &traced(world, "app"))]).await;
    after_listings(5).await;
    github.set_write_access(Role::Bot, Some(true)).await;
    world.settle().await;
    assert_eq!(
        (
            world.text("cursor_commit FROM repos").await,
            world.count("rollouts").await
        ),
        (tip, 0)
    );
}

async fn a_renamed_repository_keeps_its_threads_and_locks(world: &mut World) {
    world.setup.poll_only();
    world.setup.repo_name = format!("{{{0},{0}-renamed}}", world.forge.repo);
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    comment(world, Role::Reviewer, &pull, "lock")
        .await
        .done("locked");

    let renamed = format!("{}-renamed", world.forge.repo);
    world
        .forge
        .call(
            Role::Author,
            reqwest::Method::PATCH,
            "",
            serde_json::json!({"name": renamed.split_once('/').unwrap().1}),
        )
        .await;
    world.forge.repo = renamed;
    world
        .clone
        .run(&[
            "remote",
            "set-url",
            "origin",
            &world.forge.clone_url(Role::Author, &world.forge.repo),
        ])
        .await;
    until_logged(world, "the repository has been renamed").await;
    assert_has(
        &comment(world, Role::Reviewer, &pull, "locks")
            .await
            .answered(),
        &["-renamed", "`app` is locked by #1"],
    );
    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
    assert_has(&last_reply(world, &pull), &["*Applied*"]);
    let counts = [
        world.count("repos").await,
        world.count("audit").await,
        world.count("attempts").await,
    ];
    assert_eq!(
        (counts, world.slack.roots(testkit::slack::CHANNEL).len()),
        ([1, 2, 1], 1)
    );
}

async fn an_edited_command_gets_an_answer(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    world.planwire = None;
    let id = world
        .forge
        .comment(Role::Reviewer, pull.number, "planwire lokc")
        .await;
    next_second().await;
    world
        .forge
        .amend_comment(Role::Reviewer, pull.number, id, Some("planwire lock"))
        .await;
    world.start().await;
    let answer = until("an answer", async || {
        world.forge.comments(pull.number).await.into_iter().nth(1)
    })
    .await;
    assert_has(&answer, &["was edited", "Post it again"]);
    assert_eq!(world.count("locks").await, 0);
}

/// Waits until every open pull is known to be quiet. Returns the calls to the API in the next three
/// polls.
async fn idle_calls(world: &World) -> Vec<(u16, String)> {
    // A pull may still be down as quiet from before its last change. Planwire has made its own
    // changes by the end of one round, and has seen them by the end of the next.
    for _ in 0..2 {
        world.settle().await;
    }
    let quiet = async || {
        world
            .text("quiet_pulls FROM repos")
            .await
            .matches(':')
            .count() as i64
    };
    until("quiet pulls", async || {
        (quiet().await == world.count("pulls WHERE is_open = 1").await).then_some(())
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
    comment(world, Role::Author, &pull, "status")
        .await
        .answered();
    let mut calls = idle_calls(world).await;
    assert!(calls.len() >= 9, "{calls:#?}");
    calls.retain(|(status, _)| *status != 304);
    // Comments are asked for from a new time once in an hour.
    assert!(
        calls.len() <= 1 && calls.iter().all(|(_, line)| line.contains("?since=")),
        "{calls:#?}"
    );
}

async fn a_full_page_of_comments_hides_no_later_one(world: &mut World) {
    world.setup.poll_only();
    world.setup.repo = r#"mirror = "off""#.into();
    begin_with(world, &["app"], &[]).await;
    let (pull, _) = land(world, "Docs", &[("README.md", "")], "success").await;
    for number in 0..100 {
        world
            .forge
            .comment(Role::Stranger, pull.number, &format!("Number {number}"))
            .await;
    }
    idle_calls(world).await;
    comment(world, Role::Author, &pull, "status")
        .await
        .answered();
}

async fn a_merge_request_is_watched_until_its_time_can_be_trusted(world: &mut World) {
    world.setup.poll_only();
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    world.gitlab.as_ref().unwrap().let_time_pass(70).await;
    let calls = idle_calls(world).await;
    assert!(
        !calls.is_empty()
            && calls
                .iter()
                .all(|(_, line)| !line.contains("merge_requests/1")),
        "{calls:#?}"
    );

    // The first moves the merge request's time, and the second comes too soon after to move it
    // again.
    comment(world, Role::Author, &pull, "status")
        .await
        .answered();
    world.gitlab.as_ref().unwrap().let_time_pass(20).await;
    world.settle().await;
    comment(world, Role::Author, &pull, "lock")
        .await
        .done("locked");
}
