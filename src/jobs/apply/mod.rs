//! The one way in which anything is applied: take the lease, plan afresh, compare with the reviewed
//! plan, record the attempt, and only then start the engine on that fresh plan.

mod attempt;
mod code;
mod decision;
mod look_ahead;
mod monitor;
mod on_runner;
mod prepare;
mod removal;
mod siblings;

use anyhow::{Context, Result, ensure};

pub use self::monitor::{drain, keep_monitoring};
pub use self::on_runner::keep_monitoring_runners;
use self::prepare::Prepared;
use crate::app::repo_context::RepoContext;
use crate::domain::commit::CommitId;
use crate::domain::rollout::gate::Authority;
use crate::domain::rollout::target::{Failure, FailureKind, Intent, Stop, Target, TargetState};
use crate::domain::{RolloutId, TargetId};
use crate::runner::watching;
use crate::services::repos::recovery;
use crate::store::{Attempt, Lease};
use crate::transaction::RepoTx;

/// A fault before the engine starts becomes a failure once it has outlasted this many retries.
const MAX_RETRIES: u32 = 4;

struct Applying<'a> {
    ctx: RepoContext<'a>,
    target: Target,
    lease: Lease,
    /// The merge is that of a no-op, whose state is to catch up even where merges apply nothing.
    is_no_op: bool,
}

pub async fn apply(ctx: RepoContext<'_>, id: &TargetId, failures: u32) -> Result<()> {
    // An engine that is running is followed even while the forge is down.
    if ctx.read().await?.unfinished_attempt(id).await?.is_none() {
        recovery::check_once(ctx).await?;
    }
    let (mut tx, repo) = ctx.lock().await?;
    let target = tx.target(id).await?;
    if target.state != TargetState::Running {
        return Ok(());
    }
    let pull = match &target.pull {
        Some(pull) => Some(tx.pull(pull).await?.pull),
        None => None,
    };
    tracing::Span::current()
        .record("pull", pull.as_ref().map(|pull| pull.number))
        .record("run", &target.rollout.0);
    if let Some(attempt) = tx.unfinished_attempt(id).await? {
        drop(tx);
        return follow(ctx, &target, &attempt).await;
    }
    let lease = tx
        .take_lease(&target.project_id, id)
        .await?
        .context("another apply holds the project's lease")?;
    let commit = tx.rollout(&target.rollout).await?.commit;
    let is_no_op = match (&target.pull, pull) {
        (Some(id), Some(pull)) if target.expected_clean => {
            let no_op = tx.no_op(id).await?;
            no_op.is_some_and(|no_op| no_op.stands_behind(&pull.head))
        }
        _ => false,
    };
    tx.commit().await?;

    let applying = Applying {
        ctx,
        target,
        lease,
        is_no_op,
    };
    let cancel = ctx.app.stopping.child_token();
    let mut slot = None;
    let work = applying.prepare(&repo, &commit, &cancel, &mut slot);
    let prepared = watching(work, || async {
        applying.stop().await.map(|_| cancel.cancel())
    })
    .await;
    let state = match (prepared, applying.stop().await) {
        (_, Some(stop)) => applying.target.stopped(stop),
        (Ok(Prepared::Fresh(fresh)), _) => return applying.decide_and_start(*fresh).await,
        (Ok(Prepared::Ended(state)), _) => state,
        (Err(error), _) if failures < MAX_RETRIES || cancel.is_cancelled() => return Err(error),
        (Err(error), _) => failed(FailureKind::Plan, ctx.app.describe(&error)),
    };
    applying.end(ctx.lock().await?.0, &state, &commit).await
}

/// Follows an attempt to its end, wherever it runs.
async fn follow(ctx: RepoContext<'_>, target: &Target, attempt: &Attempt) -> Result<()> {
    match attempt.task() {
        Some(task) => on_runner::monitor(ctx, attempt, &task).await,
        None => monitor::monitor(ctx, target, attempt).await,
    }
}

/// Runs the scheduler and writes the messages that a long rollout has put off.
pub async fn report_progress(ctx: RepoContext<'_>, rollout: &RolloutId) -> Result<()> {
    let (mut tx, _) = ctx.lock().await?;
    tx.refresh_rollout(rollout);
    tx.commit().await
}

impl Applying<'_> {
    /// Returns why the target is to stop, if someone has left word. The last check is made under
    /// the repository's lock.
    async fn stop(&self) -> Option<Stop> {
        let mut tx = self.ctx.read().await.ok()?;
        let target = tx.target(&self.target.id).await.ok()?;
        target.stop
    }

    fn authority(&self) -> Authority {
        match self.target.intent() {
            _ if !self.ctx.config.is_live(&self.target.project.key) => Authority::Look,
            _ if self.target.only_plans() => Authority::Look,
            None if self.target.is_in_doubt => Authority::InDoubt,
            None if !self.ctx.config.apply_on_merge && !self.is_no_op => Authority::None,
            Some(Intent::Plan) => Authority::Look,
            Some(Intent::Confirm) => Authority::Confirmation,
            Some(Intent::Apply) if self.target.is_refresh() => Authority::Refresh,
            Some(Intent::Apply) | None => Authority::Review,
        }
    }

    /// Returns whether the plan may be applied at all. Only then does it get `apply_env` and the
    /// state lock.
    fn may_apply(&self) -> bool {
        self.authority().may_apply()
    }

    async fn end(&self, mut tx: RepoTx<'_>, state: &TargetState, commit: &CommitId) -> Result<()> {
        ensure!(
            tx.release_lease(&self.lease).await?,
            "another worker has taken over the lease"
        );
        conclude(self.ctx, tx, &self.target, state, commit).await
    }
}

fn failed(kind: FailureKind, error: String) -> TargetState {
    TargetState::Failed(Failure::new(kind, error))
}

/// Commits how a target has ended, and logs it.
async fn conclude(
    ctx: RepoContext<'_>,
    mut tx: RepoTx<'_>,
    target: &Target,
    state: &TargetState,
    commit: &CommitId,
) -> Result<()> {
    tx.finish_target(target, state, commit).await?;
    tx.commit().await?;
    let project = &target.project.name;
    let commit = commit.short();
    match state {
        TargetState::Failed(Failure { stage, error, .. }) => {
            let error = error.lines().find(|line| !line.trim().is_empty());
            tracing::warn!(project, commit, ?stage, error, "{}", state.word());
        }
        TargetState::Unknown { .. } => tracing::warn!(project, commit, "{}", state.word()),
        _ => tracing::info!(project, commit, "{}", state.word()),
    }
    ctx.discard_held_plans().await
}
