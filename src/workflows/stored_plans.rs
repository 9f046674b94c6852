//! What a plan has to do with those that are on record: which cover it, and what earlier applies say of its project.

use std::path::Path;

use anyhow::Result;

use crate::domain::plan::{Class, Reviewed, uncovered};
use crate::domain::project::ProjectKey;
use crate::domain::pull::Repo;
use crate::domain::run::{Run, RunResults, RunState};
use crate::domain::{PlanId, PullId, Timestamp};
use crate::engine::Planned;
use crate::store::Tx;

/// Whether an approval at `since` can have been of `plan`. Forges count whole seconds.
pub async fn is_after_plan(tx: &mut Tx, since: Timestamp, plan: &PlanId) -> Result<bool> {
    Ok(since.saturating_add(999) >= tx.planned_at(plan).await?)
}

/// `None` if the plan failed.
pub async fn reviewed(tx: &mut Tx, plan: &PlanId) -> Result<Option<Reviewed>> {
    let has_failed = tx.has_failed_under(plan).await?;
    Ok(tx.effects(plan).await?.map(|effects| Reviewed { effects, has_failed }))
}

/// The names of the projects whose current plans the approved run does not cover.
pub async fn beyond_approval(tx: &mut Tx, approved: &Run, current: &RunResults) -> Result<Vec<String>> {
    let mut names = Vec::new();
    if approved.id == current.run.id || current.run.state != RunState::Planned {
        return Ok(names);
    }
    let approved = tx.results(approved).await?;
    for plan in current.plans.iter().filter(|plan| plan.has_effect() && plan.class() != Some(Class::Waiting)) {
        let earlier = match approved.plan_of(&plan.project.key) {
            Some(earlier) => reviewed(tx, &earlier.id).await?,
            None => None,
        };
        if earlier.zip(tx.effects(&plan.id).await?).is_none_or(|(earlier, now)| !uncovered(&[earlier], &now).is_empty())
        {
            names.push(plan.project.name.clone());
        }
    }
    Ok(names)
}

/// Notes in a report what is odd about its project, going by earlier applies. A clean plan shows that all is well.
pub async fn annotate(
    tx: &mut Tx,
    repo: &Repo,
    own_pull: Option<&PullId>,
    checkout: &Path,
    project: &ProjectKey,
    Planned { report, saved }: &mut Planned,
) -> Result<()> {
    let Some(saved) = saved.as_ref().filter(|_| report.class != Class::Clean) else { return Ok(()) };
    report.backend_changed = tx.bound_backend(&repo.id, project).await?.is_some_and(|bound| !saved.backend.is(&bound));
    let mut sharers = tx.projects_bound_to(&repo.id, &saved.backend.current).await?.into_iter().map(|(_, key)| key);
    report.shares_state_with =
        sharers.find(|key| key != project && checkout.join(&key.dir).exists()).map(|key| key.to_string());
    if let Some(live) = tx.live_pull(&repo.id, project).await?.filter(|live| Some(live) != own_pull) {
        report.live_pull = Some(tx.pull(&live).await?.pull.number);
    }
    Ok(())
}
