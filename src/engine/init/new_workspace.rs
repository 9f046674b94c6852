//! Lets a pull plan a workspace that the backend does not have yet.
//!
//! The engine would create the workspace, which takes the right to write, and would leave it behind
//! if the pull is closed. Its state would be empty, so the plan is made against an empty local
//! state instead.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::working_data::{read_backend, selected_workspace};
use super::workspaces;
use crate::domain::project::backend::Backend;
use crate::domain::project::{DEFAULT_WORKSPACE, is_workspace_name};
use crate::engine::process::Engine;
use crate::engine::variable_args::{VariableArgs, appended};

/// The file that overrides the backend. Override files are read in the order of their names, and
/// the last one wins.
const OVERRIDE_FILE: &str = "zz_planwire_override.tf.json";

/// A guard that has the project's directory set up with an empty local backend until it is dropped.
pub struct EmptyState {
    /// The project's real backend.
    pub backend: Backend,
    override_file: PathBuf,
}

impl EmptyState {
    /// Switches the project to an empty local state if its backend lacks `workspace`. The engine
    /// must have been through `init`.
    ///
    /// Returns `None` if the workspace is there, if the backend will not say, or if the backend is
    /// HCP Terraform.
    pub async fn if_missing(
        engine: &Engine,
        workspace: &str,
        variables: &VariableArgs,
        cancel: &CancellationToken,
    ) -> Result<Option<Self>> {
        let backend = read_backend(engine)?;
        if workspace == DEFAULT_WORKSPACE || backend.is_hcp() {
            return Ok(None);
        }
        let listed = workspaces::list(engine, variables, cancel).await?;
        if listed.is_err() || listed.is_ok_and(|names| names.contains(workspace)) {
            return Ok(None);
        }
        Self::switch_to(engine, backend, variables, cancel)
            .await
            .map(Some)
    }

    /// Switches the project from `backend` to an empty local state.
    pub async fn switch_to(
        engine: &Engine,
        backend: Backend,
        variables: &VariableArgs,
        cancel: &CancellationToken,
    ) -> Result<Self> {
        let state = Self {
            backend,
            override_file: engine.dir.join(OVERRIDE_FILE),
        };
        let workspaces = engine.scratch.join("workspaces");
        // `init` refuses a workspace that a wrapper has selected, unless it exists.
        let selected = selected_workspace(engine);
        if selected != DEFAULT_WORKSPACE && is_workspace_name(&selected) {
            std::fs::create_dir_all(workspaces.join(selected))?;
        }
        let local =
            json!({"path": engine.scratch.join("default.tfstate"), "workspace_dir": workspaces});
        std::fs::write(
            &state.override_file,
            json!({"terraform": {"backend": {"local": local}}}).to_string(),
        )?;

        // The local backend would refuse the settings of the project's own.
        let has_settings = |name: &&str| {
            engine
                .environment
                .get(name)
                .is_some_and(|it| it.contains("-backend-config"))
        };
        let with_settings = Vec::from_iter(
            ["TF_CLI_ARGS", "TF_CLI_ARGS_init"]
                .into_iter()
                .filter(has_settings),
        );
        let plain = Engine {
            environment: engine.environment.without(&with_settings),
            ..engine.clone()
        };
        let args = [
            "init",
            "-input=false",
            "-no-color",
            "-reconfigure",
            "-get=false",
        ];
        let finished = plain
            .run(&appended(&args, &variables.init), None, cancel)
            .await?;
        ensure!(finished.succeeded(), finished.errors());
        let chosen = read_backend(engine)?;
        ensure!(
            chosen
                .local_path(DEFAULT_WORKSPACE)
                .is_some_and(|path| path.starts_with(&engine.scratch)),
            "Planwire cannot try this on a copy of the state, as an override file after {OVERRIDE_FILE} sets the backend; rename that file"
        );
        Ok(state)
    }
}

/// Removes the override file, as the other projects of the directory are planned in the same
/// checkout.
impl Drop for EmptyState {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.override_file);
    }
}
