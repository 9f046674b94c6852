//! Runs `init` and `plan` for a project that has neither Terragrunt nor a workflow to do so.

use anyhow::Result;

use super::{Planner, has_plan_file};
use crate::domain::project::Project;
use crate::domain::project::backend::local_execution_flag;
use crate::domain::pull::run_context::Purpose;
use crate::engine::init::Init;
use crate::engine::init::new_workspace::EmptyState;
use crate::engine::init::working_data::read_backend;
use crate::engine::process::Engine;
use crate::engine::process::record::Finished;
use crate::engine::variable_args::VariableArgs;

impl Planner {
    pub(super) async fn initialize_and_plan(
        &self,
        engine: &Engine,
        project: &Project,
        args: &[&str],
        variables: &VariableArgs,
    ) -> Result<(Finished, Option<EmptyState>)> {
        let last_init = self.last_init.clone().unwrap_or_default();
        let init = Init::new(
            engine,
            project,
            variables,
            last_init,
            &self.scratch,
            &self.cancel,
        );
        if init.restore().await? {
            let planned = self.plan_after_init(engine, project, args, variables).await;
            // An engine that lacks something from `init` stops before it has written any plan.
            if has_plan_file(engine) {
                return planned;
            }
        }
        init.run().await?;
        self.plan_after_init(engine, project, args, variables).await
    }

    async fn plan_after_init(
        &self,
        engine: &Engine,
        project: &Project,
        args: &[&str],
        variables: &VariableArgs,
    ) -> Result<(Finished, Option<EmptyState>)> {
        let empty_state = match self.purpose {
            Purpose::Speculative => {
                EmptyState::if_missing(engine, project.workspace(), variables, &self.cancel).await?
            }
            Purpose::ForApply => None,
        };
        let from_environment = ["TF_CLI_ARGS_plan", "TF_CLI_ARGS"]
            .map(|it| engine.environment.get(it).unwrap_or_default());
        let flag = local_execution_flag(&[&from_environment, args].concat().join(" "));
        let mut args = args.to_vec();
        if read_backend(engine)?.is_hcp() {
            args.extend(flag.as_deref());
        }
        Ok((
            engine
                .run(&args, Some(project.workspace()), &self.cancel)
                .await?,
            empty_state,
        ))
    }
}
