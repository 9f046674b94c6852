//! Sends one lane of the outbox, in order. A message whose answer was lost is looked for before it is sent again.

use std::time::Duration;

use anyhow::{Context, Result};

use super::app::Scope;
use super::publish::{Publisher, is_alert, is_pointer, place_of};
use crate::domain::Timestamp;
use crate::domain::label::Label;
use crate::domain::message::{COMMENT_MARKER, Comment, Message, SlackMessage, THREAD_LINK, ThreadLink};
use crate::domain::remote::{RemoteError, unless_gone};
use crate::domain::run::{Problem, Run};
use crate::render::slack_url;
use crate::slack::Posted;
use crate::store::Due;

/// How long an alert waits for the thread that it links to, before it links to the pull instead.
const THREAD_PATIENCE_MS: i64 = 5_000;
const THREAD_CHECK: Duration = Duration::from_millis(100);
/// About a day of them.
const STATUS_TRIES: u32 = 300;

#[derive(Default)]
struct Sent {
    remote_id: Option<String>,
    /// The forge's time, for a comment.
    written_at: Option<Timestamp>,
}

pub async fn deliver(scope: Scope<'_>, lane: &str, failures: u32) -> Result<()> {
    loop {
        anyhow::ensure!(!scope.app.stopping.is_cancelled(), "the server is stopping");
        let Some(due) = scope.read().await?.next_due(lane).await? else { return Ok(()) };
        let sent = match &due.message {
            Message::Slack(message) => send_to_slack(scope, &due, message).await,
            Message::Comment(comment) => send_comment(scope, &due, comment).await,
            Message::Status(status) => scope
                .forge
                .set_status(scope.name, status, failures > 0)
                .await
                .map(|()| Sent::default())
                .map_err(Into::into),
            Message::Label { pull, label } => send_label(scope, *pull, *label).await,
        };
        match sent {
            Ok(sent) => record(scope, lane, &due, sent).await?,
            Err(error) if is_hopeless(&error, &due.message, failures) => {
                record_refusal(scope, &due, scope.app.describe(&error)).await?;
            }
            Err(error) => return Err(error),
        }
    }
}

/// A missing right can still be given, and then all goes on. But each commit has statuses of its own, so theirs would
/// pile up for ever.
fn is_hopeless(error: &anyhow::Error, message: &Message, failures: u32) -> bool {
    match error.downcast_ref() {
        Some(RemoteError::Invalid(_)) => true,
        Some(RemoteError::Denied(_) | RemoteError::NotFound(_)) => {
            matches!(message, Message::Status(_)) && failures >= STATUS_TRIES
        }
        _ => false,
    }
}

/// A run becomes visible, and so reviewable, with the last part of its comment.
async fn record(scope: Scope<'_>, lane: &str, due: &Due, sent: Sent) -> Result<()> {
    let (mut tx, repo) = scope.lock().await?;
    tx.mark_sent(due, sent.remote_id.as_deref()).await?;
    if let Some((pull, shown)) = due.message.shown_run().filter(|_| !due.retracted) {
        let run = tx.run(&shown.run).await?;
        if run.visible_at.is_none() && tx.parts_shown(lane, &run.id).await? >= shown.parts {
            update_run(Publisher { scope, tx: &mut tx, repo: &repo }, pull, Run { visible_at: sent.written_at, ..run })
                .await?;
        }
    }
    tx.commit().await
}

async fn record_refusal(scope: Scope<'_>, due: &Due, message: String) -> Result<()> {
    tracing::error!(error = message, key = due.key, "a message was refused; it is kept, and the lane goes on");
    let (mut tx, repo) = scope.lock().await?;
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

/// A token from before there were labels may lack the right, and must go on working without them.
async fn send_label(scope: Scope<'_>, pull: u64, label: Option<Label>) -> Result<Sent> {
    match scope.forge.set_label(scope.name, pull, label).await {
        Err(error @ (RemoteError::Denied(_) | RemoteError::NotFound(_))) => {
            let error = scope.app.describe(&error.into());
            tracing::warn!(
                error,
                "cannot label the pull; create the label by hand, give the right, or set `labels = false`"
            );
        }
        sent => sent?,
    }
    Ok(Sent::default())
}

async fn send_comment(scope: Scope<'_>, due: &Due, comment: &Comment) -> Result<Sent> {
    let Scope { forge, name, .. } = scope;
    let marker = format!("{COMMENT_MARKER}{} ", due.key);
    // With the run in it, the comment changes even if its text does not, so the forge's time for it is always new.
    let body = format!("{marker}{} -->\n{}", comment.shows.as_ref().map_or("", |shown| &shown.run.0), comment.body);
    let existing = match (&due.remote_id, due.tried_at) {
        (None, Some(_)) => forge.find_comment(name, comment.pull, &marker).await?,
        (known, _) => known.clone(),
    };
    let edited = match existing {
        Some(id) if due.retracted => unless_gone(forge.delete_comment(name, comment.pull, &id).await)?.and(None),
        Some(id) => unless_gone(forge.edit_comment(name, comment.pull, &id, &body).await)?,
        None => None,
    };
    let posted = match edited {
        Some(edited) => edited,
        None if due.retracted => return Ok(Sent::default()),
        None => {
            mark_tried(scope, due).await?;
            forge.post_comment(name, comment.pull, &body).await?
        }
    };
    Ok(Sent { remote_id: Some(posted.id), written_at: Some(posted.written_at) })
}

async fn send_to_slack(scope: Scope<'_>, due: &Due, message: &SlackMessage) -> Result<Sent> {
    let slack = &scope.app.slack;
    let mut message = message.clone();
    if let Some(link) = &message.thread_link {
        // Outside text never holds a `<`, so only the template's own link can match.
        let (placeholder, link) = (format!("<{THREAD_LINK}|"), format!("<{}|", thread_url(scope, due, link).await?));
        message.sections.iter_mut().for_each(|section| *section = section.replace(&placeholder, &link));
    }
    let parent = match &message.parent {
        Some(key) => place_of(&mut scope.read().await?, key).await?,
        None => None,
    };
    let existing = match (&due.remote_id, due.tried_at) {
        (Some(known), _) => Some(serde_json::from_str(known)?),
        (None, Some(since)) => match slack.find(&due.key, &message.channel, parent.as_ref(), since).await {
            // Without the scope to read history, a rare double is better than a lost message.
            Err(RemoteError::Denied(_) | RemoteError::NotFound(_)) => None,
            found => found?,
        },
        (None, None) => None,
    };
    let edited = match existing {
        Some(posted) if due.retracted => unless_gone(slack.delete(&posted).await)?.and(None),
        Some(posted) => unless_gone(slack.update(&due.key, &message, &posted).await)?.map(|()| posted),
        None => None,
    };
    let posted = match edited {
        Some(edited) => edited,
        None if due.retracted => return Ok(Sent::default()),
        None => {
            mark_tried(scope, due).await?;
            post(scope, &due.key, message, parent).await?
        }
    };
    Ok(Sent { remote_id: Some(posted.remote_id()), written_at: None })
}

async fn post(scope: Scope<'_>, key: &str, mut message: SlackMessage, parent: Option<Posted>) -> Result<Posted> {
    let (slack, settings) = (&scope.app.slack, &scope.app.settings);
    if let Some(parent) = parent {
        if let Some(posted) = unless_gone(slack.post(key, &message, Some(&parent)).await)? {
            return Ok(posted);
        }
        // Someone has deleted the thread.
        message.channel = parent.channel;
    }
    let usual = if is_alert(key) { settings.alerts_channel(scope.config) } else { settings.channel(scope.config) };
    match slack.post(key, &message, None).await {
        // A link to a thread is of no use in the channel that has the thread.
        Err(RemoteError::Denied(why)) if is_pointer(key) => {
            Err(RemoteError::Invalid(format!("{}: {why}", message.channel)).into())
        }
        // A mistake in a route must not lose an alert. Nor must one in the configuration that has since been mended.
        Err(error @ RemoteError::Denied(_)) if message.channel != usual.0 => {
            tracing::warn!(channel = message.channel, %error, "posting in the repository's channel instead");
            Ok(slack.post(key, &SlackMessage { channel: usual.0.clone(), ..message }, None).await?)
        }
        posted => posted.with_context(|| format!("cannot post in {}", message.channel)),
    }
}

/// An alert is never kept back for long by trouble with the thread's channel.
async fn thread_url(scope: Scope<'_>, due: &Due, link: &ThreadLink) -> Result<String> {
    let permalink = loop {
        let root = place_of(&mut scope.read().await?, &link.root).await?;
        if let Some(root) = root {
            break scope.app.slack.permalink(&root).await.ok().flatten();
        }
        if scope.read().await?.now - due.created_at > THREAD_PATIENCE_MS {
            break None;
        }
        tokio::time::sleep(THREAD_CHECK).await;
    };
    Ok(slack_url(permalink.as_ref().unwrap_or(&link.fallback_url)))
}

async fn mark_tried(scope: Scope<'_>, due: &Due) -> Result<()> {
    let (mut tx, _) = scope.lock().await?;
    tx.mark_tried(due).await?;
    tx.commit().await
}
