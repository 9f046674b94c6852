//! The small process that stands between the server and an apply, so that the apply outlives the server.
//!
//! An engine that loses its terminal or its output pipe dies without saving state. So it runs in a session of its own
//! and writes to files, and its exit status goes to a file too, for whichever server is there to read it.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::process::Finished;
use super::terragrunt::{STARTED_FILE, link_relay};

pub const SUPERVISE_COMMAND: &str = "supervise";

/// The names of the records of an apply: the engine's, and that of the Terragrunt which may stand before it.
pub(super) const APPLY: &str = "apply";
pub(super) const TERRAGRUNT: &str = "terragrunt";

/// The state after a failed apply, which says what is secret among the things that it made.
pub(super) const STATE_FILE: &str = "state.json";

/// The server makes this file to have the engine interrupted.
pub(super) const CANCEL_FILE: &str = "apply.cancel";

pub(super) const COULD_NOT_START: i32 = 127;

const CHECK_INTERVAL: Duration = Duration::from_millis(10);
/// An engine that is still starting up has no handler yet, and an interrupt would kill it without a word.
const START_UP: Duration = Duration::from_secs(3);

/// The files in which one command leaves its output and its exit code.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub folder: &'a Path,
    pub name: &'a str,
}

/// Runs `command` to its end. Standard input is a locked file, which shows that this process is alive.
pub fn supervise(folder: &Path, is_terragrunt: bool, command: &[OsString]) -> Result<()> {
    let (program, args) = command.split_first().context("there is no command to run")?;
    rustix::process::setsid().context("cannot leave the server's session")?;
    if !is_terragrunt {
        return apply(folder, program.as_ref(), args).map(drop);
    }
    link_relay(folder)?;
    let mut terragrunt = Command::new(program);
    terragrunt.args(args).process_group(0);
    Record { folder, name: TERRAGRUNT }.keep(&mut terragrunt, |child| wait_for_terragrunt(child, folder)).map(drop)
}

/// The relay interrupts the engine. This interrupts what comes before or after that, such as a hook that hangs.
fn wait_for_terragrunt(mut terragrunt: Child, folder: &Path) -> Result<ExitStatus> {
    let (group, mut idle_since) = (Pid::from_child(&terragrunt), None);
    loop {
        if let Some(status) = terragrunt.try_wait()? {
            return Ok(status);
        }
        if idle_since.is_none() && folder.join(CANCEL_FILE).exists() && !is_applying(folder)? {
            idle_since = Some(Instant::now());
        }
        // It is given a moment to end by itself, as it does once the engine has.
        if idle_since.is_some_and(|since| since.elapsed() > START_UP) {
            kill_process_group(group, Signal::KILL)?;
            return Ok(terragrunt.wait()?);
        }
        std::thread::sleep(CHECK_INTERVAL);
    }
}

/// Whether Terragrunt's engine is applying. If it has not begun to, it now never will.
pub(super) fn is_applying(folder: &Path) -> Result<bool> {
    let started = folder.join(STARTED_FILE);
    if File::create_new(&started).is_ok() {
        return Ok(false);
    }
    // The relay makes the file, and locks it, before the engine's output has a file.
    let is_starting = started.metadata()?.modified()?.elapsed().is_ok_and(|age| age < START_UP)
        && !Record { folder, name: APPLY }.has_begun();
    Ok(is_starting || File::open(started)?.try_lock_shared().is_err())
}

pub(super) fn apply(folder: &Path, engine: &Path, args: &[OsString]) -> Result<Finished> {
    let finished = Record { folder, name: APPLY }.run(Command::new(engine).args(args))?;
    if finished.code == Some(1) {
        let mut show = Command::new(engine);
        show.args(["show", "-json", "-no-color"])
            .stdin(Stdio::null())
            .stdout(File::create(folder.join(STATE_FILE))?)
            .status()?;
    }
    Ok(finished)
}

impl Record<'_> {
    /// Its code is absent while the command runs, and if a signal killed it.
    pub fn finished(self) -> Finished {
        let code = std::fs::read_to_string(self.file("exit")).ok().and_then(|code| code.parse().ok());
        Finished { code, stdout: self.file("out"), stderr: self.file("err") }
    }

    pub fn has_begun(self) -> bool {
        self.file("out").exists()
    }

    /// Runs an engine, and interrupts it if the run is cancelled.
    pub fn run(self, engine: &mut Command) -> Result<Finished> {
        self.keep(engine, |engine| self.wait(engine))
    }

    fn keep(self, command: &mut Command, wait: impl FnOnce(Child) -> Result<ExitStatus>) -> Result<Finished> {
        let (stdout, mut stderr) = (File::create(self.file("out"))?, File::create(self.file("err"))?);
        let code = match command.stdin(Stdio::null()).stdout(stdout).stderr(stderr.try_clone()?).spawn() {
            Ok(child) => wait(child)?.code(),
            Err(error) => {
                writeln!(stderr, "cannot start {}: {error}", command.get_program().display())?;
                Some(COULD_NOT_START)
            }
        };
        if let Some(code) = code {
            let mut file = tempfile::NamedTempFile::new_in(self.folder)?;
            write!(file, "{code}")?;
            file.as_file().sync_all()?;
            file.persist(self.file("exit"))?;
        }
        Ok(Finished { code, ..self.finished() })
    }

    /// Only the engine's parent can signal it and be sure that its process id is still its own. It gets one interrupt,
    /// after which it saves its state. A second would make it give up on that.
    fn wait(self, mut engine: Child) -> Result<ExitStatus> {
        let started = Instant::now();
        let has_spoken = || self.file("out").metadata().is_ok_and(|output| output.len() > 0);
        loop {
            if let Some(status) = engine.try_wait()? {
                return Ok(status);
            }
            if self.folder.join(CANCEL_FILE).exists() && (has_spoken() || started.elapsed() > START_UP) {
                kill_process(Pid::from_child(&engine), Signal::INT)?;
                return Ok(engine.wait()?);
            }
            std::thread::sleep(CHECK_INTERVAL);
        }
    }

    fn file(self, ending: &str) -> PathBuf {
        self.folder.join(format!("{}.{ending}", self.name))
    }
}
