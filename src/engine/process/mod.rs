//! Starts an engine command under a reaper and a supervisor, and waits for its end.
//!
//! `Engine::run` is for commands that apply nothing, and so may be stopped at any time. An apply is
//! started by `engine::apply`.

pub mod command_env;
pub mod lifeline;
pub mod record;
pub mod run_folder;
pub mod stop;
pub mod supervisor_args;

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use self::lifeline::{Lifeline, REAP_COMMAND};
use self::record::{CommandRecord, Finished};
use self::run_folder::{RunFolder, temp_of};
use self::stop::LimitExceeded;
use self::supervisor_args::SupervisorArgs;
use super::environment::Environment;
use super::sandbox::Sandbox;
use crate::domain::project::DEFAULT_WORKSPACE;

/// Where and how a project's engine runs.
#[derive(Clone)]
pub struct Engine {
    pub binary: PathBuf,
    pub dir: PathBuf,
    pub environment: Environment,
    /// A private folder for plan files and raw output, both of which hold secrets.
    pub scratch: PathBuf,
    pub limits: RunLimits,
}

/// The sandbox and the limits that a run is held to.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunLimits {
    pub sandbox: Option<Sandbox>,
    /// The time limit for all the commands of one project's plan together.
    pub plan_time: Duration,
    /// The most that each command may print, in bytes.
    pub most_output: u64,
}

impl RunLimits {
    /// No sandbox and no limits, for a person's own code on their own machine.
    pub const NONE: Self = Self {
        sandbox: None,
        plan_time: Duration::MAX,
        most_output: u64::MAX,
    };
}

impl Engine {
    /// Returns an engine that works away from every checkout, with all its files in `folder`.
    pub fn in_folder(
        binary: PathBuf,
        folder: &RunFolder,
        environment: &Environment,
        limits: &RunLimits,
    ) -> Self {
        Self {
            binary,
            dir: folder.path().to_owned(),
            environment: environment.kept_to(&temp_of(folder.path())),
            scratch: folder.path().to_owned(),
            limits: limits.clone(),
        }
    }

    /// Returns the command that starts a reaper, whose supervisor then runs the engine in its
    /// directory, with its environment and no other. The caller adds the engine's arguments.
    ///
    /// `record` names the command's `CommandRecord`. `apply_time` is given only for an apply.
    pub fn supervised(
        &self,
        record: &str,
        workspace: Option<&str>,
        apply_time: Option<Duration>,
    ) -> Result<Command> {
        let orders = SupervisorArgs {
            folder: self.scratch.clone(),
            name: record.to_owned(),
            apply_time,
            most_output: self.limits.most_output,
            is_confined: self.limits.sandbox.is_some(),
        };
        let mut command = Command::new(own_executable("self")?);
        command
            .arg0("planwire")
            .args([REAP_COMMAND, &serde_json::to_string(&orders)?, "--"])
            .arg(&self.binary);
        command
            .current_dir(&self.dir)
            .env_clear()
            .envs(self.environment.variables())
            .stdout(Stdio::null());
        // A `cloud` block that names its workspace refuses to be told any other, even `default`.
        let workspace = workspace.filter(|workspace| *workspace != DEFAULT_WORKSPACE);
        command.envs(workspace.map(|workspace| ("TF_WORKSPACE", workspace)));
        Ok(command)
    }

    /// Runs one command to its end, under a record that is named after its first argument. A
    /// command that fails is not an error: its status is in the result.
    pub async fn run(
        &self,
        args: &[&str],
        workspace: Option<&str>,
        cancel: &CancellationToken,
    ) -> Result<Finished> {
        self.run_as(args[0], args, workspace, cancel).await
    }

    /// Runs one command as `run` does, under a record called `name`.
    pub async fn run_as(
        &self,
        name: &str,
        args: &[&str],
        workspace: Option<&str>,
        cancel: &CancellationToken,
    ) -> Result<Finished> {
        ensure!(!cancel.is_cancelled(), "the run was cancelled");
        let mut command = self.supervised(name, workspace, None)?;
        let spawned = command
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut reaper =
            spawned.with_context(|| format!("cannot start {}", self.binary.display()))?;
        // Closing `stdin` stops the command, whether that comes from a cancellation or from the
        // death of the server.
        let pipes = reaper
            .stdin
            .take()
            .zip(reaper.stdout.take())
            .zip(reaper.stderr.take());
        let ((stdin, mut stdout), mut stderr) = pipes.context("the supervisor has no pipes")?;
        let mut complaint = Vec::new();
        if cancel
            .run_until_cancelled(stderr.read_to_end(&mut complaint))
            .await
            .transpose()?
            .is_none()
        {
            drop(stdin);
            reaper.wait().await?;
            bail!("the run was cancelled");
        }
        if stdout.read_u8().await.is_ok() {
            let stdin = stdin.into_owned_fd()?.into();
            let stdout = stdout.into_owned_fd()?.into();
            Lifeline {
                folder: self.scratch.clone(),
                stdin,
                stdout,
            }
            .keep();
        } else {
            reaper.wait().await?;
        }
        let complaint = String::from_utf8_lossy(&complaint);
        ensure!(
            complaint.is_empty(),
            "cannot run the engine: {}",
            complaint.trim().trim_start_matches("error: ")
        );
        match LimitExceeded::found_in(&self.scratch) {
            Some(limit) => bail!(limit.explanation()),
            None => Ok(CommandRecord::new(&self.scratch, name).finished()),
        }
    }
}

/// Returns a path to Planwire's own binary. `process` is `self`, or the id of one of Planwire's
/// processes. On Linux the path works even after an upgrade has replaced the file.
pub fn own_executable(process: impl std::fmt::Display) -> Result<PathBuf> {
    let running = PathBuf::from(format!("/proc/{process}/exe"));
    if running.exists() {
        Ok(running)
    } else {
        std::env::current_exe().context("cannot find Planwire's own binary")
    }
}

/// Removes a folder that an engine is about to fill, if it is there. A repository may have
/// committed a link in its place, to send the engine somewhere else.
pub async fn remove_if_present(folder: &Path) -> Result<()> {
    match folder.symlink_metadata() {
        Ok(_) => tokio::fs::remove_dir_all(folder)
            .await
            .with_context(|| format!("cannot remove {}", folder.display())),
        Err(_) => Ok(()),
    }
}
