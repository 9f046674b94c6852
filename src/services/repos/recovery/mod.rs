//! Notices that the database has lost something, and goes on from what the forge has on record.
//!
//! A backup that is put back looks like a database whose server has been down. What gives it away
//! is a status of Planwire's that it never wrote, or a later time in `data_dir` than its own.

mod first_start;
pub mod witness;

use anyhow::Result;

pub use self::first_start::earlier_work;
use crate::app::repo_context::RepoContext;
use crate::domain::RolloutId;
use crate::domain::commit::{Commit, CommitId};
use crate::domain::commit_status::StatusState;
use crate::domain::outbox::lane::Lane;
use crate::domain::pull::Repo;
use crate::domain::queue::job::Job;
use crate::domain::remote::RemoteError;
use crate::domain::rollout::recovery::Recovered;
use crate::domain::rollout::target::{Stop, Target, TargetState};
use crate::domain::rollout::{Rollout, Trigger};
use crate::store::{ReadTx, Tx};
use crate::transaction::RepoTx;

/// Checks for lost data, once in this process. It has to pass before anything is applied in the
/// repository, or the status of a landing is overwritten.
pub async fn check_once(ctx: RepoContext<'_>) -> Result<()> {
    let check = async || {
        let repo = ctx.repo().await?;
        let mirror = ctx.mirror();
        let mut tip = mirror
            .fetch_branch(&ctx.read_apply_branch(&repo).await?)
            .await?;
        if !mirror.objects.contains(&tip, repo.latest_known()).await? {
            tip = repo.latest_known().clone();
        }
        if has_lost_progress(ctx, &repo).await? {
            return recover(ctx, &repo, &tip).await.map(drop);
        }
        let history = mirror.objects.history(&repo.cursor, &tip).await?;
        check(ctx, repo, &tip, &history).await.map(drop)
    };
    ctx.app
        .per_repo(ctx.name)
        .checked
        .get_or_try_init(check)
        .await
        .copied()
}

/// Checks for lost data, and recovers from it. `history` leads from the cursor to `tip`. Returns
/// the repository as it is afterwards.
pub async fn check(
    ctx: RepoContext<'_>,
    repo: Repo,
    tip: &CommitId,
    history: &[Commit],
) -> Result<Repo> {
    let new = &history[repo.to_recover(history)..];
    let is_restored =
        witness::is_ahead(ctx, &repo).await? || has_lost_landings(ctx, &repo, new).await?;
    if is_restored {
        recover(ctx, &repo, tip).await
    } else {
        Ok(repo)
    }
}

/// Returns what Planwire last told the forge of the landing at a commit.
pub async fn landing_status(
    ctx: RepoContext<'_>,
    commit: &CommitId,
) -> Result<Option<StatusState>> {
    let config = ctx.config;
    let names = ctx.config.status_names();
    let status = own_status(ctx, commit, &names.apply).await?;
    // Here the head of a pull gets a status of that name too, and a fast-forward puts it on the
    // branch.
    let may_be_of_head = status.is_some() && config.apply_before_merge && !config.apply_on_merge;
    let is_of_head = may_be_of_head && own_status(ctx, commit, &names.plan).await?.is_some();
    Ok(status.filter(|_| !is_of_head))
}

/// Reads a status that Planwire has set. A token that may not read statuses has set none.
async fn own_status(
    ctx: RepoContext<'_>,
    commit: &CommitId,
    context: &str,
) -> Result<Option<StatusState>> {
    match ctx.forge.own_status(ctx.name, commit, context).await {
        Err(RemoteError::NotFound(_) | RemoteError::Denied(_)) => Ok(None),
        status => Ok(status?),
    }
}

/// Returns whether the forge has a status on a commit that the database takes for new.
async fn has_lost_landings(ctx: RepoContext<'_>, repo: &Repo, new: &[Commit]) -> Result<bool> {
    let context = ctx.config.status_names().apply;
    for commit in new.iter().filter(|_| ctx.config.has_live_projects()) {
        // In this order, as another server may be recording it just now.
        if landing_status(ctx, &commit.id).await?.is_some()
            && !ctx
                .read()
                .await?
                .has_message(&Lane::status(&repo.id, &commit.id, &context).name)
                .await?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Returns whether the forge has heard more of a landing that the database takes for unfinished.
async fn has_lost_progress(ctx: RepoContext<'_>, repo: &Repo) -> Result<bool> {
    for landing in live_landings(&mut ctx.read().await?, repo).await? {
        let key = Lane::status(&repo.id, &landing.commit, &ctx.config.status_names().apply).name;
        let recorded = async || ctx.read().await?.recorded_status(&key).await;
        let before = recorded().await?;
        let on_forge = landing_status(ctx, &landing.commit).await?;
        if before
            .zip(on_forge)
            .is_some_and(|(before, on_forge)| before.is_behind(on_forge))
            && recorded().await? == before
        {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn live_landings(tx: &mut ReadTx, repo: &Repo) -> Result<Vec<Rollout>> {
    Ok(tx
        .live_rollouts(&repo.id)
        .await?
        .into_iter()
        .filter(|rollout| rollout.cause == Trigger::Landing)
        .collect())
}

/// Records a loss of data. From here on no project runs a commit before `tip`, and no landing up to
/// it is applied on its own authority.
async fn recover(ctx: RepoContext<'_>, seen: &Repo, tip: &CommitId) -> Result<Repo> {
    let mut settled = Vec::<RolloutId>::new();
    let mut tx = ctx.read().await?;
    let changed_at = tx.changed_at(&seen.id).await?;
    let landings = live_landings(&mut tx, seen).await?;
    drop(tx);
    for landing in landings {
        let status = landing_status(ctx, &landing.commit).await?;
        settled.extend((Recovered::of(status) == Recovered::Settled).then_some(landing.id));
    }

    let (mut tx, repo) = ctx.lock().await?;
    anyhow::ensure!(
        repo.is_as_far_as(seen) && tx.changed_at(&repo.id).await? == changed_at,
        "another worker has moved on meanwhile"
    );
    let repo = Repo {
        recovering_to: Some(tip.clone()).filter(|tip| *tip != repo.cursor),
        ..repo
    };
    tx.save_repo(&repo).await?;
    tx.restart_projects_at(&repo.id, tip).await?;
    witness::catch_up(ctx, &mut tx, &repo).await?;

    for rollout in tx.live_rollouts(&repo.id).await? {
        let recovered = if settled.contains(&rollout.id) {
            Recovered::Settled
        } else {
            Recovered::InDoubt
        };
        let recovered = (rollout.cause == Trigger::Landing).then_some(recovered);
        let rollout = Rollout {
            recovered,
            resolved: recovered == Some(Recovered::Settled),
            ..rollout
        };
        tx.save_rollout(&rollout).await?;
        for target in tx
            .targets(&rollout.id)
            .await?
            .iter()
            .filter(|target| !target.is_over())
        {
            recover_target(&mut tx, &rollout, target).await?;
        }
    }
    let stale = tx.mark_all_stale(&repo.id).await?;
    for pull in &stale {
        tx.invalidate_plans_of(pull, None).await?;
    }
    tx.plan_again(stale).await?;
    announce(&mut tx, &repo).await?;
    tx.commit().await.map(|()| repo)
}

/// Deals with a target that was unfinished at the loss. One whose engine was running is left to be
/// followed, unless the forge has heard of its success.
async fn recover_target(tx: &mut Tx, rollout: &Rollout, target: &Target) -> Result<()> {
    let attempt = tx.unfinished_attempt(&target.id).await?;
    let is_to_come = target.state.is_under_way() && attempt.is_none();
    match rollout.recovered {
        Some(Recovered::Settled) => {
            let state = TargetState::Superseded {
                by: rollout.commit.clone(),
                orphaned: false,
            };
            if let Some(attempt) = attempt {
                tx.finish_attempt(&attempt.id, &state).await?;
            }
            tx.set_target_state(&target.id, &state).await?;
        }
        Some(Recovered::InDoubt) if is_to_come => {
            tx.requeue_target(&target.id, None, target.reviewed_plan.as_ref())
                .await?
        }
        None if is_to_come && target.order.is_some() => {
            tx.set_target_state(&target.id, &target.stopped(Stop::Restored))
                .await?
        }
        _ => return Ok(()),
    }
    tx.release_lease_of(target).await
}

pub async fn announce(tx: &mut RepoTx<'_>, repo: &Repo) -> Result<()> {
    tracing::warn!(
        "the database lacks some of what has happened; locks and freezes may have been lost"
    );
    tx.enqueue(&Job::Reconcile {
        repo: repo.name.clone(),
    })
    .await?;
    tx.notify().data_lost().await
}
