//! Gets a target its plan: a fresh one, or the very one that a person has confirmed.

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::Applying;
use super::code::PreparedCode;
use crate::domain::PullId;
use crate::domain::commit::CommitId;
use crate::domain::pull::Repo;
use crate::domain::queue::fair_queue::{RunPriority, Waiter};
use crate::domain::rights::{Access, Privilege};
use crate::domain::rollout::target::{Intent, Stop, TargetState};
use crate::domain::signed_url::RunRef;
use crate::engine::Task;
use crate::queries::reviewed;
use crate::runner::{FreshPlan, PlanRequest, Slot};
use crate::services::authorization::unless_refused;
use crate::services::{authorization, pulls};
use crate::store::Priority;

pub enum Prepared {
    Fresh(Box<FreshPlan>),
    /// There is nothing to plan.
    Ended(TargetState),
}

impl<'a> Applying<'a> {
    /// Makes or finds the plan. It fills `slot` once it has what it needs from the forge, so that a
    /// forge that is down keeps no engine idle.
    pub(super) async fn prepare(
        &self,
        repo: &Repo,
        commit: &CommitId,
        cancel: &CancellationToken,
        slot: &mut Option<Slot<'a>>,
    ) -> Result<Prepared> {
        if let Some(stop) = self.lost_authorization(commit).await? {
            return Ok(Prepared::Ended(self.target.stopped(stop)));
        }
        let code = match self.check_out(repo, commit, cancel).await? {
            Ok(code) => code,
            Err(state) => return Ok(Prepared::Ended(state)),
        };
        let urgency = if self.ctx.priority() == Priority::Low {
            RunPriority::Usual
        } else {
            RunPriority::High
        };
        let slot = slot.insert(self.ctx.runner().queue(
            &self.target.project.key,
            Waiter {
                owner: self.target.rollout.0.clone(),
                urgency,
            },
        ));
        if !slot.is_granted() {
            cancel
                .run_until_cancelled(slot.until_granted())
                .await
                .context("the plan was stopped")?;
            // That may have taken long enough for a right or an approval to go.
            if let Some(stop) = self.lost_authorization(commit).await? {
                return Ok(Prepared::Ended(self.target.stopped(stop)));
            }
        }
        if self.target.is_removal()
            && let Some(state) = self.objection_to_destroy(repo, &code, cancel).await?
        {
            return Ok(Prepared::Ended(state));
        }
        Ok(Prepared::Fresh(Box::new(
            match self.confirmed_file(repo).await? {
                Some(fresh) => fresh,
                None => self.plan(repo, code, cancel).await?,
            },
        )))
    }

    /// Checks the asker's rights, and a pull's approval, again, as a request may have waited for
    /// days. Returns why it has to stop, if it has.
    async fn lost_authorization(&self, commit: &CommitId) -> Result<Option<Stop>> {
        let Some(asker) = self.target.asker().filter(|_| !self.target.only_plans()) else {
            return Ok(None);
        };
        let rights = async {
            authorization::require_access(self.ctx, &asker.login, Access::Write).await?;
            let project = std::slice::from_ref(&self.target.project.key);
            authorization::require_privilege(
                self.ctx,
                &asker.login,
                Privilege::Apply,
                Some(project),
            )
            .await
        };
        match (unless_refused(rights.await)?, self.target.applied_pull()) {
            (None, _) => Ok(Some(Stop::Rights {
                login: asker.login.clone(),
            })),
            (Some(()), Some(pull)) => self.lost_approval(pull, commit).await,
            (Some(()), None) => Ok(None),
        }
    }

    async fn lost_approval(&self, pull: &PullId, head: &CommitId) -> Result<Option<Stop>> {
        let number = self.ctx.read().await?.pull(pull).await?.pull.number;
        let pull = pulls::refresh(self.ctx, number)
            .await?
            .context("the pull cannot be read")?
            .pull;
        if !pull.is_open() || pull.head != *head {
            return Ok(Some(Stop::PullChanged));
        }
        let since = unless_refused(
            authorization::require_ready(self.ctx, &pull, &[&self.target.project]).await,
        )?;
        let is_ready = match (since, &self.target.reviewed_plan) {
            (Some(since), Some(plan)) if self.target.intent() == Some(Intent::Apply) => {
                reviewed::is_after_plan(&mut self.ctx.read().await?, since, plan).await?
            }
            (since, _) => since.is_some(),
        };
        Ok((!is_ready || !self.ctx.config.apply_before_merge).then_some(Stop::NotReady))
    }

    /// Returns the confirmed plan, if its file is still there. With the file, a value that is new
    /// in every plan cannot keep a confirmed plan held for ever.
    async fn confirmed_file(&self, repo: &Repo) -> Result<Option<FreshPlan>> {
        let confirmed = self
            .target
            .reviewed_plan
            .as_ref()
            .filter(|_| self.target.intent() == Some(Intent::Confirm));
        let Some((plan, fresh)) =
            confirmed.and_then(|plan| Some((plan, self.ctx.app.runner.held_plans.take(plan)?)))
        else {
            return Ok(None);
        };
        let started = self.ctx.read().await?.started_since(&repo.id, plan).await?;
        let is_void = started
            .iter()
            .any(|key| *key == fresh.project.key || fresh.project.upstream.contains(key));
        let is_latest = self.not_backwards(repo, &fresh.commit).await? == fresh.commit;
        Ok((!is_void && is_latest).then_some(fresh))
    }

    async fn plan(
        &self,
        repo: &Repo,
        code: PreparedCode,
        cancel: &CancellationToken,
    ) -> Result<FreshPlan> {
        let PreparedCode {
            commit,
            run_context,
            catalog,
            mut project,
            workdir,
        } = code;
        // The target has the list as it was before its landing. The commit's own would let a pull
        // excuse its values.
        project
            .config
            .volatile
            .clone_from(&self.target.project.config.volatile);
        let mut tx = self.ctx.read().await?;
        let reviewed = match &self.target.reviewed_plan {
            Some(plan) if !self.ctx.app.keys.former.is_empty() => tx.effects(plan).await?,
            _ => None,
        };
        let last_plan = tx.last_plan(&repo.id, &project.key).await?;
        let raises_parallelism = last_plan.may_raise_parallelism(tx.now);
        drop(tx);
        let request = PlanRequest {
            run: Some(RunRef::Apply(self.target.rollout.clone())),
            key_id: reviewed.map(|effects| effects.key_id),
            checks_policies: !self.target.is_refresh() && self.target.repair().is_none(),
            raises_parallelism,
            task: self
                .target
                .repair()
                .cloned()
                .map_or(Task::Plan, Task::Preview),
            ..PlanRequest::new(&project, &run_context)
        };
        let planned = self
            .ctx
            .runner()
            .cancelled_by(cancel)
            .plan(&workdir, &request)
            .await?;
        Ok(FreshPlan {
            commit,
            run_context,
            catalog,
            project,
            planned,
            workdir,
            was_held: false,
        })
    }
}
