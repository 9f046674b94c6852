//! Hands a project's request to the `[[runner]]` that covers it.

use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Context, Result, bail};

use super::context::RepoRunner;
use super::protocol::{Answer, Code, Request};
use super::request::PlanRequest;
use super::slots::{Slot, Slots};
use super::workdir::Workdir;
use crate::config::RunnerSettings;
use crate::domain::project::{ProjectKey, Workspaces};
use crate::domain::pull::run_context::Purpose;
use crate::domain::queue::fair_queue::Waiter;
use crate::engine::{Planned, Task};

const WRONG_ANSWER: &str = "the runner has answered another question";

impl<'a> RepoRunner<'a> {
    /// Returns a project's `[[runner]]`. `None` if it runs on this machine.
    pub fn remote(self, project: &ProjectKey) -> Option<&'a RunnerSettings> {
        self.runner.settings.runner_for(self.name, project)
    }

    /// Joins the queue for an engine, for a caller that needs one for longer than a plan.
    pub fn queue(self, project: &ProjectKey, turn: Waiter) -> Slot<'a> {
        self.slots(project).join(turn)
    }

    /// Returns how many engines may run at a time where a project runs.
    pub fn parallelism(self, project: &ProjectKey) -> NonZeroUsize {
        self.slots(project).capacity()
    }

    fn slots(self, project: &ProjectKey) -> &'a Slots {
        let remote = self
            .remote(project)
            .map(|it| &self.runner.remote_slots[&it.name]);
        remote.unwrap_or(&self.runner.pipeline.slots)
    }

    /// Has a runner plan a project, in a checkout of its own that is like `workdir`.
    pub(super) async fn plan_on(
        self,
        runner: &RunnerSettings,
        workdir: &Workdir,
        request: &PlanRequest,
    ) -> Result<Planned> {
        let key = &request.project.key;
        let slot = request.turn.clone().map(|turn| self.queue(key, turn));
        if let Some(slot) = &slot {
            let granted = self.cancel.run_until_cancelled(slot.until_granted()).await;
            granted.context("the run was cancelled")?;
        }
        let began = Instant::now();
        let source = workdir
            .source
            .clone()
            .context("the checkout is of no commit")?;
        let is_for_apply = request.run_context.purpose == Purpose::ForApply;
        let may_share =
            !is_for_apply && request.look_ahead.is_empty() && matches!(request.task, Task::Plan);
        let run = request.run.as_ref().filter(|_| may_share);
        let share_key = run.map(|run| {
            format!(
                "{} {run:?} {source:?} {}",
                runner.name,
                self.plan_env_digest(key)
            )
        });
        let code = Code::Commit {
            source,
            stacks: workdir.stacks.get().cloned().unwrap_or_default(),
            missing: workdir.missing.clone(),
        };
        let asked = Request::Project(Box::new(request.clone()), code);
        let (answer, task) = self
            .server
            .ask_runner(runner, &asked, share_key.as_deref(), self.cancel)
            .await?;
        let planned = match answer {
            Answer::Planned(outcome, state) => Planned {
                outcome: *outcome,
                saved: None,
                state,
            },
            Answer::Failed(why) => Planned::failed(why),
            Answer::Workspaces(_) | Answer::Checked(_) => bail!(WRONG_ANSWER),
        };
        if request.run.is_some() {
            let has_failed = planned.outcome.details.is_none();
            self.runner
                .pipeline
                .run_times
                .observe("plan", has_failed, began.elapsed());
        }
        if is_for_apply {
            workdir.task.get_or_init(|| task);
        }
        Ok(planned)
    }

    /// Has a runner list the workspaces of a project's backend.
    pub(super) async fn list_on(
        self,
        runner: &RunnerSettings,
        request: PlanRequest,
        files: Vec<(String, Vec<u8>)>,
    ) -> Result<Result<Workspaces, String>> {
        let asked = Request::Project(Box::new(request), Code::Files(files));
        match self
            .server
            .ask_runner(runner, &asked, None, self.cancel)
            .await?
            .0
        {
            Answer::Workspaces(workspaces) => Ok(Ok(workspaces)),
            Answer::Failed(why) => Ok(Err(why)),
            Answer::Planned(..) | Answer::Checked(_) => bail!(WRONG_ANSWER),
        }
    }
}
