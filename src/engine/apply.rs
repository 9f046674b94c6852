//! Starts an apply under the supervisor, and learns how it ended from its folder alone.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};

use super::extent::{Extent, Replacements};
use super::plan::{PLAN_FILE, SavedPlan, lock_flag};
use super::process::Engine;
use super::progress::Cover;
use super::record::{APPLY, COULD_NOT_START, Finished, PENDING_FILE, Record, WRAPPER};
use super::stop::{self, Excess};
use super::supervisor::{SHOW_TAKES_VARIABLES, STATE_FILE, is_applying};
use super::wrapper::{masked, ran_nothing, secrets_set_in, tidied};
use super::{confinement, files, hints, output};
use crate::domain::plan::{PlanJson, Report};
use crate::domain::redact::Secrets;
use crate::domain::target::{Failure, Stage};

/// Locked from before the attempt is recorded, and then for as long as the supervisor or its reaper lives.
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
    #[serde(default)]
    workflow: Option<WorkflowNotes>,
    #[serde(default)]
    replacements: Replacements,
}

#[derive(serde::Serialize, serde::Deserialize)]
struct WorkflowNotes {
    masks: Vec<String>,
    /// Its steps need not run the engine to change things.
    is_unchecked: bool,
}

impl ApplyFolder<'_> {
    /// The server's own secrets are kept out of the folder, which the engine can read and which may be kept.
    pub fn arm(
        &self,
        plan: &SavedPlan,
        report: &Report,
        own_secrets: &Secrets,
        start_within: Duration,
    ) -> Result<Armed> {
        let write = |name: &str, contents: &[u8]| {
            let mut file = File::create_new(self.0.join(name))?;
            file.lock().and_then(|()| file.write_all(contents)).map(|()| file)
        };
        let notes = Notes {
            replacements: Replacements::among(&report.changes),
            secrets: plan.secrets.without(own_secrets),
            project_dir: plan.engine.dir.clone(),
            is_confined: plan.engine.bounds.walls.is_some(),
            workflow: plan.wrapper.as_ref().and_then(|wrapper| wrapper.custom.as_ref()).map(|custom| WorkflowNotes {
                masks: custom.workflow.masks(),
                is_unchecked: custom.unchecked_apply().is_some(),
            }),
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
        self.is_alive() || self.is_engine_running()
    }

    pub(super) fn is_alive(&self) -> bool {
        files::is_locked(&self.0.join(ALIVE_FILE))
    }

    pub(super) fn is_engine_running(&self) -> bool {
        let [engine, wrapper] = [APPLY, WRAPPER].map(|name| Record { folder: self.0, name });
        engine.is_running() || (wrapper.has_begun() && is_applying(self.0))
    }

    pub fn never_started(&self) -> bool {
        !self.is_running() && self.0.join(PENDING_FILE).exists()
    }

    /// How the apply ended, whichever server started it. `None` while it runs.
    pub fn ending(&self, own_secrets: &Secrets) -> Option<Ending> {
        if self.is_running() {
            return None;
        }
        let [engine, wrapper] = [APPLY, WRAPPER].map(|name| Record { folder: self.0, name });
        let (applying, wrapping) = (engine.finished(), wrapper.finished());
        let workflow = || self.notes().ok().and_then(|notes| notes.workflow);
        let is_unchecked = || workflow().is_some_and(|workflow| workflow.is_unchecked);
        let errors = match (applying.code, wrapping.code) {
            (None, None) if self.never_started() => return Some(Ending::NotStarted),
            (None, Some(0)) if !engine.has_begun() && is_unchecked() => return Some(Ending::Applied),
            (_, None) if is_unchecked() => return Some(Ending::Unknown),
            (Some(0), _) if !wrapper.has_begun() || wrapping.succeeded() => return Some(Ending::Applied),
            (Some(1 | COULD_NOT_START), _) => applying.errors(),
            // Any other status is a crash, which saves no state.
            _ if !wrapper.has_begun() || (engine.has_begun() && !applying.succeeded()) => {
                return Some(Ending::Unknown);
            }
            // A hook failed after the engine, or something did before it.
            (_, Some(0)) => ran_nothing(workflow().is_some()).to_owned(),
            (_, Some(_)) => tidied(&wrapping.errors(), self.0),
            (_, None) if workflow().is_some() => "The workflow was stopped before it had finished.".to_owned(),
            (_, None) => "Terragrunt was stopped before it had finished.".to_owned(),
        };
        // Without the notes, there is no telling what in the errors is secret.
        Some(self.failure(&errors, &applying, own_secrets).map_or(Ending::Unknown, Ending::Failed))
    }

    /// `None` if there is no telling what in it is secret.
    pub fn progress(&self, own_secrets: &Secrets) -> Option<String> {
        let Notes { mut secrets, workflow, .. } = self.notes().ok()?;
        secrets.extend(own_secrets);
        let cover = Cover { secrets, masks: workflow.map(|workflow| workflow.masks).unwrap_or_default() };
        Some(cover.progress_in(&[Record { folder: self.0, name: APPLY }.finished().stdout]))
    }

    fn notes(&self) -> Result<Notes> {
        Ok(serde_json::from_slice(&files::read_record(&self.0.join(NOTES_FILE), LARGEST_NOTES)?)?)
    }

    fn failure(&self, errors: &str, engine: &Finished, own_secrets: &Secrets) -> Result<Failure> {
        let Notes { mut secrets, project_dir, is_confined, workflow, replacements } = self.notes()?;
        let state = files::read_record(&self.0.join(STATE_FILE), LARGEST_NOTES).unwrap_or_default();
        [own_secrets, &PlanJson::secrets_of_state(&state), &secrets_set_in(self.0)]
            .iter()
            .for_each(|more| secrets.extend(more));
        let masks = workflow.map(|workflow| workflow.masks).unwrap_or_default();
        let (redactor, progress) = (secrets.redactor(), output::read(&engine.stdout));
        let mut errors = output::without_sensitive_commands(errors, &progress);
        if let Some(excess) = Excess::found_in(self.0) {
            errors = format!("Error: {}\n\n{errors}", excess.explanation());
        }
        if is_confined {
            hints::explain_denial(&mut errors);
        }
        let unsaved_state = project_dir.join("errored.tfstate");
        let Extent { completed, unreplaced } = Extent::of(&progress, &replacements, &redactor);
        Ok(Failure {
            completed,
            unreplaced,
            unsaved_state: unsaved_state.exists().then(|| unsaved_state.display().to_string()),
            ..Failure::new(Stage::Apply, masked(&redactor.redact(&errors), &masks))
        })
    }
}

impl Armed {
    /// Returns the reaper's process id. After an error, nothing has been started.
    pub async fn start(self, plan: &SavedPlan, lock_timeout: Duration, time_limit: Duration) -> Result<u32> {
        let SavedPlan { engine, wrapper, workspace, variables, .. } = plan;
        let Self { folder, alive } = self;
        let workspace = Some(workspace.as_str());
        let (runner, record, workspace, verb): (_, _, _, &[&str]) = match wrapper {
            Some(wrapper) => {
                // Terragrunt would read the outputs of a unit's dependencies in that workspace too.
                let workspace = workspace.filter(|_| wrapper.custom.is_some());
                (wrapper.reporting_to(&folder), WRAPPER, workspace, wrapper.lead(true))
            }
            None => (Engine { scratch: folder.clone(), ..engine.clone() }, APPLY, workspace, &[]),
        };
        let mut command = runner.supervised(record, workspace, Some(time_limit))?;
        command
            .args(verb)
            .args(["apply", "-input=false", "-no-color", &lock_flag(lock_timeout)])
            .args(&variables.apply);
        command.envs((!variables.read.is_empty()).then_some((SHOW_TAKES_VARIABLES, "1")));
        command.arg(engine.scratch.join(PLAN_FILE)).stdin(alive).stderr(Stdio::null());
        let spawn = async move || command.spawn().map(|supervisor| supervisor.id().unwrap_or_default());
        confinement::within(engine.bounds.walls.as_ref(), &folder, spawn).await?.context("cannot start the apply")
    }
}
