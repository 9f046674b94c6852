//! Sends one lane of the outbox, in order. A message whose answer was lost is looked for before it is sent again.

mod forge;
mod slack;

use anyhow::Result;

use super::publish::{Publisher, is_alert};
use super::recovery;
use super::scope::Scope;
use crate::domain::Timestamp;
use crate::domain::job::Job;
use crate::domain::message::Message;
use crate::domain::remote::{RemoteError, unless_gone};
use crate::domain::run::{Problem, Run};
use crate::store::Due;

/// About a day of them.
const MANY_TRIES: u32 = 300;
/// About a week of them.
const MOST_TRIES: u32 = 2_000;
/// An alert goes to the pull once Slack has failed this often, which takes some seconds.
const QUIET_FAILURES: u32 = 3;

#[derive(Default)]
struct Sent {
    remote_id: Option<String>,
    /// The forge's time, for a comment.
    written_at: Option<Timestamp>,
}

pub async fn deliver(scope: Scope<'_>, lane: &str, failures: u32) -> Result<()> {
    let mut may_reopen = true;
    let mut is_checked = false;
    loop {
        anyhow::ensure!(!scope.app.stopping.is_cancelled(), "the server is stopping");
        let Some(due) = scope.read().await?.next_due(lane).await? else { return Ok(()) };
        if matches!(&due.message, Message::Status(status) if status.branch.is_some()) && !is_checked {
            // The forge may have a later one, and the check may change this.
            recovery::check_once(scope).await?;
            is_checked = true;
            continue;
        }
        let sent = match &due.message {
            Message::Slack(message) => slack::send(scope, &due, message, may_reopen).await,
            Message::Comment(comment) => forge::send_comment(scope, &due, comment).await.map(Some),
            Message::Status(status) => forge::send_status(scope, status, failures > 0).await.map(Some),
            Message::Label { pull, label } => forge::send_label(scope, *pull, *label).await.map(Some),
        };
        match sent {
            Ok(Some(sent)) => record(scope.unfenced(), lane, &due, sent).await?,
            Ok(None) => {
                may_reopen = false;
                continue;
            }
            Err(error) if error.downcast_ref::<RemoteError>().is_none() => return Err(error),
            Err(error) => record_failure(scope, &due, error, failures).await?,
        }
        if failures > 0 {
            // Those were this message's failures. A job that ends starts the count afresh for the next.
            return scope.app.store.enqueue(&Job::Deliver { repo: scope.name.clone(), lane: lane.to_owned() }).await;
        }
    }
}

/// A missing right can still be given, or a channel brought back, and then all goes on. Each commit has statuses of
/// its own, so those pile up, and are given up sooner.
fn is_hopeless(error: &anyhow::Error, message: &Message, failures: u32) -> bool {
    match error.downcast_ref() {
        Some(RemoteError::Invalid(_)) => true,
        Some(RemoteError::NotFound(_)) => failures >= MANY_TRIES,
        Some(RemoteError::Denied(_) | RemoteError::Declined(_)) => {
            failures >= if matches!(message, Message::Status(_)) { MANY_TRIES } else { MOST_TRIES }
        }
        _ => false,
    }
}

/// A run becomes visible, and so reviewable, with the last part of its comment.
async fn record(scope: Scope<'_>, lane: &str, due: &Due, sent: Sent) -> Result<()> {
    let (mut tx, repo) = scope.lock().await?;
    if !tx.mark_sent(due, sent.remote_id.as_deref()).await? {
        // This server froze while it was sending, and another went on. It may have undone an edit, or posted a double.
        let recorded = tx.remote_id(&due.key).await?;
        tx.resend_message(scope.name, &due.key, false).await?;
        tx.commit().await?;
        return match sent.remote_id.filter(|own| Some(own) != recorded.as_ref()) {
            Some(double) => take_back(scope, &due.message, &double).await,
            None => Ok(()),
        };
    }
    if let Some((pull, shown)) = due.message.shown_run().filter(|_| !due.retracted) {
        let run = tx.run(&shown.run).await?;
        if run.visible_at.is_none() && tx.parts_shown(lane, &run.id).await? >= shown.parts {
            update_run(Publisher { scope, tx: &mut tx, repo: &repo }, pull, Run { visible_at: sent.written_at, ..run })
                .await?;
        }
    }
    tx.commit().await
}

async fn take_back(scope: Scope<'_>, message: &Message, remote_id: &str) -> Result<()> {
    let deleted = match message {
        Message::Comment(comment) => scope.forge.delete_comment(scope.name, comment.pull, remote_id).await,
        _ => scope.app.slack.delete(&serde_json::from_str(remote_id)?).await,
    };
    Ok(unless_gone(deleted).map(drop)?)
}

/// Returns the error if the message is to be tried again. One that is refused for good is kept, and the lane goes on.
async fn record_failure(scope: Scope<'_>, due: &Due, error: anyhow::Error, failures: u32) -> Result<()> {
    let (message, is_hopeless) = (scope.app.describe(&error), is_hopeless(&error, &due.message, failures));
    let may_pass = matches!(error.downcast_ref(), Some(RemoteError::Unavailable(_) | RemoteError::RateLimited(_)));
    let (mut tx, repo) = scope.lock().await?;
    if is_alert(&due.key) && due.remote_id.is_none() && (!may_pass || failures >= QUIET_FAILURES) {
        Publisher { scope, tx: &mut tx, repo: &repo }.alert_on_pull(&due.key, &message).await?;
    }
    if !is_hopeless {
        tx.mark_failed(due, &message).await?;
        return tx.commit().await.and(Err(error));
    }
    tracing::error!(error = message, key = due.key, "a message was refused; it is kept, and the lane goes on");
    tx.mark_refused(due, &message).await?;
    if let Some((pull, shown)) = due.message.shown_run() {
        let run = tx.run(&shown.run).await?;
        if run.visible_at.is_none() && run.problem.is_none() {
            let run = Run { problem: Some(Problem::Unposted { message }), ..run };
            update_run(Publisher { scope, tx: &mut tx, repo: &repo }, pull, run).await?;
        }
    }
    tx.commit().await
}

async fn update_run(mut publisher: Publisher<'_>, pull: u64, run: Run) -> Result<()> {
    publisher.tx.save_run(&run).await?;
    match publisher.tx.pull_numbered(&publisher.repo.id, pull).await? {
        Some(tracked) => publisher.pull(&tracked).await,
        None => Ok(()),
    }
}

async fn mark_tried(scope: Scope<'_>, due: &Due) -> Result<()> {
    let (mut tx, _) = scope.lock().await?;
    tx.mark_tried(due).await?;
    tx.commit().await
}
