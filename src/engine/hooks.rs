//! Runs the server's hooks in a checkout. They run a pull's code, and so are confined as the engine
//! is.

use std::collections::BTreeMap;

use anyhow::ensure;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::process::command_env::CommandEnv;
use super::process::record::HOOK;
use super::{files, output};
use crate::domain::project::workflow::Script;

#[derive(Serialize, Deserialize)]
pub struct HookCall {
    pub name: String,
    pub script: Script,
    pub variables: BTreeMap<String, String>,
}

/// Runs the hooks in order, and stops with an error at the first that fails. Returns the name and
/// contents of each `wanted` file that is there afterwards.
pub async fn run_hooks(
    site: CommandEnv,
    hooks: Vec<HookCall>,
    wanted: Vec<String>,
    cancel: CancellationToken,
) -> Result<Vec<(String, Vec<u8>)>, String> {
    let run_all = async move |site: &CommandEnv| {
        for HookCall {
            name,
            script,
            variables,
        } in hooks
        {
            let mut shell = site.engine(script.shell.into())?;
            variables
                .iter()
                .for_each(|(name, value)| shell.environment.set(name, value));
            shell.environment.set("DIR", &site.dir.to_string_lossy());
            shell.environment.set(
                "OUTPUT_STATUS_FILE",
                &shell.scratch.join("status").to_string_lossy(),
            );
            let args: Vec<&str> = script
                .shell_args
                .iter()
                .chain([&script.command])
                .map(String::as_str)
                .collect();
            let finished = shell.run_as(HOOK, &args, None, &cancel).await?;
            let said = [&finished.stdout, &finished.stderr]
                .map(|file| output::read(file))
                .concat();
            let status = finished
                .code
                .map_or("a signal".to_owned(), |code| format!("status {code}"));
            ensure!(
                finished.succeeded(),
                "{name} ended with {status}\n\n{}",
                said.trim()
            );
        }
        Ok(wanted
            .into_iter()
            .filter_map(|file| Some((file.clone(), files::read(&site.dir.join(file)).ok()?)))
            .collect())
    };
    site.confined(run_all).await
}
