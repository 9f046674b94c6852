//! Brings the waivers that policies' owners have given into the findings of plans.

use anyhow::Result;

use crate::domain::plan::PlanOutcome;
use crate::domain::plan::policy::apply_waivers;
use crate::domain::pull::TrackedPull;
use crate::domain::pull::run::{Run, RunResults};
use crate::domain::rollout::Trigger;
use crate::domain::rollout::target::Target;
use crate::store::{ReadTx, Waived};

/// Returns a run's results, with the pull's waivers in their findings.
pub async fn results(tx: &mut ReadTx, tracked: &TrackedPull, run: &Run) -> Result<RunResults> {
    let mut results = tx.results(run).await?;
    if run.head != tracked.pull.head || !results.plans.iter().any(|plan| plan.is_blocked()) {
        return Ok(results);
    }
    let waivers = tx.waivers(Waived::OnPull(tracked)).await?;
    for plan in results
        .plans
        .iter_mut()
        .filter(|plan| plan.is_blocked() && !waivers.is_empty())
    {
        if let Some((report, effects)) = plan.report.as_mut().zip(tx.effects(&plan.id).await?) {
            apply_waivers(&mut report.findings, &plan.project.key, &effects, &waivers);
        }
    }
    Ok(results)
}

/// Adds waivers to the findings of an apply's fresh plan. A pull's waivers are for its own code,
/// and not for what is asked after its merge.
pub async fn bring_in_waivers(
    tx: &mut ReadTx,
    target: &Target,
    PlanOutcome { report, details }: &mut PlanOutcome,
) -> Result<()> {
    let Some(details) = details.as_ref().filter(|_| report.is_blocked()) else {
        return Ok(());
    };
    let mut waivers = tx.waivers(Waived::InRollout(&target.rollout)).await?;
    if let Some(pull) = target
        .pull
        .as_ref()
        .filter(|_| matches!(target.cause, Trigger::Landing | Trigger::Pull))
    {
        let tracked = tx.pull(pull).await?;
        waivers.extend(tx.waivers(Waived::OnPull(&tracked)).await?);
    }
    apply_waivers(
        &mut report.findings,
        &target.project.key,
        &details.effects,
        &waivers,
    );
    Ok(())
}
