//! Adds to a plan's report what the records of earlier applies and plans say of its project.

use anyhow::Result;

use crate::domain::PullId;
use crate::domain::plan::{Class, PlanOutcome, Report};
use crate::domain::project::ProjectKey;
use crate::domain::pull::Repo;
use crate::domain::rollout::incident::Subject;
use crate::runner::Workdir;
use crate::store::ReadTx;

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
