//! A plan, an apply or a refresh of the apply branch itself, so that nobody needs a dummy pull.

use anyhow::{Result, ensure};

use crate::commands::context::{CommandContext, keys, require_unpaused};
use crate::commands::transaction::CommandResult;
use crate::domain::command::refusal::Refusal;
use crate::domain::plan::engine_args;
use crate::domain::plan::operation::Operation;
use crate::domain::project::Project;
use crate::domain::rollout::target::{ApplyRequest, Intent};
use crate::render::view::NoticeKind;
use crate::store::NewTarget;

/// Starts a rollout of the apply branch.
///
/// Nobody has reviewed its plans, so they are held for confirmation. A refresh needs none, and the
/// plan in the alert of a drift counts as reviewed.
pub async fn request<'a>(
    cmd: &CommandContext<'a>,
    intent: Intent,
    operation: Operation,
) -> Result<CommandResult<'a>> {
    let mut projects = chosen_projects(cmd).await?;
    ensure!(!projects.is_empty(), Refusal::NoProjects);
    if intent != Intent::Plan {
        projects = cmd.only_live(projects, |project| project)?;
        cmd.require_right_to_apply(&keys(&projects)).await?;
    }
    cmd.require_branch_unmoved(&keys(&projects)).await?;

    let mut change = cmd.begin().await?;
    if intent != Intent::Plan {
        require_unpaused(
            &change.tx.live_targets(&change.repo.id).await?,
            &keys(&projects),
        )?;
    }
    let shown = cmd.focus.drift.as_ref().map(|(_, plan)| plan);
    let reviewed = shown.filter(|plan| {
        intent == Intent::Apply && operation == Operation::APPLY && plan.has_effect()
    });
    if let Some((incident, plan)) = cmd.focus.drift.as_ref().filter(|_| reviewed.is_some()) {
        let now = change
            .tx
            .incident(&change.repo.id, incident)
            .await?
            .and_then(|incident| incident.plan);
        ensure!(
            now.as_ref() == Some(&plan.id) && keys(&projects) == keys([&plan.project]),
            Refusal::OutOfDate
        );
    }
    let notice = match &operation {
        Operation::Refresh => NoticeKind::Refreshing,
        Operation::Apply { .. } if reviewed.is_some() => NoticeKind::Applying {
            with_remaining: false,
        },
        _ => NoticeKind::PlanningBranch {
            args: engine_args::shown(operation.given_args()),
        },
    };
    let order = ApplyRequest {
        is_promoted: reviewed.is_some(),
        ..ApplyRequest::new(intent, &cmd.actor, operation)
    };
    let targets: Vec<NewTarget> = projects
        .iter()
        .map(|project| NewTarget {
            order: Some(&order),
            reviewed,
            ..NewTarget::of(project)
        })
        .collect();
    change
        .start_on_branch(cmd.focus.pull.as_ref(), &targets)
        .await?;
    change.update_timers().await?;
    Ok(change.finish(notice))
}

/// Returns the projects of the apply branch that are meant: those that are selected, or else those
/// of the rollout in question, or else all.
pub async fn chosen_projects(cmd: &CommandContext<'_>) -> Result<Vec<Project>> {
    let rollout = cmd.branch_rollout()?;
    let catalog = cmd.branch_catalog().await?;
    match rollout.filter(|_| cmd.selector.is_empty()) {
        Some(rollout) => {
            let targets = cmd.ctx.read().await?.targets(&rollout.id).await?;
            Ok(targets
                .iter()
                .filter_map(|target| catalog.project(&target.project.key))
                .collect())
        }
        None => Ok(cmd.select(catalog.all(), |project| project)?),
    }
}
