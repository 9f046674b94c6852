//! Reads a pull from its forge, and brings its runs and messages in line with it. Webhooks and
//! polling both end here.

pub mod branch_rename;

use std::time::Duration;

use anyhow::Result;

use self::branch_rename::follow_rename;
use super::authorization;
use crate::app::repo_context::RepoContext;
use crate::domain::command::approvals::approved_since;
use crate::domain::pull::review::valid_approvals;
use crate::domain::pull::run::{RunScope, RunState, next_run};
use crate::domain::pull::{Pull, Repo, TrackedPull};
use crate::domain::queue::job::Job;
use crate::domain::remote::unless_gone;
use crate::domain::rollout::holder::LockKind;
use crate::domain::rollout::target::{Stop, TargetState};
use crate::domain::rollout::{Rollout, Trigger};
use crate::store::{NewTarget, new_id};
use crate::transaction::RepoTx;

pub async fn sync(ctx: RepoContext<'_>, number: u64) -> Result<()> {
    // If it is only late to appear, polling will find it.
    if read(ctx, number).await?.is_none() {
        tracing::warn!(
            "the pull cannot be read; it is gone, or the forge's `token` may not see it"
        );
    }
    Ok(())
}

/// Reads and tracks a pull, for work other than its own job. `None` if there is no such pull.
pub async fn refresh(ctx: RepoContext<'_>, number: u64) -> Result<Option<TrackedPull>> {
    let Some(tracked) = read(ctx, number).await? else {
        return Ok(None);
    };
    // That job may have stored a later reading meanwhile, so it gets the last word.
    ctx.app
        .store
        .enqueue(&Job::SyncPull {
            repo: ctx.name.clone(),
            number,
        })
        .await
        .map(|()| Some(tracked))
}

/// Returns the pull as it is stored, or else reads it from the forge. `None` if there is no such pull.
pub async fn known(ctx: RepoContext<'_>, number: u64) -> Result<Option<TrackedPull>> {
    let repo = ctx.repo().await?;
    let stored = ctx.read().await?.pull_numbered(&repo.id, number).await?;
    if stored.is_some() {
        Ok(stored)
    } else {
        refresh(ctx, number).await
    }
}

async fn read(ctx: RepoContext<'_>, number: u64) -> Result<Option<TrackedPull>> {
    ctx.repo().await?;
    match unless_gone(ctx.forge.pull(ctx.name, number).await)? {
        Some(pull) => track(ctx, pull).await.map(Some),
        None => Ok(None),
    }
}

/// Stores what the forge has just said of a pull, and starts or stops a run to match.
pub async fn track(ctx: RepoContext<'_>, pull: Pull) -> Result<TrackedPull> {
    let repo = ctx.repo().await?;
    if pull.base_branch != repo.apply_branch {
        let stored = ctx
            .read()
            .await?
            .pull_numbered(&repo.id, pull.number)
            .await?;
        if stored.is_some_and(|stored| stored.pull.base_branch == repo.apply_branch) {
            let branch = ctx.read_apply_branch(&repo).await?;
            follow_rename(ctx, repo, &branch).await?;
        }
    }
    record(ctx, pull).await
}

/// Does the work of `track`, with no look at whether the pull's base has been renamed.
pub async fn record(ctx: RepoContext<'_>, mut pull: Pull) -> Result<TrackedPull> {
    let reviews = authorization::writers_reviews(ctx, &pull).await?;
    let approvals = valid_approvals(&pull, &reviews);
    let approved_at = approvals.first().map(|approval| approval.at);
    let approvers = approvals.iter().map(|it| it.reviewer.clone()).collect();
    let (mut tx, repo) = ctx.lock().await?;
    let before = tx.pull_numbered(&repo.id, pull.number).await?;
    let was_merged = before
        .as_ref()
        .is_some_and(|before| before.pull.merge().is_some());
    if let Some(merged) = before
        .clone()
        .filter(|_| was_merged && pull.merge().is_none())
    {
        // A merge is final, so this reading is older than the stored one.
        return Ok(merged);
    }
    if let Some(merged) = before.as_ref().filter(|_| was_merged) {
        // The forge goes on giving the name that the base had then.
        pull.base_branch = merged.pull.base_branch.clone();
    }
    let mut runs = match &before {
        Some(before) => tx.runs(&before.id).await?,
        None => Vec::new(),
    };
    let next = next_run(
        &pull,
        before.as_ref().is_some_and(|before| before.pull.is_open()),
        runs.last(),
    );
    // Reported while the pull still has its old head, so that no status is left pending there.
    if let Some((latest, before)) = runs
        .last_mut()
        .filter(|_| next.stop_latest)
        .zip(before.as_ref())
    {
        latest.state = RunState::Superseded;
        tx.save_run(latest).await?;
        tx.notify_of_old_head(before).await?;
    }

    let tracked = tx.save_pull(&repo.id, &pull, approved_at).await?;
    let is_approved = approved_since(&pull, &reviews, ctx.config.required_approvals).is_ok();
    let tracked = tx.set_approved(tracked, is_approved, approvers).await?;
    for run in runs
        .iter_mut()
        .filter(|run| run.base_branch != pull.base_branch)
    {
        run.state = RunState::Discarded;
        tx.save_run(run).await?;
    }
    if next.start {
        tx.add_run(&tracked, &RunScope::Whole).await?;
        let plan = Job::Plan {
            repo: repo.name.clone(),
            pull: tracked.id.clone(),
        };
        tx.schedule(&plan, Duration::ZERO, ctx.priority()).await?;
    }
    let place_of = |pull: &Pull| {
        (
            pull.head.clone(),
            pull.base_branch.clone(),
            pull.parent_branch().to_owned(),
        )
    };
    let has_moved = |before: &TrackedPull| {
        before.pull.is_open() && (!pull.is_open() || place_of(&before.pull) != place_of(&pull))
    };
    if before.as_ref().is_some_and(has_moved) {
        wind_down(&mut tx, &repo, &tracked).await?;
    }
    tx.refresh_pull(&tracked.id);
    if let Some(before) = before.filter(|before| before.pull.head != pull.head) {
        for other in tx.open_pulls_at(&repo.id, &before.pull.head).await? {
            tx.refresh_pull(&other.id);
        }
    }
    if !was_merged && pull.landed_at(&repo.apply_branch).is_some() {
        tx.enqueue(&Job::Reconcile {
            repo: repo.name.clone(),
        })
        .await?;
    }
    tx.commit().await?;
    Ok(tracked)
}

/// Stops what was asked of a pull that has since moved on or ended.
async fn wind_down(tx: &mut RepoTx<'_>, repo: &Repo, tracked: &TrackedPull) -> Result<()> {
    let TrackedPull { id, pull, .. } = tracked;
    for mut run in tx
        .unfinished_runs(id)
        .await?
        .into_iter()
        .filter(|run| run.is_aside())
    {
        run.state = RunState::Superseded;
        tx.save_run(&run).await?;
    }
    for target in tx
        .live_targets(&repo.id)
        .await?
        .iter()
        .filter(|target| target.applied_pull() == Some(id))
    {
        match target.state {
            TargetState::Held(_) => tx.stop_target(target, &Stop::Replaced).await?,
            _ if target.state.is_under_way() => tx.stop_target(target, &Stop::PullChanged).await?,
            _ => {}
        }
    }
    if !pull.is_open() {
        tx.invalidate_plans_of(id, None).await?;
    }
    // A merged pull keeps its locks until its landing is recorded, or an earlier merge could undo
    // what it applied.
    if !pull.is_open() && (pull.base_branch != repo.apply_branch || pull.merge().is_none()) {
        tx.release_locks_of(id, |_| true).await?;
        abandon(tx, repo, tracked).await?;
    } else if pull.is_open() && pull.parent_branch() != repo.apply_branch {
        tx.release_locks_of(id, |lock| lock.holder.kind != LockKind::Applied)
            .await?;
    }
    Ok(())
}

/// Has the projects in which a closed pull's code is live planned from the apply branch, which
/// holds them and alerts.
async fn abandon(tx: &mut RepoTx<'_>, repo: &Repo, tracked: &TrackedPull) -> Result<()> {
    let pull = Some(tracked.id.clone());
    let rollout = Rollout::new(
        new_id().into(),
        Trigger::Abandoned,
        repo.cursor.clone(),
        pull.clone(),
        tx.now,
    );
    let mut live = Vec::new();
    for project in tx.projects_started_by(&tracked.id).await? {
        if tx.live_pull(&repo.id, &project.key).await? == pull {
            live.push(project);
        }
    }
    if !live.is_empty() {
        tx.add_rollout(&repo.id, &rollout).await?;
    }
    for project in &live {
        tx.add_target(&repo.id, &rollout.id, NewTarget::of(project))
            .await?;
    }
    Ok(())
}
