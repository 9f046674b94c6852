//! Runs a program that is not the engine, within the same walls and limits.

use std::path::PathBuf;

use anyhow::{Result, anyhow};

use super::{Engine, RunLimits, run_folder};
use crate::engine::environment::Environment;
use crate::engine::environment::home::{HOME, Home};
use crate::engine::output::hints;
use crate::engine::sandbox;

pub struct CommandEnv {
    pub dir: PathBuf,
    /// The run's own folder, which `dir` is in.
    pub folder: PathBuf,
    pub environment: Environment,
    pub limits: RunLimits,
}

impl CommandEnv {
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

    /// Does `work` within the walls and the time of a plan. An error has no secret of the environment's in it.
    pub async fn confined<T: Send + 'static>(
        mut self,
        work: impl AsyncFnOnce(&CommandEnv) -> Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let sandbox = self.limits.sandbox.clone();
        let folder = self.folder.clone();
        let redactor = self.environment.secrets().redactor();
        let home = Home::survey(&self.environment);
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
                sandbox
                    .iter()
                    .for_each(|_| hints::explain_denial(&mut message));
                message
            })
    }
}
