//! `import`, `state rm`, `state mv` and `state unlock`. Each starts a rollout whose preview is held.

use anyhow::{Result, ensure};

use super::{branch, open_pull};
use crate::commands::context::{CommandContext, keys};
use crate::commands::transaction::{CommandResult, CommandTx};
use crate::domain::command::RepoAction;
use crate::domain::command::refusal::Refusal;
use crate::domain::plan::operation::Operation;
use crate::domain::plan::repair::Repair;
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::TrackedPull;
use crate::domain::queue::job::Job;
use crate::domain::rights::Privilege;
use crate::domain::rollout::holder::LockKind;
use crate::domain::rollout::target::{ApplyRequest, Intent};
use crate::domain::rollout::{Rollout, Trigger};
use crate::render::view::NoticeKind;
use crate::services::authorization;
use crate::store::{NewTarget, new_id};

pub async fn request<'a>(cmd: &CommandContext<'a>, repair: Repair) -> Result<CommandResult<'a>> {
    let verb = repair.verb().to_owned();
    let is_unlock = matches!(repair, Repair::Unlock { .. });
    // The dialog of the button has shown each lock, and so was the confirmation.
    let is_confirmed = is_unlock && cmd.stamp.is_some();
    let repairs = match is_confirmed {
        true => reported_locks(cmd).await?,
        false => vec![(chosen_project(cmd).await?, repair.clone())],
    };
    let projects = Vec::from_iter(repairs.iter().map(|(project, _)| project));
    cmd.require_right_to_apply(&keys(projects.clone())).await?;
    require_rights(cmd, &repair, &keys(projects.clone())).await?;
    let (mut change, rollout) = match cmd.open_pull() {
        Some(tracked) => begin_on_pull(cmd, tracked, &projects).await?,
        None => begin_on_branch(cmd, &projects).await?,
    };
    if is_unlock {
        refuse_while_applying(&mut change, &projects).await?;
    }

    let intent = if is_confirmed {
        Intent::Confirm
    } else {
        Intent::Apply
    };
    let order = |(_, repair): &(Project, Repair)| {
        ApplyRequest::new(intent, &cmd.actor, Operation::Repair(repair.clone()))
    };
    let orders = Vec::from_iter(repairs.iter().map(order));
    let targets = Vec::from_iter(
        projects
            .iter()
            .zip(&orders)
            .map(|(project, order)| NewTarget {
                order: Some(order),
                ..NewTarget::of(project)
            }),
    );
    let asked_by = Some(cmd.actor.clone());
    change
        .start(
            Rollout {
                asked_by,
                ..rollout
            },
            &targets,
        )
        .await?;
    if let Some(stuck) = cmd.focus.rollout.clone().filter(|_| is_confirmed) {
        change.tell_rollout(stuck).await?;
    }
    let repo = change.repo.name.clone();
    change.tx.enqueue(&Job::Sweep { repo }).await?;
    Ok(change.finish(match is_confirmed {
        true => NoticeKind::RepairConfirmed {
            verb,
            forgotten: Default::default(),
        },
        false => NoticeKind::Repairing { verb },
    }))
}

/// Requires what a repair takes besides the right to apply, of whoever asks for it or confirms it.
pub(super) async fn require_rights(
    cmd: &CommandContext<'_>,
    repair: &Repair,
    projects: &[ProjectKey],
) -> Result<()> {
    let login = &cmd.actor.login;
    authorization::require_command(cmd.ctx, login, RepoAction::Repair(repair.clone()).verb())
        .await?;
    if let Repair::Unlock { .. } = repair {
        authorization::require_privilege(cmd.ctx, login, Privilege::ForceUnlock, Some(projects))
            .await?;
    }
    Ok(())
}

async fn chosen_project(cmd: &CommandContext<'_>) -> Result<Project> {
    let projects = match cmd.open_pull() {
        Some(tracked) => {
            open_pull::require_applicable(cmd, tracked)?;
            let current =
                open_pull::finished_plans(cmd, &mut cmd.ctx.read().await?, tracked).await?;
            current.plans.into_iter().map(|plan| plan.project).collect()
        }
        None => branch::chosen_projects(cmd).await?,
    };
    Ok(cmd.select_one(projects)?)
}

/// Returns each project of the button's rollout that has failed on a lock, with that very lock.
async fn reported_locks(cmd: &CommandContext<'_>) -> Result<Vec<(Project, Repair)>> {
    let mut locks = Vec::new();
    for target in cmd.live_targets(&mut cmd.ctx.read().await?).await? {
        if let Some(lock) = target.state.state_lock() {
            locks.push((target.project, Repair::Unlock { id: Some(lock.id) }));
        }
    }
    ensure!(!locks.is_empty(), Refusal::OutOfDate);
    Ok(locks)
}

/// The pull's code runs with the credentials for applies, so it has to be fit to be applied.
async fn begin_on_pull<'a>(
    cmd: &CommandContext<'a>,
    tracked: &TrackedPull,
    projects: &[&Project],
) -> Result<(CommandTx<'a>, Rollout)> {
    open_pull::require_applicable(cmd, tracked)?;
    let since = authorization::require_ready(cmd.ctx, &tracked.pull, projects).await?;
    let mut change = cmd.begin().await?;
    ensure!(!change.repo.rewritten, Refusal::Rewritten);
    let current = open_pull::finished_plans(cmd, &mut change.tx, tracked).await?;
    open_pull::approved_plans(cmd, &mut change.tx, tracked, since, &current, &[]).await?;
    let plans = projects
        .iter()
        .filter_map(|project| current.plan_of(&project.key));
    let blocked = Vec::from_iter(
        plans
            .filter(|plan| plan.is_blocked())
            .map(|plan| plan.project.name.clone()),
    );
    ensure!(
        blocked.is_empty(),
        Refusal::PolicyFailed { projects: blocked }
    );
    change
        .tx
        .queue_for_locks(tracked, projects, LockKind::Automatic, &cmd.actor.login)
        .await?;
    let rollout = Rollout::new(
        new_id().into(),
        Trigger::Pull,
        tracked.pull.head.clone(),
        Some(tracked.id.clone()),
        change.tx.now,
    );
    Ok((change, rollout))
}

async fn begin_on_branch<'a>(
    cmd: &CommandContext<'a>,
    projects: &[&Project],
) -> Result<(CommandTx<'a>, Rollout)> {
    cmd.require_branch_unmoved(&keys(projects.iter().copied()))
        .await?;
    let change = cmd.begin().await?;
    let pull = cmd.focus.pull.as_ref().map(|tracked| tracked.id.clone());
    let rollout = Rollout::new(
        new_id().into(),
        Trigger::Branch,
        change.repo.cursor.clone(),
        pull,
        change.tx.now,
    );
    Ok((change, rollout))
}

async fn refuse_while_applying(change: &mut CommandTx<'_>, projects: &[&Project]) -> Result<()> {
    let mut live = change.tx.live_targets(&change.repo.id).await?;
    live.retain(|target| {
        target.is_applying() && projects.iter().any(|it| it.key == target.project.key)
    });
    let projects = Vec::from_iter(live.into_iter().map(|target| target.project.name));
    ensure!(
        projects.is_empty(),
        Refusal::EngineMayBeRunning { projects }
    );
    Ok(())
}
