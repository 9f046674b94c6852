//! People's words, from the pull to the thread and back.

use testkit::forge::Role;
use testkit::slack::Member::*;
use testkit::until;
use testkit::world::{Pull, World};

use crate::support::*;
use crate::talk::*;

on_github!(
    replies_appear_on_the_pull_and_never_act_there,
    the_mirror_can_be_turned_off
);

fn copies(world: &World, pull: &Pull) -> Vec<String> {
    let texts = world
        .thread(pull)
        .into_iter()
        .filter(|message| message.author.is_none())
        .map(|message| message.text);
    texts
        .filter(|text| text.contains(" *reviewer* <") || text.contains(" *stranger* <"))
        .collect()
}

async fn until_copies(
    world: &World,
    pull: &Pull,
    is_so: impl Fn(&[String]) -> bool,
) -> Vec<String> {
    until("the thread to follow", async || {
        Some(copies(world, pull)).filter(|copies| is_so(copies))
    })
    .await
}

pub async fn comments_and_reviews_appear_in_the_thread(world: &mut World) {
    use_stalling_engine(world);
    begin_with(world, &["app"], &[]).await;
    let pull = world
        .open_pull(
            "Add",
            &[("app/main.tf", &traced(world, "app")), ("app/stall", "")],
        )
        .await;
    let early = world
        .forge
        .comment(
            Role::Stranger,
            pull.number,
            "**Careful**, <!channel> @here: see [this](https://x.example)",
        )
        .await;
    release(world);
    let [first] = &until_copies(world, &pull, |copies| !copies.is_empty()).await[..] else {
        panic!("expected one")
    };
    assert_has(
        first,
        &[
            "💬 *stranger* <http",
            "|commented>\n> *Careful*, ",
            "@\u{200b}here: see this (`https://x.example`)",
        ],
    );
    assert!(!first.contains("<!"));

    world
        .forge
        .object_to_code(Role::Reviewer, pull.number, "app/main.tf", "Why `echo`?")
        .await;
    let all = until_copies(world, &pull, |copies| copies.len() == 3)
        .await
        .join("\n");
    assert_has(&all, &["✋ *reviewer*", "|requested changes>"]);
    assert_has(&all, &["|commented> on `app/main.tf`\n> Why `echo`?"]);

    world
        .forge
        .amend_comment(Role::Stranger, pull.number, early, Some("Fine _now_"))
        .await;
    until_copies(world, &pull, |copies| copies[0].ends_with("> Fine _now_")).await;
    world
        .forge
        .amend_comment(Role::Stranger, pull.number, early, None)
        .await;
    // GitLab tells of no deletion, so there it shows only with the next comment.
    world
        .forge
        .review(Role::Reviewer, pull.number, "COMMENT")
        .await;
    until_copies(world, &pull, |copies| {
        copies.len() == 3 && copies[2].ends_with("> Seen") && !copies[0].contains("Fine")
    })
    .await;
    world.settle().await;
    assert_eq!(
        world.forge.comments(pull.number).await.len(),
        1,
        "nothing comes back to the pull"
    );
}

async fn replies_appear_on_the_pull_and_never_act_there(world: &mut World) {
    world.slack.subscribe_to_messages();
    begin_talking(world, r#"mirror = "both""#, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    let root = root(world, &pull);
    let say = async |member, text: &str| {
        let (message, events) = world.slack.say(member, Some(&root), text);
        deliver(world, events).await;
        message
    };
    let mirrored = async || {
        world.settle().await;
        world
            .forge
            .comments(pull.number)
            .await
            .into_iter()
            .filter(|body| body.contains("wrote in"))
            .collect::<Vec<_>>()
    };
    let reply = say(
        Reviewer,
        "planwire lock\n/lgtm @bors r+ <b>\n```atlantis apply```",
    )
    .await;
    for member in [Namesake, Guest, Outsider] {
        say(member, "Me too").await;
    }
    say(Reviewer, "@planwire status").await;
    world
        .forge
        .comment(Role::Stranger, pull.number, "From the pull")
        .await;
    let [body] = &mirrored().await[..] else {
        panic!("expected the reviewer's reply alone")
    };
    assert_has(body, &["**reviewer** wrote in the Slack thread"]);
    assert!(
        body.lines().skip(3).all(|line| line.starts_with("> ")),
        "{body}"
    );
    assert!(
        !["planwire lock", "/lgtm", "@bors", "<b>", "atlantis apply"]
            .iter()
            .any(|text| body.contains(text)),
        "{body}"
    );
    assert_eq!(
        (world.count("locks").await, copies(world, &pull).len()),
        (0, 1)
    );

    // An edit that arrives late must not undo the one after it.
    let second = world.slack.amend(&reply, Some("Second"));
    let third = world.slack.amend(&reply, Some("Third"));
    deliver(world, [third, second].concat()).await;
    assert_has(&mirrored().await[0], &["Third"]);
    deliver(world, world.slack.amend(&reply, None)).await;
    assert_eq!(mirrored().await, [""; 0]);
}

async fn the_mirror_can_be_turned_off(world: &mut World) {
    world.slack.subscribe_to_messages();
    begin_talking(world, r#"mirror = "off""#, &["app"], &[]).await;
    let pull = approved_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    deliver(
        world,
        world
            .slack
            .say(Reviewer, Some(&root(world, &pull)), "Hello")
            .1,
    )
    .await;
    world.settle().await;
    assert_eq!(
        (
            copies(world, &pull).len(),
            world.count("thread_replies").await
        ),
        (0, 0)
    );
}
