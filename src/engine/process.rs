//! Runs one engine command to its end. These commands change nothing, so they may be stopped at any time.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::environment::Environment;
use super::output;

const PATIENCE_AFTER_INTERRUPT: Duration = Duration::from_secs(30);

/// Where and how a project's engine runs.
#[derive(Clone)]
pub struct Engine {
    pub binary: PathBuf,
    pub dir: PathBuf,
    pub environment: Environment,
    /// A private folder for plan files and raw output, both of which hold secrets.
    pub scratch: PathBuf,
    /// If it has one, it is stopped by making this file, and not by a signal.
    pub cancel_file: Option<PathBuf>,
}

pub struct Finished {
    pub code: Option<i32>,
    pub stdout: PathBuf,
    pub stderr: PathBuf,
}

impl Engine {
    /// A command for `program` that has the engine's directory and environment, and no other.
    pub fn command(&self, program: &Path, workspace: Option<&str>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir).env_clear().envs(self.environment.variables());
        command.envs(workspace.map(|workspace| ("TF_WORKSPACE", workspace)));
        command
    }

    pub async fn run(&self, args: &[&str], workspace: Option<&str>, cancel: &CancellationToken) -> Result<Finished> {
        ensure!(!cancel.is_cancelled(), "the run was cancelled");
        let (stdout, stderr) =
            (self.scratch.join(format!("{}.out", args[0])), self.scratch.join(format!("{}.err", args[0])));
        let mut command = self.command(&self.binary, workspace);
        command.args(args).stdin(Stdio::null()).stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
        let mut child = command
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start {}", self.binary.display()))?;
        if let Some(status) = cancel.run_until_cancelled(child.wait()).await {
            return Ok(Finished { code: status?.code(), stdout, stderr });
        }
        if let Some(pid) = child.id().and_then(|pid| Pid::from_raw(pid.cast_signed())) {
            // Either signal fails only if the engine has just ended by itself.
            if self.cancel_file.as_ref().is_none_or(|file| File::create(file).is_err()) {
                let _ = kill_process(pid, Signal::INT);
            }
            if tokio::time::timeout(PATIENCE_AFTER_INTERRUPT, child.wait()).await.is_err() {
                let _ = kill_process_group(pid, Signal::KILL);
            }
        }
        bail!("the run was cancelled")
    }
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// What the engine said went wrong. It is not yet redacted.
    pub fn errors(&self) -> String {
        let said = [&self.stderr, &self.stdout]
            .into_iter()
            .map(|file| output::read(file))
            .find(|text| !text.trim().is_empty());
        match (self.code, said.unwrap_or_default().trim()) {
            (None, said) => {
                format!("The engine was killed by a signal, perhaps for lack of memory.\n\n{said}").trim().to_owned()
            }
            (Some(code), "") => format!("The engine exited with status {code} and printed nothing."),
            (Some(_), said) => said.to_owned(),
        }
    }
}

/// On Linux this names the running binary even after an upgrade has replaced its file.
pub fn own_executable() -> Result<PathBuf> {
    let running = PathBuf::from(format!("/proc/{}/exe", std::process::id()));
    if running.exists() { Ok(running) } else { std::env::current_exe().context("cannot find Planwire's own binary") }
}

/// For a folder that an engine is to fill, which a repository may have committed to point it somewhere else.
pub async fn remove_if_present(folder: &Path) -> Result<()> {
    match folder.symlink_metadata() {
        Ok(_) => tokio::fs::remove_dir_all(folder).await.with_context(|| format!("cannot remove {}", folder.display())),
        Err(_) => Ok(()),
    }
}
