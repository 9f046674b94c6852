//! Runs the server's hooks in a checkout. They run a pull's code, and so are confined as the engine is.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use tokio_util::sync::CancellationToken;

use super::environment::Environment;
use super::process::{Bounds, Engine};
use super::{confinement, files, output, run_folder};
use crate::domain::workflow::Script;

/// Where and how a program runs that is not the engine.
pub struct Site {
    pub dir: PathBuf,
    /// The run's own folder, which `dir` is in.
    pub folder: PathBuf,
    pub environment: Environment,
    pub bounds: Bounds,
}

pub struct HookCall {
    pub name: String,
    pub script: Script,
    pub variables: BTreeMap<String, String>,
}

impl Site {
    pub(super) fn engine(&self, binary: PathBuf) -> Result<Engine> {
        let environment = self.environment.kept_to(&run_folder::temp_of(&self.folder));
        let scratch = tempfile::tempdir_in(&self.folder)?.keep();
        Ok(Engine { binary, dir: self.dir.clone(), environment, scratch, bounds: self.bounds.clone() })
    }

    /// Does `work` within the walls and the time of a plan. An error has no secret of the environment's in it.
    pub(super) async fn confined<T: Send + 'static>(
        self,
        work: impl AsyncFnOnce(&Site) -> Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let (walls, folder, redactor) =
            (self.bounds.walls.clone(), self.folder.clone(), self.environment.secrets().redactor());
        let in_time = async move || {
            let late = |_| anyhow!("it was stopped, as it ran for longer than limits.plan_time allows");
            tokio::time::timeout(self.bounds.plan_time, work(&self)).await.map_err(late)?
        };
        confinement::within(walls.as_ref(), &folder, in_time).await.flatten().map_err(|error| {
            let mut message = redactor.redact(&format!("{error:#}")).replace(&*folder.to_string_lossy(), "(run)");
            walls.iter().for_each(|_| output::explain_denial(&mut message));
            message
        })
    }
}

/// The first hook that fails ends it. Returns those of the `wanted` files that are there afterwards.
pub async fn run_hooks(
    site: Site,
    hooks: Vec<HookCall>,
    wanted: Vec<String>,
    cancel: CancellationToken,
) -> Result<Vec<(String, Vec<u8>)>, String> {
    let run_all = async move |site: &Site| {
        for HookCall { name, script, variables } in hooks {
            let mut shell = site.engine(script.shell.into())?;
            variables.iter().for_each(|(name, value)| shell.environment.set(name, value));
            shell.environment.set("DIR", &site.dir.to_string_lossy());
            shell.environment.set("OUTPUT_STATUS_FILE", &shell.scratch.join("status").to_string_lossy());
            let args: Vec<&str> = script.shell_args.iter().chain([&script.command]).map(String::as_str).collect();
            let finished = shell.run_as("hook", &args, None, &cancel).await?;
            let said = [&finished.stdout, &finished.stderr].map(|file| output::read(file)).concat();
            let status = finished.code.map_or("a signal".to_owned(), |code| format!("status {code}"));
            ensure!(finished.succeeded(), "{name} ended with {status}\n\n{}", said.trim());
        }
        Ok(wanted
            .into_iter()
            .filter_map(|file| Some((file.clone(), files::read(&site.dir.join(file)).ok()?)))
            .collect())
    };
    site.confined(run_all).await
}
