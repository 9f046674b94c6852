//! Planwire's calls to Slack, held against Slack's own types.

use testkit::forge::Role;
use testkit::slack::Fault;
use testkit::slack::Member::{Author, Reviewer};
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(each_call_has_the_arguments_that_slack_describes);

async fn each_call_has_the_arguments_that_slack_describes(world: &mut World) {
    begin_talking(world, "", &["app"], &[]).await;
    let (pull, _) = land(
        world,
        "Break",
        &[("app/main.tf", &running("app", "exit 1"))],
        "failure",
    )
    .await;
    click(world, Reviewer, &world.alerts()[0], "Acknowledge")
        .await
        .done("acknowledged");
    mention(world, Reviewer, &root(world, &pull), "status")
        .await
        .answered();
    deliver(world, vec![world.slack.open_home(Author)]).await;
    until("the Home tab", async || world.slack.homes(Author).pop()).await;

    world.slack.delete_thread(&root(world, &pull));
    world.slack.inject(&[Fault::LostAnswer]);
    world
        .forge
        .comment(Role::Reviewer, pull.number, "Looks bad")
        .await;
    until_said(world, "Looks bad", 1).await;

    let methods = world
        .slack
        .check_types()
        .await
        .unwrap_or_else(|faults| panic!("{faults}"));
    let expected = "apps.connections.open auth.test chat.delete chat.getPermalink chat.postEphemeral chat.postMessage \
                    chat.update conversations.history conversations.replies users.info views.publish";
    assert_eq!(Vec::from_iter(methods).join(" "), expected);
}
