//! Keeps a pull's conversation and its Slack thread in step, and finds the commands among its
//! comments.
//!
//! Nothing echoes, as what a bot wrote is never read: the forges' clients and Slack's both leave it
//! out.

use std::time::Duration;

use anyhow::Result;

use crate::app::identity;
use crate::app::repo_context::RepoContext;
use crate::commands;
use crate::config::MirrorMode;
use crate::domain::actor::CommandSource;
use crate::domain::command::request::{Request, Sender};
use crate::domain::outbox::message::plan_part;
use crate::domain::pull::comment::{CommentKind, PullComment, ThreadReply};
use crate::domain::remote::RemoteError;
use crate::domain::rights::Access;
use crate::domain::{PullId, later};
use crate::grammar::{mentions_first, plain_text, read_comment};
use crate::services::pulls;

/// A command that is older when it is first seen is history, and gets no answer at all.
pub const OLDEST_COMMAND: Duration = Duration::from_secs(24 * 3600);

pub async fn sync_comments(ctx: RepoContext<'_>, number: u64) -> Result<()> {
    let Some(tracked) = pulls::known(ctx, number).await? else {
        return Ok(());
    };
    let comments = ctx.forge.comments(ctx.name, number).await?;
    let own_login = ctx.forge.own_login().await?;
    let names = ctx.names(&own_login);
    let is_command = |comment: &PullComment| {
        comment.kind == CommentKind::Comment && read_comment(&comment.body, &names).is_some()
    };
    let answered_up_to = last_lost_answer(
        ctx,
        number,
        comments.iter().filter(|it| is_command(it)).collect(),
    )
    .await?;

    let (mut tx, repo) = ctx.lock().await?;
    let mut conversation = Vec::new();
    for comment in comments {
        let is_comment = comment.kind == CommentKind::Comment;
        // Only the first sight of a comment counts, so that no edit makes a command of it.
        let is_first_sight = is_comment
            && later(comment.written_at, OLDEST_COMMAND) > tx.now
            && tx.mark_comment_seen(&repo.id, &comment.id).await?;
        if !is_command(&comment) {
            conversation.push(comment);
        } else if is_first_sight && comment.number() >= answered_up_to {
            tx.add_request(
                &format!("{}/{}", ctx.name, comment.id),
                &commands::sealed(ctx.app, request_of(ctx, number, comment)),
            )
            .await?;
        }
    }
    if ctx.config.mirror != MirrorMode::Off {
        tx.notify().comments(&tracked, &conversation).await?;
    }
    tx.commit().await
}

/// Returns the id of Planwire's last comment that the database does not know of. The commands
/// before it have had their answers.
async fn last_lost_answer(
    ctx: RepoContext<'_>,
    number: u64,
    commands: Vec<&PullComment>,
) -> Result<Option<u64>> {
    let repo = ctx.repo().await?;
    let mut tx = ctx.read().await?;
    let mut has_new = false;
    for command in commands
        .iter()
        .filter(|command| later(command.written_at, OLDEST_COMMAND) > tx.now)
        .collect::<Vec<_>>()
    {
        has_new |= !tx.has_seen_comment(&repo.id, &command.id).await?;
    }
    drop(tx);
    if !has_new {
        return Ok(None);
    }
    let own = ctx.forge.own_comments(ctx.name, number).await?;
    let mut tx = ctx.read().await?;
    for comment in own
        .iter()
        .rev()
        .filter(|comment| plan_part(&comment.key).is_none())
    {
        if !tx.has_ever_had_message(&comment.key).await? {
            return Ok(Some(comment.id));
        }
    }
    Ok(None)
}

pub async fn sync_replies(ctx: RepoContext<'_>, pull: &PullId) -> Result<()> {
    loop {
        let Some(reply) = ctx.read().await?.next_reply(pull).await? else {
            return Ok(());
        };
        let said = said_by_whom(ctx, &reply).await?;
        let (mut tx, _) = ctx.lock().await?;
        let tracked = tx.pull(pull).await?;
        tx.notify().thread_reply(&tracked, &reply.ts, said).await?;
        tx.finish_reply(pull, &reply).await?;
        tx.commit().await?;
    }
}

/// Returns the login and the text of a reply, if it belongs on the pull. Its author must be able to
/// comment there.
async fn said_by_whom(
    ctx: RepoContext<'_>,
    reply: &ThreadReply,
) -> Result<Option<(String, String)>> {
    let app = ctx.app;
    let forge = &ctx.name.forge;
    let bot = app.slack.own_user().await?;
    let Some(text) = reply
        .text
        .as_ref()
        .filter(|text| !text.trim().is_empty() && !mentions_first(text, bot))
    else {
        return Ok(None);
    };
    let member = app.slack.member(&reply.user).await?;
    let email = member.verified_email.as_deref();
    let login = if member.is_outsider {
        None
    } else {
        identity::login_of(app, forge, &reply.user, email).await?
    };
    let Some(login) = login else { return Ok(None) };
    let name_of = |user: &str| {
        if user == bot {
            Some(&*app.settings.command_name)
        } else {
            app.settings.login_of(forge, user)
        }
    };
    let text = plain_text(text, |user| name_of(user).map(str::to_owned));
    match ctx.forge.has_access(ctx.name, &login, Access::Read).await {
        // Trying again would not help, and would keep everyone else's replies waiting.
        Err(error @ RemoteError::Denied(_)) => {
            tracing::warn!(
                error = app.describe(&error.into()),
                "a reply is not mirrored"
            );
            Ok(None)
        }
        may_read => Ok(may_read?.then_some((login, text))),
    }
}

fn request_of(ctx: RepoContext<'_>, pull: u64, comment: PullComment) -> Request {
    let sender = Sender::Forge {
        repo: ctx.name.clone(),
        pull,
        login: comment.author,
    };
    Request {
        way: CommandSource::Comment,
        sealed_text: None,
        sender,
        text: comment.body,
        sent_at: comment.written_at,
        binding: None,
        is_edited: comment.is_edited,
    }
}
