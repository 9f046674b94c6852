//! `lock` and `unlock`.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::act::Done;
use super::branch;
use super::call::{Call, keys};
use crate::domain::job::Job;
use crate::domain::later;
use crate::domain::lock::{Holder, Lock, LockKind};
use crate::domain::plan::Class;
use crate::domain::project::Project;
use crate::domain::pull::TrackedPull;
use crate::domain::refusal::Refusal;
use crate::domain::rights::Privilege;
use crate::domain::run::RunState;
use crate::render::view::{self, NoticeKind};
use crate::store::ReadTx;
use crate::workflows::clearance;

/// On an open pull the locks are the pull's, so its own apply and merge go through. Elsewhere they are the person's.
pub async fn lock<'a>(call: &Call<'a>, reason: Option<String>, duration: Option<Duration>) -> Result<Done<'a>> {
    let pull = call.open_pull();
    let live =
        |projects: Vec<Project>| call.only_live(projects, |it| it).map(|live| live.into_iter().map(Some).collect());
    let projects: Vec<Option<Project>> = match pull {
        _ if !call.scope.config.has_live_projects() => bail!(Refusal::Shadow { projects: Vec::new() }),
        _ if means_freeze(call) => vec![None],
        Some(tracked) => live(projects_to_lock(call, tracked).await?)?,
        None => live(branch::chosen_projects(call).await?)?,
    };
    ensure!(!projects.is_empty(), Refusal::NoProjects);

    let mut act = call.begin().await?;
    let (known, mut taken) = (act.tx.locks(&act.repo.id).await?, Vec::new());
    for project in &projects {
        let mut lock = act.tx.new_lock(project.as_ref(), pull, LockKind::Asked, &call.actor.login).await?;
        let expires_at = duration.map(|duration| later(act.tx.now, duration));
        lock.holder = Holder { reason: reason.clone(), expires_at, ..lock.holder };
        for other in known.iter().filter(|other| other.project == lock.project) {
            if other.pull == lock.pull && (other.pull.is_some() || other.holder.is_person(&call.actor.login)) {
                lock.id = other.id.clone();
                if other.holder.kind == LockKind::Applied {
                    lock.holder = Holder { kind: LockKind::Applied, expires_at: None, ..lock.holder };
                }
            } else if other.rivals(&lock) || other.is_freeze() {
                bail!(Refusal::Locked { holder: other.holder.clone() });
            }
        }
        act.tx.take_lock(&lock).await?;
        taken.push(lock);
    }
    let live = act.tx.live_targets(&act.repo.id).await?;
    let running = live.iter().filter(|target| target.is_applying());
    let running = running.filter(|target| taken.iter().any(|lock| lock.covers(&target.project_id)));
    let still_applying = running.map(|target| target.project.name.clone()).collect();
    let locks = view::Lock::grouped(taken.iter().map(|lock| &lock.holder));
    act.tx.enqueue(&Job::Sweep { repo: act.repo.name.clone() }).await?;
    Ok(act.finish(NoticeKind::Locked { locks, still_applying }))
}

/// Without `--force` it frees what is the asker's. With it, what is in their way.
pub async fn unlock<'a>(call: &Call<'a>, force: bool) -> Result<Done<'a>> {
    let (own, others) = locks_in_question(call).await?;
    let is_forced = force && !others.is_empty();
    // Someone who is only in the queue means the lock that is in their way. `cancel` is for leaving the queue.
    let is_only_waiting = own.iter().all(|(lock, _)| !lock.is_held) && !others.is_empty();
    let (chosen, left) = match is_forced {
        true => (others, Vec::new()),
        false => (if is_only_waiting { Vec::new() } else { own }, others),
    };
    if chosen.is_empty() {
        bail!(match left.into_iter().next() {
            Some((lock, _)) => Refusal::NotYours { holder: lock.holder },
            None if means_freeze(call) => Refusal::NotFrozen,
            None => Refusal::NotLocked,
        });
    }
    let projects: Vec<&Project> = chosen.iter().filter_map(|(_, project)| project.as_ref()).collect();
    if is_forced {
        let keys = Some(keys(projects.clone())).filter(|keys| !keys.is_empty());
        clearance::require_privilege(call.scope, &call.actor.login, Privilege::ForceUnlock, keys.as_deref()).await?;
    }

    let mut act = call.begin().await?;
    let freed: Vec<Lock> = chosen.iter().map(|(lock, _)| lock.clone()).collect();
    let now = act.tx.locks(&act.repo.id).await?;
    ensure!(freed.iter().all(|lock| now.contains(lock)), Refusal::OutOfDate);
    act.name_projects(projects);
    let locks = act.tx.queries().lock_views(&freed).await?;
    let still_locked = left.into_iter().filter_map(|(lock, _)| lock.holder.project).collect();
    for lock in &freed {
        match &lock.pull {
            Some(pull) => {
                let tracked = act.tx.pull(pull).await?;
                act.tell_pull(&tracked);
            }
            None => act.audience.includes_channel |= call.focus.pull.is_none() || is_forced,
        }
        act.tx.release_lock(lock).await?;
    }
    Ok(act.finish(if is_forced {
        NoticeKind::ForceUnlocked { locks }
    } else {
        NoticeKind::Unlocked { locks, still_locked }
    }))
}

fn means_freeze(call: &Call<'_>) -> bool {
    call.focus.is_repo() && call.selector.is_empty()
}

/// With no selector, clean projects are left alone, unless there are no others.
async fn projects_to_lock(call: &Call<'_>, tracked: &TrackedPull) -> Result<Vec<Project>> {
    call.require_unstacked(tracked)?;
    let current = call.current_plans(&mut call.scope.read().await?, tracked).await?.ok_or(Refusal::NoPlan)?;
    ensure!(!current.plans.is_empty() || current.run.state != RunState::Planning, Refusal::StillPlanning);
    let mut plans = call.select(current.plans, |plan| &plan.project)?;
    if call.selector.is_empty() && plans.iter().any(|plan| plan.class() != Some(Class::Clean)) {
        plans.retain(|plan| plan.class() != Some(Class::Clean));
    }
    Ok(plans.into_iter().map(|plan| plan.project).collect())
}

type Found = Vec<(Lock, Option<Project>)>;

/// The locks that the command is about, each with its project: the asker's, and other people's.
async fn locks_in_question(call: &Call<'_>) -> Result<(Found, Found)> {
    let on_branch =
        if call.focus.is_repo() && !means_freeze(call) { call.branch_catalog().await?.all() } else { Vec::new() };
    let mut tx = call.scope.read().await?;
    let mut projects = [on_branch, own_projects(call, &mut tx).await?].concat();
    let mut found = Vec::new();
    for lock in tx.locks(&call.repo.id).await? {
        let is_of_pull = call.focus.pull.as_ref().is_some_and(|tracked| lock.is_of(&tracked.id));
        let project = match (&lock.project, &lock.holder.project) {
            (Some(id), Some(name)) => Some(Project::new(name.clone(), tx.project_key(id).await?, Vec::new())),
            _ => None,
        };
        // A project can be locked though it is no longer in the pull, or is not on the apply branch yet.
        projects.extend(project.clone().filter(|_| is_of_pull || call.focus.is_repo()));
        if (lock.is_held || is_of_pull) && lock.is_freeze() == means_freeze(call) {
            found.push((lock, project));
        }
    }
    let selected = keys(&call.select(projects, |project| project)?);
    found.retain(|(_, project)| project.as_ref().is_none_or(|project| selected.contains(&project.key)));

    let (mut own, mut others) = (Vec::new(), Vec::new());
    for (lock, project) in found {
        let author = match &lock.pull {
            Some(pull) => Some(tx.pull(pull).await?.pull.author),
            None => None,
        };
        // In one pull's thread, a lock of the asker's other pull is not theirs to free in passing.
        let is_here = call.focus.pull.as_ref().is_none_or(|tracked| lock.pull.is_none() || lock.is_of(&tracked.id));
        let is_own = is_here && lock.belongs_to(&call.actor, author.as_deref());
        if is_own { &mut own } else { &mut others }.push((lock, project));
    }
    // Force is for what a pull is waiting for, before it is for the pull's own place in the queue.
    if others.iter().any(|(lock, _)| lock.is_held) {
        others.retain(|(lock, _)| lock.is_held);
    }
    Ok((own, others))
}

async fn own_projects(call: &Call<'_>, tx: &mut ReadTx) -> Result<Vec<Project>> {
    Ok(match (&call.focus.rollout, &call.focus.pull) {
        (Some(rollout), _) => tx.targets(&rollout.id).await?.into_iter().map(|target| target.project).collect(),
        (None, Some(tracked)) => {
            let current = call.current_plans(tx, tracked).await?;
            current.into_iter().flat_map(|current| current.plans).map(|plan| plan.project).collect()
        }
        (None, None) => call.focus.drift.iter().map(|(_, plan)| plan.project.clone()).collect(),
    })
}
