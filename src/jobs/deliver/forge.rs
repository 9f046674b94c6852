//! Sends comments and labels.

use anyhow::Result;

use super::{Sent, mark_tried};
use crate::app::repo_context::RepoContext;
use crate::domain::commit_status::Status;
use crate::domain::outbox::message::{COMMENT_MARKER, Comment, plan_part};
use crate::domain::pull::label::Label;
use crate::domain::remote::{RemoteError, unless_gone};
use crate::store::Due;

/// Sets a pull's label. Labels are optional, so a token without the right must not hold up the
/// lane.
pub(super) async fn send_label(
    ctx: RepoContext<'_>,
    pull: u64,
    label: Option<Label>,
) -> Result<Sent> {
    match ctx.forge.set_label(ctx.name, pull, label).await {
        Err(error @ (RemoteError::Denied(_) | RemoteError::NotFound(_))) => {
            let error = ctx.app.describe(&error.into());
            tracing::warn!(
                error,
                "cannot label the pull; create the label by hand, give the right, or set `labels = false`"
            );
        }
        sent => sent?,
    }
    Ok(Sent::default())
}

/// Sets a commit status. Whether the repository is public is asked at the last moment, as that can
/// change at any time.
pub(super) async fn send_status(
    ctx: RepoContext<'_>,
    status: &Status,
    may_be_set: bool,
) -> Result<Sent> {
    let mut status = status.clone();
    if status.page_url.is_some() && !ctx.forge.repository(ctx.name).await?.is_public {
        status.url = status.page_url.take();
    }
    ctx.forge.set_status(ctx.name, &status, may_be_set).await?;
    Ok(Sent::default())
}

pub(super) async fn send_comment(
    ctx: RepoContext<'_>,
    due: &Due,
    comment: &Comment,
) -> Result<Sent> {
    let RepoContext { forge, name, .. } = ctx;
    let marker = format!("{COMMENT_MARKER}{} ", due.key);
    // With the run in it, the comment changes even if its text does not, so the forge's time for it
    // is always new.
    let body = format!(
        "{marker}{} -->\n{}",
        comment.shows.as_ref().map_or("", |shown| &shown.run.0),
        comment.body
    );
    let existing = match &due.remote_id {
        None if due.tried_at.is_some() || comment.shows.is_some() => {
            find(ctx, due, comment).await?
        }
        known => known.clone(),
    };
    let edited = match existing {
        Some(id) if due.retracted => {
            unless_gone(forge.delete_comment(name, comment.pull, &id).await)?.and(None)
        }
        Some(id) => unless_gone(forge.edit_comment(name, comment.pull, &id, &body).await)?,
        None => None,
    };
    let posted = match edited {
        Some(edited) => edited,
        None if due.retracted => return Ok(Sent::default()),
        None => {
            mark_tried(ctx, due).await?;
            forge.post_comment(name, comment.pull, &body).await?
        }
    };
    Ok(Sent {
        remote_id: Some(posted.id),
        written_at: Some(posted.written_at),
    })
}

/// Finds a comment that was posted without an answer, or the same part of a plan that a lost
/// database has posted. Any further parts of that plan are deleted.
async fn find(ctx: RepoContext<'_>, due: &Due, comment: &Comment) -> Result<Option<String>> {
    let own = ctx.forge.own_comments(ctx.name, comment.pull).await?;
    let part = plan_part(&due.key);
    if part.is_some() && part == comment.shows.as_ref().map(|shown| shown.parts) {
        for further in own.iter().filter(|it| plan_part(&it.key) > part) {
            unless_gone(
                ctx.forge
                    .delete_comment(ctx.name, comment.pull, &further.id.to_string())
                    .await,
            )?;
        }
    }
    let same = own.iter().find(|it| it.key == due.key);
    Ok(same
        .or(own
            .iter()
            .rfind(|it| part.is_some() && plan_part(&it.key) == part))
        .map(|it| it.id.to_string()))
}
