//! Puts the `plan` command together, and runs it: directly, or through Terragrunt or a workflow.

use anyhow::{Context, Result};

use super::{Planner, Task, early_plan, lock_flag};
use crate::domain::project::Project;
use crate::domain::project::version::{Distribution, Version};
use crate::engine::files::PLAN_FILE;
use crate::engine::init::new_workspace::EmptyState;
use crate::engine::process::Engine;
use crate::engine::source::declared_secrets;
use crate::engine::toolchain::binary;
use crate::engine::variable_args::{VariableArgs, var_file_args};
use crate::engine::wrapper::{EnginePlan, PlanRun, Wrapper};
use crate::util::redact::Secrets;

impl Planner {
    pub(super) async fn run_plan(
        &self,
        project: &Project,
        engine: Engine,
        identity: Option<&(Distribution, Version)>,
        secrets: &mut Secrets,
    ) -> Result<(EnginePlan, Option<EmptyState>)> {
        let args = self.plan_command(project, &engine);
        let words = Vec::from_iter(args.iter().map(String::as_str));
        let variables = VariableArgs::of(&args, &engine, identity);
        let Some(wrapper) = self
            .wrapper_for(project, &engine, identity, &variables)
            .await?
        else {
            let (planning, empty_state) = self
                .initialize_and_plan(&engine, project, &words, &variables)
                .await?;
            let plan = EnginePlan {
                engine,
                planning,
                args,
                used_mocks: false,
                step_output: String::new(),
                wrapper: None,
            };
            return Ok((plan, empty_state));
        };
        let plan = wrapper
            .plan(&self.plan_run(), project, &words, secrets)
            .await?;
        secrets.extend(&secrets_of_wrapped(&plan.engine));
        Ok((plan, None))
    }

    /// Returns the engine's arguments for a plan, from the word `plan` on.
    pub(super) fn plan_command(&self, project: &Project, engine: &Engine) -> Vec<String> {
        let mut args = vec!["plan".to_owned()];
        args.extend(self.plan_flags(engine));
        if matches!(self.task, Task::EarlyPlan) {
            args.extend(early_plan::FLAGS.map(String::from));
        }
        args.extend(var_file_args(project));
        args.extend(self.args.iter().cloned());
        args
    }

    fn plan_flags(&self, engine: &Engine) -> Vec<String> {
        let mut flags =
            Vec::from(["-input=false", "-no-color", "-detailed-exitcode"].map(String::from));
        flags.push(match self.takes_lock {
            true => lock_flag(self.lock_timeout),
            false => "-lock=false".to_owned(),
        });
        flags.push(format!("-out={}", engine.scratch.join(PLAN_FILE).display()));
        flags
    }

    /// Returns the project's workflow or Terragrunt. `None` if its engine is run directly.
    pub(super) async fn wrapper_for(
        &self,
        project: &Project,
        engine: &Engine,
        identity: Option<&(Distribution, Version)>,
        variables: &VariableArgs,
    ) -> Result<Option<Wrapper>> {
        let engine = engine.clone();
        if let Some(custom) = self.workflow() {
            let args = [&self.plan_flags(&engine)[..], &self.args].concat();
            let identity = identity.cloned();
            let wrapper =
                Wrapper::of_workflow(engine, custom, project, identity, variables, args).await?;
            return Ok(Some(wrapper));
        }
        if project.terragrunt.is_none() {
            return Ok(None);
        }
        let terragrunt = binary::find_terragrunt(self.terragrunt.as_deref())
            .context("this project is a Terragrunt unit")?;
        Ok(Some(Wrapper::around(engine, terragrunt).await?))
    }

    pub(super) fn plan_run(&self) -> PlanRun<'_> {
        PlanRun {
            checkout: &self.checkout,
            scratch: &self.scratch,
            purpose: self.purpose,
            cancel: &self.cancel,
        }
    }
}

/// Returns the secrets among the variables that a wrapper has given the engine.
pub(super) fn secrets_of_wrapped(engine: &Engine) -> Secrets {
    declared_secrets(&engine.dir, &[], |name| engine.environment.input(name))
}
