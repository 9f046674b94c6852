//! Takes, hands out and frees locks. The caller goes on with `progress::advance`, which lets the waiters through.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::progress::Touched;
use super::publish::Publisher;
use crate::domain::lock::{Holder, Lock, LockKind, grant};
use crate::domain::project::Project;
use crate::domain::pull::TrackedPull;
use crate::domain::schedule::next_states;
use crate::domain::target::{Target, TargetState};
use crate::domain::{ProjectId, PullId};
use crate::store::new_id;

/// A lock that is not stored yet. With no project it is a freeze.
pub async fn new_lock(
    publisher: &mut Publisher<'_>,
    project: Option<&Project>,
    pull: Option<&TrackedPull>,
    kind: LockKind,
    login: &str,
) -> Result<Lock> {
    let project_id = match project {
        Some(project) => Some(publisher.tx.project_id(&publisher.repo.id, &project.key).await?),
        None => None,
    };
    let holder = Holder {
        kind,
        project: project.map(|project| project.name.clone()),
        pull: pull.map(|tracked| tracked.pull.number),
        login: login.to_owned(),
        reason: None,
        expires_at: None,
    };
    let pull = pull.map(|tracked| tracked.id.clone());
    Ok(Lock {
        id: new_id().into(),
        project: project_id,
        pull,
        is_held: !matches!(kind, LockKind::Planned | LockKind::Automatic),
        holder,
    })
}

/// Puts a pull in the queue for each project that it neither holds nor waits for. Returns the projects' ids.
pub async fn queue(
    publisher: &mut Publisher<'_>,
    pull: &TrackedPull,
    projects: &[&Project],
    kind: LockKind,
    login: &str,
) -> Result<Vec<ProjectId>> {
    let (known, mut ids) = (publisher.tx.locks(&publisher.repo.id).await?, Vec::new());
    for project in projects {
        let mut lock = new_lock(publisher, Some(project), Some(pull), kind, login).await?;
        ids.extend(lock.project.clone());
        match known.iter().find(|own| own.is_of(&pull.id) && own.project == lock.project) {
            Some(own) if own.holder.kind == LockKind::Automatic && kind == LockKind::Planned => {
                lock = Lock { id: own.id.clone(), is_held: own.is_held, ..lock };
            }
            Some(own) if own.is_held => continue,
            Some(own) => (lock.id, lock.holder.kind) = (own.id.clone(), own.holder.kind),
            None => {}
        }
        publisher.tx.save_lock(&publisher.repo.id, &lock).await?;
    }
    Ok(ids)
}

/// The pulls that plan a project say who has locked it.
pub async fn tell_others(publisher: &mut Publisher<'_>, lock: &Lock, touched: &mut Touched) -> Result<()> {
    if lock.is_shown() {
        touched.pulls.extend(publisher.tx.pulls_planning(&publisher.repo.id, lock.project.as_ref()).await?);
    }
    Ok(())
}

/// Frees those of a pull's locks that `is_done` picks.
pub async fn release_of(
    publisher: &mut Publisher<'_>,
    pull: &PullId,
    is_done: impl Fn(&Lock) -> bool,
    touched: &mut Touched,
) -> Result<()> {
    for lock in publisher.tx.locks(&publisher.repo.id).await?.iter().filter(|lock| lock.is_of(pull) && is_done(lock)) {
        release(publisher, lock, touched).await?;
    }
    Ok(())
}

/// A freeze leaves a lock on each project that something waited for, until a person confirms that backlog.
pub async fn release(publisher: &mut Publisher<'_>, lock: &Lock, touched: &mut Touched) -> Result<()> {
    publisher.tx.remove_lock(&lock.id).await?;
    touched.pulls.extend(lock.pull.clone());
    tell_others(publisher, lock, touched).await?;
    if !lock.is_freeze() {
        return Ok(());
    }
    let live = publisher.tx.live_targets(&publisher.repo.id).await?;
    let is_frozen = |target: &&Target| matches!(&target.state, TargetState::Locked(holder) if holder.project.is_none());
    let frozen: BTreeMap<_, _> =
        live.iter().filter(is_frozen).map(|target| (&target.project_id, &target.project)).collect();
    for project in frozen.into_values() {
        let backlog = new_lock(publisher, Some(project), None, LockKind::Backlog, &lock.holder.login).await?;
        publisher.tx.save_lock(&publisher.repo.id, &backlog).await?;
    }
    Ok(())
}

/// Frees the locks that have lost their purpose, and gives waiting pulls those that they can have now.
pub async fn hand_out(
    publisher: &mut Publisher<'_>,
    targets: &[Target],
    locks: &mut Vec<Lock>,
    touched: &mut Touched,
) -> Result<()> {
    let is_needless = |lock: &mut Lock| {
        let mut users = targets.iter().filter(|target| lock.covers(&target.project_id) && !target.is_over());
        match lock.holder.kind {
            LockKind::Automatic => !users.any(|target| target.applied_pull() == lock.pull.as_ref()),
            LockKind::Backlog => !users.any(|target| target.state.is_pending()),
            _ => false,
        }
    };
    for lock in locks.extract_if(.., is_needless).collect::<Vec<_>>() {
        release(publisher, &lock, touched).await?;
    }

    let waiting: BTreeSet<PullId> =
        locks.iter().filter(|lock| !lock.is_held).filter_map(|lock| lock.pull.clone()).collect();
    if waiting.is_empty() {
        return Ok(());
    }
    let is_merging = |(target, next): &(&Target, TargetState)| {
        target.cause.is_owed() && matches!(next, TargetState::Queued | TargetState::Running)
    };
    let busy: BTreeSet<&ProjectId> = targets
        .iter()
        .zip(next_states(targets, locks, &publisher.scope.config.stages))
        .filter(is_merging)
        .map(|(target, _)| &target.project_id)
        .collect();
    let before = locks.clone();
    let granted = grant(locks, |project| busy.contains(project));
    for (lock, _) in locks.iter().zip(&before).filter(|(now, before)| now != before) {
        publisher.tx.save_lock(&publisher.repo.id, lock).await?;
        tell_others(publisher, lock, touched).await?;
    }
    for pull in &granted {
        publisher.granted(pull, &before).await?;
    }
    touched.pulls.extend(waiting);
    Ok(())
}
