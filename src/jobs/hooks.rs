//! Has the `after` hooks run, and tells people if one fails. What is over cannot be failed by a
//! hook.

use anyhow::Result;

use crate::app::repo_context::RepoContext;
use crate::domain::RolloutId;
use crate::domain::pull::run_context::{Purpose, RunContext};
use crate::notify::Audience;
use crate::render::view::{Notice, NoticeKind};
use crate::runner::Source;

/// Posts the notice of a hook that has failed. `name` tells it from those of other runs.
pub async fn announce_failure(
    ctx: RepoContext<'_>,
    name: &str,
    audience: &Audience,
    error: String,
) -> Result<()> {
    let (mut tx, repo) = ctx.lock().await?;
    let notice = Notice::of(NoticeKind::HookFailed { error }, &repo);
    tx.notify()
        .announce(&format!("hook:{name}"), audience, &notice)
        .await?;
    tx.commit().await
}

pub async fn after_apply(ctx: RepoContext<'_>, id: &RolloutId) -> Result<()> {
    let repo = ctx.repo().await?;
    let mut tx = ctx.read().await?;
    let rollout = tx.rollout(id).await?;
    let targets = tx.targets(id).await?;
    let pull = tx.pull_of(&rollout).await?;
    drop(tx);
    let reference = match pull
        .as_ref()
        .filter(|tracked| tracked.pull.head == rollout.commit)
    {
        Some(tracked) => ctx.forge.head_reference(tracked.pull.number),
        None => repo.branch_reference(),
    };
    ctx.mirror().require(&rollout.commit, &reference).await?;
    let runner = ctx.runner();
    let clean = runner
        .check_out_cleanly(&Source::commit(&rollout.commit))
        .await?;
    let (workdir, _) = runner.complete(clean, pull.as_ref()).await?;
    let run_context = RunContext {
        asker: rollout.asked_by.as_ref().map(|actor| actor.login.clone()),
        purpose: Purpose::ForApply,
        ..RunContext::of(ctx.name, &repo.apply_branch, &rollout.commit, pull.clone())
    };
    let name = format!("{id}:{}", rollout.round);
    let audience = Audience {
        pulls: Vec::from_iter(pull),
        rollouts: vec![rollout],
        ..Audience::default()
    };
    let has_errors = targets.iter().any(|target| target.state.is_troubled());
    match runner
        .run_after_hooks(&workdir, &run_context, has_errors)
        .await?
    {
        Some(error) => announce_failure(ctx, &name, &audience, error).await,
        None => Ok(()),
    }
}
