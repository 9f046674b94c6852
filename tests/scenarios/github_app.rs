//! Signing in to GitHub as an App.

use std::collections::BTreeSet;

use testkit::forge::Role;
use testkit::github::{APP_ID, APP_LOGIN, LEAST_PERMISSIONS, new_key};
use testkit::traffic::Fault;
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(
    an_app_does_the_whole_job_on_two_tokens,
    git_gets_a_token_for_a_repository_that_has_been_renamed,
    tokens_are_renewed_before_they_end_and_after_they_are_revoked,
    what_an_app_lacks_is_named_and_its_tokens_are_not,
);

/// With tokens that last this many seconds.
async fn become_app(world: &mut World, token_life: i64) {
    let key = world.github.as_ref().unwrap().install_app(token_life).await;
    std::fs::write(world.home("app.pem"), key).unwrap();
    world.setup.credentials = format!("app_id = {APP_ID}\nprivate_key_file = \"app.pem\"");
    world.forge.bot = APP_LOGIN;
}

/// Those of git, or those of the API.
fn tokens(world: &World, of_git: bool) -> BTreeSet<String> {
    let seen = world
        .traffic
        .seen()
        .into_iter()
        .filter(|seen| seen.is_git == of_git && seen.token.starts_with("ghs_"));
    seen.map(|seen| seen.token).collect()
}

async fn an_app_does_the_whole_job_on_two_tokens(world: &mut World) {
    become_app(world, 3600).await;
    world.setup.poll_only();
    world.setup.repo_name = "acme/*".into();
    commit_to_main(
        world,
        "Start",
        &[("app/backend.tf", &backend(world, "app"))],
    )
    .await;
    world.start().await;
    world
        .traffic
        .inject("POST /api/v3/repos/acme/infra/issues/", Fault::LostAnswer);
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    assert_eq!(
        world.forge.comments(pull.number).await.len(),
        1,
        "it knows its own comment"
    );
    comment(world, Role::Reviewer, &pull, "status")
        .await
        .answered();
    expect(world, &world.merge(&pull, "squash").await, APPLY, "success").await;

    let of_api = tokens(world, false);
    let mut of_git = tokens(world, true);
    assert_eq!(
        (of_api.len(), of_git.len(), of_api.is_disjoint(&of_git)),
        (1, 1, true)
    );
    let with_git_token = |method, path: &str| {
        let request = testkit::forge::http().request(
            method,
            format!("{}/repos/acme/infra/{path}", world.forge.api),
        );
        request.bearer_auth(of_git.first().unwrap()).send()
    };
    assert_eq!(
        with_git_token(reqwest::Method::GET, "pulls")
            .await
            .unwrap()
            .status(),
        403
    );
    let url = world.forge.clone_url(Role::Author, "acme/infra").replace(
        world.forge.token(Role::Author),
        &of_git.pop_first().unwrap(),
    );
    assert!(
        world
            .clone
            .output(&["ls-remote", &url])
            .await
            .status
            .success()
    );
    assert!(
        !world
            .clone
            .output(&["push", &url, "HEAD:refs/heads/stolen"])
            .await
            .status
            .success()
    );
}

async fn tokens_are_renewed_before_they_end_and_after_they_are_revoked(world: &mut World) {
    // Planwire drops a token five minutes before its end.
    become_app(world, 300).await;
    begin_with(world, &["app"], &[]).await;
    assert!(tokens(world, false).len() > 1 && world.traffic.complaints().is_empty());

    become_app(world, 3600).await;
    world.start().await;
    planned_pull(world, "First", &[("app/first.tf", "")]).await;
    world
        .github
        .as_ref()
        .unwrap()
        .revoke_installation_tokens()
        .await;
    land(
        world,
        "Second",
        &[("app/main.tf", &traced(world, "app"))],
        "success",
    )
    .await;
    assert!(
        !world.log().contains("failed; trying again"),
        "one more try with a new token is no failure"
    );
    world.expects_complaints = true;
}

async fn what_an_app_lacks_is_named_and_its_tokens_are_not(world: &mut World) {
    become_app(world, 3600).await;
    world
        .github
        .as_ref()
        .unwrap()
        .permit("contents=read,pull_requests=write")
        .await;
    world.setup.repo = "[[repo]]\nforge = \"github\"\nname = \"acme/modules\"".into();
    commit_to_main(
        world,
        "Start",
        &[("app/backend.tf", &backend(world, "app"))],
    )
    .await;
    world.start().await;
    until_logged(
        world,
        "the App is not installed on acme/modules; install it there",
    )
    .await;
    let pull = world.open_pull("Add", &[("app/main.tf", "")]).await;
    until_logged(world, "the App needs the permission statuses=write").await;

    world
        .github
        .as_ref()
        .unwrap()
        .permit(LEAST_PERMISSIONS)
        .await;
    until("a new token to set the status", async || {
        world.forge.statuses(&pull.head, PLAN).await.pop()
    })
    .await;

    let secrets = [tokens(world, false), tokens(world, true)]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" and ");
    let echo = serde_json::json!({"message": format!("Echoing {secrets}")}).to_string();
    world
        .traffic
        .inject("/pulls/1/reviews", Fault::Answer(500, Vec::new(), echo));
    world.forge.approve(Role::Reviewer, pull.number).await;
    assert_has(
        &until_logged(world, "Echoing").await,
        &["Echoing (sensitive value) and (sensitive value)"],
    );
    assert!(!world.log().contains("ghs_"));

    std::fs::write(world.home("app.pem"), new_key().serialize_pem()).unwrap();
    world.start().await;
    until_logged(
        world,
        "401 Unauthorized Bad credentials; check `app_id`, the App's private key",
    )
    .await;
    world.expects_complaints = true;
}

async fn git_gets_a_token_for_a_repository_that_has_been_renamed(world: &mut World) {
    become_app(world, 3600).await;
    world.github.as_ref().unwrap().rename_for_app().await;
    begin_with(world, &["app"], &[]).await;
    planned_pull(world, "First", &[("app/first.tf", "")]).await;
    assert_eq!(tokens(world, true).len(), 1);
}
