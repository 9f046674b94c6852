//! Checks whether a look-ahead counts as the reviewed plan of its target.

use anyhow::Result;

use super::Applying;
use crate::domain::PullId;
use crate::domain::plan::look_ahead::{LookAhead, LookAheadResult};
use crate::domain::plan::uncovered;
use crate::domain::pull::review::valid_approvals;
use crate::domain::pull::run::ProjectPlan;
use crate::domain::rights::Privilege;
use crate::domain::rollout::gate::HoldReason;
use crate::domain::rollout::target::Target;
use crate::queries::reviewed;
use crate::services::authorization;
use crate::store::ReadTx;

impl Applying<'_> {
    /// Returns why the target's reviewed plan does not count, if it is a look-ahead that does not.
    pub(super) async fn look_ahead_objection(&self) -> Result<Option<HoldReason>> {
        let (Some(id), Some(pull)) = (&self.target.reviewed_plan, &self.target.pull) else {
            return Ok(None);
        };
        let mut tx = self.ctx.read().await?;
        let plan = tx.plan(id).await?;
        let Some(look_ahead) = conditional(&plan) else {
            return Ok(None);
        };
        let mut targets = Vec::new();
        for rollout in tx.rollouts_of(pull).await? {
            targets.extend(tx.targets(&rollout.id).await?);
        }
        for key in &look_ahead.upstream {
            let basis = tx.plan_beside(id, key).await?;
            if !was_applied_as_reviewed(&mut tx, &targets, &basis).await? {
                return Ok(Some(HoldReason::UpstreamDiffered));
            }
        }
        drop(tx);
        // Whoever has asked for this apply was checked against `allow_apply` a moment ago.
        let is_allowed = self.target.asker().is_some() || self.has_approver(pull, &plan).await?;
        Ok((!is_allowed).then_some(HoldReason::NoAllowedApprover))
    }

    /// Returns whether someone who may apply the project has approved the plan. That is not needed
    /// where every writer may.
    async fn has_approver(&self, pull: &PullId, plan: &ProjectPlan) -> Result<bool> {
        let key = &self.target.project.key;
        let mut globs = self.ctx.config.allowed(Privilege::Apply).keys();
        if !globs.any(|glob| glob.matches_project(key)) {
            return Ok(true);
        }
        let pull = self.ctx.read().await?.pull(pull).await?.pull;
        let reviews = authorization::writers_reviews(self.ctx, &pull).await?;
        for approval in valid_approvals(&pull, &reviews) {
            let has_seen_it =
                reviewed::is_after_plan(&mut self.ctx.read().await?, approval.at, &plan.id).await?;
            let projects = Some(std::slice::from_ref(key));
            let login = &approval.reviewer;
            let right =
                authorization::require_privilege(self.ctx, login, Privilege::Apply, projects).await;
            if authorization::unless_refused(right)?.is_some() && has_seen_it {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Returns the plan's look-ahead, if it counts as reviewed only on conditions.
pub(super) fn conditional(plan: &ProjectPlan) -> Option<&LookAhead> {
    plan.look_ahead()
        .filter(|look_ahead| look_ahead.result == LookAheadResult::Made)
}

/// Returns whether the pull's applies of an upstream project did nothing but what `basis` showed.
/// A project that the pull never came to apply still has its old outputs.
async fn was_applied_as_reviewed(
    tx: &mut ReadTx,
    targets: &[Target],
    basis: &ProjectPlan,
) -> Result<bool> {
    let own: Vec<&Target> = targets
        .iter()
        .filter(|target| target.project.key == basis.project.key)
        .collect();
    if own.last().is_some_and(|last| !last.state.has_run_through()) {
        return Ok(false);
    }
    let shown = Vec::from_iter(reviewed::effects_of(tx, &basis.id).await?);
    let planned_at = tx.planned_at(&basis.id).await?;
    for target in own {
        // An attempt that failed may have made some of its changes all the same.
        for plan in tx.attempted_plans(&target.id, planned_at).await? {
            if let Some(applied) = tx.effects(&plan).await?
                && !uncovered(&shown, &applied).is_empty()
            {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
