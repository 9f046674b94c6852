//! Runs a program that is not the engine, within the same walls and limits.

use std::path::PathBuf;

use anyhow::{Result, anyhow};

use super::environment::Environment;
use super::home::{HOME, Home};
use super::process::{Bounds, Engine};
use super::{confinement, hints, run_folder};

pub struct Site {
    pub dir: PathBuf,
    /// The run's own folder, which `dir` is in.
    pub folder: PathBuf,
    pub environment: Environment,
    pub bounds: Bounds,
}

impl Site {
    pub(super) fn engine(&self, binary: PathBuf) -> Result<Engine> {
        let scratch = tempfile::tempdir_in(&self.folder)?.keep();
        let environment = self.environment.kept_to(&run_folder::temp_of(&self.folder));
        Ok(Engine { binary, dir: self.dir.clone(), environment, scratch, bounds: self.bounds.clone() })
    }

    /// Does `work` within the walls and the time of a plan. An error has no secret of the environment's in it.
    pub(super) async fn confined<T: Send + 'static>(
        mut self,
        work: impl AsyncFnOnce(&Site) -> Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let (walls, folder, redactor) =
            (self.bounds.walls.clone(), self.folder.clone(), self.environment.secrets().redactor());
        let home = Home::survey(&self.environment);
        let in_time = async move || {
            home.create(&tempfile::tempdir_in(&self.folder)?.keep().join(HOME), &mut self.environment)?;
            let late = |_| anyhow!("it was stopped, as it ran for longer than limits.plan_time allows");
            tokio::time::timeout(self.bounds.plan_time, work(&self)).await.map_err(late)?
        };
        confinement::within(walls.as_ref(), &folder, in_time).await.flatten().map_err(|error| {
            let mut message = redactor.redact(&format!("{error:#}")).replace(&*folder.to_string_lossy(), "(run)");
            walls.iter().for_each(|_| hints::explain_denial(&mut message));
            message
        })
    }
}
