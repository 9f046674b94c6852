//! Starts the engine on a plan's file, and reads from the run's folder how that goes.
//!
//! The folder is the only record of how an apply went, so it outlives an error and a restart.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::checkout_pool::{CheckoutPool, Loan};
use super::context::Runner;
use super::held_plans::FreshPlan;
use super::host::Host;
use super::tokens::Grant;
use super::workdir::Workdir;
use crate::config::Settings;
use crate::domain::TaskId;
use crate::engine::{ApplyFolder, ApplyOutcome, PreparedApply, RunFolder, SavedPlan};
use crate::util::redact::Secrets;

pub(super) const NO_FILE: &str = "a plan that has failed cannot be applied";

/// The folder of an apply that may have started.
pub struct AttemptFolder<'a> {
    path: PathBuf,
    own_secrets: &'a Secrets,
    checkouts: Option<Arc<CheckoutPool>>,
}

impl FreshPlan {
    /// Returns the task whose runner has the plan's file. `None` if that is on this machine.
    pub fn task(&self) -> Option<&TaskId> {
        self.workdir.task.get().map(|task| &task.id)
    }

    /// Returns the name by which `Runner::attempt` finds the folder again.
    pub fn folder_name(&self) -> String {
        self.workdir.folder.path().to_string_lossy().into_owned()
    }

    /// Keeps the folder on disk when the plan is dropped. Call it just before the attempt commits.
    pub fn keep_folder(&mut self) {
        self.workdir.folder.keep();
        self.workdir.loan.iter_mut().for_each(Loan::keep);
    }

    fn file(&self) -> Result<&SavedPlan> {
        self.planned.saved.as_ref().context(NO_FILE)
    }
}

impl Workdir {
    /// Swaps the token and the roles of the plan that was made here for those of its apply.
    pub(super) async fn turn_to_apply(
        &self,
        saved: &mut SavedPlan,
        armed: &mut PreparedApply,
        host: &dyn Host,
        grant: Option<&Grant>,
    ) -> Result<()> {
        let Some((token, grant)) = self.token.get().zip(grant) else {
            return Ok(());
        };
        let roles = token.turn_to_apply(host, grant, self.folder.path()).await?;
        saved.assume(&roles);
        armed.add_secrets(&roles.secrets)
    }
}

impl Runner {
    /// Writes into the folder all that is needed to report on the apply. Nothing is started yet,
    /// and nothing will be after `start_by`.
    pub fn arm(&self, fresh: &FreshPlan, start_by: SystemTime) -> Result<PreparedApply> {
        let folder = ApplyFolder(fresh.workdir.folder.path());
        folder.arm(
            fresh.file()?,
            &fresh.planned.outcome.report,
            &self.own_secrets,
            start_by,
        )
    }

    /// Starts the apply, with the token that `grant` describes, and returns the process id of its
    /// reaper. Call it only once the attempt is on record.
    pub async fn start(
        &self,
        mut armed: PreparedApply,
        fresh: &mut FreshPlan,
        host: &dyn Host,
        grant: Option<&Grant>,
    ) -> Result<u32> {
        let FreshPlan {
            workdir, planned, ..
        } = fresh;
        let saved = planned.saved.as_mut().context(NO_FILE)?;
        workdir
            .turn_to_apply(saved, &mut armed, host, grant)
            .await?;
        let Settings { engine, limits, .. } = &*self.settings;
        armed
            .start(saved, engine.lock_timeout.0, limits.apply_time.0)
            .await
    }

    /// Returns a handle to the folder of an attempt, given the name from `FreshPlan::folder_name`.
    pub fn attempt(&self, folder: impl Into<PathBuf>) -> AttemptFolder<'_> {
        AttemptFolder {
            path: folder.into(),
            own_secrets: &self.own_secrets,
            checkouts: self.folders.checkouts.clone(),
        }
    }

    /// Lists the folders on this machine for which an attempt may have been recorded.
    pub fn attempts(&self) -> Result<Vec<AttemptFolder<'_>>> {
        Ok(self
            .folders
            .armed()?
            .into_iter()
            .map(|folder| self.attempt(folder))
            .collect())
    }

    /// Records how long an apply took, for the metrics.
    pub fn observe_apply(&self, has_failed: bool, time: Duration) {
        self.pipeline.run_times.observe("apply", has_failed, time);
    }
}

impl AttemptFolder<'_> {
    pub fn name(&self) -> String {
        self.path.to_string_lossy().into_owned()
    }

    /// Returns how the apply has ended. `None` while it runs, or may yet start.
    pub fn ending(&self) -> Option<ApplyOutcome> {
        ApplyFolder(&self.path).ending(self.own_secrets)
    }

    pub async fn until_ended(&self) -> ApplyOutcome {
        ApplyFolder(&self.path).until_ended(self.own_secrets).await
    }

    /// Returns what the engine has printed so far, with the secrets taken out.
    pub fn progress(&self) -> Option<String> {
        ApplyFolder(&self.path).progress(self.own_secrets)
    }

    pub fn is_running(&self) -> bool {
        ApplyFolder(&self.path).is_running()
    }

    pub fn never_started(&self) -> bool {
        ApplyFolder(&self.path).never_started()
    }

    /// Asks the engine to finish its current step, save its state and stop.
    pub fn cancel(&self) -> Result<()> {
        ApplyFolder(&self.path).cancel()
    }

    pub async fn delete(self) -> Result<()> {
        let Self {
            path, checkouts, ..
        } = self;
        let delete = move || {
            checkouts.iter().for_each(|pool| pool.give_back(&path));
            RunFolder::remove(&path);
        };
        Ok(tokio::task::spawn_blocking(delete).await?)
    }
}
