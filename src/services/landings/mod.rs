//! Follows the apply branch. Whatever woke it, it walks git history from the stored cursor, so
//! merges are taken in the order in which they landed, and none is missed.

mod record;

use std::time::Duration;

use anyhow::{Result, ensure};

pub use self::record::Landing;
use super::pulls;
use super::pulls::branch_rename::follow_rename;
use super::repos::recovery;
use crate::app::repo_context::RepoContext;
use crate::domain::commit::{Commit, CommitId};
use crate::domain::commit_status::StatusState;
use crate::domain::pull::{Pull, Repo, TrackedPull};
use crate::domain::queue::job::Job;
use crate::domain::rollout::history::{commits_landed, steps};
use crate::domain::rollout::recovery::{Recovered, split_at_statuses};
use crate::git::Objects;
use crate::store::Priority;

/// How often a failed read of the branch is tried again, which takes about two minutes. A fault
/// that outlasts that opens an incident.
const MAX_RETRIES: u32 = 7;
/// After a loss of data, about this many commits are taken at a time, so that a rate limit wastes
/// few calls.
const RECOVERED_AT_ONCE: usize = 200;

pub async fn reconcile(ctx: RepoContext<'_>, failures: u32) -> Result<()> {
    let outcome = catch_up(ctx, ctx.repo().await?, failures).await;
    if outcome.is_ok() || failures >= MAX_RETRIES {
        let (mut tx, repo) = ctx.lock().await?;
        if ctx.app.settings.lists_projects() && !tx.has_current_project_list(&repo).await? {
            let job = Job::ListProjects { repo: repo.name };
            tx.schedule(&job, Duration::ZERO, Priority::Low).await?;
        }
        let error = outcome.as_ref().err().map(|error| ctx.app.describe(error));
        tx.update_stall_incident(error).await?;
        tx.commit().await?;
    }
    outcome
}

/// Records the landings between the cursor and the tip, and comes back for those that are not ready.
async fn catch_up(ctx: RepoContext<'_>, repo: Repo, failures: u32) -> Result<()> {
    let branch = ctx.read_apply_branch(&repo).await?;
    let mirror = ctx.mirror();
    follow_rename(ctx, repo, &branch).await?;
    recovery::check_once(ctx).await?;
    let mut repo = ctx.repo().await?;
    let tip = mirror.fetch_branch(&branch).await?;
    let rewritten = !mirror.objects.contains(&tip, repo.latest_known()).await?;
    if rewritten && !ctx.config.has_live_projects() {
        return skip_to(ctx, branch, tip).await;
    }
    if (&branch, rewritten) != (&repo.apply_branch, repo.rewritten) {
        repo = set_branch(ctx, branch, rewritten).await?;
    }
    if rewritten || tip == repo.cursor {
        let known = repo.latest_known().clone();
        let repo = recovery::check(ctx, repo, &known, &[]).await?;
        return free_landed_pulls(ctx, &repo, &mirror.objects).await;
    }

    let mut history = mirror.objects.history(&repo.cursor, &tip).await?;
    repo = recovery::check(ctx, repo, &tip, &history).await?;
    let to_recover = repo.to_recover(&history);
    let statuses = landing_statuses(ctx, &history[..to_recover]).await?;
    if statuses.len() < to_recover {
        history.truncate(statuses.len());
        ctx.app
            .store
            .enqueue(&Job::Reconcile {
                repo: repo.name.clone(),
            })
            .await?;
    }
    let (sighted, grace_left) = grace(ctx, &repo, &history).await?;
    let owners = find_owners(ctx, &repo, &history).await?;
    let mut recorded = 0;
    let landed_before = statuses
        .iter()
        .rposition(Option::is_some)
        .map_or(0, |at| at + 1);
    // Up to here, a commit that no pull has claimed is taken for a direct push.
    let ripe = landed_before.max(if grace_left.is_zero() { sighted } else { 0 });
    // The steps of one stack are recorded together, so that none starts to be applied before the
    // last is known.
    let mut batch: Vec<(Repo, Landing)> = Vec::new();
    let mut last_pull: Option<Pull> = None;
    let mut taken = 0;
    for step in split_at_statuses(steps(&owners, ripe), &statuses) {
        let recovered =
            (taken < to_recover).then(|| Recovered::of(statuses.get(step.last).copied().flatten()));
        let tracked = track(ctx, &repo, step.pull, recovered).await?;
        let pull = tracked.as_ref().map(|tracked| tracked.pull.clone());
        let continues_stack = match (&pull, &last_pull) {
            (Some(pull), Some(last)) => pull.shares_stack_with(last),
            _ => false,
        };
        if !continues_stack {
            repo = land(ctx, repo, std::mem::take(&mut batch)).await?;
            recorded = taken;
        }

        let before = batch.last().map_or(&repo, |(next, _)| next);
        let commit = &history[step.last];
        let landing = match recovered {
            Some(Recovered::Settled) => Landing::settled(ctx, before, commit, tracked).await?,
            _ => Landing::of_commit(ctx, before, commit, tracked, failures)
                .await?
                .recovered_as(recovered),
        };
        let next = Repo {
            cursor: commit.id.clone(),
            recovering_to: before
                .recovering_to
                .clone()
                .filter(|_| step.last + 1 < to_recover),
            ..before.clone()
        };
        batch.push((next, landing));
        taken = step.last + 1;
        last_pull = pull;

        // While a later commit has no pull yet, it may turn out to be one more of the stack.
        let may_go_on =
            last_pull.as_ref().is_some_and(|pull| pull.stack.is_some()) && taken < history.len();
        if !may_go_on {
            repo = land(ctx, repo, std::mem::take(&mut batch)).await?;
            recorded = taken;
        }
    }

    if recorded < history.len() {
        let (mut tx, _) = ctx.lock().await?;
        let is_new = sighted <= taken;
        if is_new {
            tx.record_first_seen(&repo.id, &tip).await?;
        }
        let wait = if is_new {
            ctx.app.settings.direct_push_grace.0
        } else {
            grace_left
        };
        tx.schedule(&Job::Reconcile { repo: repo.name }, wait, Priority::Normal)
            .await?;
        tx.commit().await?;
    }
    Ok(())
}

/// Moves the cursor without recording any landing. Where nothing is applied, a rewrite can take
/// nothing backwards.
async fn skip_to(ctx: RepoContext<'_>, apply_branch: String, cursor: CommitId) -> Result<()> {
    let (mut tx, repo) = ctx.lock().await?;
    tx.save_repo(&Repo {
        apply_branch,
        cursor,
        recovering_to: None,
        ..repo
    })
    .await?;
    tx.commit().await
}

async fn set_branch(ctx: RepoContext<'_>, apply_branch: String, rewritten: bool) -> Result<Repo> {
    let (mut tx, repo) = ctx.lock().await?;
    let repo = Repo {
        apply_branch,
        rewritten,
        ..repo
    };
    tx.save_repo(&repo).await?;
    tx.update_rewrite_incident().await?;
    tx.commit().await?;
    Ok(repo)
}

/// Returns how many commits of `history` have been seen before, and how much of their grace period
/// is left.
async fn grace(ctx: RepoContext<'_>, repo: &Repo, history: &[Commit]) -> Result<(usize, Duration)> {
    let mut tx = ctx.read().await?;
    let Some(first_seen) = tx.first_seen(&repo.id).await? else {
        return Ok((0, Duration::ZERO));
    };
    let sighted = history
        .iter()
        .position(|commit| commit.id == first_seen.tip)
        .map_or(0, |index| index + 1);
    let passed = Duration::from_millis((tx.now - first_seen.at).try_into().unwrap_or(0));
    Ok((
        sighted,
        ctx.app.settings.direct_push_grace.0.saturating_sub(passed),
    ))
}

/// Returns the pull that landed each commit, if any.
async fn find_owners(
    ctx: RepoContext<'_>,
    repo: &Repo,
    history: &[Commit],
) -> Result<Vec<Option<u64>>> {
    let mut owners = Vec::with_capacity(history.len());
    let mut unowned_from = 0;
    for (index, commit) in history.iter().enumerate() {
        let owner = pull_landed_at(ctx, repo, commit).await?;
        owners.push(owner);
        let Some(number) = owner else { continue };
        // A forge names only the last commit of a rebase or fast-forward. The others are just
        // before it, with no owner.
        if index > unowned_from {
            let landed = commits_landed(
                &history[unowned_from..=index],
                ctx.forge.pull_commits(ctx.name, number).await?,
            );
            owners[index + 1 - landed..].fill(owner);
        }
        unowned_from = index + 1;
    }
    Ok(owners)
}

/// Returns the pull that landed at a commit. A pull whose commits were all part of another's is
/// marked as merged at the same commit. Git says which was meant.
async fn pull_landed_at(ctx: RepoContext<'_>, repo: &Repo, commit: &Commit) -> Result<Option<u64>> {
    let has_landed = |pull: &&Pull| pull.landed_at(&repo.apply_branch) == Some(&commit.id);
    let is_meant = |pull: &&Pull| {
        commit
            .merged
            .as_ref()
            .is_none_or(|merged| *merged == pull.head)
    };
    let stored = async || {
        let known = ctx
            .read()
            .await?
            .pulls_merged_at(&repo.id, &commit.id)
            .await?;
        anyhow::Ok(known.into_iter().map(|tracked| tracked.pull))
    };
    let mut pulls: Vec<Pull> = stored().await?.collect();
    if !pulls.iter().filter(has_landed).any(|pull| is_meant(&pull)) {
        pulls.extend(ctx.forge.merged_pulls_of(ctx.name, &commit.id).await?);
    }
    if let Some(stack) = pulls
        .iter()
        .filter(has_landed)
        .find_map(|pull| pull.stack.clone())
    {
        track_stack(ctx, repo, stack.number).await?;
        pulls.extend(stored().await?);
    }
    // A squash that is then merged has a parent that is no pull's head.
    let mut landed = pulls.iter().filter(has_landed);
    Ok(landed
        .clone()
        .find(is_meant)
        .or(landed.next())
        .map(|pull| pull.number))
}

/// Stores a stack's merged pulls, as GitHub finds only the one at the bottom by its commit.
async fn track_stack(ctx: RepoContext<'_>, repo: &Repo, stack: u64) -> Result<()> {
    for number in ctx.forge.merged_in_stack(ctx.name, stack).await? {
        let stored = ctx.read().await?.pull_numbered(&repo.id, number).await?;
        if stored.is_none_or(|stored| stored.pull.merge().is_none()) {
            pulls::track(ctx, ctx.forge.pull(ctx.name, number).await?).await?;
        }
    }
    Ok(())
}

/// Writes landings and their targets in the transaction that moves the cursor past them. Each comes
/// with the repository as it is after that landing.
async fn land(ctx: RepoContext<'_>, repo: Repo, steps: Vec<(Repo, Landing)>) -> Result<Repo> {
    if steps.is_empty() {
        return Ok(repo);
    }
    let (mut tx, mut locked) = ctx.lock().await?;
    ensure!(
        locked.is_as_far_as(&repo),
        "another server has moved the cursor"
    );
    let mut landings = Vec::new();
    let mut landed = Vec::new();
    for (next, step) in steps {
        locked = Repo {
            cursor: next.cursor,
            recovering_to: next.recovering_to,
            ..locked
        };
        landed.push((locked.cursor.clone(), step.pull_number()));
        landings.push(step.record(ctx, &mut tx, &locked, &landings).await?);
    }
    tx.commit().await?;
    for (commit, pull) in landed {
        tracing::info!(commit = commit.short(), pull, "landed");
    }
    Ok(locked)
}

/// Reads the apply statuses of the first commits of `history`, up to the end of a landing.
async fn landing_statuses(
    ctx: RepoContext<'_>,
    history: &[Commit],
) -> Result<Vec<Option<StatusState>>> {
    let mut statuses = Vec::new();
    for commit in history {
        statuses.push(recovery::landing_status(ctx, &commit.id).await?);
        if statuses.len() >= RECOVERED_AT_ONCE && statuses.last().is_some_and(Option::is_some) {
            break;
        }
    }
    Ok(statuses)
}

/// Tracks the pull of a landing. That of a settled landing is skipped, as nothing is left to say on
/// it, unless the database has it open.
async fn track(
    ctx: RepoContext<'_>,
    repo: &Repo,
    number: Option<u64>,
    recovered: Option<Recovered>,
) -> Result<Option<TrackedPull>> {
    let Some(number) = number else {
        return Ok(None);
    };
    if recovered == Some(Recovered::Settled)
        && ctx
            .read()
            .await?
            .pull_numbered(&repo.id, number)
            .await?
            .is_none()
    {
        return Ok(None);
    }
    pulls::track(ctx, ctx.forge.pull(ctx.name, number).await?)
        .await
        .map(Some)
}

/// Frees the locks of pulls whose merge the forge reported only after its grace period. Other
/// landings free their pull's locks themselves.
async fn free_landed_pulls(ctx: RepoContext<'_>, repo: &Repo, objects: &Objects) -> Result<()> {
    let merged = ctx.read().await?.ended_pulls_with_locks(&repo.id).await?;
    for TrackedPull { id, pull, .. } in merged {
        let Some(commit) = pull.landed_at(&repo.apply_branch) else {
            continue;
        };
        if objects.contains(&repo.cursor, commit).await? {
            let (mut tx, _) = ctx.lock().await?;
            tx.release_landed_pull(&id).await?;
            tx.commit().await?;
        }
    }
    Ok(())
}
