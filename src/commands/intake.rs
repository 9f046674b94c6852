//! Stores what people send from Slack. It makes no call, so that the acknowledgement waits on the
//! database alone.

use anyhow::Result;

use crate::app::App;
use crate::config::MirrorMode;
use crate::domain::command::button::About;
use crate::domain::command::request::Request;
use crate::domain::pull::comment::ThreadReply;
use crate::domain::queue::job::Job;
use crate::grammar::without_values;
use crate::slack::Posted;
use crate::slack::inbound::Inbound;
use crate::store::ThreadOwner;

pub async fn enqueue(app: &App, inbound: Inbound) -> Result<()> {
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
    match without_values(&request.text) {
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
async fn enqueue_reply(app: &App, reply: &ThreadReply) -> Result<()> {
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
