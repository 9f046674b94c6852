//! Finds out what the projects that a pull deletes still have in their states.

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::Planning;
use crate::domain::commit::CommitId;
use crate::domain::plan::Effects;
use crate::domain::plan::operation::Operation;
use crate::domain::project::Project;
use crate::domain::pull::run::{Orphans, ProjectPlan, RunScope};
use crate::domain::pull::run_context::RunContext;
use crate::runner::PlanRequest;

impl Planning<'_> {
    /// Plans the destroy of each deleted project, from its code in `base`. `plans` are the pull's own.
    pub(super) async fn find_orphans(
        &self,
        removed: &[Project],
        base: &CommitId,
        plans: &[ProjectPlan],
    ) -> Result<Vec<Orphans>> {
        let limit = self.ctx.app.settings.limits.projects_per_pull.get();
        let is_asked_for = self.run.scope != RunScope::Whole;
        let is_wanted = |project: &Project| {
            let is_unasked = self.is_withheld(project, plans) || !self.ctx.config.autoplan;
            !self.run.is_aside() && (is_asked_for || !is_unasked)
        };
        let deleted = removed.iter().filter(|it| it.is_deleted && is_wanted(it));
        let work = Vec::from_iter(
            deleted
                .take(limit)
                .map(|project| self.orphans_of(project, base, plans)),
        );
        let parallelism = self.parallelism(removed.iter());
        stream::iter(work)
            .buffered(parallelism.get())
            .try_collect()
            .await
    }

    async fn orphans_of(
        &self,
        deleted: &Project,
        base: &CommitId,
        plans: &[ProjectPlan],
    ) -> Result<Orphans> {
        let run_context = RunContext {
            args: Operation::Destroy.plan_args(),
            ..RunContext::of(
                self.ctx.name,
                &self.run.base_branch,
                base,
                self.run_context.pull.clone(),
            )
        };
        let request = |project: &Project| PlanRequest {
            run_context: run_context.clone(),
            reuses_init_of: None,
            ..self.request(project)
        };
        let outcome = self
            .runner()
            .run_alone(&run_context, &deleted.key, request)
            .await?
            .outcome;
        let mut orphans = Orphans {
            project: deleted.name.clone(),
            addresses: outcome.report.destroyed().collect(),
            ..Orphans::default()
        };
        match outcome.effects() {
            Some(destroy) => orphans.taken_over_by = self.successor(destroy, plans).await?,
            None => orphans.error = Some(outcome.report.text),
        }
        Ok(orphans)
    }

    /// Returns the name of the pull's project that has the same state, or imports from it.
    async fn successor(&self, destroy: &Effects, plans: &[ProjectPlan]) -> Result<Option<String>> {
        let mut tx = self.ctx.read().await?;
        for plan in plans {
            if tx
                .effects(&plan.id)
                .await?
                .is_some_and(|it| it.takes_over(destroy))
            {
                return Ok(Some(plan.project.name.clone()));
            }
        }
        Ok(None)
    }
}
