//! Follows the apply branch. Whatever woke it, it walks git history from the stored cursor, so merges are taken in the
//! order in which they landed, and none is missed.

mod record;

use std::time::Duration;

use anyhow::{Result, ensure};

pub use self::record::{Step, reviewed_plans};
use super::branch_rename::follow_rename;
use super::progress::{self, Touched};
use super::publish::Publisher;
use super::pulls;
use super::scope::Scope;
use crate::domain::commit::{Commit, CommitId};
use crate::domain::history::{commits_landed, steps};
use crate::domain::job::Job;
use crate::domain::pull::{Pull, Repo, TrackedPull};
use crate::git::Objects;
use crate::store::Priority;

/// About two minutes of retries. A fault that outlasts them opens an incident.
const QUIET_FAILURES: u32 = 7;

pub async fn reconcile(scope: Scope<'_>, failures: u32) -> Result<()> {
    let outcome = catch_up(scope, scope.follow().await?, failures).await;
    if outcome.is_ok() || failures >= QUIET_FAILURES {
        let (mut tx, repo) = scope.lock().await?;
        let error = outcome.as_ref().err().map(|error| scope.app.describe(error));
        Publisher { scope, tx: &mut tx, repo: &repo }.stall_incident(error).await?;
        tx.commit().await?;
    }
    outcome
}

async fn catch_up(scope: Scope<'_>, repo: Repo, failures: u32) -> Result<()> {
    let (branch, mirror) = (scope.read_apply_branch(&repo).await?, scope.mirror());
    let mut repo = follow_rename(scope, repo, &branch).await?;
    let tip = mirror.fetch_branch(&branch).await?;
    let rewritten = !mirror.objects.contains(&tip, &repo.cursor).await?;
    if rewritten && !scope.config.has_live_projects() {
        return skip_to(scope, branch, tip).await;
    }
    if (&branch, rewritten) != (&repo.apply_branch, repo.rewritten) {
        repo = set_branch(scope, branch, rewritten).await?;
    }
    if rewritten || tip == repo.cursor {
        return free_landed_pulls(scope, &repo, &mirror.objects).await;
    }

    let history = mirror.objects.history(&repo.cursor, &tip).await?;
    let (sighted, grace_left) = grace(scope, &repo, &history).await?;
    let owners = find_owners(scope, &repo, &history).await?;
    let mut recorded = 0;
    for step in steps(&owners, if grace_left.is_zero() { sighted } else { 0 }) {
        let pull = match step.pull {
            Some(number) => Some(pulls::track(scope, scope.forge.pull(scope.name, number).await?).await?),
            None => None,
        };
        repo = land(scope, &repo, &history[step.last], pull, failures).await?;
        recorded = step.last + 1;
    }

    if recorded < history.len() {
        let (mut tx, _) = scope.lock().await?;
        let is_new = sighted <= recorded;
        if is_new {
            tx.record_sighting(&repo.id, &tip).await?;
        }
        let wait = if is_new { scope.app.settings.direct_push_grace.0 } else { grace_left };
        tx.schedule(&Job::Reconcile { repo: repo.name }, wait, Priority::Normal).await?;
        tx.commit().await?;
    }
    Ok(())
}

/// Where nothing is applied, a rewrite can take nothing backwards.
async fn skip_to(scope: Scope<'_>, apply_branch: String, cursor: CommitId) -> Result<()> {
    let (mut tx, repo) = scope.lock().await?;
    tx.save_repo(&Repo { apply_branch, cursor, ..repo }).await?;
    tx.commit().await
}

async fn set_branch(scope: Scope<'_>, apply_branch: String, rewritten: bool) -> Result<Repo> {
    let (mut tx, repo) = scope.lock().await?;
    let repo = Repo { apply_branch, rewritten, ..repo };
    tx.save_repo(&repo).await?;
    let mut publisher = Publisher { scope, tx: &mut tx, repo: &repo };
    publisher.rewrite_incident().await?;
    progress::advance(&mut publisher, Touched::default()).await?;
    tx.commit().await?;
    Ok(repo)
}

/// How many commits of `history` have been seen before, and how much of their grace period is left.
async fn grace(scope: Scope<'_>, repo: &Repo, history: &[Commit]) -> Result<(usize, Duration)> {
    let mut tx = scope.read().await?;
    let Some(sighting) = tx.sighting(&repo.id).await? else { return Ok((0, Duration::ZERO)) };
    let sighted = history.iter().position(|commit| commit.id == sighting.tip).map_or(0, |index| index + 1);
    let passed = Duration::from_millis((tx.now - sighting.at).try_into().unwrap_or(0));
    Ok((sighted, scope.app.settings.direct_push_grace.0.saturating_sub(passed)))
}

/// The pull that landed each commit, if any.
async fn find_owners(scope: Scope<'_>, repo: &Repo, history: &[Commit]) -> Result<Vec<Option<u64>>> {
    let mut owners = Vec::with_capacity(history.len());
    let mut unowned_from = 0;
    for (index, commit) in history.iter().enumerate() {
        let owner = pull_landed_at(scope, repo, commit).await?;
        owners.push(owner);
        let Some(number) = owner else { continue };
        // A forge names only the last commit of a rebase or fast-forward. The others are just before it, with no owner.
        if index > unowned_from {
            let landed =
                commits_landed(&history[unowned_from..=index], scope.forge.pull_commits(scope.name, number).await?);
            owners[index + 1 - landed..].fill(owner);
        }
        unowned_from = index + 1;
    }
    Ok(owners)
}

/// A pull whose commits were all part of another's is marked as merged at the same commit. Git says which was meant.
async fn pull_landed_at(scope: Scope<'_>, repo: &Repo, commit: &Commit) -> Result<Option<u64>> {
    let has_landed = |pull: &&Pull| pull.landed_at(&repo.apply_branch) == Some(&commit.id);
    let is_meant = |pull: &&Pull| commit.merged.as_ref().is_none_or(|merged| *merged == pull.head);
    let known = scope.read().await?.pulls_merged_at(&repo.id, &commit.id).await?;
    let mut pulls: Vec<Pull> = known.into_iter().map(|tracked| tracked.pull).collect();
    if !pulls.iter().filter(has_landed).any(|pull| is_meant(&pull)) {
        pulls.extend(scope.forge.merged_pulls_of(scope.name, &commit.id).await?);
    }
    // A squash that is then merged has a parent that is no pull's head.
    let mut landed = pulls.iter().filter(has_landed);
    Ok(landed.clone().find(is_meant).or(landed.next()).map(|pull| pull.number))
}

/// Writes a landing and its targets in the transaction that moves the cursor past it.
async fn land(
    scope: Scope<'_>,
    repo: &Repo,
    commit: &Commit,
    pull: Option<TrackedPull>,
    failures: u32,
) -> Result<Repo> {
    let number = pull.as_ref().map(|tracked| tracked.pull.number);
    let step = Step::of_commit(scope, repo, commit, pull, failures).await?;
    let (mut tx, locked) = scope.lock().await?;
    ensure!(locked.cursor == repo.cursor, "another server has moved the cursor");
    let repo = Repo { cursor: commit.id.clone(), ..locked };
    let mut publisher = Publisher { scope, tx: &mut tx, repo: &repo };
    let touched = step.record(&mut publisher).await?;
    progress::advance(&mut publisher, touched).await?;
    tx.commit().await?;
    tracing::info!(commit = commit.id.short(), pull = number, "landed");
    Ok(repo)
}

/// A landing frees its pull's locks. This is for a merge that the forge owned up to only after its grace period.
async fn free_landed_pulls(scope: Scope<'_>, repo: &Repo, objects: &Objects) -> Result<()> {
    let merged = scope.read().await?.ended_pulls_with_locks(&repo.id).await?;
    for TrackedPull { id, pull, .. } in merged {
        let Some(commit) = pull.landed_at(&repo.apply_branch) else { continue };
        if objects.contains(&repo.cursor, commit).await? {
            let (mut tx, repo) = scope.lock().await?;
            let (mut publisher, mut touched) = (Publisher { scope, tx: &mut tx, repo: &repo }, Touched::default());
            record::release_pull(&mut publisher, &id, &mut touched).await?;
            progress::advance(&mut publisher, touched).await?;
            tx.commit().await?;
        }
    }
    Ok(())
}
