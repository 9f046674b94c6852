//! Gets a project ready for commands on its state, and reads what the state holds.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::command::secrets_of_wrapped;
use super::{Planned, Planner};
use crate::domain::plan::state::StateContents;
use crate::domain::plan::{Class, PlanJson, Report};
use crate::domain::project::Project;
use crate::domain::project::backend::{Backend, StateId};
use crate::domain::project::version::{Distribution, Version};
use crate::engine::files;
use crate::engine::init::working_data::{read_backend, selected_workspace};
use crate::engine::init::{Init, LastInit};
use crate::engine::process::Engine;
use crate::engine::process::record::Finished;
use crate::engine::variable_args::{VariableArgs, among, appended};
use crate::util::redact::Secrets;

/// An engine that has been through `init`, with all that a wrapper would have given it.
pub(super) struct OpenState {
    pub engine: Engine,
    pub workspace: String,
    pub backend: Backend,
    pub variables: VariableArgs,
    /// The `-var` and `-var-file` arguments of the project's plans.
    pub plan_variables: Vec<String>,
    pub used_mocks: bool,
}

impl OpenState {
    pub fn id(&self) -> StateId {
        self.backend
            .state_id(&self.workspace, |name| self.engine.environment.get(name))
    }
}

impl Planner {
    pub(super) async fn open_state(
        &self,
        project: &Project,
        engine: Engine,
        identity: Option<&(Distribution, Version)>,
        secrets: &mut Secrets,
    ) -> Result<OpenState> {
        let args = self.plan_command(project, &engine);
        let variables = VariableArgs::of(&args, &engine, identity);
        let (workspace, engine, args, used_mocks) = match self
            .wrapper_for(project, &engine, identity, &variables)
            .await?
        {
            Some(wrapper) => {
                let words = Vec::from_iter(args.iter().map(String::as_str));
                let ready = wrapper
                    .initialize(&self.plan_run(), project, &words, secrets)
                    .await?;
                secrets.extend(&secrets_of_wrapped(&ready.engine));
                (
                    selected_workspace(&ready.engine),
                    ready.engine,
                    ready.args,
                    ready.used_mocks,
                )
            }
            None => {
                let init = Init::new(
                    &engine,
                    project,
                    &variables,
                    LastInit::default(),
                    &self.scratch,
                    &self.cancel,
                );
                init.run().await?;
                (project.workspace().to_owned(), engine, args, false)
            }
        };
        Ok(OpenState {
            backend: read_backend(&engine)?,
            variables: VariableArgs::of(&args, &engine, identity),
            plan_variables: among(&args),
            engine,
            workspace,
            used_mocks,
        })
    }

    pub(super) async fn read_state(
        &self,
        state: &OpenState,
        secrets: &mut Secrets,
    ) -> Result<Planned> {
        let shown = self.show_state(state, secrets).await?;
        let mut contents =
            StateContents::of(state.id().current, shown, &secrets.redactor(), &self.key);
        // A workflow's masks go by the text around a value, which an output does not have.
        if !self.masks().is_empty() {
            contents
                .outputs
                .values_mut()
                .for_each(|value| *value = None);
        }
        let report = Report {
            class: Class::Clean,
            ..Report::failed(String::new())
        };
        Ok(Planned {
            state: Some(contents),
            ..Planned::from_report(report)
        })
    }

    /// Runs `show -json` on the state, and adds the secrets in it to `secrets`.
    pub(super) async fn show_state(
        &self,
        state: &OpenState,
        secrets: &mut Secrets,
    ) -> Result<Value> {
        let show = appended(&["show", "-json", "-no-color"], &state.variables.read);
        let json = self.output_of(state, &show).await?;
        secrets.extend(&PlanJson::secrets_of_state(&json));
        serde_json::from_slice(&json)
            .ok()
            .context("cannot read what `show -json` printed")
    }

    pub(super) async fn run_on(&self, state: &OpenState, args: &[&str]) -> Result<Finished> {
        state
            .engine
            .run(args, Some(&state.workspace), &self.cancel)
            .await
    }

    /// Runs a command, and returns what it printed. That may have secrets in clear, so the error of
    /// a command that fails never quotes it.
    pub(super) async fn output_of(&self, state: &OpenState, args: &[&str]) -> Result<Vec<u8>> {
        let finished = self.run_on(state, args).await?;
        if !finished.succeeded() {
            bail!(finished.errors_without_output());
        }
        Ok(files::read_record(
            &finished.stdout,
            self.limits.most_output,
        )?)
    }
}
