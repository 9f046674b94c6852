//! Runs work other than a plan, such as a hook or a policy check, in the same sandbox and under the
//! same limits.

use std::path::PathBuf;

use anyhow::{Result, anyhow};

use super::{Engine, RunLimits, run_folder};
use crate::engine::environment::Environment;
use crate::engine::environment::home::{HOME, Home};
use crate::engine::output::hints;
use crate::engine::sandbox;

/// Where a command runs, and the variables and limits that it gets.
pub struct CommandEnv {
    pub dir: PathBuf,
    /// The run's own folder, which `dir` is in.
    pub folder: PathBuf,
    pub environment: Environment,
    pub limits: RunLimits,
}

impl CommandEnv {
    /// Returns an `Engine` that runs `binary`, which can be any program, with a new scratch folder.
    pub fn engine(&self, binary: PathBuf) -> Result<Engine> {
        let scratch = tempfile::tempdir_in(&self.folder)?.keep();
        let environment = self.environment.kept_to(&run_folder::temp_of(&self.folder));
        Ok(Engine {
            binary,
            dir: self.dir.clone(),
            environment,
            scratch,
            limits: self.limits.clone(),
        })
    }

    /// Runs `work` in the sandbox, with a private home folder and under the time limit of a plan.
    /// The environment's secrets are masked in the error.
    pub async fn confined<T: Send + 'static>(
        mut self,
        work: impl AsyncFnOnce(&CommandEnv) -> Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let sandbox = self.limits.sandbox.clone();
        let folder = self.folder.clone();
        let redactor = self.environment.secrets().redactor();
        let home = Home::of(&self.environment);
        let in_time = async move || {
            home.create(
                &tempfile::tempdir_in(&self.folder)?.keep().join(HOME),
                &mut self.environment,
            )?;
            let late =
                |_| anyhow!("it was stopped, as it ran for longer than limits.plan_time allows");
            tokio::time::timeout(self.limits.plan_time, work(&self))
                .await
                .map_err(late)?
        };
        sandbox::within(sandbox.as_ref(), &folder, in_time)
            .await
            .flatten()
            .map_err(|error| {
                let mut message = redactor
                    .redact(&format!("{error:#}"))
                    .replace(&*folder.to_string_lossy(), "(run)");
                if sandbox.is_some() {
                    hints::explain_denial(&mut message);
                }
                message
            })
    }
}
