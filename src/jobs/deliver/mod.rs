//! Sends one lane of the outbox, in order. A message whose answer was lost is looked for before it
//! is sent again.

mod forge;
mod slack;

use std::time::Duration;

use anyhow::Result;

use crate::app::pacing::Limit;
use crate::app::repo_context::RepoContext;
use crate::domain::Timestamp;
use crate::domain::commit_status::{Status, StatusState};
use crate::domain::outbox::lane::Lane;
use crate::domain::outbox::message::{Event, Message};
use crate::domain::pull::Repo;
use crate::domain::pull::run::{Problem, Run};
use crate::domain::queue::job::Job;
use crate::domain::remote::{RemoteError, unless_gone};
use crate::notify::is_alert;
use crate::services::repos::recovery;
use crate::store::{Due, Priority};
use crate::transaction::RepoTx;

/// The tries after which a denied commit status, or a message whose place is not found, is given
/// up. They take about a day.
const MANY_TRIES: u32 = 300;
/// The tries after which any other denied message is given up. They take about a week.
const MAX_TRIES: u32 = 2_000;
/// An alert goes to the pull once Slack has failed this often, which takes some seconds.
const SLACK_RETRIES_OF_ALERT: u32 = 3;
const WAIT_FOR_GROUP_AHEAD: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Sent {
    remote_id: Option<String>,
    /// The forge's time, for a comment.
    written_at: Option<Timestamp>,
}

pub async fn deliver(ctx: RepoContext<'_>, lane: &str, failures: u32) -> Result<()> {
    let mut may_reopen = true;
    let mut is_checked = false;
    // While it is set, edits are passed over, so that they hold up no post.
    let mut wait_for_edits = None;
    loop {
        anyhow::ensure!(!ctx.app.stopping.is_cancelled(), "the server is stopping");
        let due = ctx
            .read()
            .await?
            .next_due(lane, wait_for_edits.is_none())
            .await?;
        let Some(due) = due else {
            return come_back(ctx, lane, wait_for_edits).await;
        };
        if matches!(&due.message, Message::Status(status) if status.branch.is_some()) && !is_checked
        {
            // The forge may have a later one, and the check may change this.
            recovery::check_once(ctx).await?;
            is_checked = true;
            continue;
        }
        if let Message::Status(status) = &due.message
            && waits_for_group_ahead(ctx, status).await?
        {
            return come_back(ctx, lane, Some(WAIT_FOR_GROUP_AHEAD)).await;
        }
        let is_slack_edit = matches!(due.message, Message::Slack(_)) && due.remote_id.is_some();
        // A message that is being tried again has had its turn.
        let limit = if failures == 0 {
            limit_on(ctx, &due).await?
        } else {
            None
        };
        if let Some(wait) = limit
            .map(|limit| ctx.wait_under(limit, lane))
            .filter(|wait| !wait.is_zero())
        {
            if !is_slack_edit {
                return come_back(ctx, lane, wait_for_edits.into_iter().chain([wait]).min()).await;
            }
            wait_for_edits = Some(wait);
            continue;
        }
        let sent = match &due.message {
            Message::Slack(message) => slack::send(ctx, &due, message, may_reopen).await,
            Message::Comment(comment) => forge::send_comment(ctx, &due, comment).await.map(Some),
            Message::Status(status) => forge::send_status(ctx, status, failures > 0)
                .await
                .map(Some),
            Message::Label { pull, label } => forge::send_label(ctx, *pull, *label).await.map(Some),
            Message::Event(event) => send_event(ctx, event).await.map(Some),
        };
        match sent {
            Ok(Some(sent)) => record(ctx.unfenced(), lane, &due, sent).await?,
            Ok(None) => {
                may_reopen = false;
                continue;
            }
            Err(error) => match error.downcast_ref() {
                None => return Err(error),
                Some(RemoteError::RateLimited(wait)) if is_slack_edit => {
                    tracing::warn!(error = ctx.app.describe(&error), "an edit is put off");
                    wait_for_edits = Some(*wait);
                }
                Some(_) => record_failure(ctx, &due, error, failures).await?,
            },
        }
        if failures > 0 {
            // Those were this message's failures. A job that ends starts the count afresh for the
            // next.
            return come_back(ctx, lane, Some(Duration::ZERO)).await;
        }
    }
}

async fn send_event(ctx: RepoContext<'_>, event: &Event) -> Result<Sent> {
    let mut endpoints = ctx.app.settings.notify.iter();
    let endpoint = endpoints
        .find(|it| it.id() == event.endpoint)
        .ok_or_else(|| {
            RemoteError::Invalid(
                "its [[notify]] has been removed, or has another address or key".into(),
            )
        })?;
    ctx.app.endpoints.send(endpoint, event).await?;
    Ok(Sent::default())
}

/// Has the lane delivered again after `wait`, if there is one.
async fn come_back(ctx: RepoContext<'_>, lane: &str, wait: Option<Duration>) -> Result<()> {
    let Some(wait) = wait else { return Ok(()) };
    let mut tx = ctx.app.store.write().await?;
    tx.schedule(
        &Job::Deliver {
            repo: ctx.name.clone(),
            lane: lane.to_owned(),
        },
        wait,
        Priority::Normal,
    )
    .await?;
    tx.commit().await
}

/// Returns whether a status fails a group in a merge queue, while one ahead of it has not had its
/// own yet. The queue drops the pull of a group that fails, and that must be the pull at fault.
async fn waits_for_group_ahead(ctx: RepoContext<'_>, status: &Status) -> Result<bool> {
    let has_failed = matches!(status.state, StatusState::Failure | StatusState::Error);
    if !has_failed || !ctx.forge.has_merge_queues() {
        return Ok(false);
    }
    let repo = ctx.repo().await?;
    let mut tx = ctx.read().await?;
    let queue = tx.merge_queue(&repo.id).await?;
    let Some(group) = queue.iter().find(|group| group.commit == status.commit) else {
        return Ok(false);
    };
    for ahead in group.ahead(&queue) {
        let lane = Lane::status(&repo.id, &ahead.commit, &status.context);
        if tx.next_due(&lane.name, true).await?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Returns the limit under which a message has to wait for its turn.
async fn limit_on(ctx: RepoContext<'_>, due: &Due) -> Result<Option<Limit>> {
    let is_new = due.remote_id.is_none() && !due.retracted;
    let forge = ctx.name.forge.clone();
    Ok(match &due.message {
        Message::Slack(message) if slack::is_of_alert(due, message) => None,
        Message::Slack(message) if is_new => {
            let root = slack::parent_of(ctx, message).await?;
            Some(Limit::SlackPosts {
                channel: root.map_or_else(|| message.channel.clone(), |root| root.channel),
            })
        }
        Message::Slack(_) => Some(Limit::SlackEdits),
        Message::Comment(comment) if is_new && comment.shows.is_some() => {
            Some(Limit::PlanComments { forge })
        }
        Message::Comment(_) if is_new => Some(Limit::OtherComments { forge }),
        Message::Comment(_) | Message::Status(_) | Message::Label { .. } | Message::Event(_) => {
            None
        }
    })
}

/// Returns whether a message is to be given up. A missing right can still be given, or a channel
/// brought back, and then all goes on. Each commit has statuses of its own, so those pile up, and
/// are given up sooner.
fn is_hopeless(error: &anyhow::Error, message: &Message, failures: u32) -> bool {
    match error.downcast_ref() {
        Some(RemoteError::Invalid(_)) => true,
        Some(RemoteError::NotFound(_)) => failures >= MANY_TRIES,
        Some(RemoteError::Denied(_) | RemoteError::Declined(_)) => match message {
            Message::Status(_) => failures >= MANY_TRIES,
            _ => failures >= MAX_TRIES,
        },
        _ => false,
    }
}

/// Records that a message was sent. A run becomes visible, and so reviewable, with the last part of
/// its comment.
async fn record(ctx: RepoContext<'_>, lane: &str, due: &Due, sent: Sent) -> Result<()> {
    let (mut tx, repo) = ctx.lock().await?;
    if !tx.mark_sent(due, sent.remote_id.as_deref()).await? {
        // This server froze while it was sending, and another went on. It may have undone an edit,
        // or posted a double.
        let recorded = tx.remote_id(&due.key).await?;
        tx.resend_message(ctx.name, &due.key, false).await?;
        tx.commit().await?;
        return match sent.remote_id.filter(|own| Some(own) != recorded.as_ref()) {
            Some(double) => take_back(ctx, &due.message, &double).await,
            None => Ok(()),
        };
    }
    if let Some((pull, shown)) = due.message.shown_run().filter(|_| !due.retracted) {
        let run = tx.run(&shown.run).await?;
        if run.visible_at.is_none() && tx.parts_shown(lane, &run.id).await? >= shown.parts {
            update_run(
                &mut tx,
                &repo,
                pull,
                Run {
                    visible_at: sent.written_at,
                    ..run
                },
            )
            .await?;
        }
    }
    tx.commit().await
}

async fn take_back(ctx: RepoContext<'_>, message: &Message, remote_id: &str) -> Result<()> {
    let deleted = match message {
        Message::Comment(comment) => {
            ctx.forge
                .delete_comment(ctx.name, comment.pull, remote_id)
                .await
        }
        _ => {
            ctx.app
                .slack
                .delete(&serde_json::from_str(remote_id)?)
                .await
        }
    };
    Ok(unless_gone(deleted).map(drop)?)
}

/// Records that a message was not sent, and returns the error if it is to be tried again. One that
/// is refused for good is kept, and the lane goes on.
async fn record_failure(
    ctx: RepoContext<'_>,
    due: &Due,
    error: anyhow::Error,
    failures: u32,
) -> Result<()> {
    let message = ctx.app.describe(&error);
    let is_hopeless = is_hopeless(&error, &due.message, failures);
    let may_pass = matches!(
        error.downcast_ref(),
        Some(RemoteError::Unavailable(_) | RemoteError::RateLimited(_))
    );
    let (mut tx, repo) = ctx.lock().await?;
    if is_alert(&due.key)
        && due.remote_id.is_none()
        && (!may_pass || failures >= SLACK_RETRIES_OF_ALERT)
    {
        tx.notify().alert_on_pull(&due.key, &message).await?;
    }
    if !is_hopeless {
        tx.mark_failed(due, &message).await?;
        // It is certain that this try posted nothing, so the next need not look for it.
        if matches!(error.downcast_ref(), Some(RemoteError::RateLimited(_))) {
            tx.unmark_tried(due).await?;
        }
        return tx.commit().await.and(Err(error));
    }
    tracing::error!(
        error = message,
        key = due.key,
        "a message was refused; it is kept, and the lane goes on"
    );
    tx.mark_refused(due, &message).await?;
    if let Some((pull, shown)) = due.message.shown_run() {
        let run = tx.run(&shown.run).await?;
        if run.visible_at.is_none() && run.problem.is_none() {
            let run = Run {
                problem: Some(Problem::Unposted { message }),
                ..run
            };
            update_run(&mut tx, &repo, pull, run).await?;
        }
    }
    tx.commit().await
}

async fn update_run(tx: &mut RepoTx<'_>, repo: &Repo, pull: u64, run: Run) -> Result<()> {
    tx.save_run(&run).await?;
    if let Some(tracked) = tx.pull_numbered(&repo.id, pull).await? {
        tx.refresh_pull(&tracked.id);
    }
    Ok(())
}

async fn mark_tried(ctx: RepoContext<'_>, due: &Due) -> Result<()> {
    let (mut tx, _) = ctx.lock().await?;
    tx.mark_tried(due).await?;
    tx.commit().await
}
