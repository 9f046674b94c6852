//! Giving commands, and reading what came of them.

use serde_json::Value;
use testkit::forge::Role;
use testkit::setup::Transport;
use testkit::slack::{Envelope, Member, Message};
use testkit::until;
use testkit::world::{Pull, World};

use crate::support::{begin_with, planned_pull};

/// What one command led to, once that has been delivered. Whatever it set off may still be running.
#[derive(Debug)]
pub struct Answer {
    /// From the audit trail: `done`, `answered` or `refused`, and what was done or which rule
    /// failed.
    outcome: (String, String),
    /// What the asker was shown: in Slack privately, or else on the pull.
    pub text: String,
}

impl Answer {
    #[track_caller]
    pub fn done(self, notice: &str) -> String {
        self.is("done", notice)
    }

    #[track_caller]
    pub fn answered(self) -> String {
        self.is("answered", "")
    }

    #[track_caller]
    pub fn refused(self, rule: &str) -> String {
        assert!(self.text.contains("Nothing was done."), "{self:?}");
        self.is("refused", rule)
    }

    #[track_caller]
    fn is(self, outcome: &str, kind: &str) -> String {
        assert_eq!(
            (self.outcome.0.as_str(), self.outcome.1.as_str()),
            (outcome, kind),
            "{}",
            self.text
        );
        self.text
    }
}

/// Starts with these projects, and with Planwire listening to Slack. `repo` is added to its
/// `[[repo]]`.
pub async fn begin_talking(
    world: &mut World,
    repo: &str,
    projects: &[&str],
    more_files: &[(&str, &str)],
) {
    world.setup.listen(Transport::Socket);
    world.setup.repo = repo.to_owned();
    begin_with(world, projects, more_files).await;
}

/// `$` stands for the repository's name.
pub async fn slash(world: &World, member: Member, text: &str) -> Answer {
    send(
        world,
        member,
        vec![
            world
                .slack
                .slash(member, &text.replace('$', &world.forge.repo)),
        ],
    )
    .await
}

pub async fn mention(world: &World, member: Member, root: &Message, text: &str) -> Answer {
    send(
        world,
        member,
        world
            .slack
            .say(member, Some(root), &format!("@planwire {text}"))
            .1,
    )
    .await
}

pub async fn click(world: &World, member: Member, message: &Message, label: &str) -> Answer {
    let click = world
        .slack
        .click(member, message, label)
        .unwrap_or_else(|| panic!("no {label} on {message:#?}"));
    send(world, member, vec![click]).await
}

pub async fn comment(world: &World, role: Role, pull: &Pull, text: &str) -> Answer {
    comment_in_full(world, role, pull, &format!("planwire {text}")).await
}

pub async fn comment_in_full(world: &World, role: Role, pull: &Pull, text: &str) -> Answer {
    let commands = world.count("audit").await;
    let earlier = world.forge.comments(pull.number).await.len();
    world.forge.comment(role, pull.number, text).await;
    let outcome = outcome_after(world, commands).await;
    Answer {
        outcome,
        text: world
            .forge
            .comments(pull.number)
            .await
            .split_off(earlier)
            .join("\n"),
    }
}

pub async fn send(world: &World, member: Member, envelopes: Vec<Envelope>) -> Answer {
    let commands = world.count("audit").await;
    let earlier = world.slack.whispers(member).len();
    deliver(world, envelopes).await;
    let outcome = outcome_after(world, commands).await;
    let texts: Vec<String> = world
        .slack
        .whispers(member)
        .into_iter()
        .skip(earlier)
        .map(|message| message.text)
        .collect();
    Answer {
        outcome,
        text: texts.join("\n"),
    }
}

pub async fn deliver(world: &World, envelopes: Vec<Envelope>) {
    for envelope in envelopes {
        assert!(
            world.slack.deliver(&envelope).await,
            "it was not acknowledged"
        );
    }
}

async fn outcome_after(world: &World, commands: i64) -> (String, String) {
    let is_finished = async || {
        world
            .count("audit WHERE finished_at IS NOT NULL AND answer IS NULL")
            .await
            > commands
    };
    until("the command to be answered", async || {
        is_finished().await.then_some(())
    })
    .await;
    until_delivered(world).await;
    let last = async |column: &str| {
        world
            .text(&format!("{column} FROM audit ORDER BY id DESC LIMIT 1"))
            .await
    };
    let detail: Value = serde_json::from_str(&last("detail").await).unwrap();
    let kind = if detail["kind"] == "mistake" {
        &detail["mistake"]["kind"]
    } else {
        &detail["kind"]
    };
    (
        last("outcome").await,
        kind.as_str().unwrap_or_default().to_owned(),
    )
}

/// For when an engine is being kept waiting, so that Planwire will not fall quiet.
pub async fn until_delivered(world: &World) {
    until("every message to be delivered", async || {
        (world.count("messages WHERE sent_version < version").await == 0).then_some(())
    })
    .await;
}

pub fn root(world: &World, pull: &Pull) -> Message {
    world.thread(pull).into_iter().next().expect("a thread")
}

/// The latest message anywhere that has this in it.
#[track_caller]
pub fn latest(world: &World, part: &str) -> Message {
    let found = world
        .slack
        .messages()
        .into_iter()
        .rfind(|message| message.text.contains(part));
    found.unwrap_or_else(|| panic!("no message has {part:?}"))
}

/// The code in the answer to `link`.
pub fn code_in(answer: &str) -> String {
    answer
        .split_once(" link ")
        .unwrap()
        .1
        .split_once('`')
        .unwrap()
        .0
        .to_owned()
}

pub async fn approved_pull(world: &World, title: &str, files: &[(&str, &str)]) -> Pull {
    let pull = planned_pull(world, title, files).await;
    world.forge.approve(Role::Reviewer, pull.number).await;
    pull
}

/// What follows `--plan` where a message says how to confirm a held plan.
#[track_caller]
pub fn stamp_in(text: &str) -> String {
    let (_, rest) = text
        .split_once("--plan ")
        .unwrap_or_else(|| panic!("no plan to confirm in {text}"));
    rest.chars()
        .take_while(char::is_ascii_alphanumeric)
        .collect()
}
