//! Starts an apply under the supervisor, and learns how it ended from its folder alone.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};

use super::plan::{PLAN_FILE, SavedPlan, lock_flag};
use super::process::Engine;
use super::record::{APPLY, COULD_NOT_START, Finished, PENDING_FILE, Record, TERRAGRUNT};
use super::stop::{self, Excess};
use super::supervisor::{STATE_FILE, is_applying};
use super::terragrunt::{RAN_NOTHING, tidied};
use super::{confinement, files, output};
use crate::domain::plan::PlanJson;
use crate::domain::redact::Secrets;
use crate::domain::target::{Failure, Stage};

/// Locked from before the attempt is recorded, and then for as long as the supervisor lives.
const ALIVE_FILE: &str = "apply.alive";
const NOTES_FILE: &str = "apply.json";
const LARGEST_NOTES: u64 = 256 << 20;

/// The folder of one run, as the record of its apply.
pub struct ApplyFolder<'a>(pub &'a Path);

/// An apply that counts as running, and has yet to be started.
pub struct Armed {
    folder: PathBuf,
    alive: File,
}

pub enum Ending {
    Applied,
    Failed(Failure),
    /// The engine died without a word, so it may have made things that no state records.
    Unknown,
    /// The engine was never started, and now never will be.
    NotStarted,
}

/// What a restarted server needs in order to report on an apply.
#[derive(serde::Serialize, serde::Deserialize)]
struct Notes {
    secrets: Secrets,
    project_dir: PathBuf,
    #[serde(default)]
    is_confined: bool,
}

impl ApplyFolder<'_> {
    /// The server's own secrets are kept out of the folder, which the engine can read and which may be kept.
    pub fn arm(&self, plan: &SavedPlan, own_secrets: &Secrets, start_within: Duration) -> Result<Armed> {
        let write = |name: &str, contents: &[u8]| {
            let mut file = File::create_new(self.0.join(name))?;
            file.lock().and_then(|()| file.write_all(contents)).map(|()| file)
        };
        let notes = Notes {
            secrets: plan.secrets.without(own_secrets),
            project_dir: plan.engine.dir.clone(),
            is_confined: plan.engine.bounds.walls.is_some(),
        };
        let latest = (SystemTime::now() + start_within).duration_since(UNIX_EPOCH)?.as_millis();
        let alive = write(ALIVE_FILE, b"")?;
        write(PENDING_FILE, latest.to_string().as_bytes())?;
        write(NOTES_FILE, &serde_json::to_vec(&notes)?)?;
        Ok(Armed { folder: self.0.to_owned(), alive })
    }

    pub fn cancel(&self) -> Result<()> {
        stop::ask(self.0).context("cannot ask the apply to stop")
    }

    /// Whether an attempt may have been recorded for it.
    pub fn was_armed(&self) -> bool {
        self.0.join(ALIVE_FILE).exists()
    }

    pub fn is_running(&self) -> bool {
        let [engine, terragrunt] = [APPLY, TERRAGRUNT].map(|name| Record { folder: self.0, name });
        files::is_locked(&self.0.join(ALIVE_FILE))
            || engine.is_running()
            || (terragrunt.has_begun() && is_applying(self.0))
    }

    pub fn never_started(&self) -> bool {
        !self.is_running() && self.0.join(PENDING_FILE).exists()
    }

    /// How the apply ended, whichever server started it. `None` while it runs.
    pub fn ending(&self, own_secrets: &Secrets) -> Option<Ending> {
        if self.is_running() {
            return None;
        }
        let [engine, terragrunt] = [APPLY, TERRAGRUNT].map(|name| Record { folder: self.0, name });
        let (applying, wrapping) = (engine.finished(), terragrunt.finished());
        let errors = match (applying.code, wrapping.code) {
            (None, None) if self.never_started() => return Some(Ending::NotStarted),
            (Some(0), _) if !terragrunt.has_begun() || wrapping.succeeded() => return Some(Ending::Applied),
            (Some(1 | COULD_NOT_START), _) => applying.errors(),
            // Any other status is a crash, which saves no state.
            _ if !terragrunt.has_begun() || (engine.has_begun() && !applying.succeeded()) => {
                return Some(Ending::Unknown);
            }
            // A hook failed after the engine, or something did before it.
            (_, Some(0)) => RAN_NOTHING.to_owned(),
            (_, Some(_)) => tidied(&wrapping.errors(), self.0),
            (_, None) => "Terragrunt was stopped before it had finished.".to_owned(),
        };
        // Without the notes, there is no telling what in the errors is secret.
        Some(self.failure(&errors, &applying, own_secrets).map_or(Ending::Unknown, Ending::Failed))
    }

    fn failure(&self, errors: &str, engine: &Finished, own_secrets: &Secrets) -> Result<Failure> {
        let read = |name: &str| files::read_record(&self.0.join(name), LARGEST_NOTES);
        let Notes { mut secrets, project_dir, is_confined } = serde_json::from_slice(&read(NOTES_FILE)?)?;
        secrets.extend(own_secrets);
        secrets.extend(&PlanJson::secrets_of_state(&read(STATE_FILE).unwrap_or_default()));
        let (redactor, progress) = (secrets.redactor(), output::read(&engine.stdout));
        let mut errors = output::without_sensitive_commands(errors, &progress);
        if let Some(excess) = Excess::found_in(self.0) {
            errors = format!("Error: {}\n\n{errors}", excess.explanation());
        }
        if is_confined {
            output::explain_denial(&mut errors);
        }
        let unsaved_state = project_dir.join("errored.tfstate");
        Ok(Failure {
            completed: output::completed(&redactor.redact(&progress)),
            unsaved_state: unsaved_state.exists().then(|| unsaved_state.display().to_string()),
            ..Failure::new(Stage::Apply, redactor.redact(&errors))
        })
    }
}

impl Armed {
    /// Returns the supervisor's process id. After an error, nothing has been started.
    pub async fn start(self, plan: &SavedPlan, lock_timeout: Duration, time_limit: Duration) -> Result<u32> {
        let (SavedPlan { engine, terragrunt, workspace, .. }, Self { folder, alive }) = (plan, self);
        let (runner, record, workspace, verb): (_, _, _, &[&str]) = match terragrunt {
            Some(terragrunt) => (terragrunt.reporting_to(&folder), TERRAGRUNT, None, &["run", "--no-auto-retry", "--"]),
            None => (Engine { scratch: folder.clone(), ..engine.clone() }, APPLY, Some(workspace.as_str()), &[]),
        };
        let mut command = runner.supervised(record, workspace, Some(time_limit))?;
        command.args(verb).args(["apply", "-input=false", "-no-color", &lock_flag(lock_timeout)]);
        command.arg(engine.scratch.join(PLAN_FILE)).stdin(alive).stderr(Stdio::null());
        let spawn = async move || command.spawn().map(|supervisor| supervisor.id().unwrap_or_default());
        confinement::within(engine.bounds.walls.as_ref(), &folder, spawn).await?.context("cannot start the apply")
    }
}
