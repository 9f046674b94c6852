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
use crate::domain::rights::Privilege;
use crate::domain::rollout::holder::LockKind;
use crate::domain::rollout::target::{ApplyRequest, Intent};
use crate::render::view::NoticeKind;
use crate::services::authorization;
use crate::store::NewTarget;

pub async fn request<'a>(cmd: &CommandContext<'a>, repair: Repair) -> Result<CommandResult<'a>> {
    let verb = repair.verb().to_owned();
    // The dialog of the button has shown each lock, and so was the confirmation.
    if matches!(repair, Repair::Unlock { .. }) && cmd.stamp.is_some() {
        let unlocks = reported_locks(cmd).await?;
        let mut change = start(cmd, &repair, Intent::Confirm, &unlocks).await?;
        if let Some(stuck) = cmd.focus.rollout.clone() {
            change.tell_rollout(stuck).await?;
        }
        return Ok(change.finish(NoticeKind::RepairConfirmed {
            verb,
            forgotten: Default::default(),
        }));
    }
    let repairs = [(chosen_project(cmd).await?, repair.clone())];
    let change = start(cmd, &repair, Intent::Apply, &repairs).await?;
    Ok(change.finish(NoticeKind::Repairing { verb }))
}

/// Checks the rights for what was `asked`, and starts a rollout with a target for each of `repairs`.
async fn start<'a>(
    cmd: &CommandContext<'a>,
    asked: &Repair,
    intent: Intent,
    repairs: &[(Project, Repair)],
) -> Result<CommandTx<'a>> {
    let projects = Vec::from_iter(repairs.iter().map(|(project, _)| project));
    let project_keys = keys(projects.clone());
    cmd.require_right_to_apply(&project_keys).await?;
    require_rights(cmd, asked, &project_keys).await?;
    let mut change = match cmd.open_pull() {
        Some(tracked) => begin_on_pull(cmd, tracked, &projects).await?,
        None => {
            cmd.require_branch_unmoved(&project_keys).await?;
            cmd.begin().await?
        }
    };
    if let Repair::Unlock { .. } = asked {
        refuse_while_applying(&mut change, &project_keys).await?;
    }

    let mut orders = Vec::new();
    for (_, repair) in repairs {
        let operation = Operation::Repair(repair.clone());
        orders.push(ApplyRequest::new(intent, &cmd.actor, operation));
    }
    let mut targets = Vec::new();
    for (project, order) in projects.into_iter().zip(&orders) {
        targets.push(NewTarget {
            order: Some(order),
            ..NewTarget::of(project)
        });
    }
    match cmd.open_pull() {
        Some(tracked) => change.start_on_pull(tracked, &targets).await?,
        None => {
            let asked_on = cmd.focus.pull.as_ref();
            change.start_on_branch(asked_on, &targets).await?;
        }
    }
    change.update_timers().await?;
    Ok(change)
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

/// Takes the repository's lock, and queues the pull for the projects' locks. Its code runs with the
/// credentials for applies, so it has to be fit to be applied.
async fn begin_on_pull<'a>(
    cmd: &CommandContext<'a>,
    tracked: &TrackedPull,
    projects: &[&Project],
) -> Result<CommandTx<'a>> {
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
    Ok(change)
}

async fn refuse_while_applying(change: &mut CommandTx<'_>, projects: &[ProjectKey]) -> Result<()> {
    let mut live = change.tx.live_targets(&change.repo.id).await?;
    live.retain(|target| target.is_applying() && projects.contains(&target.project.key));
    let projects = Vec::from_iter(live.into_iter().map(|target| target.project.name));
    ensure!(
        projects.is_empty(),
        Refusal::EngineMayBeRunning { projects }
    );
    Ok(())
}
