//! Has plans checked against the server's policies, and brings in the waivers that owners have given.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::scope::Scope;
use crate::domain::policy::apply_waivers;
use crate::domain::project::ProjectKey;
use crate::domain::pull::TrackedPull;
use crate::domain::rollout::Cause;
use crate::domain::run::{Run, RunResults};
use crate::domain::target::Target;
use crate::engine::{self, Planned};
use crate::store::{Tx, Waived};

pub async fn check(
    scope: Scope<'_>,
    project: &ProjectKey,
    Planned { report, saved }: &mut Planned,
    cancel: &CancellationToken,
) -> Result<()> {
    let Some(saved) = saved else { return Ok(()) };
    for policy in scope.config.policies_for(project).collect::<Vec<_>>() {
        let folder = scope.app.data_dir.new_plan_folder()?;
        let (site, conftest) = (scope.policy_site(folder.path()), scope.app.conftest.clone());
        report.findings.push(engine::check_policy(site, conftest, policy, saved, cancel.clone()).await);
    }
    saved.forget_json();
    Ok(())
}

/// Changes when any of the repository's policies does.
pub fn stamp(scope: Scope<'_>) -> String {
    scope
        .config
        .policies
        .iter()
        .map(|policy| format!("{:?}{}", policy.identity(), engine::stamp_of_policy(&policy.path)))
        .collect()
}

/// A run's results, with the pull's waivers in their findings.
pub async fn results(tx: &mut Tx, tracked: &TrackedPull, run: &Run) -> Result<RunResults> {
    let mut results = tx.results(run).await?;
    if run.head != tracked.pull.head || !results.plans.iter().any(|plan| plan.is_blocked()) {
        return Ok(results);
    }
    let waivers = tx.waivers(Waived::OnPull(tracked)).await?;
    for plan in results.plans.iter_mut().filter(|plan| plan.is_blocked() && !waivers.is_empty()) {
        if let Some((report, effects)) = plan.report.as_mut().zip(tx.effects(&plan.id).await?) {
            apply_waivers(&mut report.findings, &plan.project.key, &effects, &waivers);
        }
    }
    Ok(results)
}

/// For the fresh plan of an apply. A pull's waivers are for its own code, and not for what is asked after its merge.
pub async fn bring_in_waivers(tx: &mut Tx, target: &Target, Planned { report, saved }: &mut Planned) -> Result<()> {
    let Some(saved) = saved.as_ref().filter(|_| report.is_blocked()) else { return Ok(()) };
    let mut waivers = tx.waivers(Waived::InRollout(&target.rollout)).await?;
    if let Some(pull) = target.pull.as_ref().filter(|_| matches!(target.cause, Cause::Landing | Cause::Pull)) {
        let tracked = tx.pull(pull).await?;
        waivers.extend(tx.waivers(Waived::OnPull(&tracked)).await?);
    }
    apply_waivers(&mut report.findings, &target.project.key, &saved.effects, &waivers);
    Ok(())
}
