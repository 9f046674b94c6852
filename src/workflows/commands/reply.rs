//! Ends a command: its line in the audit trail, its notice, and its answer. In Slack an answer is private.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::act::{Act, Done};
use crate::domain::job::Job;
use crate::domain::refusal::Refusal;
use crate::domain::remote::RemoteError;
use crate::domain::request::{LONGEST_DELAY, Request, Sender, Way};
use crate::domain::{RequestId, later};
use crate::render::{Page, Renderer, Sections, view};
use crate::store::{Entry, Outcome, Pending, Tx};
use crate::workflows::App;
use crate::workflows::progress;
use crate::workflows::publish::Publisher;
use crate::workflows::recovery::witness;

/// A response URL can be used five times.
const MOST_PARTS: usize = 5;

pub enum Reply {
    Refusal(Box<view::Refused>),
    Notice(Box<view::Notice>),
    Help(view::Help),
    PullStatus(Box<view::Thread>),
    Status(view::Overview),
    Locks(view::Overview),
    Show(view::Shown),
    LinkCode(view::LinkCode),
}

impl Reply {
    pub fn refusal(refusal: Refusal) -> Self {
        Self::Refusal(Box::new(refusal.into()))
    }

    fn page(&self) -> Page<'_> {
        match self {
            Self::Refusal(view) => Page::Refusal(view),
            Self::Notice(view) => Page::Notice(view),
            Self::Help(view) => Page::Help(view),
            Self::PullStatus(view) => Page::PullStatus(view),
            Self::Status(view) => Page::Status(view),
            Self::Locks(view) => Page::Locks(view),
            Self::Show(view) => Page::Show(view),
            Self::LinkCode(view) => Page::LinkCode(view),
        }
    }

    /// For the audit trail: the outcome, and as JSON what was done or which rule failed.
    fn outcome(&self) -> Result<(Outcome, String)> {
        Ok(match self {
            Self::Refusal(view) => (Outcome::Refused, serde_json::to_string(view)?),
            Self::Notice(view) => (Outcome::Done, serde_json::to_string(view)?),
            _ => (Outcome::Answered, "{}".to_owned()),
        })
    }
}

pub async fn conclude(app: &App, pending: &Pending, entry: &mut Entry, done: Done<'_>) -> Result<Tx> {
    let (mut tx, reply, is_shown) = match (done, &pending.request.sender) {
        (Done::Acted(act), _) => announce(pending, entry, *act).await?,
        (Done::Changed(tx, reply), _) => (tx, reply, false),
        (Done::Replied(reply), Sender::Forge { repo, .. }) => (app.store.lock_repo(repo).await?.0, reply, false),
        (Done::Replied(reply), Sender::Slack(_)) => (app.store.write().await?, reply, false),
    };
    let (outcome, detail) = reply.outcome()?;
    ensure!(tx.finish_request(&pending.id, entry, outcome, &detail).await?, "another worker has attended to it");
    let renderer = app.renderer_for(entry.repo.as_ref());
    match &pending.request.sender {
        _ if is_shown => {}
        Sender::Slack(_) => {
            tx.set_answer(pending, &slack_parts(&renderer, &reply)).await?;
            tx.enqueue(&Job::Answer { request: pending.id.clone() }).await?;
        }
        Sender::Forge { repo, pull, .. } => {
            let scope = app.scope(repo).context("the repository is no longer in the configuration")?;
            let repo = tx.repo(repo).await?.context("the repository is not stored")?;
            let tracked = tx.pull_numbered(&repo.id, *pull).await?.context("the pull is not stored")?;
            let (key, comments) = (format!("{}:answer", pending.id), renderer.comments(reply.page()));
            Publisher { scope, tx: &mut tx, repo: &repo }.put_comments(&tracked, &key, comments, None).await?;
        }
    }
    let detail: serde_json::Value = serde_json::from_str(&detail)?;
    let (verb, kind) = (entry.verb.map(|verb| verb.word()), detail["kind"].as_str());
    tracing::info!(verb, login = entry.login, kind, "{outcome:?}");
    Ok(tx)
}

/// The notice goes out before whatever follows from the act. Also returns whether it is shown where the asker is.
async fn announce(pending: &Pending, entry: &mut Entry, act: Act<'_>) -> Result<(Tx, Reply, bool)> {
    let Act { scope, mut tx, repo, notice, audience, mut touched, is_elsewhere } = act;
    entry.rollout = audience.rollouts.first().map(|rollout| rollout.id.clone());
    touched.pulls.extend(audience.pulls.iter().map(|tracked| tracked.id.clone()));
    witness::note_change(scope, &mut tx, &repo).await?;
    let mut publisher = Publisher { scope, tx: &mut tx, repo: &repo };
    publisher.announce(&pending.id.0, &audience, &notice).await?;
    progress::advance(&mut publisher, touched).await?;

    let is_shown = match &pending.request.sender {
        Sender::Forge { pull, .. } => audience.pulls.iter().any(|tracked| tracked.pull.number == *pull),
        Sender::Slack(_) => pending.request.way != Way::Slash && !is_elsewhere,
    };
    Ok((tx, Reply::Notice(Box::new(notice)), is_shown))
}

fn slack_parts(renderer: &Renderer, reply: &Reply) -> Vec<Sections> {
    let mut parts = renderer.slack(reply.page());
    if parts.len() > MOST_PARTS {
        parts.truncate(MOST_PARTS - 1);
        parts.push(renderer.slack_single(Page::TooLong {}));
    }
    parts
}

/// Sends a private answer, part by part. One that is late or cannot be sent is given up: its outcome is on record.
pub async fn answer(app: &App, id: &RequestId) -> Result<()> {
    loop {
        let mut tx = app.store.read().await?;
        let Some((pending, parts)) = tx.answer(id).await? else { return Ok(()) };
        let is_late = later(pending.request.sent_at, LONGEST_DELAY * 2) < tx.now;
        drop(tx);
        let rest = match (parts.split_first(), pending.request.slack_sender()) {
            (Some((first, rest)), Some(sender)) if !is_late => {
                match app.slack.whisper(pending.request.way, sender, first).await {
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
pub async fn apologize(app: Arc<App>, request: Request) {
    if let Some(sender) = request.slack_sender()
        && let Err(error) =
            app.slack.whisper(request.way, sender, &app.renderer_for(None).slack_single(Page::Busy {})).await
    {
        tracing::warn!(%error, "cannot say that a command is not stored yet");
    }
}
