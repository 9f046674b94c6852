//! `lock` and `unlock`.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::branch;
use crate::commands::context::{CommandContext, keys};
use crate::commands::transaction::CommandResult;
use crate::domain::command::refusal::Refusal;
use crate::domain::later;
use crate::domain::plan::Class;
use crate::domain::project::Project;
use crate::domain::pull::TrackedPull;
use crate::domain::pull::run::RunState;
use crate::domain::rights::Privilege;
use crate::domain::rollout::holder::{Holder, LockKind};
use crate::domain::rollout::lock::Lock;
use crate::render::view;
use crate::render::view::NoticeKind;
use crate::services::authorization;
use crate::store::ReadTx;

/// Locks projects, or freezes the repository. On an open pull the locks are the pull's, so its own
/// apply and merge go through. Elsewhere they are the person's.
pub async fn lock<'a>(
    cmd: &CommandContext<'a>,
    reason: Option<String>,
    duration: Option<Duration>,
) -> Result<CommandResult<'a>> {
    let pull = cmd.open_pull();
    let live = |projects: Vec<Project>| {
        cmd.only_live(projects, |it| it)
            .map(|live| live.into_iter().map(Some).collect())
    };
    let projects: Vec<Option<Project>> = match pull {
        _ if !cmd.ctx.config.has_live_projects() => bail!(Refusal::Shadow {
            projects: Vec::new()
        }),
        _ if means_freeze(cmd) => vec![None],
        Some(tracked) => live(projects_to_lock(cmd, tracked).await?)?,
        None => live(branch::chosen_projects(cmd).await?)?,
    };
    ensure!(!projects.is_empty(), Refusal::NoProjects);

    let mut change = cmd.begin().await?;
    let known = change.tx.locks(&change.repo.id).await?;
    let mut taken = Vec::new();
    for project in &projects {
        let mut lock = change
            .tx
            .new_lock(project.as_ref(), pull, LockKind::Asked, &cmd.actor.login)
            .await?;
        let expires_at = duration.map(|duration| later(change.tx.now, duration));
        lock.holder = Holder {
            reason: reason.clone(),
            expires_at,
            ..lock.holder
        };
        for other in known.iter().filter(|other| other.project == lock.project) {
            if other.pull == lock.pull
                && (other.pull.is_some() || other.holder.is_person(&cmd.actor.login))
            {
                lock.id = other.id.clone();
                if other.holder.kind == LockKind::Applied {
                    lock.holder = Holder {
                        kind: LockKind::Applied,
                        expires_at: None,
                        ..lock.holder
                    };
                }
            } else if other.rivals(&lock) || other.is_freeze() {
                bail!(Refusal::Locked {
                    holder: other.holder.clone()
                });
            }
        }
        change.tx.take_lock(&lock).await?;
        taken.push(lock);
    }
    let live = change.tx.live_targets(&change.repo.id).await?;
    let running = live.iter().filter(|target| target.is_applying());
    let running = running.filter(|target| taken.iter().any(|lock| lock.covers(&target.project_id)));
    let still_applying = running.map(|target| target.project.name.clone()).collect();
    let locks = view::Lock::grouped(taken.iter().map(|lock| &lock.holder));
    change.update_timers().await?;
    Ok(change.finish(NoticeKind::Locked {
        locks,
        still_applying,
    }))
}

/// Frees the asker's locks, or with `--force` those that are in their way.
pub async fn unlock<'a>(cmd: &CommandContext<'a>, force: bool) -> Result<CommandResult<'a>> {
    let (own, others) = locks_in_question(cmd).await?;
    let is_forced = force && !others.is_empty();
    // Someone who is only in the queue means the lock that is in their way. `cancel` is for leaving
    // the queue.
    let is_only_waiting = own.iter().all(|(lock, _)| !lock.is_held) && !others.is_empty();
    let (chosen, left) = match is_forced {
        true => (others, Vec::new()),
        false => (if is_only_waiting { Vec::new() } else { own }, others),
    };
    if chosen.is_empty() {
        bail!(match left.into_iter().next() {
            Some((lock, _)) => Refusal::NotYours {
                holder: lock.holder
            },
            None if means_freeze(cmd) => Refusal::NotFrozen,
            None => Refusal::NotLocked,
        });
    }
    let projects: Vec<&Project> = chosen
        .iter()
        .filter_map(|(_, project)| project.as_ref())
        .collect();
    if is_forced {
        let keys = Some(keys(projects.clone())).filter(|keys| !keys.is_empty());
        authorization::require_privilege(
            cmd.ctx,
            &cmd.actor.login,
            Privilege::ForceUnlock,
            keys.as_deref(),
        )
        .await?;
    }

    let mut change = cmd.begin().await?;
    let freed: Vec<Lock> = chosen.iter().map(|(lock, _)| lock.clone()).collect();
    let now = change.tx.locks(&change.repo.id).await?;
    ensure!(
        freed.iter().all(|lock| now.contains(lock)),
        Refusal::OutOfDate
    );
    change.name_projects(projects);
    let locks = change.tx.queries().lock_views(&freed).await?;
    let still_locked = left
        .into_iter()
        .filter_map(|(lock, _)| lock.holder.project)
        .collect();
    for lock in &freed {
        match &lock.pull {
            Some(pull) => {
                let tracked = change.tx.pull(pull).await?;
                change.tell_pull(&tracked);
            }
            None => change.audience.includes_channel |= cmd.focus.pull.is_none() || is_forced,
        }
        change.tx.release_lock(lock).await?;
    }
    Ok(change.finish(if is_forced {
        NoticeKind::ForceUnlocked { locks }
    } else {
        NoticeKind::Unlocked {
            locks,
            still_locked,
        }
    }))
}

fn means_freeze(cmd: &CommandContext<'_>) -> bool {
    cmd.focus.is_repo() && cmd.selector.is_empty()
}

/// Returns the projects of a pull that are to be locked. With no selector, clean projects are left
/// alone, unless there are no others.
async fn projects_to_lock(cmd: &CommandContext<'_>, tracked: &TrackedPull) -> Result<Vec<Project>> {
    cmd.require_unstacked(tracked)?;
    let current = cmd
        .current_plans(&mut cmd.ctx.read().await?, tracked)
        .await?
        .ok_or(Refusal::NoPlan)?;
    ensure!(
        !current.plans.is_empty() || current.run.state != RunState::Planning,
        Refusal::StillPlanning
    );
    let mut plans = cmd.select(current.plans, |plan| &plan.project)?;
    if cmd.selector.is_empty() && plans.iter().any(|plan| plan.class() != Some(Class::Clean)) {
        plans.retain(|plan| plan.class() != Some(Class::Clean));
    }
    Ok(plans.into_iter().map(|plan| plan.project).collect())
}

type Found = Vec<(Lock, Option<Project>)>;

/// Returns the locks that the command is about, each with its project: the asker's, and other
/// people's.
async fn locks_in_question(cmd: &CommandContext<'_>) -> Result<(Found, Found)> {
    let on_branch = if cmd.focus.is_repo() && !means_freeze(cmd) {
        cmd.branch_catalog().await?.all()
    } else {
        Vec::new()
    };
    let mut tx = cmd.ctx.read().await?;
    let mut projects = [on_branch, own_projects(cmd, &mut tx).await?].concat();
    let mut found = Vec::new();
    for lock in tx.locks(&cmd.repo.id).await? {
        let is_of_pull = cmd
            .focus
            .pull
            .as_ref()
            .is_some_and(|tracked| lock.is_of(&tracked.id));
        let project = match (&lock.project, &lock.holder.project) {
            (Some(id), Some(name)) => Some(Project::new(
                name.clone(),
                tx.project_key(id).await?,
                Vec::new(),
            )),
            _ => None,
        };
        // A project can be locked though it is no longer in the pull, or is not on the apply branch
        // yet.
        projects.extend(
            project
                .clone()
                .filter(|_| is_of_pull || cmd.focus.is_repo()),
        );
        if (lock.is_held || is_of_pull) && lock.is_freeze() == means_freeze(cmd) {
            found.push((lock, project));
        }
    }
    let selected = keys(&cmd.select(projects, |project| project)?);
    found.retain(|(_, project)| {
        project
            .as_ref()
            .is_none_or(|project| selected.contains(&project.key))
    });

    let mut own = Vec::new();
    let mut others = Vec::new();
    for (lock, project) in found {
        let author = match &lock.pull {
            Some(pull) => Some(tx.pull(pull).await?.pull.author),
            None => None,
        };
        // In one pull's thread, a lock of the asker's other pull is not theirs to free in passing.
        let is_here = cmd
            .focus
            .pull
            .as_ref()
            .is_none_or(|tracked| lock.pull.is_none() || lock.is_of(&tracked.id));
        let is_own = is_here && lock.belongs_to(&cmd.actor, author.as_deref());
        if is_own {
            own.push((lock, project));
        } else {
            others.push((lock, project));
        }
    }
    // Force is for what a pull is waiting for, before it is for the pull's own place in the queue.
    if others.iter().any(|(lock, _)| lock.is_held) {
        others.retain(|(lock, _)| lock.is_held);
    }
    Ok((own, others))
}

async fn own_projects(cmd: &CommandContext<'_>, tx: &mut ReadTx) -> Result<Vec<Project>> {
    Ok(match (&cmd.focus.rollout, &cmd.focus.pull) {
        (Some(rollout), _) => tx
            .targets(&rollout.id)
            .await?
            .into_iter()
            .map(|target| target.project)
            .collect(),
        (None, Some(tracked)) => {
            let current = cmd.current_plans(tx, tracked).await?;
            current
                .into_iter()
                .flat_map(|current| current.plans)
                .map(|plan| plan.project)
                .collect()
        }
        (None, None) => cmd
            .focus
            .drift
            .iter()
            .map(|(_, plan)| plan.project.clone())
            .collect(),
    })
}
