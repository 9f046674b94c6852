//! Sends a message to Slack, and finds it another place if its own has gone.

use std::time::Duration;

use anyhow::{Context, Result};

use super::{Sent, mark_tried};
use crate::app::repo_context::RepoContext;
use crate::domain::outbox::message::{SlackMessage, THREAD_LINK, ThreadLink};
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::notify::{follows_alert, is_alert, is_cross_post, place_of};
use crate::render::slack_url;
use crate::slack::Posted;
use crate::store::Due;

/// How long an alert waits for the thread that it links to, before it links to the pull instead.
const THREAD_TIMEOUT_MS: i64 = 5_000;
const THREAD_CHECK: Duration = Duration::from_millis(100);

/// Posts or edits a message. `None` if its thread has gone, whose root is then due again and comes
/// first.
pub(super) async fn send(
    ctx: RepoContext<'_>,
    due: &Due,
    message: &SlackMessage,
    may_reopen: bool,
) -> Result<Option<Sent>> {
    let slack = &ctx.app.slack;
    let settings = &ctx.app.settings;
    let is_alert = is_of_alert(due, message);
    let usual = if is_alert {
        &settings.alerts_channel(ctx.config).0
    } else {
        &settings.channel(ctx.config).0
    };
    let mut message = message.clone();
    if let Some(link) = &message.thread_link {
        // Outside text never holds a `<`, so only the template's own link can match.
        let placeholder = format!("<{THREAD_LINK}|");
        let link = format!("<{}|", thread_url(ctx, due, link).await?);
        message
            .sections
            .iter_mut()
            .for_each(|section| *section = section.replace(&placeholder, &link));
    }
    let parent = parent_of(ctx, &message).await?;
    let sent = |posted: Posted| {
        Ok(Some(Sent {
            remote_id: Some(posted.remote_id()),
            written_at: None,
        }))
    };
    if let Some(posted) = locate(ctx, due, &message, parent.as_ref(), usual).await? {
        if due.retracted {
            unless_lost(slack.delete(&posted).await, &posted, usual)?;
        } else if unless_lost(
            slack.update(&due.key, &message, &posted).await,
            &posted,
            usual,
        )?
        .is_some()
        {
            return sent(posted);
        }
    }
    if due.retracted {
        return Ok(Some(Sent::default()));
    }
    mark_tried(ctx, due).await?;
    if let Some((parent, root)) = parent.zip(message.parent.clone()) {
        match unless_lost(
            slack.post(&due.key, &message, Some(&parent)).await,
            &parent,
            usual,
        )? {
            Some(posted) => return sent(posted),
            None if may_reopen => return reopen(ctx, &root).await.map(|()| None),
            None => message.channel = parent.channel,
        }
    }
    sent(post_in_channel(ctx, &due.key, message, usual).await?)
}

/// Returns whether it is an alert, or follows one.
pub(super) fn is_of_alert(due: &Due, message: &SlackMessage) -> bool {
    is_alert(&due.key) || follows_alert(&due.key) || message.parent.as_deref().is_some_and(is_alert)
}

pub(super) async fn parent_of(
    ctx: RepoContext<'_>,
    message: &SlackMessage,
) -> Result<Option<Posted>> {
    match &message.parent {
        Some(key) => place_of(&mut ctx.read().await?, key).await,
        None => Ok(None),
    }
}

/// Returns where a message is known to be, or finds one that was posted without an answer.
async fn locate(
    ctx: RepoContext<'_>,
    due: &Due,
    message: &SlackMessage,
    parent: Option<&Posted>,
    usual: &str,
) -> Result<Option<Posted>> {
    let since = match (&due.remote_id, due.tried_at) {
        (Some(known), _) => return Ok(Some(serde_json::from_str(known)?)),
        (None, Some(since)) => since,
        (None, None) => return Ok(None),
    };
    let fallback = Some(usual).filter(|usual| parent.is_none() && *usual != message.channel);
    let find = async |channel: &str, parent| match ctx
        .app
        .slack
        .find(&due.key, channel, parent, since)
        .await
    {
        // Without the scope to read history, a rare double is better than a lost message.
        Err(RemoteError::Denied(_) | RemoteError::Declined(_) | RemoteError::NotFound(_)) => {
            Ok(None)
        }
        found => found,
    };
    for channel in [message.channel.as_str()].into_iter().chain(fallback) {
        if let Some(posted) = find(channel, parent).await? {
            return Ok(Some(posted));
        }
    }
    // If its thread had been deleted, it went to the channel.
    if let Some(parent) = parent
        && let Some(loose) = find(&parent.channel, None).await?
    {
        unless_lost(ctx.app.slack.delete(&loose).await, &loose, usual)?;
    }
    Ok(None)
}

/// Turns an error into `None` if the message at `place` has been deleted, or its channel archived
/// while there is another to go to.
fn unless_lost<T>(result: RemoteResult<T>, place: &Posted, usual: &str) -> Result<Option<T>> {
    match result {
        Err(RemoteError::NotFound(_)) => Ok(None),
        Err(RemoteError::Declined(_)) if place.channel != usual => Ok(None),
        result => result
            .map(Some)
            .with_context(|| format!("cannot post in {}", place.channel)),
    }
}

async fn reopen(ctx: RepoContext<'_>, root: &str) -> Result<()> {
    let (mut tx, _) = ctx.lock().await?;
    tx.resend_message(ctx.name, root, true).await?;
    tx.commit().await
}

async fn post_in_channel(
    ctx: RepoContext<'_>,
    key: &str,
    message: SlackMessage,
    usual: &str,
) -> Result<Posted> {
    let slack = &ctx.app.slack;
    match slack.post(key, &message, None).await {
        // A link to a thread is of no use in the channel that has the thread.
        Err(RemoteError::Denied(why) | RemoteError::Declined(why)) if is_cross_post(key) => {
            Err(RemoteError::Invalid(format!("{}: {why}", message.channel)).into())
        }
        // A mistake in a route must not lose an alert. Nor must one in the configuration that has
        // since been mended.
        Err(error @ (RemoteError::Denied(_) | RemoteError::Declined(_)))
            if message.channel != usual =>
        {
            tracing::warn!(channel = message.channel, %error, "posting in the repository's channel instead");
            let posted = slack
                .post(
                    key,
                    &SlackMessage {
                        channel: usual.to_owned(),
                        ..message
                    },
                    None,
                )
                .await;
            posted.with_context(|| format!("cannot post in {usual}"))
        }
        posted => posted.with_context(|| format!("cannot post in {}", message.channel)),
    }
}

/// Returns the link from an alert to its thread. An alert is never kept back for long by trouble
/// with the thread's channel.
async fn thread_url(ctx: RepoContext<'_>, due: &Due, link: &ThreadLink) -> Result<String> {
    let permalink = loop {
        let root = place_of(&mut ctx.read().await?, &link.root).await?;
        if let Some(root) = root {
            break ctx.app.slack.permalink(&root).await.ok().flatten();
        }
        if ctx.read().await?.now - due.created_at > THREAD_TIMEOUT_MS {
            break None;
        }
        tokio::time::sleep(THREAD_CHECK).await;
    };
    Ok(slack_url(permalink.as_ref().unwrap_or(&link.fallback_url)))
}
