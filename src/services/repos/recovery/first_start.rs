//! Looks on the forge for Planwire's own earlier work in a repository that the database does not
//! know.

use anyhow::Result;

use super::own_status;
use crate::app::repo_context::RepoContext;
use crate::domain::commit::{Commit, CommitId};
use crate::domain::commit_status::StatusState;
use crate::domain::rollout::history::commits_landed;
use crate::domain::rollout::recovery::{CLOSE_LOOK, is_worth_asking};
use crate::domain::{Timestamp, earlier};

const OPEN_PULLS_ASKED: usize = 10;

/// Returns the commit after which Planwire's landings begin, within `keep_history`. `None` if there
/// is no trace of it.
pub async fn earlier_work(
    ctx: RepoContext<'_>,
    branch: &str,
    tip: &CommitId,
) -> Result<Option<CommitId>> {
    let objects = ctx.mirror().objects;
    let now = ctx.read().await?.now;
    let oldest = objects
        .as_of(tip, earlier(now, ctx.app.settings.limits.keep_history.0))
        .await?;
    let history = objects.history(&oldest, tip).await?;
    // A place in this list is also the number of commits of `history` up to there.
    let commits = Vec::from_iter(
        [&oldest]
            .into_iter()
            .chain(history.iter().map(|commit| &commit.id)),
    );

    let start = match first_status(ctx, &commits).await? {
        Some((at, status)) if at == 0 || status == StatusState::Success => Some(at),
        Some((at, _)) => Some(
            at - landing_at_end(ctx, branch, &history[..at])
                .await?
                .map_or(1, |(_, length)| length),
        ),
        None => match first_comment(ctx, branch, &history).await? {
            // Commits and comments have their times in whole seconds.
            Some((at, written_at)) => {
                let then = objects.as_of(tip, written_at - 1_000).await?;
                Some(
                    commits
                        .iter()
                        .position(|commit| **commit == then)
                        .unwrap_or(0)
                        .min(at),
                )
            }
            None => None,
        },
    };
    Ok(start.map(|at| commits[at].clone()))
}

async fn first_status(
    ctx: RepoContext<'_>,
    commits: &[&CommitId],
) -> Result<Option<(usize, StatusState)>> {
    let context = ctx.config.status_names().apply;
    let mut first = None;
    for (at, commit) in commits.iter().enumerate().rev() {
        let gap = first.map_or(commits.len(), |(found, _)| found) - at - 1;
        if is_worth_asking(gap) || at == 0 {
            first = own_status(ctx, commit, &context)
                .await?
                .map(|status| (at, status))
                .or(first);
        }
    }
    Ok(first)
}

/// Looks for Planwire's first comment, where nothing had landed yet. Returns how many commits came
/// before the pulls that have one, and when it was.
async fn first_comment(
    ctx: RepoContext<'_>,
    branch: &str,
    history: &[Commit],
) -> Result<Option<(usize, Timestamp)>> {
    let open = ctx
        .forge
        .open_pulls(ctx.name)
        .await?
        .into_iter()
        .take(OPEN_PULLS_ASKED);
    let mut pulls = Vec::from_iter(open.map(|open| (history.len(), open.pull.number)));
    for end in (1..=history.len()).rev().take(CLOSE_LOOK) {
        pulls.extend(
            landing_at_end(ctx, branch, &history[..end])
                .await?
                .map(|(pull, length)| (end - length, pull)),
        );
    }
    let mut found = Vec::new();
    for (before, pull) in pulls {
        found.extend(
            ctx.forge
                .own_comments(ctx.name, pull)
                .await?
                .first()
                .map(|it| (before, it.written_at)),
        );
    }
    Ok(found
        .into_iter()
        .reduce(|a, b| (a.0.min(b.0), a.1.min(b.1))))
}

/// Returns the pull that landed at the last commit, and how many commits it put there.
async fn landing_at_end(
    ctx: RepoContext<'_>,
    branch: &str,
    history: &[Commit],
) -> Result<Option<(u64, usize)>> {
    let Some(last) = history.last() else {
        return Ok(None);
    };
    let pulls = ctx.forge.merged_pulls_of(ctx.name, &last.id).await?;
    let Some(pull) = pulls
        .iter()
        .find(|pull| pull.landed_at(branch) == Some(&last.id))
    else {
        return Ok(None);
    };
    Ok(Some((
        pull.number,
        commits_landed(
            history,
            ctx.forge.pull_commits(ctx.name, pull.number).await?,
        ),
    )))
}
