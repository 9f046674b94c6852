//! Gathers the facts that the gate decides on, under the repository's lock, and acts on its answer.

use std::time::SystemTime;

use anyhow::Result;

use super::{Applying, failed, look_ahead};
use crate::domain::oidc::claims::Review;
use crate::domain::plan::{Class, PlanOutcome, Reviewed};
use crate::domain::pull::Repo;
use crate::domain::rollout::Trigger;
use crate::domain::rollout::destruction::{Causers, Destruction};
use crate::domain::rollout::gate::{Authority, Decision, GateInput, decide, verdict};
use crate::domain::rollout::lock::in_the_way;
use crate::domain::rollout::schedule::is_overtaken;
use crate::domain::rollout::target::{FailureKind, Remaining, Target, TargetState};
use crate::queries::annotate::annotate;
use crate::queries::{reviewed, waivers};
use crate::runner::FreshPlan;
use crate::services::causers;
use crate::store::{ReadTx, Tx};
use crate::transaction::RepoTx;

impl Applying<'_> {
    /// Stores the fresh plan, and in the same transaction starts its apply or ends the target.
    pub(super) async fn decide_and_start(&self, mut fresh: FreshPlan) -> Result<()> {
        let causers = self.causers(&fresh).await?;
        let look_ahead_objection = match fresh.planned.outcome.report.class {
            Class::Clean | Class::Failed => None,
            _ => self.look_ahead_objection().await?,
        };
        // Other servers count a lease from the start of the transaction before they give an attempt
        // up. Counting from just before it means that the engine never starts after that.
        let start_by = SystemTime::now() + self.ctx.app.lease();
        let (mut tx, repo) = self.ctx.lock().await?;
        if let Some(stop) = tx.target(&self.target.id).await?.stop {
            return self
                .end(tx, &self.target.stopped(stop), &fresh.commit)
                .await;
        }
        tx.begin_due_freezes().await?;
        if self.target.moves_project() {
            self.hand_down_locks(&mut tx, &repo, &fresh.catalog).await?;
        }
        if !self.is_still_its_turn(&mut tx, &repo).await?
            || self.adopt_renamed_project(&mut tx, &repo, &fresh).await?
        {
            return self.requeue(tx).await;
        }
        let own_pull = self.target.applied_pull();
        let key = &fresh.project.key;
        annotate(
            &mut tx,
            &repo,
            own_pull,
            &fresh.workdir,
            key,
            &mut fresh.planned.outcome,
        )
        .await?;
        waivers::bring_in_waivers(&mut tx, &self.target, &mut fresh.planned.outcome).await?;
        let PlanOutcome { report, details } = &fresh.planned.outcome;
        let plan = tx.add_plan(None, &fresh.project).await?;
        tx.finish_plan(&plan, report, fresh.planned.outcome.effects())
            .await?;
        tx.set_fresh_plan(&self.target.id, &plan).await?;
        if fresh.run_context.args.is_empty() && self.target.repair().is_none() {
            tx.update_last_plan(&repo.id, key, &fresh.planned.outcome)
                .await?;
        }

        let Some(details) = details else {
            let state = failed(FailureKind::Plan, report.text.clone());
            return self.end(tx, &state, &fresh.commit).await;
        };
        if report.was_retried {
            let trouble = failed(FailureKind::Transient, String::new());
            tx.set_earlier_trouble(&self.target.id, &trouble).await?;
        }
        if self.target.only_unlocks()
            && self
                .is_state_in_use(&mut tx, &repo, &details.backend.current)
                .await?
        {
            let state = failed(FailureKind::StateInUse, String::new());
            return self.end(tx, &state, &fresh.commit).await;
        }
        let stage = self
            .ctx
            .config
            .stages
            .to_confirm(key)
            .filter(|_| !self.target.is_promoted());
        let was_provisional = match &self.target.reviewed_plan {
            Some(reviewed) if report.class != Class::Clean => tx.was_provisional(reviewed).await?,
            _ => false,
        };
        let case = GateInput {
            report,
            fresh: &details.effects,
            reviewed: &self.reviewed_plans(&mut tx, &repo).await?,
            authority: if fresh.was_held {
                Authority::ConfirmedFile
            } else {
                self.authority()
            },
            confirm_destroys: self.ctx.config.confirms_destroys(key),
            causers: causers.as_ref(),
            sole_authority: self.sole_authority(),
            skips_clean: self.target.cause == Trigger::Pull,
            earns_token: self.ctx.app.settings.oidc.is_some(),
            was_provisional,
            look_ahead_objection,
            may_create: self.ctx.config.apply_remaining_layers
                && self.target.remaining() == Some(Remaining::Includes),
            needs_promotion: stage.is_some(),
            operation: self.target.operation(),
        };
        let state = match decide(&case) {
            Decision::NothingToDo if self.target.is_in_doubt => {
                self.add_all_dependents(&mut tx, &repo, &fresh).await?;
                TargetState::Unchanged
            }
            Decision::NothingToDo => TargetState::Unchanged,
            Decision::Refuse => failed(FailureKind::Refused, String::new()),
            Decision::RefuseMocks => failed(FailureKind::Mocked, String::new()),
            Decision::RefuseUnchecked => failed(FailureKind::Unchecked, String::new()),
            Decision::AwaitPromotion => TargetState::Unpromoted {
                stage: stage.unwrap_or_default().to_owned(),
                totals: report.totals(),
                destroyed: Destruction::of(report, None).addresses,
            },
            Decision::Hold(hold) => TargetState::Held(hold),
            Decision::Apply => {
                let attempt = self
                    .record_attempt(&mut tx, &repo, &fresh, &details.backend, plan)
                    .await?;
                let verdict = verdict(&case);
                tx.record_apply(&attempt, Some(verdict)).await?;
                let destroys = self.target.losses(&report.totals());
                let review = Review::passed(&fresh.run_context, verdict, destroys);
                let grant = self.ctx.runner().grant(&fresh.project, Some(review));
                return self
                    .commit_and_start(tx, &repo, attempt, fresh, grant, start_by)
                    .await;
            }
        };
        let commit = fresh.commit.clone();
        // What a repair or a destroy rests on is checked afresh once it is confirmed.
        if matches!(state, TargetState::Held(_)) && self.may_apply() && self.target.moves_project()
        {
            self.ctx
                .app
                .runner
                .held_plans
                .keep(self.ctx.name, plan, fresh);
        }
        self.end(tx, &state, &commit).await
    }

    /// Returns who caused the plan. `None` unless it destroys something and that may take a second
    /// person.
    async fn causers(&self, fresh: &FreshPlan) -> Result<Option<Causers>> {
        let outcome = &fresh.planned.outcome;
        let destroys = self.target.losses(&outcome.report.totals()) > 0;
        let is_ruled = destroys && !self.ctx.config.lets_one_confirm(&self.target.project.key);
        match outcome.effects().filter(|_| is_ruled) {
            Some(effects) => causers::of(self.ctx, &self.target, effects).await.map(Some),
            None => Ok(None),
        }
    }

    /// Returns the asker, where no merge and no approval would have had the plan applied.
    fn sole_authority(&self) -> Option<&str> {
        let is_asked_only = match self.target.cause {
            Trigger::Branch => true,
            Trigger::Landing => !self.ctx.config.apply_on_merge,
            Trigger::Abandoned | Trigger::Pull | Trigger::Removal => false,
        };
        self.target
            .asker()
            .filter(|_| is_asked_only)
            .map(|asker| asker.login.as_str())
    }

    /// Checks once more that the target may start. While the plan was being made, someone may have
    /// locked the project, or a pull that is live there may have merged.
    async fn is_still_its_turn(&self, tx: &mut ReadTx, repo: &Repo) -> Result<bool> {
        let locks = tx.locks(&repo.id).await?;
        let holds_lock = |pull| {
            locks.iter().any(|lock| {
                lock.is_of(pull) && lock.is_held && lock.covers(&self.target.project_id)
            })
        };
        let is_free = in_the_way(&self.target, &locks).is_none()
            && self.target.applied_pull().is_none_or(holds_lock);
        Ok(is_free && !repo.rewritten && tx.is_as_leased(&self.lease).await?)
    }

    /// Returns whether an engine may be at work on the state for another project that shares it.
    async fn is_state_in_use(&self, tx: &mut ReadTx, repo: &Repo, state_id: &str) -> Result<bool> {
        let sharers = tx.projects_bound_to(&repo.id, state_id).await?;
        let is_user = |other: &Target| {
            other.id != self.target.id
                && other.is_applying()
                && sharers.iter().any(|(id, _)| *id == other.project_id)
        };
        Ok(tx.live_targets(&repo.id).await?.iter().any(is_user))
    }

    /// Lets a project take over the history of the one that had its state. A project whose
    /// directory was renamed turns up as a newcomer on a known state.
    async fn adopt_renamed_project(
        &self,
        tx: &mut Tx,
        repo: &Repo,
        fresh: &FreshPlan,
    ) -> Result<bool> {
        let (Some(details), None) = (&fresh.planned.outcome.details, &self.lease.last_commit)
        else {
            return Ok(false);
        };
        if !self.target.moves_project() {
            return Ok(false);
        }
        let bound = tx
            .projects_bound_to(&repo.id, &details.backend.current)
            .await?;
        let Some((former, _)) = bound
            .iter()
            .find(|(_, key)| fresh.catalog.project(key).is_none())
        else {
            return Ok(false);
        };
        tx.move_project(former, &self.lease.project, &fresh.project.key)
            .await
            .map(|()| true)
    }

    /// Returns the plans that count as reviewed: the target's own, and for the last landing on its
    /// project, those of the earlier ones that were left to it and of the pulls in its stack that
    /// landed with it.
    async fn reviewed_plans(&self, tx: &mut ReadTx, repo: &Repo) -> Result<Vec<Reviewed>> {
        let mut left = tx.live_targets_on(&self.target.project_id).await?;
        let is_applied_by_merge = self.ctx.config.apply_on_merge || self.target.order.is_some();
        let is_heir = self.target.cause == Trigger::Landing
            && is_applied_by_merge
            && !is_overtaken(&self.target, &left);
        left.retain(|other| {
            other.rollout_number < self.target.rollout_number
                && other.state == TargetState::Deferred
                && is_heir
        });
        let mut inherited = Vec::new();
        for plan in left.into_iter().filter_map(|target| target.reviewed_plan) {
            inherited.push(tx.plan(&plan).await?);
        }
        let rollout = tx.rollout(&self.target.rollout).await?;
        for other in tx
            .merged_with(repo, &rollout)
            .await?
            .iter()
            .filter(|it| it.pull.stack.is_some() && is_heir)
        {
            let shown = reviewed::reviewed_plans(tx, Some(other)).await?;
            let key = &self.target.project.key;
            inherited.extend(shown.into_iter().find(|plan| plan.project.key == *key));
        }
        // A look-ahead's conditions are checked only for its own target.
        inherited.retain(|plan| look_ahead::conditional(plan).is_none());
        let mut ids = Vec::from_iter(self.target.reviewed_plan.clone());
        ids.extend(inherited.into_iter().map(|plan| plan.id));
        let mut plans = Vec::new();
        for id in ids {
            plans.extend(reviewed::effects_of(tx, &id).await?);
        }
        Ok(plans)
    }

    async fn requeue(&self, mut tx: RepoTx<'_>) -> Result<()> {
        tx.release_lease(&self.lease).await?;
        tx.set_target_state(&self.target.id, &TargetState::Queued)
            .await?;
        tx.commit().await
    }
}
