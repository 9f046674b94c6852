//! Ends a command: its line in the audit trail, its notice, and its answer. In Slack an answer is private.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::act::{Act, Done};
use crate::domain::job::Job;
use crate::domain::pull::Repo;
use crate::domain::refusal::Refusal;
use crate::domain::remote::RemoteError;
use crate::domain::request::{LONGEST_DELAY, Request, Sender, Way};
use crate::domain::{RequestId, later};
use crate::render::{Page, Renderer, Sections, view};
use crate::store::{Entry, Outcome, Pending, Tx};
use crate::workflows::App;
use crate::workflows::recovery::witness;
use crate::workflows::transaction::RepoTx;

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

/// Commits what a command has done, together with its line in the audit trail, its notice and its answer.
pub async fn conclude(app: &App, pending: &Pending, entry: &mut Entry, done: Done<'_>) -> Result<()> {
    match (done, &pending.request.sender) {
        (Done::Acted(act, notice), _) => conclude_act(app, pending, entry, *act, notice).await,
        (Done::Changed(tx, reply), _) => conclude_in_slack(app, pending, entry, tx, &reply).await,
        (Done::Replied(reply), Sender::Slack(_)) => {
            conclude_in_slack(app, pending, entry, app.store.write().await?, &reply).await
        }
        (Done::Replied(reply), Sender::Forge { repo, .. }) => {
            let scope = app.scope(repo).context("the repository is no longer in the configuration")?;
            let (mut tx, repo) = scope.lock().await?;
            put_answer(app, pending, entry, &mut tx, &repo, &reply).await?;
            record(pending, entry, &mut tx, &reply).await?;
            tx.commit().await
        }
    }
}

/// The notice is written first, so that it goes out before whatever follows from the act.
async fn conclude_act(
    app: &App,
    pending: &Pending,
    entry: &mut Entry,
    act: Act<'_>,
    notice: Box<view::Notice>,
) -> Result<()> {
    let Act { scope, mut tx, repo, audience, is_elsewhere, .. } = act;
    entry.rollout = audience.rollouts.first().map(|rollout| rollout.id.clone());
    for tracked in &audience.pulls {
        tx.refresh_pull(&tracked.id);
    }
    witness::note_change(scope, &mut tx, &repo).await?;
    tx.notify().announce(&pending.id.0, &audience, &notice).await?;

    let asker_sees_notice = match &pending.request.sender {
        Sender::Forge { pull, .. } => audience.pulls.iter().any(|tracked| tracked.pull.number == *pull),
        Sender::Slack(_) => pending.request.way != Way::Slash && !is_elsewhere,
    };
    let reply = Reply::Notice(notice);
    record(pending, entry, &mut tx, &reply).await?;
    if !asker_sees_notice {
        put_answer(app, pending, entry, &mut tx, &repo, &reply).await?;
    }
    tx.commit().await
}

async fn conclude_in_slack(app: &App, pending: &Pending, entry: &Entry, mut tx: Tx, reply: &Reply) -> Result<()> {
    record(pending, entry, &mut tx, reply).await?;
    put_private_answer(app, pending, entry, &mut tx, reply).await?;
    tx.commit().await
}

/// Writes the command's line in the audit trail, and has the asker's next command attended to.
async fn record(pending: &Pending, entry: &Entry, tx: &mut Tx, reply: &Reply) -> Result<()> {
    let (outcome, detail) = reply.outcome()?;
    ensure!(tx.finish_request(&pending.id, entry, outcome, &detail).await?, "another worker has attended to it");
    let detail: serde_json::Value = serde_json::from_str(&detail)?;
    let verb = entry.verb.map(|verb| verb.word());
    tracing::info!(verb, login = entry.login, kind = detail["kind"].as_str(), "{outcome:?}");
    queue_next(tx, pending).await
}

/// Queues the job for the asker's next command, if one is waiting.
pub async fn queue_next(tx: &mut Tx, finished: &Pending) -> Result<()> {
    let asker = finished.request.asker();
    if tx.next_request(&asker).await?.is_some() {
        tx.enqueue(&Job::Attend { asker }).await?;
    }
    Ok(())
}

/// Answers where the command was given: privately in Slack, or with a comment.
async fn put_answer(
    app: &App,
    pending: &Pending,
    entry: &Entry,
    tx: &mut RepoTx<'_>,
    repo: &Repo,
    reply: &Reply,
) -> Result<()> {
    let Sender::Forge { pull, .. } = &pending.request.sender else {
        return put_private_answer(app, pending, entry, tx, reply).await;
    };
    let tracked = tx.pull_numbered(&repo.id, *pull).await?.context("the pull is not stored")?;
    let comments = app.renderer_for(entry.repo.as_ref()).comments(reply.page());
    tx.notify().put_comments(&tracked, &format!("{}:answer", pending.id), comments, None).await
}

async fn put_private_answer(app: &App, pending: &Pending, entry: &Entry, tx: &mut Tx, reply: &Reply) -> Result<()> {
    tx.set_answer(pending, &slack_parts(&app.renderer_for(entry.repo.as_ref()), reply)).await?;
    tx.enqueue(&Job::Answer { request: pending.id.clone() }).await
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
