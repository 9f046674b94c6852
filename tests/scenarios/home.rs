//! The Home tab in Slack.

use serde_json::json;
use testkit::forge::{Kind, Role};
use testkit::slack::Member;
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(home_has_what_waits_for_each_person_and_only_what_they_can_read);
on_each_forge!(home_has_the_reviews_that_are_asked_of_someone_until_they_approve);

async fn home(world: &World, member: Member) -> String {
    let earlier = world.slack.homes(member).len();
    deliver(world, vec![world.slack.open_home(member)]).await;
    until("the Home tab", async || {
        world.slack.homes(member).into_iter().nth(earlier)
    })
    .await
}

async fn home_has_what_waits_for_each_person_and_only_what_they_can_read(world: &mut World) {
    begin_talking(world, "lock_on = 'plan'", &["app", "db", "dns", "web"], &[]).await;
    land(
        world,
        "Broken",
        &[("db/main.tf", &running("db", "exit 1"))],
        "failure",
    )
    .await;
    approved_pull(world, "Ready", &[("app/main.tf", &traced(world, "app"))]).await;
    slash(world, Member::Reviewer, "lock $ -p dns --reason Migrating")
        .await
        .done("locked");
    planned_pull(
        world,
        "Unseen <!channel>",
        &[("dns/main.tf", &traced(world, "dns"))],
    )
    .await;
    world.settle().await;

    let of_author = [
        "*Waiting for you*",
        "Apply failed",
        "#1 Broken",
        "failed: `db`",
        "#2 Ready",
        "It is ready to merge",
        "*Your other open pulls*",
        "#3 Unseen &lt;!channel&gt;",
        "Review and approve",
        "*Locks*",
        "`dns` is locked by reviewer: Migrating",
        "*Open incidents*",
        "Apply failed",
        "#1 Broken",
    ];
    assert_has(&home(world, Member::Author).await, &of_author);
    let of_merger = [
        "*Waiting for you*",
        "#1 Broken",
        "#3 (author) waits for your lock on `dns`",
        "pulls*\nNone.",
    ];
    assert_has(&home(world, Member::Reviewer).await, &of_merger);
    assert_has(
        &home(world, Member::Stranger).await,
        &["*Waiting for you*\nNothing.", "Migrating", "#1 Broken"],
    );

    world
        .github
        .as_ref()
        .unwrap()
        .set_write_access(Role::Stranger, None)
        .await;
    for (member, expected) in [
        (Member::Stranger, "Nothing is locked"),
        (Member::Guest, "only to full members"),
        (Member::Namesake, "/planwire link"),
    ] {
        let shown = home(world, member).await;
        assert!(
            shown.contains(expected) && !shown.contains("acme"),
            "{shown}"
        );
    }
}

async fn home_has_the_reviews_that_are_asked_of_someone_until_they_approve(world: &mut World) {
    begin_talking(world, "", &["app"], &[]).await;
    let pull = planned_pull(world, "Asked", &[("app/a.tf", &traced(world, "a"))]).await;
    let other = planned_pull(world, "Other", &[("app/b.tf", &traced(world, "b"))]).await;
    let reviews = async |world: &World, member| {
        let shown = home(world, member).await;
        let list = shown
            .split_once("*Reviews asked of you*")
            .unwrap()
            .1
            .split_once("*Your")
            .unwrap()
            .0;
        ["#1 Asked", "#2 Other"].map(|title| list.replace('!', "#").contains(title))
    };
    match world.forge.kind {
        Kind::GitHub => {
            world
                .github
                .as_ref()
                .unwrap()
                .request_review(pull.number, &[Role::Reviewer], &[])
                .await
        }
        Kind::GitLab => {
            world
                .gitlab
                .as_ref()
                .unwrap()
                .request_review(pull.number, Role::Reviewer)
                .await;
            world.restart_and_settle().await;
        }
        Kind::Gitea => {
            let asked = json!({"reviewers": ["reviewer"]});
            world
                .forge
                .call(
                    Role::Author,
                    reqwest::Method::POST,
                    "pulls/1/requested_reviewers",
                    asked,
                )
                .await;
        }
    }
    until_rows(world, "pulls WHERE details LIKE '%\"reviewers\"%'", 1).await;
    assert_eq!(reviews(world, Member::Reviewer).await, [true, false]);
    assert_eq!(reviews(world, Member::Stranger).await, [false, false]);

    world.forge.approve(Role::Reviewer, pull.number).await;
    until_rows(world, "pulls WHERE approvers <> '[]'", 1).await;
    assert_eq!(reviews(world, Member::Reviewer).await, [false, false]);

    if let Some(github) = &world.github {
        github
            .permit(&format!(
                "{},members=read",
                testkit::github::LEAST_PERMISSIONS
            ))
            .await;
        github.set_team("acme/platform", &[Role::Reviewer]).await;
        github
            .request_review(other.number, &[], &["platform"])
            .await;
        world.settle().await;
        assert_eq!(reviews(world, Member::Reviewer).await, [false, true]);
        assert_eq!(reviews(world, Member::Stranger).await, [false, false]);

        github
            .request_review(pull.number, &[Role::Reviewer], &[])
            .await;
        world.settle().await;
        assert_eq!(reviews(world, Member::Reviewer).await, [true, true]);
    }
}
