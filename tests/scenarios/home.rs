//! The Home tab in Slack.

use testkit::forge::Role;
use testkit::slack::Member;
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(home_has_what_waits_for_each_person_and_only_what_they_can_read);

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
