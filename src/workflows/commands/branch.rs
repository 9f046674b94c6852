//! A plan, an apply or a refresh of the apply branch itself, so that nobody needs a dummy pull.

use anyhow::{Result, ensure};

use super::act::Done;
use super::call::{Call, keys, require_unpaused};
use crate::domain::engine_args;
use crate::domain::job::Job;
use crate::domain::operation::Operation;
use crate::domain::project::Project;
use crate::domain::refusal::Refusal;
use crate::domain::rollout::{Cause, Rollout};
use crate::domain::target::{Intent, Order};
use crate::render::view::NoticeKind;
use crate::store::{NewTarget, new_id};

/// Nobody has reviewed its plans, so they are held for confirmation. A refresh needs none, and the plan in the alert of a
/// drift counts as reviewed.
pub async fn request<'a>(call: &Call<'a>, intent: Intent, operation: Operation) -> Result<Done<'a>> {
    let mut projects = chosen_projects(call).await?;
    ensure!(!projects.is_empty(), Refusal::NoProjects);
    if intent != Intent::Plan {
        projects = call.only_live(projects, |project| project)?;
        call.require_right_to_apply(&keys(&projects)).await?;
    }
    call.require_branch_unmoved(&keys(&projects)).await?;

    let mut act = call.begin().await?;
    if intent != Intent::Plan {
        require_unpaused(&act.tx.live_targets(&act.repo.id).await?, &keys(&projects))?;
    }
    let pull = call.focus.pull.as_ref().map(|tracked| tracked.id.clone());
    let rollout = Rollout::new(new_id().into(), Cause::Branch, act.repo.cursor.clone(), pull, act.tx.now);
    let shown = call.focus.drift.as_ref().map(|(_, plan)| plan);
    let reviewed = shown.filter(|plan| intent == Intent::Apply && operation == Operation::APPLY && plan.has_effect());
    if let Some((incident, plan)) = call.focus.drift.as_ref().filter(|_| reviewed.is_some()) {
        let now = act.tx.incident(&act.repo.id, incident).await?.and_then(|incident| incident.plan);
        ensure!(now.as_ref() == Some(&plan.id) && keys(&projects) == keys([&plan.project]), Refusal::OutOfDate);
    }
    let notice = match &operation {
        Operation::Refresh => NoticeKind::Refreshing,
        Operation::Apply { .. } if reviewed.is_some() => NoticeKind::Applying { with_remaining: false },
        Operation::Apply { args } => NoticeKind::PlanningBranch { args: engine_args::shown(args) },
    };
    let order = Order { is_promoted: reviewed.is_some(), ..Order::new(intent, &call.actor, operation) };
    let targets: Vec<NewTarget> =
        projects.iter().map(|project| NewTarget { order: Some(&order), reviewed, ..NewTarget::of(project) }).collect();
    act.start(Rollout { asked_by: Some(call.actor.clone()), ..rollout }, &targets).await?;
    act.tx.enqueue(&Job::Sweep { repo: act.repo.name.clone() }).await?;
    Ok(act.finish(notice))
}

/// On the apply branch: those that are selected, or else those of the rollout in question, or else all.
pub async fn chosen_projects(call: &Call<'_>) -> Result<Vec<Project>> {
    let (rollout, catalog) = (call.branch_rollout()?, call.branch_catalog().await?);
    match rollout.filter(|_| call.selector.is_empty()) {
        Some(rollout) => {
            let targets = call.scope.read().await?.targets(&rollout.id).await?;
            Ok(targets.iter().filter_map(|target| catalog.project(&target.project.key)).collect())
        }
        None => Ok(call.select(catalog.all(), |project| project)?),
    }
}
