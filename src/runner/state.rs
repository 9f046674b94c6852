//! Works on one project in a checkout of its own, with the credentials for plans.

use anyhow::Result;

use super::context::RepoRunner;
use super::request::{PlanRequest, Source};
use crate::domain::plan::state::StateContents;
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::run_context::RunContext;
use crate::domain::queue::fair_queue::Waiter;
use crate::engine::{Planned, Task};

impl RepoRunner<'_> {
    /// Reads the state of a project of the run context's commit. The inner error is the engine's.
    pub async fn read_state(
        self,
        run_context: &RunContext,
        key: &ProjectKey,
        turn: Option<Waiter>,
    ) -> Result<Result<StateContents, String>> {
        let request = |project: &Project| PlanRequest {
            task: Task::ReadState,
            turn,
            ..PlanRequest::new(project, run_context)
        };
        let planned = self.run_alone(run_context, key, request).await?;
        Ok(planned.state.ok_or(planned.outcome.report.text))
    }

    /// Checks out the run context's commit, and carries out a request for one of its projects. No
    /// policy is checked.
    pub async fn run_alone(
        self,
        run_context: &RunContext,
        key: &ProjectKey,
        request: impl FnOnce(&Project) -> PlanRequest,
    ) -> Result<Planned> {
        let clean = self
            .check_out_cleanly(&Source::commit(&run_context.commit))
            .await?;
        let discovery = match self.discover_in(clean, run_context, Some(key)).await? {
            Ok(discovery) => discovery,
            Err(error) => return Ok(Planned::failed(error.to_string())),
        };
        let Some(project) = discovery.project(key) else {
            let commit = run_context.commit.short();
            return Ok(Planned::failed(format!("{key} is no project in {commit}")));
        };
        let request = PlanRequest {
            checks_policies: false,
            ..request(&project)
        };
        self.plan(&discovery.workdir, &request).await
    }
}
