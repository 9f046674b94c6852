//! How much Planwire asks of Slack and of a forge, and how fast.

use std::time::Instant;

use testkit::forge::{Kind, Role};
use testkit::world::World;
use testkit::{slack, until};

use crate::support::*;
use crate::talk::*;

on_github!(
    a_push_to_a_small_pull_takes_five_calls_and_one_edit,
    a_flood_of_comments_is_paced_and_delays_no_merge_or_alert,
    an_edit_that_has_to_wait_holds_up_no_post,
    a_post_that_met_a_rate_limit_is_not_looked_for,
    only_the_end_of_an_old_conversation_is_mirrored,
);

async fn a_push_to_a_small_pull_takes_five_calls_and_one_edit(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    let slack_calls =
        || ["chat.update", "chat.postMessage"].map(|method| world.slack.calls_of(method));
    let earlier_calls = world.traffic.seen().len();
    let [earlier_edits, earlier_posts] = slack_calls();

    let pushed_at = Instant::now();
    let head = world
        .push(
            &pull.branch,
            &pull.branch,
            "More",
            &[("app/more.tf", &traced(world, "more"))],
        )
        .await;
    expect(world, &head, PLAN, "success").await;

    let seen = world.traffic.seen().split_off(earlier_calls);
    let calls = Vec::from_iter(
        seen.into_iter()
            .filter(|seen| !seen.is_git)
            .map(|seen| seen.line),
    );
    assert_eq!(calls.len(), 5, "{calls:#?}");
    // The root says that a plan is under way once that has taken ten seconds.
    let [edits, posts] = slack_calls();
    let most_edits = if pushed_at.elapsed().as_secs() < 10 {
        1
    } else {
        2
    };
    assert!(
        (1..=most_edits).contains(&(edits - earlier_edits)),
        "{} edits",
        edits - earlier_edits
    );
    assert_eq!(posts - earlier_posts, 1);
    assert_has(&world.thread(&pull)[0].text, &["Planned", &head[..7]]);
}

async fn a_flood_of_comments_is_paced_and_delays_no_merge_or_alert(world: &mut World) {
    const COMMENTS: usize = 65;
    begin_with(world, &["app", "db"], &[]).await;
    let noisy = planned_pull(world, "Noisy", &[("db/main.tf", &traced(world, "db"))]).await;
    let failing = planned_pull(
        world,
        "Failing",
        &[("app/main.tf", &running("app", "exit 1"))],
    )
    .await;
    for number in 0..COMMENTS {
        world
            .forge
            .comment(Role::Reviewer, noisy.number, &format!("Remark {number}."))
            .await;
    }
    let mirrored = || {
        Vec::from_iter(
            world
                .thread(&noisy)
                .into_iter()
                .filter(|it| it.text.contains("Remark")),
        )
    };

    world.merge(&failing, "merge").await;
    until("the alert", async || world.alerts().pop()).await;
    assert!(mirrored().len() < COMMENTS, "the alert came last");

    until("every comment", async || {
        (mirrored().len() == COMMENTS).then_some(())
    })
    .await;
    assert!(
        mirrored()
            .iter()
            .zip(0..)
            .all(|(message, number)| message.text.contains(&format!("Remark {number}.")))
    );
    assert!(
        world.slack.busiest_minute().0 <= 60,
        "{:?}",
        world.slack.busiest_minute()
    );
}

async fn an_edit_that_has_to_wait_holds_up_no_post(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    world.slack.limit_edits();
    let commit = world.merge(&pull, "merge").await;
    expect(world, &commit, APPLY, "success").await;
    assert_has(&last_reply(world, &pull), &["Applied"]);
    assert_has(&world.thread(&pull)[0].text, &["Planned"]);
}

async fn a_post_that_met_a_rate_limit_is_not_looked_for(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    world.slack.inject(&[slack::Fault::RateLimit(1)]);
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    assert_eq!(
        (
            world.thread(&pull).len(),
            world.slack.calls_of("conversations.history")
        ),
        (2, 0)
    );
}

async fn only_the_end_of_an_old_conversation_is_mirrored(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    world.stop();
    let pull = world
        .open_pull("Old", &[("app/main.tf", &traced(world, "app"))])
        .await;
    for number in 1..=12 {
        world
            .forge
            .comment(Role::Reviewer, pull.number, &format!("Remark {number}."))
            .await;
    }
    world
        .github
        .as_ref()
        .unwrap()
        .backdate(pull.number, 3)
        .await;
    world.restart_and_settle().await;
    let mirrored = Vec::from_iter(
        world
            .thread(&pull)
            .into_iter()
            .filter(|it| it.text.contains("Remark")),
    );
    assert_eq!(mirrored.len(), 5);
    assert_has(&mirrored[0].text, &["Remark 8."]);
}

#[tokio::test]
#[ignore = "it takes minutes; scripts/hunt runs it"]
async fn comments_stop_short_of_githubs_hourly_limit_and_a_merge_is_still_applied() {
    const ALLOWED: i64 = 150;
    let world = &mut world_on(Kind::GitHub).await;
    world.slack.subscribe_to_messages();
    begin_talking(world, "mirror = 'both'", &["app", "db"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    let root = world.thread(&pull).remove(0);
    for number in 0..ALLOWED + 5 {
        let (_, events) = world.slack.say(
            slack::Member::Author,
            Some(&root),
            &format!("Reply {number}"),
        );
        deliver(world, events).await;
    }
    until_there_are(
        world,
        ALLOWED,
        "messages WHERE message_key LIKE '%:reply:%' AND sent_version > 0",
    )
    .await;

    land(
        world,
        "Other",
        &[("db/main.tf", &traced(world, "db"))],
        "success",
    )
    .await;
    assert_eq!(journal(world), ["db"]);
    assert_eq!(
        world.forge.comments(pull.number).await.len() as i64,
        1 + ALLOWED
    );
    world.check_complaints().await;
}
