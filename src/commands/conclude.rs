//! Ends a command: commits what it has done, with its line in the audit trail, its notice and its
//! answer.

use anyhow::{Context, Result, ensure};

use super::reply::{Reply, slack_parts};
use super::transaction::{CommandResult, CommandTx};
use crate::app::App;
use crate::domain::actor::CommandSource;
use crate::domain::command::request::Sender;
use crate::domain::pull::Repo;
use crate::domain::queue::job::Job;
use crate::render::view;
use crate::services::repos::recovery::witness;
use crate::store::{AuditEntry, PendingRequest, Tx};
use crate::transaction::RepoTx;

/// Commits what a command has done, together with its line in the audit trail, its notice and its
/// answer.
pub async fn conclude(
    app: &App,
    pending: &PendingRequest,
    entry: &mut AuditEntry,
    done: CommandResult<'_>,
) -> Result<()> {
    match (done, &pending.request.sender) {
        (CommandResult::Acted(change, notice), _) => {
            conclude_act(app, pending, entry, *change, notice).await
        }
        (CommandResult::Changed(tx, reply), _) => {
            conclude_privately(app, pending, entry, *tx, &reply).await
        }
        (CommandResult::Replied(reply), Sender::Slack(_) | Sender::Api { .. }) => {
            conclude_privately(app, pending, entry, app.store.write().await?, &reply).await
        }
        (CommandResult::Replied(reply), Sender::Forge { repo, .. }) => {
            let ctx = app
                .repo_context(repo)
                .context("the repository is no longer in the configuration")?;
            let (mut tx, repo) = ctx.lock().await?;
            put_answer(app, pending, entry, &mut tx, &repo, &reply).await?;
            record(pending, entry, &mut tx, &reply).await?;
            tx.commit().await
        }
    }
}

/// Commits a change to a repository, with its notice. The notice is written first, so that it goes
/// out before whatever follows from the change.
async fn conclude_act(
    app: &App,
    pending: &PendingRequest,
    entry: &mut AuditEntry,
    change: CommandTx<'_>,
    notice: Box<view::Notice>,
) -> Result<()> {
    let CommandTx {
        ctx,
        mut tx,
        repo,
        audience,
        is_elsewhere,
        ..
    } = change;
    entry.rollout = audience.rollouts.first().map(|rollout| rollout.id.clone());
    for tracked in &audience.pulls {
        tx.refresh_pull(&tracked.id);
    }
    witness::note_change(ctx, &mut tx, &repo).await?;
    tx.notify()
        .announce(&pending.id.0, &audience, &notice)
        .await?;

    let asker_sees_notice = match &pending.request.sender {
        Sender::Forge { pull, .. } => audience
            .pulls
            .iter()
            .any(|tracked| tracked.pull.number == *pull),
        Sender::Slack(sender) if pending.request.way == CommandSource::Slash => {
            audience.is_told_in_channel() && sender.channel == app.settings.channel(ctx.config).0
        }
        Sender::Slack(_) => !is_elsewhere,
        Sender::Api { .. } => false,
    };
    let reply = Reply::Notice(notice);
    record(pending, entry, &mut tx, &reply).await?;
    if !asker_sees_notice {
        put_answer(app, pending, entry, &mut tx, &repo, &reply).await?;
    }
    tx.commit().await
}

async fn conclude_privately(
    app: &App,
    pending: &PendingRequest,
    entry: &AuditEntry,
    mut tx: Tx,
    reply: &Reply,
) -> Result<()> {
    record(pending, entry, &mut tx, reply).await?;
    put_private_answer(app, pending, entry, &mut tx, reply).await?;
    tx.commit().await
}

/// Writes the command's line in the audit trail, and queues the asker's next command.
async fn record(
    pending: &PendingRequest,
    entry: &AuditEntry,
    tx: &mut Tx,
    reply: &Reply,
) -> Result<()> {
    let (outcome, detail) = reply.outcome()?;
    ensure!(
        tx.finish_request(&pending.id, entry, outcome, &detail)
            .await?,
        "another worker has attended to it"
    );
    let detail: serde_json::Value = serde_json::from_str(&detail)?;
    let verb = entry.verb.map(|verb| verb.word());
    tracing::info!(
        verb,
        login = entry.login,
        kind = detail["kind"].as_str(),
        "{outcome:?}"
    );
    queue_next(tx, pending).await
}

/// Queues the job for the asker's next command, if one is waiting.
pub async fn queue_next(tx: &mut Tx, finished: &PendingRequest) -> Result<()> {
    let asker = finished.request.asker();
    if tx.next_request(&asker).await?.is_some() {
        tx.enqueue(&Job::Attend { asker }).await?;
    }
    Ok(())
}

/// Answers where the command was given: privately in Slack or through the API, or with a comment.
async fn put_answer(
    app: &App,
    pending: &PendingRequest,
    entry: &AuditEntry,
    tx: &mut RepoTx<'_>,
    repo: &Repo,
    reply: &Reply,
) -> Result<()> {
    let Sender::Forge { pull, .. } = &pending.request.sender else {
        return put_private_answer(app, pending, entry, tx, reply).await;
    };
    let tracked = tx
        .pull_numbered(&repo.id, *pull)
        .await?
        .context("the pull is not stored")?;
    let comments = app.renderer_for(entry.repo.as_ref()).comments(reply.page());
    tx.notify()
        .put_comments(&tracked, &format!("{}:answer", pending.id), comments, None)
        .await
}

async fn put_private_answer(
    app: &App,
    pending: &PendingRequest,
    entry: &AuditEntry,
    tx: &mut Tx,
    reply: &Reply,
) -> Result<()> {
    let renderer = app.renderer_for(entry.repo.as_ref());
    if pending.request.way == CommandSource::Api {
        let sealed = app.shared.seal(&renderer.terminal(reply.page()))?;
        return tx.set_api_answer(&pending.id, &sealed).await;
    }
    tx.set_answer(pending, &slack_parts(&renderer, reply))
        .await?;
    tx.enqueue(&Job::Answer {
        request: pending.id.clone(),
    })
    .await
}
