//! Every verb, from every way in, over both transports.

use testkit::forge::Role;
use testkit::setup::Transport;
use testkit::slack::{Member, Message};
use testkit::until;
use testkit::world::{Pull, World};

use crate::support::*;
use crate::talk::*;

on_github!(slash_and_mention_over_a_socket);
on_gitlab!(button_and_comment_over_http);
repeats!(repeat_github on GitHub => slash_and_mention_over_http);
repeats!(repeat_gitea on Gitea => button_and_comment_over_a_socket);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Slash,
    Mention,
    Comment,
    Button,
}

enum Step {
    /// What is typed, its button if it has one, the notice on record, and words that the thread and
    /// the pull must get.
    Act(
        &'static str,
        Option<&'static str>,
        &'static str,
        &'static str,
    ),
    /// What is typed, its button if it has one, and words of the answer.
    Ask(&'static str, Option<&'static str>, &'static str),
    Link,
    Settle,
    UntilApplying,
    Merge,
}
use Step::*;

/// One pull's life. Its apply runs until it is stopped, and after the merge it fails.
const LIFE: &[Step] = &[
    Link,
    Ask("help", None, "plans again"),
    Ask("status", None, "1 to add"),
    Ask(
        "show",
        Some("Show plan"),
        "terraform_data.job will be created",
    ),
    Act("plan", Some("Re-plan"), "planning", "asked for a new plan"),
    Settle,
    Act("lock", Some("Lock"), "locked", "locked `"),
    Ask("locks", None, "is locked by "),
    Act("unlock", Some("Unlock"), "unlocked", "unlocked `"),
    Act("refresh", None, "refreshing", "asked to refresh"),
    Settle,
    Act("apply", Some("Apply"), "applying", "asked to apply"),
    UntilApplying,
    Act("cancel", Some("Cancel"), "cancelled", "cancelled `"),
    Merge,
    Act(
        "ack",
        Some("Acknowledge"),
        "acknowledged",
        "acknowledged the incident",
    ),
    Act("apply", Some("Retry"), "retrying", "asked to retry"),
    Settle,
    Act("plan", Some("Recheck"), "rechecking", "asked to recheck"),
    Settle,
    Act(
        "resolve --reason Done by hand",
        None,
        "resolved",
        "by hand: Done by hand",
    ),
    Act("unlink", None, "unlinked", ""),
];

async fn slash_and_mention_over_http(world: &mut World) {
    live(world, Transport::Http, [Way::Slash, Way::Mention]).await;
}

async fn button_and_comment_over_http(world: &mut World) {
    live(world, Transport::Http, [Way::Button, Way::Comment]).await;
}

async fn slash_and_mention_over_a_socket(world: &mut World) {
    live(world, Transport::Socket, [Way::Slash, Way::Mention]).await;
}

async fn button_and_comment_over_a_socket(world: &mut World) {
    live(world, Transport::Socket, [Way::Button, Way::Comment]).await;
}

async fn live(world: &mut World, transport: Transport, ways: [Way; 2]) {
    world.setup.transport = Some(transport);
    world.setup.repo = "apply_before_merge = true".into();
    let names = ways.map(|way| format!("{way:?}").to_lowercase());
    begin_with(world, &[&names[0], &names[1]], &[]).await;
    for (way, name) in ways.into_iter().zip(names) {
        let started = world.path(&format!("{name}.started"));
        let job = running(
            "job",
            &format!(
                "[ ! -e {started} ] || exit 1; touch {started}; {}",
                wait_for_release(world)
            ),
        );
        let pull = approved_pull(world, &name, &[(&format!("{name}/main.tf"), &job)]).await;
        for step in LIFE {
            take(world, way, &pull, step, &started).await;
        }
        assert!(world.alerts().last().unwrap().text.contains("*Resolved*"));
        assert_eq!(
            (world.count("locks").await, world.count("links").await),
            (0, 0)
        );
    }
}

async fn take(world: &World, way: Way, pull: &Pull, step: &Step, started: &str) {
    match *step {
        Ask(text, button, words) => assert_has(
            &give(world, way, pull, text, button).await.answered(),
            &[words],
        ),
        Act(text, button, notice, words) => {
            give(world, way, pull, text, button).await.done(notice);
            let by = if way == Way::Comment {
                "reviewer "
            } else {
                "reviewer, in Slack, "
            };
            let thread = world
                .thread(pull)
                .into_iter()
                .map(|message| message.text)
                .collect();
            for place in [thread, world.forge.comments(pull.number).await]
                .iter()
                .filter(|_| !words.is_empty())
            {
                assert!(
                    place
                        .iter()
                        .any(|text| text.contains(by) && text.contains(words)),
                    "{way:?} {text}: {place:#?}"
                );
            }
        }
        Link => {
            let in_slack = if way == Way::Slash { way } else { Way::Mention };
            let code = code_in(
                &give(world, in_slack, pull, "link reviewer", None)
                    .await
                    .answered(),
            );
            comment(world, Role::Reviewer, pull, &format!("link {code}"))
                .await
                .done("linked");
        }
        Settle => world.settle().await,
        UntilApplying => {
            until("the engine", async || {
                std::fs::exists(started).unwrap().then_some(())
            })
            .await
        }
        Merge => {
            world.settle().await;
            assert_has(
                &last_reply(world, pull),
                &["the apply was cancelled by reviewer"],
            );
            expect(world, &world.merge(pull, "merge").await, APPLY, "failure").await;
            assert_has(&world.alerts().last().unwrap().text, &["the apply failed"]);
        }
    }
}

/// A verb with no button is mentioned instead, so that the story goes on.
async fn give(world: &World, way: Way, pull: &Pull, text: &str, button: Option<&str>) -> Answer {
    let (verb, rest) = text.split_once(' ').unwrap_or((text, ""));
    match (way, button) {
        (Way::Slash, _) if verb.ends_with("link") => slash(world, Member::Reviewer, text).await,
        (Way::Slash, _) => {
            slash(
                world,
                Member::Reviewer,
                &format!("{verb} $#{} {rest}", pull.number),
            )
            .await
        }
        (Way::Comment, _) => comment(world, Role::Reviewer, pull, text).await,
        (Way::Button, Some(label)) => {
            let has_it = |message: &Message| message.button_labels().contains(&label);
            let message = world
                .alerts()
                .into_iter()
                .rfind(has_it)
                .unwrap_or_else(|| root(world, pull));
            click(world, Member::Reviewer, &message, label).await
        }
        _ => mention(world, Member::Reviewer, &root(world, pull), text).await,
    }
}
