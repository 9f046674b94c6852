//! Works out from stored state what every message should say, and puts that in the outbox.
//!
//! It runs inside the transaction that changed the state. Doing it again changes nothing, so
//! callers need not know which messages are affected.

mod alert;
mod comment_sync;
mod cross_posts;
mod digest;
mod drift;
mod events;
mod incident;
mod locks;
mod notice;
mod pull;
mod rollout;
mod status;

use std::fmt::Display;
use std::time::Duration;

use anyhow::Result;

pub use self::alert::{follows_alert, is_alert};
pub use self::cross_posts::is_cross_post;
pub use self::notice::Audience;
use crate::app::repo_context::RepoContext;
use crate::config::ChannelId;
use crate::domain::command::button::{About, Action, Binding};
use crate::domain::outbox::lane::Lane;
use crate::domain::outbox::message::{Button, Comment, Message, Shown, SlackMessage};
use crate::domain::pull::{Repo, TrackedPull};
use crate::queries::Queries;
use crate::render::{Renderer, Sections, view, without_next_step};
use crate::slack::Posted;
use crate::store::{ReadTx, Tx};

const PROGRESS_DELAY: Duration = Duration::from_secs(10);

/// Writes the messages of one repository to the outbox, within a transaction.
pub struct Notifier<'a> {
    ctx: RepoContext<'a>,
    tx: &'a mut Tx,
    repo: &'a Repo,
}

/// Returns the key of a thread's root message. `owner` is the id of what the thread belongs to: a
/// pull, or a rollout that was asked of the repository.
fn root_key(owner: &impl Display) -> String {
    format!("{owner}:root")
}

fn part_key(key: &str, number: usize) -> String {
    format!("{key}:{number}")
}

/// Where a Slack message is, once it has been posted.
pub async fn place_of(tx: &mut ReadTx, key: &str) -> Result<Option<Posted>> {
    Ok(tx
        .remote_id(key)
        .await?
        .as_deref()
        .map(serde_json::from_str)
        .transpose()?)
}

impl<'a> Notifier<'a> {
    pub fn new(ctx: RepoContext<'a>, tx: &'a mut Tx, repo: &'a Repo) -> Self {
        Self { ctx, tx, repo }
    }

    fn renderer(&self) -> Renderer {
        self.ctx.app.renderer_for(Some(self.ctx.name))
    }

    fn queries(&mut self) -> Queries<'_> {
        self.ctx.queries(self.tx, self.repo)
    }

    /// Renders a button for each action. Returns none if Planwire does not listen to Slack, as a
    /// click could not reach it.
    fn buttons(
        &self,
        actions: &[Action],
        about: About,
        stamp: &str,
        view: &view::Question,
    ) -> Vec<Button> {
        let binding = Binding {
            repo: self.repo.name.clone(),
            about,
            stamp: stamp.to_owned(),
        };
        let actions = actions
            .iter()
            .filter(|_| self.ctx.app.settings.slack.listens());
        actions
            .map(|&action| self.renderer().button(action, binding.clone(), view))
            .collect()
    }

    fn in_channel(&self, sections: Sections, buttons: Vec<Button>) -> SlackMessage {
        let channel = self.ctx.app.settings.channel(self.ctx.config).0.clone();
        SlackMessage {
            channel,
            parent: None,
            broadcast: false,
            sections,
            thread_link: None,
            buttons,
        }
    }

    /// Puts the root message of a thread in the outbox. Once posted, it stays in its channel,
    /// whatever `channel` is later.
    async fn put_thread_root(
        &mut self,
        owner: &(impl Display + Sync),
        channel: &ChannelId,
        sections: Sections,
        buttons: Vec<Button>,
    ) -> Result<()> {
        let message = SlackMessage {
            channel: channel.0.clone(),
            ..self.in_channel(sections, buttons)
        };
        self.tx
            .put_message(
                &self.repo.name,
                &Lane::slack(owner),
                &root_key(owner),
                &Message::Slack(message),
            )
            .await
    }

    /// Puts a reply in the thread of `owner`. It goes to whichever channel the root is in.
    async fn put_in_thread(
        &mut self,
        owner: &(impl Display + Sync),
        key: &str,
        sections: Sections,
        buttons: Vec<Button>,
    ) -> Result<()> {
        let message = SlackMessage {
            parent: Some(root_key(owner)),
            ..self.in_channel(sections, buttons)
        };
        self.tx
            .put_message(
                &self.repo.name,
                &Lane::slack(owner),
                key,
                &Message::Slack(message),
            )
            .await
    }

    /// Puts a message that says how far a plan has got. It is first posted at once, but edits wait
    /// for `PROGRESS_DELAY`, so that a short plan ends before one is made.
    async fn put_progress(
        &mut self,
        owner: &(impl Display + Sync),
        key: &str,
        message: SlackMessage,
    ) -> Result<()> {
        let delay = if self.tx.has_message(key).await? {
            PROGRESS_DELAY
        } else {
            Duration::ZERO
        };
        self.tx
            .put_message_within(
                delay,
                &self.repo.name,
                &Lane::slack(owner),
                key,
                &Message::Slack(message),
            )
            .await
    }

    /// Puts a message of several parts in a thread, with the buttons under the last part. Any
    /// further parts of an earlier version are retracted.
    async fn put_replies(
        &mut self,
        owner: &(impl Display + Sync),
        key: &str,
        parts: Vec<Sections>,
        mut buttons: Vec<Button>,
    ) -> Result<()> {
        let count = parts.len();
        for (sections, number) in parts.into_iter().zip(1..) {
            let buttons = if number == count {
                std::mem::take(&mut buttons)
            } else {
                Vec::new()
            };
            self.put_in_thread(owner, &part_key(key, number), sections, buttons)
                .await?;
        }
        self.retract_parts_after(key, count).await
    }

    /// Takes the buttons and the next step off the messages that `is_past` picks by their keys, or
    /// gives them `text` if there is one.
    async fn retire(
        &mut self,
        lane: &Lane,
        is_past: impl Fn(&str) -> bool,
        text: Option<&Sections>,
    ) -> Result<()> {
        for (key, message) in self.tx.messages_in(lane).await? {
            if let (Message::Slack(message), true) = (message, is_past(&key)) {
                let sections = text
                    .cloned()
                    .unwrap_or_else(|| without_next_step(&message.sections));
                let retired = Message::Slack(SlackMessage {
                    sections,
                    buttons: Vec::new(),
                    ..message
                });
                self.tx
                    .put_message(&self.repo.name, lane, &key, &retired)
                    .await?;
            }
        }
        Ok(())
    }

    /// Puts a comment of one or more parts on a pull, and retracts any further parts of an earlier
    /// version. `shows` is the run whose plan the comment shows, if it shows one.
    pub async fn put_comments(
        &mut self,
        tracked: &TrackedPull,
        key: &str,
        parts: Vec<String>,
        shows: Option<Shown>,
    ) -> Result<()> {
        let lane = Lane::comments(&tracked.id);
        let count = parts.len();
        for (body, number) in parts.into_iter().zip(1..) {
            let comment = Message::Comment(Comment {
                pull: tracked.pull.number,
                body,
                shows: shows.clone(),
            });
            self.tx
                .put_message(&self.repo.name, &lane, &part_key(key, number), &comment)
                .await?;
        }
        self.retract_parts_after(key, count).await
    }

    async fn retract_parts_after(&mut self, key: &str, count: usize) -> Result<()> {
        let mut number = count + 1;
        while self
            .tx
            .retract_message(&self.repo.name, &part_key(key, number))
            .await?
        {
            number += 1;
        }
        Ok(())
    }
}
