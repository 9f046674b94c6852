//! Starts an apply under the supervisor, and learns how it ended from its folder alone.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::files::{PLAN_FILE, UNSAVED_STATE_FILE};
use super::output::hints;
use super::output::partial_apply::{PartialApply, Replacements};
use super::plan::{SavedPlan, lock_flag};
use super::process::record::{
    APPLY, COULD_NOT_START, CommandRecord, Finished, PENDING_FILE, WRAPPER,
};
use super::process::stop::LimitExceeded;
use super::process::{Engine, stop};
use super::progress::Redaction;
use super::supervised::{SHOW_TAKES_VARIABLES, STATE_FILE};
use super::wrapper::{is_applying, masked, ran_nothing, secrets_set_in, tidied};
use super::{files, output, sandbox};
use crate::domain::plan::{PlanJson, Report};
use crate::domain::rollout::target::{Failure, FailureKind};
use crate::util::redact::Secrets;

/// The file whose lock shows that an apply is under way. It is locked from before the attempt is
/// recorded, and then for as long as the supervisor or its reaper lives.
const ALIVE_FILE: &str = "apply.alive";
const METADATA_FILE: &str = "apply.json";
const MAX_METADATA_BYTES: u64 = 256 << 20;

/// The folder of one run, as the record of its apply.
pub struct ApplyFolder<'a>(pub &'a Path);

/// An apply that is ready to be started. It already counts as running.
pub struct PreparedApply {
    folder: PathBuf,
    alive: File,
    metadata: ApplyMetadata,
}

#[derive(Serialize, Deserialize)]
pub enum ApplyOutcome {
    Applied,
    Failed(Failure),
    /// The engine died without reporting an outcome, so it may have made things that no state
    /// records.
    Unknown,
    /// The engine was never started, and now never will be.
    NotStarted,
}

/// What a restarted server needs in order to report on an apply.
#[derive(Serialize, Deserialize)]
struct ApplyMetadata {
    secrets: Secrets,
    project_dir: PathBuf,
    #[serde(default)]
    is_confined: bool,
    #[serde(default)]
    workflow: Option<WorkflowMetadata>,
    #[serde(default)]
    replacements: Replacements,
}

#[derive(Serialize, Deserialize)]
struct WorkflowMetadata {
    masks: Vec<String>,
    /// Whether the workflow's apply ignores the plan file. Its steps can then change things without
    /// running the engine.
    is_unchecked: bool,
}

impl ApplyFolder<'_> {
    /// Prepares the folder for an apply: locks `ALIVE_FILE`, and writes the deadline for starting
    /// and what is needed to report on the apply. Nothing is started yet.
    ///
    /// The server's own secrets are kept out of the folder, which the engine can read and which may
    /// be kept.
    pub fn arm(
        &self,
        plan: &SavedPlan,
        report: &Report,
        own_secrets: &Secrets,
        start_by: SystemTime,
    ) -> Result<PreparedApply> {
        let write = |name: &str, contents: &[u8]| {
            let mut file = File::create_new(self.0.join(name))?;
            file.lock()
                .and_then(|()| file.write_all(contents))
                .map(|()| file)
        };
        let metadata = ApplyMetadata {
            replacements: Replacements::among(&report.changes),
            secrets: plan.secrets.without(own_secrets),
            project_dir: plan.engine.dir.clone(),
            is_confined: plan.engine.limits.sandbox.is_some(),
            workflow: match plan.wrapper.as_ref().and_then(|it| it.custom.as_ref()) {
                None if plan.masks.is_empty() => None,
                custom => Some(WorkflowMetadata {
                    masks: plan.masks.clone(),
                    is_unchecked: custom.is_some_and(|it| it.unchecked_apply().is_some()),
                }),
            },
        };
        let latest = start_by.duration_since(UNIX_EPOCH)?.as_millis();
        let alive = write(ALIVE_FILE, b"")?;
        write(PENDING_FILE, latest.to_string().as_bytes())?;
        write(METADATA_FILE, &serde_json::to_vec(&metadata)?)?;
        Ok(PreparedApply {
            folder: self.0.to_owned(),
            alive,
            metadata,
        })
    }

    pub fn cancel(&self) -> Result<()> {
        stop::ask(self.0).context("cannot ask the apply to stop")
    }

    /// Whether `arm` was called on this folder, so that an attempt may have been recorded for it.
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
        let engine = CommandRecord::new(self.0, APPLY);
        let wrapper = CommandRecord::new(self.0, WRAPPER);
        engine.is_running() || (wrapper.has_begun() && is_applying(self.0))
    }

    pub fn never_started(&self) -> bool {
        !self.is_running() && self.0.join(PENDING_FILE).exists()
    }

    /// Waits for the apply to end, and returns how it has.
    pub async fn until_ended(&self, own_secrets: &Secrets) -> ApplyOutcome {
        const CHECK_INTERVAL: Duration = Duration::from_millis(20);
        loop {
            match self.ending(own_secrets) {
                Some(outcome) => return outcome,
                None => tokio::time::sleep(CHECK_INTERVAL).await,
            }
        }
    }

    /// Returns how the apply ended, whichever server started it. `None` while it runs.
    pub fn ending(&self, own_secrets: &Secrets) -> Option<ApplyOutcome> {
        if self.is_running() {
            return None;
        }
        let engine = CommandRecord::new(self.0, APPLY);
        let wrapper = CommandRecord::new(self.0, WRAPPER);
        let applying = engine.finished();
        let wrapping = wrapper.finished();
        let workflow = || self.metadata().ok().and_then(|metadata| metadata.workflow);
        let is_unchecked = || workflow().is_some_and(|workflow| workflow.is_unchecked);
        let errors = match (applying.code, wrapping.code) {
            (None, None) if self.never_started() => return Some(ApplyOutcome::NotStarted),
            (None, Some(0)) if !engine.has_begun() && is_unchecked() => {
                return Some(ApplyOutcome::Applied);
            }
            (_, None) if is_unchecked() => return Some(ApplyOutcome::Unknown),
            (Some(0), _) if !wrapper.has_begun() || wrapping.succeeded() => {
                return Some(ApplyOutcome::Applied);
            }
            (Some(1 | COULD_NOT_START), _) => applying.errors(),
            // Any other status is a crash, which saves no state.
            _ if !wrapper.has_begun() || (engine.has_begun() && !applying.succeeded()) => {
                return Some(ApplyOutcome::Unknown);
            }
            // A hook failed after the engine ran, or something failed before it could.
            (_, Some(0)) => ran_nothing(workflow().is_some()).to_owned(),
            (_, Some(_)) => tidied(&wrapping.errors(), self.0),
            (_, None) if workflow().is_some() => {
                "The workflow was stopped before it had finished.".to_owned()
            }
            (_, None) => "Terragrunt was stopped before it had finished.".to_owned(),
        };
        // Without the metadata, there is no telling what in the errors is secret.
        Some(
            self.failure(&errors, &applying, own_secrets)
                .map_or(ApplyOutcome::Unknown, ApplyOutcome::Failed),
        )
    }

    /// Returns the apply's progress so far, with the secrets masked. `None` if the metadata cannot
    /// be read, as there is then no telling what is secret.
    pub fn progress(&self, own_secrets: &Secrets) -> Option<String> {
        let ApplyMetadata {
            mut secrets,
            workflow,
            ..
        } = self.metadata().ok()?;
        secrets.extend(own_secrets);
        let redaction = Redaction {
            secrets,
            masks: workflow.map(|workflow| workflow.masks).unwrap_or_default(),
        };
        let output = CommandRecord::new(self.0, APPLY).finished().stdout;
        Some(redaction.progress_in(&[output]))
    }

    fn metadata(&self) -> Result<ApplyMetadata> {
        Ok(serde_json::from_slice(&files::read_record(
            &self.0.join(METADATA_FILE),
            MAX_METADATA_BYTES,
        )?)?)
    }

    fn failure(&self, errors: &str, engine: &Finished, own_secrets: &Secrets) -> Result<Failure> {
        let ApplyMetadata {
            mut secrets,
            project_dir,
            is_confined,
            workflow,
            replacements,
        } = self.metadata()?;
        let state =
            files::read_record(&self.0.join(STATE_FILE), MAX_METADATA_BYTES).unwrap_or_default();
        secrets.extend(own_secrets);
        secrets.extend(&PlanJson::secrets_of_state(&state));
        secrets.extend(&secrets_set_in(self.0));
        let masks = workflow.map(|workflow| workflow.masks).unwrap_or_default();
        let redactor = secrets.redactor();
        let progress = output::read(&engine.stdout);
        let mut errors = output::without_sensitive_commands(errors, &progress);
        if let Some(limit) = LimitExceeded::found_in(self.0) {
            errors = format!("Error: {}\n\n{errors}", limit.explanation());
        }
        if is_confined {
            hints::explain_denial(&mut errors);
        }
        let unsaved_state = project_dir.join(UNSAVED_STATE_FILE);
        let PartialApply {
            completed,
            unreplaced,
        } = PartialApply::of(&progress, &replacements, &redactor);
        Ok(Failure {
            completed,
            unreplaced,
            unsaved_state: unsaved_state
                .exists()
                .then(|| unsaved_state.display().to_string()),
            ..Failure::new(
                FailureKind::Apply,
                masked(&redactor.redact(&errors), &masks),
            )
        })
    }
}

impl PreparedApply {
    /// Adds to what is masked in the apply's output.
    pub fn add_secrets(&mut self, secrets: &Secrets) -> Result<()> {
        self.metadata.secrets.extend(secrets);
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&serde_json::to_vec(&self.metadata)?)?;
        file.persist(self.folder.join(METADATA_FILE))?;
        Ok(())
    }

    /// Starts the apply, and returns the process id of its reaper without waiting. After an error,
    /// nothing has been started.
    pub async fn start(
        self,
        plan: &SavedPlan,
        lock_timeout: Duration,
        time_limit: Duration,
    ) -> Result<u32> {
        let SavedPlan {
            engine,
            wrapper,
            workspace,
            variables,
            ..
        } = plan;
        let Self { folder, alive, .. } = self;
        let workspace = Some(workspace.as_str());
        let time_limit = Some(time_limit);
        let mut command = match wrapper {
            Some(wrapper) => {
                // Terragrunt would read the outputs of a unit's dependencies in that workspace too.
                let workspace = workspace.filter(|_| wrapper.custom.is_some());
                wrapper
                    .reporting_to(&folder)
                    .supervised(WRAPPER, workspace, time_limit)?
            }
            None => {
                let engine = Engine {
                    scratch: folder.clone(),
                    ..engine.clone()
                };
                engine.supervised(APPLY, workspace, time_limit)?
            }
        };
        let wrapper_args = wrapper.as_ref().map(|wrapper| wrapper.lead(true));
        match &plan.repair {
            Some(repair) => command.args(repair),
            None => command
                .args(wrapper_args.unwrap_or_default())
                .args([
                    "apply",
                    "-input=false",
                    "-no-color",
                    &lock_flag(lock_timeout),
                ])
                .args(&variables.apply)
                .arg(engine.scratch.join(PLAN_FILE)),
        };
        if !variables.read.is_empty() {
            command.env(SHOW_TAKES_VARIABLES, "1");
        }
        command.stdin(alive).stderr(Stdio::null());
        let spawn = async move || {
            command
                .spawn()
                .map(|supervisor| supervisor.id().unwrap_or_default())
        };
        sandbox::within(engine.limits.sandbox.as_ref(), &folder, spawn)
            .await?
            .context("cannot start the apply")
    }
}
