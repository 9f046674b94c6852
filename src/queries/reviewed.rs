//! What a plan has to do with those that are on record: which cover it, and what earlier applies
//! say of its project.

use anyhow::Result;

use crate::domain::plan::{Class, Difference, PlanOutcome, Report, Reviewed, uncovered};
use crate::domain::project::ProjectKey;
use crate::domain::pull::review::{last_shown_before, reviewed_run};
use crate::domain::pull::run::{ProjectPlan, Run, RunResults, RunState};
use crate::domain::pull::{Repo, TrackedPull};
use crate::domain::rollout::incident::Subject;
use crate::domain::{PlanId, PullId, Timestamp};
use crate::runner::Workdir;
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

/// Marks the changes of a pull's plan that the apply branch is known to have too: those of a merge
/// that is not applied yet, and those that a check for drift has found. No plan is made for this.
pub async fn mark_pending(
    tx: &mut ReadTx,
    repo: &Repo,
    project: &ProjectKey,
    report: &mut Report,
) -> Result<()> {
    if report.changes.is_empty() {
        return Ok(());
    }
    let drift = Subject::Drift(project.clone());
    let drift = tx.current_incident(&repo.id, &drift).await?;
    let mut plans = Vec::from_iter(drift.and_then(|incident| incident.plan));
    for target in tx.live_targets_of(&repo.id, project).await? {
        if target.cause.is_owed() && !target.state.is_resolved() {
            plans.extend(target.fresh_plan.or(target.reviewed_plan));
        }
    }
    let mut of_base = Vec::new();
    for plan in &plans {
        of_base.extend(tx.plan(plan).await?.report);
    }
    report.mark_pending(&of_base);
    Ok(())
}

/// Notes in a report what is odd about its project, going by earlier applies. A clean plan shows
/// that all is well.
pub async fn annotate(
    tx: &mut ReadTx,
    repo: &Repo,
    own_pull: Option<&PullId>,
    workdir: &Workdir,
    project: &ProjectKey,
    PlanOutcome { report, details }: &mut PlanOutcome,
) -> Result<()> {
    let Some(details) = details.as_ref().filter(|_| report.class != Class::Clean) else {
        return Ok(());
    };
    report.backend_changed = tx
        .bound_backend(&repo.id, project)
        .await?
        .is_some_and(|bound| !details.backend.is(&bound));
    let mut sharers = tx
        .projects_bound_to(&repo.id, &details.backend.current)
        .await?
        .into_iter()
        .map(|(_, key)| key);
    report.shares_state_with = sharers
        .find(|key| key != project && workdir.has(&key.dir))
        .map(|key| key.to_string());
    if let Some(live) = tx
        .live_pull(&repo.id, project)
        .await?
        .filter(|live| Some(live) != own_pull)
    {
        report.live_pull = Some(tx.pull(&live).await?.pull.number);
    }
    Ok(())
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
