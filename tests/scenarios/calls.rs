//! How Planwire calls a forge: limits, lost answers, redirects and refusals.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use testkit::forge::{Kind, Role};
use testkit::gitlab::READ_ONLY_TOKEN;
use testkit::traffic::Fault;
use testkit::world::World;
use testkit::{slack, until};

use crate::support::*;
use crate::talk::*;

on_each_stand_in!(
    one_jobs_rate_limit_holds_back_the_others,
    a_write_whose_answer_was_lost_is_not_sent_again,
    no_token_follows_a_redirect_to_another_origin,
);
on_each_forge!(a_wrong_token_and_a_missing_scope_are_named);
on_github!(
    a_redirect_within_the_forge_never_turns_a_write_into_a_read,
    slack_limits_hold_back_one_channel,
    a_limit_on_new_content_delays_no_apply
);

/// Part of the line of a request that reads the first pull, and of one that comments on it.
fn paths(world: &World) -> (&'static str, &'static str) {
    match world.forge.kind {
        Kind::GitLab => (
            "/merge_requests/1",
            "POST /gitlab/api/v4/projects/acme%2Fplatform%2Finfra/merge_requests/1/notes",
        ),
        _ => (
            "/pulls/1",
            "POST /api/v3/repos/acme/infra/issues/1/comments",
        ),
    }
}

fn limited_for(seconds: u32) -> Fault {
    Fault::Answer(
        429,
        vec![("retry-after", seconds.to_string())],
        "Retry later".to_owned(),
    )
}

async fn one_jobs_rate_limit_holds_back_the_others(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    world.traffic.inject(paths(world).0, limited_for(2));
    planned_pull(world, "Briefly", &[("app/first.tf", "")]).await;
    assert_has(
        &world.log(),
        &["trying again in 2 s", "rate limited for 2 s"],
    );

    world.traffic.inject("/2", limited_for(3000));
    world.open_pull("For long", &[("app/second.tf", "")]).await;
    until_logged(world, "rate limited for 3000 s").await;
    let calls = world.traffic.seen().len();
    world.open_pull("Meanwhile", &[("app/third.tf", "")]).await;
    assert_has(&until_logged(world, "sync/3").await, &["rate limited"]);
    world.settle().await;
    assert_eq!(world.traffic.seen().len(), calls);
}

async fn a_write_whose_answer_was_lost_is_not_sent_again(world: &mut World) {
    use_stalling_engine(world);
    begin_with(world, &["app"], &[]).await;
    let pull = world
        .open_pull(
            "Add",
            &[("app/main.tf", &traced(world, "app")), ("app/stall", "")],
        )
        .await;
    until_journal_is(world, &["stalled"]).await;
    until_delivered(world).await;
    for write in [paths(world).1, "/statuses/"] {
        world.traffic.inject(write, Fault::LostAnswer);
    }
    release(world);
    expect(world, &pull.head, PLAN, "success").await;

    let green = world
        .forge
        .statuses(&pull.head, PLAN)
        .await
        .into_iter()
        .filter(|status| status.state == "success");
    let lost = world
        .traffic
        .seen()
        .into_iter()
        .filter(|seen| seen.status == 502);
    assert_eq!(
        (
            lost.count(),
            green.count(),
            world.forge.comments(pull.number).await.len()
        ),
        (2, 1, 1)
    );
}

async fn no_token_follows_a_redirect_to_another_origin(world: &mut World) {
    let visits = Arc::new(AtomicUsize::new(0));
    let count =
        |visits: Arc<AtomicUsize>| async move || visits.fetch_add(1, Ordering::Relaxed).to_string();
    let elsewhere = testkit::serve(axum::Router::new().fallback(count(visits.clone()))).await;
    begin_with(world, &["app"], &[]).await;
    for (part, status) in [
        (paths(world).0, 302),
        (paths(world).1, 307),
        ("/info/refs", 301),
    ] {
        world.traffic.inject(
            part,
            Fault::Answer(
                status,
                vec![("location", format!("{elsewhere}/x"))],
                String::new(),
            ),
        );
    }
    planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    let redirects = world
        .traffic
        .seen()
        .into_iter()
        .filter(|seen| (301..=307).contains(&seen.status) && seen.status != 304);
    assert_eq!((redirects.count(), visits.load(Ordering::Relaxed)), (3, 0));
    assert_has(
        &world.log(),
        &["got 302 Found; if the forge or repository has moved"],
    );
}

async fn a_redirect_within_the_forge_never_turns_a_write_into_a_read(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let moved = |status, path: &str| {
        Fault::Answer(
            status,
            vec![("location", format!("/api/v3/repos/acme/infra/{path}"))],
            String::new(),
        )
    };
    world.traffic.inject(paths(world).0, moved(301, "pulls/1"));
    world
        .traffic
        .inject(paths(world).1, moved(301, "issues/1/comments"));
    world
        .traffic
        .inject(paths(world).1, moved(307, "issues/1/comments"));
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    let log = world.log();
    let failures: Vec<&str> = log
        .lines()
        .filter(|line| line.contains("trying again"))
        .collect();
    assert!(
        matches!(failures[..], [only] if only.contains("POST") && only.contains("301")),
        "{failures:#?}"
    );
    assert_eq!(world.forge.comments(pull.number).await.len(), 1);
}

async fn a_wrong_token_and_a_missing_scope_are_named(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    world.setup.credentials = r#"token = "not-the-token""#.into();
    world.start().await;
    until_logged(world, "the forge's `token` is wrong or has expired").await;

    let (token, lack) = match (&world.github, &world.gitlab) {
        (Some(github), _) => {
            github.permit("contents=read,pull_requests=write").await;
            (
                world.forge.token(Role::Bot).to_owned(),
                "`token` needs the permission statuses=write",
            )
        }
        (_, Some(_)) => (READ_ONLY_TOKEN.to_owned(), "`token` needs the scope api"),
        _ => (
            testkit::gitea::Gitea::shared()
                .await
                .token_with(&["read:repository", "write:issue", "read:user"])
                .await,
            "write:repository",
        ),
    };
    world.setup.credentials = format!("token = {token:?}");
    world.start().await;
    world.open_pull("Add", &[("app/main.tf", "")]).await;
    assert_has(&until_logged(world, "got 403").await, &[lack]);
    assert!(!world.log().contains(&token));
    world.expects_complaints = world.forge.kind != Kind::Gitea;
}

async fn slack_limits_hold_back_one_channel(world: &mut World) {
    begin_with(world, &["app", "db"], &[]).await;
    world.slack.inject(&[slack::Fault::RateLimit(3000)]);
    let first = world
        .open_pull("First", &[("app/main.tf", &running("app", "exit 1"))])
        .await;
    until_logged(world, "rate limited for 3000 s").await;
    planned_pull(world, "Second", &[("db/main.tf", &traced(world, "db"))]).await;
    world.merge(&first, "merge").await;
    until("the alert", async || world.alerts().pop()).await;
    assert_eq!(world.slack.roots(slack::CHANNEL), []);
}

async fn a_limit_on_new_content_delays_no_apply(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    let spam = r#"{"message": "Validation Failed", "errors": [{"resource": "IssueComment", "code": "abuse"}]}"#;
    world.traffic.inject(
        paths(world).1,
        Fault::Answer(
            422,
            vec![("retry-after", "3000".to_owned())],
            spam.to_owned(),
        ),
    );
    world
        .forge
        .comment(Role::Author, pull.number, "planwire status")
        .await;
    until_logged(world, "rate limited for 3000 s").await;
    world.merge(&pull, "merge").await;
    until_journal_is(world, &["app"]).await;
    assert_eq!(world.count("messages WHERE refusal IS NOT NULL").await, 0);
}
