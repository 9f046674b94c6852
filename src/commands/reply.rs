//! The answer to a command, and how it is sent. In Slack an answer is private.

use std::sync::Arc;

use anyhow::Result;

use crate::app::App;
use crate::domain::command::refusal::Refusal;
use crate::domain::command::request::{MAX_DELAY, Request};
use crate::domain::remote::RemoteError;
use crate::domain::{RequestId, later};
use crate::render::{Renderer, Sections, Template, view};
use crate::store::Outcome;

/// The most parts that an answer can have, as a response URL can be used five times.
const MAX_PARTS: usize = 5;

pub enum Reply {
    Refusal(Box<view::Refused>),
    Notice(Box<view::Notice>),
    Help(view::Help),
    PullStatus(Box<view::Thread>),
    Status(view::Overview),
    Locks(view::Overview),
    Show(view::Shown),
    State(view::State),
    History(view::History),
    LinkCode(view::LinkCode),
}

impl Reply {
    pub fn refusal(refusal: Refusal) -> Self {
        Self::Refusal(Box::new(refusal.into()))
    }

    pub fn page(&self) -> Template<'_> {
        match self {
            Self::Refusal(view) => Template::Refusal(view),
            Self::Notice(view) => Template::Notice(view),
            Self::Help(view) => Template::Help(view),
            Self::PullStatus(view) => Template::PullStatus(view),
            Self::Status(view) => Template::Status(view),
            Self::Locks(view) => Template::Locks(view),
            Self::Show(view) => Template::Show(view),
            Self::State(view) => Template::State(view),
            Self::History(view) => Template::History(view),
            Self::LinkCode(view) => Template::LinkCode(view),
        }
    }

    /// Returns the outcome for the audit trail, and as JSON what was done or which rule failed.
    pub fn outcome(&self) -> Result<(Outcome, String)> {
        Ok(match self {
            Self::Refusal(view) => (Outcome::Refused, serde_json::to_string(view)?),
            Self::Notice(view) => (Outcome::Done, serde_json::to_string(view)?),
            Self::Help(_)
            | Self::PullStatus(_)
            | Self::Status(_)
            | Self::Locks(_)
            | Self::Show(_)
            | Self::State(_)
            | Self::History(_)
            | Self::LinkCode(_) => (Outcome::Answered, "{}".to_owned()),
        })
    }
}

pub fn slack_parts(renderer: &Renderer, reply: &Reply) -> Vec<Sections> {
    let mut parts = renderer.slack(reply.page());
    if parts.len() > MAX_PARTS {
        parts.truncate(MAX_PARTS - 1);
        parts.push(renderer.slack_single(Template::TooLong {}));
    }
    parts
}

/// Sends a private answer, part by part. One that is late or cannot be sent is given up: its
/// outcome is on record.
pub async fn send_reply(app: &App, id: &RequestId) -> Result<()> {
    loop {
        let mut tx = app.store.read().await?;
        let Some((pending, parts)) = tx.answer(id).await? else {
            return Ok(());
        };
        let is_late = later(pending.request.sent_at, MAX_DELAY * 2) < tx.now;
        drop(tx);
        let rest = match (parts.split_first(), pending.request.slack_sender()) {
            (Some((first, rest)), Some(sender)) if !is_late => {
                match app
                    .slack
                    .post_ephemeral(pending.request.way, sender, first)
                    .await
                {
                    Ok(()) => rest,
                    Err(error @ (RemoteError::Unavailable(_) | RemoteError::RateLimited(_))) => {
                        return Err(error.into());
                    }
                    Err(error) => {
                        tracing::warn!(%error, "an answer cannot be sent");
                        &[]
                    }
                }
            }
            _ => &[],
        };
        let mut tx = app.store.write().await?;
        tx.set_answer(&pending, rest).await?;
        tx.commit().await?;
    }
}

/// Tells someone that their command is not stored yet. It needs no database, and is tried once.
pub async fn reply_busy(app: Arc<App>, request: Request) {
    if let Some(sender) = request.slack_sender()
        && let Err(error) = app
            .slack
            .post_ephemeral(
                request.way,
                sender,
                &app.renderer_for(None).slack_single(Template::Busy {}),
            )
            .await
    {
        tracing::warn!(%error, "cannot say that a command is not stored yet");
    }
}
