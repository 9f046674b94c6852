//! Stores what people send from Slack. It waits for no call, so that the acknowledgement waits on
//! the database alone.

use std::sync::Arc;

use anyhow::Result;

use crate::app::App;
use crate::config::MirrorMode;
use crate::domain::actor::CommandSource;
use crate::domain::command::Verb;
use crate::domain::command::button::About;
use crate::domain::command::request::{Request, SlackSender};
use crate::domain::pull::comment::ThreadReply;
use crate::domain::queue::job::Job;
use crate::grammar::without_values;
use crate::render::Template;
use crate::slack::Posted;
use crate::slack::inbound::Inbound;
use crate::store::ThreadOwner;

pub async fn enqueue(app: &Arc<App>, inbound: Inbound) -> Result<()> {
    match inbound {
        Inbound::Reply(reply) => enqueue_reply(app, &reply).await,
        Inbound::HomeOpened { user } => app.store.enqueue(&Job::Home { user }).await,
        Inbound::Request {
            delivery_id,
            request,
        } => {
            let mut tx = app.store.write().await?;
            if tx
                .last_request(&request.asker())
                .await?
                .is_none_or(|last| !request.repeats(&last))
            {
                tx.add_request(&delivery_id, &sealed(app, request)).await?;
            }
            tx.commit().await
        }
    }
}

/// Returns a request as it is to be stored, with any secret in its text sealed.
pub fn sealed(app: &App, request: Request) -> Request {
    let masked = without_values(&request.text).unwrap_or_else(|| request.text.clone());
    // The audit trail can be read without the server's tokens, so they could not be masked then.
    match Some(app.without_own_secrets(&masked)).filter(|text| *text != request.text) {
        Some(text) => Request {
            text,
            sealed_text: Some(app.keys.current.seal(&request.text)),
            ..request
        },
        None => request,
    }
}

/// Stores a reply in a thread, if it is to be mirrored. Slack sends all that is said in the bot's
/// channels.
async fn enqueue_reply(app: &Arc<App>, reply: &ThreadReply) -> Result<()> {
    let root = Posted {
        channel: reply.channel.clone(),
        ts: reply.thread_ts.clone(),
    };
    let owner = app
        .store
        .read()
        .await?
        .thread_owner(&root.remote_id())
        .await?;
    if owner.is_some() {
        hint_at_mention(app, reply);
    }
    let Some(ThreadOwner {
        repo,
        about: About::Pull(number),
    }) = owner
    else {
        return Ok(());
    };
    let Some(ctx) = app
        .repo_context(&repo)
        .filter(|ctx| ctx.config.mirror == MirrorMode::Both)
    else {
        return Ok(());
    };
    let (mut tx, repo) = ctx.lock().await?;
    if let Some(tracked) = tx.pull_numbered(&repo.id, number).await?
        && tx.add_reply(&tracked.id, reply).await?
    {
        tx.enqueue(&Job::SyncReplies {
            repo: repo.name,
            pull: tracked.id,
        })
        .await?;
    }
    tx.commit().await
}

/// Tells someone who has typed a command in a thread, and left out the `@`, that nothing was done.
/// It is tried once, and the acknowledgement does not wait for it.
fn hint_at_mention(app: &Arc<App>, reply: &ThreadReply) {
    let mut words = reply.text.iter().flat_map(|text| text.split_whitespace());
    let is_named = words
        .next()
        .is_some_and(|name| name.eq_ignore_ascii_case(&app.settings.command_name));
    let verb = words.next().and_then(|word| word.parse::<Verb>().ok());
    let Some(verb) = verb.filter(|_| is_named) else {
        return;
    };
    let sender = SlackSender {
        user: reply.user.clone(),
        channel: reply.channel.clone(),
        thread_ts: Some(reply.thread_ts.clone()),
        response_url: None,
    };
    let app = app.clone();
    tokio::spawn(async move {
        let hint = Template::Unaddressed { verb: verb.word() };
        let hint = app.renderer_for(None).slack_single(hint);
        let sent = app
            .slack
            .post_ephemeral(CommandSource::Mention, &sender, &hint);
        if let Err(error) = sent.await {
            tracing::warn!(%error, "cannot say that a command needs a mention");
        }
    });
}
