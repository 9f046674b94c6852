//! Starts an apply under the supervisor, and learns how it ended from its folder alone.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};

use super::output;
use super::plan::{PLAN_FILE, SavedPlan, lock_flag};
use super::process::{Finished, own_executable};
use super::supervisor::{
    APPLY, CANCEL_FILE, COULD_NOT_START, Record, STATE_FILE, SUPERVISE_COMMAND, TERRAGRUNT, is_applying,
};
use super::terragrunt::{RAN_NOTHING, tidied};
use crate::domain::plan::PlanJson;
use crate::domain::redact::Secrets;
use crate::domain::target::{Failure, Stage};

/// Locked for as long as the supervisor lives. Unlike a process id, a lock cannot be taken over by a stranger.
const ALIVE_FILE: &str = "apply.alive";
const NOTES_FILE: &str = "apply.json";
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// The folder of one run, as the record of its apply.
pub struct ApplyFolder<'a>(pub &'a Path);

pub enum Ending {
    Applied,
    Failed(Failure),
    /// The engine died without a word, so it may have made things that no state records.
    Unknown,
}

/// What a restarted server needs in order to report on an apply.
#[derive(serde::Serialize, serde::Deserialize)]
struct Notes {
    secrets: Secrets,
    project_dir: PathBuf,
}

impl ApplyFolder<'_> {
    /// Returns the supervisor's process id. After an error, nothing has been started.
    ///
    /// The server's own secrets are kept out of the folder, which the engine can read and which may be kept.
    pub fn start(&self, plan: &SavedPlan, lock_timeout: Duration, own_secrets: &Secrets) -> Result<u32> {
        let SavedPlan { engine, terragrunt, workspace, secrets, .. } = plan;
        let notes = Notes { secrets: secrets.without(own_secrets), project_dir: engine.dir.clone() };
        std::fs::write(self.0.join(NOTES_FILE), serde_json::to_vec(&notes)?)?;
        let alive = File::create(self.0.join(ALIVE_FILE))?;
        alive.lock()?;

        let (runner, workspace, flag, verb): (_, _, &[&str], &[&str]) = match terragrunt {
            Some(terragrunt) => {
                (&terragrunt.reporting_to(self.0), None, &["--terragrunt"], &["run", "--no-auto-retry", "--"])
            }
            None => (engine, Some(workspace.as_str()), &[], &[]),
        };
        let mut command = runner.command(&own_executable()?, workspace);
        command.arg0("planwire").arg(SUPERVISE_COMMAND).args(flag).arg(self.0).arg("--").arg(&runner.binary).args(verb);
        command
            .args(["apply", "-input=false", "-no-color", &lock_flag(lock_timeout)])
            .arg(engine.scratch.join(PLAN_FILE));
        command.stdin(alive).stdout(Stdio::null()).stderr(Stdio::null());
        let supervisor = command.spawn().context("cannot start the apply")?;
        Ok(supervisor.id().unwrap_or_default())
    }

    /// Has the engine interrupted, once, however often this is called.
    pub fn cancel(&self) -> Result<()> {
        File::create(self.0.join(CANCEL_FILE)).map(drop).context("cannot ask the apply to stop")
    }

    pub fn was_started(&self) -> bool {
        self.0.join(NOTES_FILE).exists()
    }

    /// Waits for the apply to end, whichever server started it.
    pub async fn ending(&self, own_secrets: &Secrets) -> Result<Ending> {
        let [engine, terragrunt] = [APPLY, TERRAGRUNT].map(|name| Record { folder: self.0, name });
        while self.is_alive()? || (terragrunt.has_begun() && is_applying(self.0)?) {
            tokio::time::sleep(CHECK_INTERVAL).await;
        }
        let (applying, wrapping) = (engine.finished(), terragrunt.finished());
        let errors = match (applying.code, wrapping.code) {
            (Some(0), _) if !terragrunt.has_begun() || wrapping.succeeded() => return Ok(Ending::Applied),
            (Some(1 | COULD_NOT_START), _) => applying.errors(),
            // Any other status is a crash, which saves no state.
            _ if !terragrunt.has_begun() || (engine.has_begun() && !applying.succeeded()) => {
                return Ok(Ending::Unknown);
            }
            // A hook failed after the engine, or something did before it.
            (_, Some(0)) => RAN_NOTHING.to_owned(),
            (_, Some(_)) => tidied(&wrapping.errors(), self.0),
            (_, None) => "Terragrunt was stopped before it had finished.".to_owned(),
        };
        self.failure(&errors, &applying, own_secrets).map(Ending::Failed)
    }

    fn is_alive(&self) -> Result<bool> {
        match File::open(self.0.join(ALIVE_FILE)).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => Ok(false),
            Ok(Err(TryLockError::WouldBlock)) => Ok(true),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(false),
            Ok(Err(TryLockError::Error(error))) | Err(error) => {
                Err(error).context("cannot tell whether the apply is running")
            }
        }
    }

    fn failure(&self, errors: &str, engine: &Finished, own_secrets: &Secrets) -> Result<Failure> {
        let Notes { mut secrets, project_dir } = serde_json::from_slice(&std::fs::read(self.0.join(NOTES_FILE))?)?;
        secrets.extend(own_secrets);
        secrets.extend(&PlanJson::secrets_of_state(&std::fs::read(self.0.join(STATE_FILE)).unwrap_or_default()));
        let (redactor, progress) = (secrets.redactor(), output::read(&engine.stdout));
        let errors = output::without_sensitive_commands(errors, &progress);
        let unsaved_state = project_dir.join("errored.tfstate");
        Ok(Failure {
            completed: output::completed(&redactor.redact(&progress)),
            unsaved_state: unsaved_state.exists().then(|| unsaved_state.display().to_string()),
            ..Failure::new(Stage::Apply, redactor.redact(&errors))
        })
    }
}
