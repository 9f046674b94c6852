//! Plans a large state without a refresh, beside its full plan, so that people have a first answer.

use anyhow::Result;

use super::Planning;
use crate::domain::plan::Class;
use crate::domain::project::Project;
use crate::domain::pull::run::early_plan::EarlyPlan;
use crate::domain::queue::fair_queue::{RunPriority, Waiter};
use crate::engine::Task;
use crate::runner::{PlanRequest, SharedWorkdir, SharedWorkdirs};
use crate::store::Priority;

impl Planning<'_> {
    /// Waits for `full_plan`, and meanwhile makes an early plan if the project calls for one.
    pub(super) async fn with_early_plan(
        &self,
        project: &Project,
        has_idle_slot: bool,
        workdirs: &SharedWorkdirs<'_>,
        full_plan: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        if !has_idle_slot || !self.wants_early_plan(project) {
            return full_plan.await;
        }
        let too_late = self.cancel.child_token();
        let full_plan = async {
            let _signal = too_late.drop_guard_ref();
            full_plan.await
        };
        let workdirs = SharedWorkdirs {
            runner: self.ctx.runner().cancelled_by(&too_late),
            ..*workdirs
        };
        let early_plan = Box::pin(self.plan_early(project, &workdirs));
        let (full, early) = tokio::join!(full_plan, early_plan);
        // The full plan shows whatever is really wrong.
        if let Err(error) = early {
            let error = self.ctx.app.describe(&error);
            tracing::debug!(error, "there is no early plan");
        }
        full
    }

    fn wants_early_plan(&self, project: &Project) -> bool {
        // Steps and hooks may do what is to be done only once for each plan.
        let workflows = &self.ctx.app.settings.workflows;
        self.last_plan(project).is_large()
            && self.ctx.priority() != Priority::Low
            && !self.run.is_aside()
            && !project.config.plans_alone
            && project.terragrunt.is_none()
            && self.ctx.config.before.is_empty()
            && self.ctx.config.workflow_for(project, workflows) == Ok(None)
    }

    async fn plan_early(&self, project: &Project, workdirs: &SharedWorkdirs<'_>) -> Result<()> {
        let request = PlanRequest {
            task: Task::EarlyPlan,
            turn: Some(Waiter {
                owner: self.pull.0.clone(),
                urgency: RunPriority::Low,
            }),
            checks_policies: false,
            ..PlanRequest::new(project, &self.run_context)
        };
        // The two plans would write the same files, so this one has a checkout to itself.
        let alone = SharedWorkdir::default();
        let outcome = workdirs
            .runner
            .plan(workdirs.open(&alone).await?, &request)
            .await?
            .outcome;
        if outcome.report.class != Class::Failed {
            let early = EarlyPlan::of(&project.key, &outcome.report);
            self.update(|run| run.early_plans.push(early), None).await?;
        }
        Ok(())
    }
}
