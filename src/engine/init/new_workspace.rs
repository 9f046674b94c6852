//! A pull's plan of a workspace that the backend does not have yet.
//!
//! The engine would create it, which takes the right to write, and leaves it behind if the pull is closed. Its state
//! would be empty, so the plan is made against an empty one on the disk instead.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::working_data::read_backend;
use super::workspaces;
use crate::domain::project::DEFAULT_WORKSPACE;
use crate::domain::project::backend::Backend;
use crate::engine::process::Engine;
use crate::engine::variable_args::{VariableArgs, appended};

/// Override files are read in the order of their names, and the last has the last word.
const OVERRIDE_FILE: &str = "zz_planwire_override.tf.json";

/// While it lasts, the project's directory is set up with a local backend.
pub struct EmptyState {
    /// The project's own.
    pub backend: Backend,
    override_file: PathBuf,
}

impl EmptyState {
    /// For an engine that has been through `init`. `None` if the workspace is there, or if the backend will not say.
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
        let state = Self {
            backend,
            override_file: engine.dir.join(OVERRIDE_FILE),
        };
        let local = json!({"path": engine.scratch.join("default.tfstate"), "workspace_dir": engine.scratch.join("workspaces")});
        std::fs::write(
            &state.override_file,
            json!({"terraform": {"backend": {"local": local}}}).to_string(),
        )?;

        // The settings of the project's own backend would be refused by this one.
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
        Ok(Some(state))
    }
}

/// The other projects of the directory are planned in the same checkout.
impl Drop for EmptyState {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.override_file);
    }
}
