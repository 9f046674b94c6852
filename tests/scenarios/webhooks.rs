//! What the webhook route answers, and what it keeps.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use testkit::forge::{http, sign};
use testkit::world::World;

use crate::support::*;

on_gitea!(only_a_signed_delivery_is_taken_and_only_once);
on_github!(
    only_a_signed_delivery_is_taken_and_only_once,
    every_example_that_github_publishes_is_understood,
    odd_deliveries_get_a_clear_answer,
    a_form_encoded_delivery_is_understood,
    a_glob_matches_a_repository_at_its_first_webhook,
    a_first_merge_while_the_server_is_down_is_not_taken_for_history
);

async fn only_a_signed_delivery_is_taken_and_only_once(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    world.relay.forward_to(None);
    let pull = world
        .open_pull("Add", &[("app/main.tf", &traced(world, "app"))])
        .await;
    let opened = world.relay.wait_for("opened", pull.number).await;
    let url = world.webhook_url();
    let stored = world.count("events").await;

    let mut tampered = opened.clone();
    tampered.body = [&opened.body[..], b" "].concat().into();
    let mut unsigned = opened.clone();
    for header in ["x-hub-signature-256", "x-gitea-signature"] {
        unsigned.headers.remove(header);
    }
    for refused in [tampered, unsigned] {
        assert_eq!(refused.send(&url).await.unwrap().0, 401);
    }
    assert_eq!(world.count("events").await, stored);

    assert_eq!(
        opened.send(&url).await.unwrap(),
        (200, "accepted\n".to_owned())
    );
    assert_eq!(
        world.count("events").await,
        stored + 1,
        "it is stored by the time that it is acknowledged"
    );
    expect(world, &pull.head, PLAN, "success").await;
    assert_eq!(
        opened.send(&url).await.unwrap(),
        (
            200,
            "ignored: this delivery was accepted before\n".to_owned()
        )
    );

    // The same old event under a new id, after the merge, must not bring the pull back to life.
    world.relay.forward_to(Some(url.clone()));
    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
    let mut late = opened;
    for header in ["x-github-delivery", "x-gitea-delivery"] {
        late.headers.insert(header, "late".parse().unwrap());
    }
    assert_eq!(late.send(&url).await.unwrap().1, "accepted\n");
    world.settle().await;
    assert_eq!(
        (
            world.count("runs").await,
            world.thread(&pull).len(),
            journal(world).len()
        ),
        (1, 3, 1)
    );
}

async fn deliver(url: &str, event: &str, body: String) -> String {
    let request = http().post(url).header("x-github-event", event).header(
        "x-hub-signature-256",
        format!("sha256={}", sign(body.as_bytes())),
    );
    let response = request.body(body).send().await.unwrap();
    format!(
        "{} {}",
        response.status().as_u16(),
        response.text().await.unwrap()
    )
}

fn pull_event(action: &str, repo: &str, number: u64) -> String {
    json!({"action": action, "repository": {"full_name": repo}, "pull_request": {"number": number}})
        .to_string()
}

async fn odd_deliveries_get_a_clear_answer(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let cases = [
        (
            "ping",
            json!({"zen": "Hello"}).to_string(),
            "200 ignored: Planwire has no use",
        ),
        (
            "invented_tomorrow",
            "not even JSON".to_owned(),
            "200 ignored: Planwire has no use",
        ),
        (
            "pull_request",
            pull_event("invented_tomorrow", "acme/infra", 1),
            "200 ignored: Planwire has no use",
        ),
        (
            "pull_request",
            pull_event("opened", "acme/unlisted", 1),
            "200 ignored: no [[repo]] matches",
        ),
        (
            "push",
            json!({"ref": "refs/tags/v1", "repository": {"full_name": "acme/infra"}}).to_string(),
            "200 ignored",
        ),
        ("pull_request", "{".to_owned(), "400 the body is not JSON"),
        (
            "pull_request",
            pull_event("opened", "acme/../infra", 1),
            "400 repository.full_name",
        ),
        (
            "pull_request",
            pull_event("opened", "acme/infra", u64::MAX),
            "400 pull_request.number",
        ),
        (
            "pull_request",
            pull_event("opened", "acme/infra", 404),
            "200 accepted",
        ),
        (
            "pull_request",
            pull_event("edited", "acme/infra", 404) + &" ".repeat(5 << 20),
            "200 accepted",
        ),
    ];
    for (event, body, expected) in cases {
        let answer = deliver(&world.webhook_url(), event, body).await;
        assert!(
            answer.starts_with(expected),
            "{event} got {answer}, not {expected}"
        );
    }
    assert_eq!(
        deliver(
            &format!("{}-other", world.webhook_url()),
            "ping",
            String::new()
        )
        .await,
        "404 no [[forge]] has this name\n"
    );
    world.settle().await;
    assert_eq!(
        (
            world.count("events").await,
            world.count("jobs").await,
            world.count("pulls").await
        ),
        (2, 0, 0)
    );
    assert_eq!(
        http()
            .get(format!("{}/healthz", world.planwire.as_ref().unwrap().url))
            .send()
            .await
            .unwrap()
            .status(),
        200
    );
}

/// Their repositories are not in the configuration, which is found out only once a delivery has
/// been read.
async fn every_example_that_github_publishes_is_understood(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let events: Vec<Value> = serde_json::from_slice(
        &std::fs::read(testkit::tools::outside("github-webhooks.json")).unwrap(),
    )
    .unwrap();
    let mut read = BTreeSet::new();
    for event in &events {
        for example in event["examples"].as_array().unwrap() {
            let name = event["name"].as_str().unwrap();
            let answer = deliver(&world.webhook_url(), name, example.to_string()).await;
            assert!(answer.starts_with("200 ignored"), "{name} got {answer}");
            let action = example["action"].as_str().unwrap_or("-");
            read.extend(
                answer
                    .contains("no [[repo]] matches")
                    .then(|| format!("{name} {action}")),
            );
        }
    }
    let expected = "merge_group checks_requested, pull_request closed, pull_request converted_to_draft, \
        pull_request opened, pull_request ready_for_review, pull_request reopened, \
        pull_request review_request_removed, pull_request review_requested, pull_request synchronize, \
        pull_request_review dismissed, pull_request_review submitted, pull_request_review_comment created, \
        pull_request_review_comment deleted, pull_request_review_comment edited, push -";
    assert_eq!(Vec::from_iter(read).join(", "), expected);
}

async fn a_form_encoded_delivery_is_understood(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    world.relay.forward_to(None);
    let pull = world
        .open_pull("Add", &[("app/main.tf", &traced(world, "app"))])
        .await;
    let form = url::form_urlencoded::Serializer::new(String::new())
        .append_pair("payload", &pull_event("opened", "ACME/Infra", 1))
        .finish();
    assert_eq!(
        deliver(&world.webhook_url(), "pull_request", form).await,
        "200 accepted\n"
    );
    expect(world, &pull.head, PLAN, "success").await;
}

async fn a_glob_matches_a_repository_at_its_first_webhook(world: &mut World) {
    commit_to_main(
        world,
        "Start",
        &[("app/backend.tf", &backend(world, "app"))],
    )
    .await;
    let before = world.open_pull("Before", &[("app/before.txt", "")]).await;
    world.merge(&before, "merge").await;
    let unseen = world
        .open_pull("Unseen", &[("app/main.tf", &traced(world, "app"))])
        .await;
    world.setup.repo_name = "acme/*".into();
    world.start().await;
    next_second().await;

    expect(
        world,
        &world.merge(&unseen, "merge").await,
        APPLY,
        "failure",
    )
    .await;
    assert_eq!(
        world.count("rollouts").await,
        1,
        "the merge from before the start is history"
    );
    land(world, "Touch", &[("app/after.txt", "")], "success").await;
    assert_eq!(journal(world), ["app"]);
}

async fn a_first_merge_while_the_server_is_down_is_not_taken_for_history(world: &mut World) {
    commit_to_main(
        world,
        "Start",
        &[("app/backend.tf", &backend(world, "app"))],
    )
    .await;
    let unseen = world
        .open_pull("Unseen", &[("app/main.tf", &traced(world, "app"))])
        .await;
    world.setup.repo_name = "acme/*".into();
    next_second().await;
    world.start().await;
    world.stop();
    next_second().await;
    let commit = world.merge(&unseen, "merge").await;
    next_second().await;

    world.start().await;
    world.open_pull("Next", &[("readme.txt", "")]).await;
    expect(world, &commit, APPLY, "failure").await;
    assert_has(&world.alerts()[0].text, &["Apply held", "Unseen"]);
}
