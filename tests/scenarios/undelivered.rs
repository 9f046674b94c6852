//! Messages whose place in Slack has gone.

use testkit::slack::{self, Member};
use testkit::until;
use testkit::world::{Pull, World};

use crate::support::*;
use crate::talk::{begin_talking, root};

on_github!(
    a_thread_that_is_deleted_starts_again,
    a_reply_that_went_to_the_channel_without_an_answer_is_taken_back,
    a_channel_that_stays_archived_is_given_up,
    the_failures_of_one_message_do_not_count_against_the_next,
    a_thread_in_an_archived_channel_moves_to_the_usual_one,
    an_alert_for_an_archived_channel_is_counted_kept_and_said_on_the_pull,
);
on_github_with_repeats!(an_alert_reaches_the_pull_while_slack_is_down,);

async fn a_thread_that_is_deleted_starts_again(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    // A reply finds that out the first time, and an edit of the root the second.
    world.slack.delete_thread(&root(world, &pull));
    world
        .forge
        .comment(testkit::forge::Role::Reviewer, pull.number, "Looks fine")
        .await;
    until_said(world, "Looks fine", 1).await;
    assert_eq!(
        (world.thread(&pull).len(), world.slack.messages().len()),
        (2, 2)
    );

    world.slack.delete_thread(&root(world, &pull));
    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
    let [root, result] = &world.slack.messages()[..] else {
        panic!("expected a root and a result")
    };
    assert_has(&result.text, &["*Applied*"]);
    assert_eq!(result.thread_ts.as_ref(), Some(&root.ts));
}

async fn a_reply_that_went_to_the_channel_without_an_answer_is_taken_back(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    world.slack.delete_thread(&root(world, &pull));
    world.slack.inject(&[slack::Fault::LostAnswer]);
    world
        .forge
        .comment(testkit::forge::Role::Reviewer, pull.number, "Looks fine")
        .await;
    until_said(world, "Looks fine", 1).await;
    assert_eq!(
        (world.thread(&pull).len(), world.slack.messages().len()),
        (2, 2)
    );
}

async fn a_channel_that_stays_archived_is_given_up(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    world.slack.set_archived(&[slack::CHANNEL]);
    world
        .forge
        .edit_pull(pull.number, serde_json::json!({"title": "Renamed"}))
        .await;
    until_rows(
        world,
        "messages WHERE last_error LIKE '%is_inactive; bring the channel back%'",
        1,
    )
    .await;
    let is_given_up = async || {
        world
            .execute("UPDATE jobs SET failures = 2000, run_at = 0 WHERE queue = 'slack'")
            .await;
        (world
            .count("messages WHERE refusal LIKE '%is_inactive%'")
            .await
            == 1)
            .then_some(())
    };
    until("the edit to be given up", is_given_up).await;
    world.expects_complaints = true;
}

/// The lane has been through a long outage, and then its second message meets an error that may
/// pass.
async fn the_failures_of_one_message_do_not_count_against_the_next(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    world.planwire = None;
    let plan = "FROM messages WHERE message_key LIKE '%:plan:1'";
    let to_no_pull = r#"'{"kind":"comment","pull":999,"body":"Text","shows":null}'"#;
    let job = format!(
        r#"'{{"kind":"deliver","repo":{{"forge":"github","path":"{}"}},"lane":"' || lane || '"}}'"#,
        world.forge.repo
    );
    for statement in [
        "UPDATE messages SET version = version + 1 WHERE message_key LIKE '%:plan:1'".to_owned(),
        format!(
            "INSERT INTO messages (message_key, lane, lane_order, body, created_at) SELECT 'next', lane, 9, {to_no_pull}, 0 {plan}"
        ),
        format!(
            "INSERT INTO jobs (job, queue, priority, run_at, failures, forge) SELECT {job}, 'forge', 0, 0, 1000, 'github' {plan}"
        ),
    ] {
        world.execute(&statement).await;
    }
    world.launch().await;
    until_rows(
        world,
        "messages WHERE message_key = 'next' AND COALESCE(last_error, refusal) IS NOT NULL",
        1,
    )
    .await;
    assert_eq!(world.count("messages WHERE refusal IS NOT NULL").await, 0);
    assert_eq!(world.forge.comments(pull.number).await.len(), 1);
}

async fn a_thread_in_an_archived_channel_moves_to_the_usual_one(world: &mut World) {
    world.setup.repo = r#"route."app" = { channel = "C0PROD" }"#.into();
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    assert_eq!(world.thread_in("C0PROD", &pull).len(), 2);
    world.slack.set_archived(&["C0PROD"]);
    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
    let [root, result] = &world.thread(&pull)[..] else {
        panic!("expected a root and a result")
    };
    assert_has(
        &[&*root.text, &result.text].concat(),
        &["*Applied* · 1 of 1", "*Applied*"],
    );
    // The link to it that the project's own channel would get is kept, and counted.
    assert_eq!(
        world
            .count("messages WHERE refusal LIKE '%is_archived%'")
            .await,
        1
    );
    world.expects_complaints = true;
}

async fn fail_and_read_the_pull(world: &World, title: &str) -> (Pull, String) {
    let pull = world
        .open_pull(
            title,
            &[("app/main.tf", &running("app", "echo no quota; exit 1"))],
        )
        .await;
    world.until_status(&pull.head, PLAN, "success").await;
    world.merge(&pull, "merge").await;
    let said = async || {
        world
            .forge
            .comments(pull.number)
            .await
            .into_iter()
            .find(|comment| comment.contains("🚨"))
    };
    let comment = until("the alert on the pull", said).await;
    assert_has(
        &comment,
        &[
            "Apply failed",
            "@author @reviewer",
            "Slack did not take the alert",
            "no quota",
        ],
    );
    (pull, comment)
}

async fn an_alert_for_an_archived_channel_is_counted_kept_and_said_on_the_pull(world: &mut World) {
    begin_talking(world, "", &["app"], &[]).await;
    world.slack.set_archived(&[slack::ALERTS]);
    let (pull, _) = fail_and_read_the_pull(world, "Add").await;
    until("the thread", async || {
        last_reply(world, &pull)
            .contains("*Apply failed*")
            .then_some(())
    })
    .await;
    assert!(
        world
            .slack
            .deliver(&world.slack.slash(Member::Author, "status"))
            .await
    );
    let status = until("the status", async || {
        world.slack.whispers(Member::Author).pop()
    })
    .await;
    assert_has(
        &status.text,
        &[
            "📭 1 message waiting to be delivered: cannot post in C0ALERTS",
            "archived",
        ],
    );

    world.slack.set_archived(&[]);
    until("the alert", async || world.alerts().pop()).await;
    world.settle().await;
    assert_eq!(
        (
            world.alerts().len(),
            world.forge.comments(pull.number).await.len()
        ),
        (1, 3)
    );
}

async fn an_alert_reaches_the_pull_while_slack_is_down(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    world.slack.set_down(true);
    assert_has(
        &fail_and_read_the_pull(world, "Add").await.1,
        &["Slack: ", "503"],
    );
}
