//! Which plans count as reviewed, and what a later plan does beyond them.

use anyhow::Result;

use crate::domain::plan::{Class, Difference, Reviewed, uncovered};
use crate::domain::project::ProjectKey;
use crate::domain::pull::TrackedPull;
use crate::domain::pull::review::{last_shown_before, reviewed_run};
use crate::domain::pull::run::{ProjectPlan, Run, RunResults, RunState};
use crate::domain::{PlanId, Timestamp};
use crate::store::ReadTx;

/// Returns whether an approval at `since` can have been of `plan`. Forges count whole seconds.
pub async fn is_after_plan(tx: &mut ReadTx, since: Timestamp, plan: &PlanId) -> Result<bool> {
    Ok(since.saturating_add(999) >= tx.planned_at(plan).await?)
}

/// Returns what a reviewed plan does. `None` if the plan failed.
pub async fn effects_of(tx: &mut ReadTx, plan: &PlanId) -> Result<Option<Reviewed>> {
    let has_failed = tx.has_failed_under(plan).await?;
    Ok(tx.effects(plan).await?.map(|effects| Reviewed {
        effects,
        has_failed,
    }))
}

/// Returns the projects whose current plans the approved run does not cover, each with how it
/// differs.
pub async fn beyond_approval(
    tx: &mut ReadTx,
    approved: &Run,
    current: &RunResults,
) -> Result<Vec<(ProjectKey, Vec<Difference>)>> {
    let mut found = Vec::new();
    if approved.id == current.run.id || current.run.state != RunState::Planned {
        return Ok(found);
    }
    let approved = tx.results(approved).await?;
    for plan in current
        .plans
        .iter()
        .filter(|plan| plan.has_effect() && plan.class() != Some(Class::Waiting))
    {
        let earlier = match approved.plan_of(&plan.project.key) {
            Some(earlier) => effects_of(tx, &earlier.id).await?,
            None => None,
        };
        let has_earlier = earlier.is_some();
        let differences = match tx.effects(&plan.id).await? {
            Some(now) => uncovered(earlier.as_slice(), &now),
            None => vec![Difference::Opaque],
        };
        if !has_earlier || !differences.is_empty() {
            found.push((plan.project.key.clone(), differences));
        }
    }
    Ok(found)
}

/// Returns the plans that count as reviewed for a merged pull.
pub async fn reviewed_plans(
    tx: &mut ReadTx,
    tracked: Option<&TrackedPull>,
) -> Result<Vec<ProjectPlan>> {
    let Some(TrackedPull {
        id,
        pull,
        approved_at,
        ..
    }) = tracked
    else {
        return Ok(Vec::new());
    };
    let runs = tx.runs(id).await?;
    let no_op = tx
        .no_op(id)
        .await?
        .filter(|no_op| no_op.may_have_let_in(&pull.head));
    let reviewed = match no_op {
        // No person need have merged it, so a plan that was merely on the pull by then counts for
        // nothing.
        Some(no_op) => {
            let approved = approved_at.and_then(|at| last_shown_before(pull, at, &runs));
            approved
                .into_iter()
                .chain(
                    runs.iter()
                        .find(|run| run.id == no_op.run && run.is_of(pull)),
                )
                .max_by_key(|run| run.number)
        }
        None => reviewed_run(pull, *approved_at, &runs),
    };
    match reviewed {
        Some(run) => Ok(tx.results(run).await?.plans),
        None => Ok(Vec::new()),
    }
}
