//! The files in which one command leaves its output and its exit code, so that a restarted server
//! can still read them.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};

use crate::engine::{files, output};

/// The name of the record of an engine's `apply`.
pub const APPLY: &str = "apply";
/// The name of the record of a wrapper, which is Terragrunt or the steps of a workflow.
pub const WRAPPER: &str = "terragrunt";
pub const HOOK: &str = "hook";

pub const COULD_NOT_START: i32 = 127;
/// The exit code of a version manager's shim whose engine got SIGKILL.
const KILLED_UNDER_A_SHELL: i32 = 137;
/// How many lines of output are quoted for an engine that was killed or has crashed.
const LAST_LINES: usize = 20;

/// The file that marks an apply as not yet started. It holds the time after which the apply may not
/// start, in milliseconds since the epoch.
pub const PENDING_FILE: &str = "apply.pending";

/// The placeholder that is written to the exit file before the command starts, so that the code has
/// room even if the disk has filled up by the end.
const NO_CODE_YET: &str = "    ";

/// The files of one command in `folder`: `NAME.out`, `NAME.err` and `NAME.exit`.
#[derive(Clone, Copy)]
pub struct CommandRecord<'a> {
    pub folder: &'a Path,
    pub name: &'a str,
}

/// A command's exit code, and the files with its output.
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: PathBuf,
    pub stderr: PathBuf,
}

impl<'a> CommandRecord<'a> {
    pub fn new(folder: &'a Path, name: &'a str) -> Self {
        Self { folder, name }
    }

    /// Reads the command's exit code, and returns it with the paths of its output. The code is
    /// `None` while the command runs, and if a signal killed it.
    pub fn finished(self) -> Finished {
        let code = files::read_record(&self.file("exit"), 16).ok();
        let code = code.and_then(|code| str::from_utf8(&code).ok()?.trim().parse().ok());
        Finished {
            code,
            stdout: self.file("out"),
            stderr: self.file("err"),
        }
    }

    pub fn has_begun(self) -> bool {
        self.file("out").exists()
    }

    /// Whether the command has written anything to its standard output.
    pub fn has_spoken(self) -> bool {
        self.file("out")
            .metadata()
            .is_ok_and(|output| output.len() > 0)
    }

    /// Whether the command is still running. It holds a lock on its output file, so this works even
    /// after the process that started it has been killed.
    pub fn is_running(self) -> bool {
        self.finished().code.is_none() && files::is_locked(&self.file("out"))
    }

    /// Starts `command` with its output going to these files, calls `wait` on it, and records its
    /// exit code.
    pub fn keep(
        self,
        command: &mut Command,
        wait: impl FnOnce(Child) -> Result<ExitStatus>,
    ) -> Result<Finished> {
        let stdout = File::create(self.file("out"))?;
        let mut stderr = File::create(self.file("err"))?;
        let mut exit = File::create(self.file("exit"))?;
        exit.write_all(NO_CODE_YET.as_bytes())?;
        stdout.lock()?;
        commit_to_start(self.folder)?;
        let code = match command
            .stdin(Stdio::null())
            .stdout(stdout)
            .stderr(stderr.try_clone()?)
            .spawn()
        {
            Ok(child) => wait(child)?.code(),
            Err(error) => {
                writeln!(
                    stderr,
                    "cannot start {}: {error}",
                    command.get_program().display()
                )?;
                Some(COULD_NOT_START)
            }
        };
        if let Some(code) = code {
            exit.write_all_at(code.to_string().as_bytes(), 0)?;
        }
        if self.name == APPLY {
            exit.sync_all()?;
        }
        Ok(Finished {
            code,
            ..self.finished()
        })
    }

    fn file(self, ending: &str) -> PathBuf {
        self.folder.join(format!("{}.{ending}", self.name))
    }
}

/// Removes `PENDING_FILE` if it is there, and so marks the apply as started. It fails if the
/// deadline in that file has passed.
///
/// A server that froze after recording an attempt may have been given up on, and others may have
/// applied since.
fn commit_to_start(folder: &Path) -> Result<()> {
    let pending = folder.join(PENDING_FILE);
    if pending.exists() {
        let latest: u128 = files::read_text(&pending)?.parse()?;
        ensure!(
            SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() <= latest,
            "it is too late to start"
        );
        std::fs::remove_file(pending)?;
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// Whether a `plan` succeeded. With `-detailed-exitcode`, a plan that has changes ends with 2.
    /// So does a Go program that crashes, which is told apart by its stack trace.
    pub fn has_planned(&self) -> bool {
        let has_crashed = || {
            output::read(&self.stderr)
                .lines()
                .any(|line| line.starts_with("goroutine "))
        };
        self.code == Some(0) || (self.code == Some(2) && !has_crashed())
    }

    /// Does what `errors` does, but never quotes standard output. It is for the commands that print
    /// secrets in clear.
    pub fn errors_without_output(self) -> String {
        let stdout = self.stderr.clone();
        Self { stdout, ..self }.errors()
    }

    /// Returns what the engine said went wrong, or how it died. The text is not yet redacted.
    pub fn errors(&self) -> String {
        let said = [&self.stderr, &self.stdout]
            .into_iter()
            .map(|file| output::read(file))
            .find(|text| !text.trim().is_empty());
        let said = said.unwrap_or_default();
        // Go's runtime says why it gave up, and then lists every goroutine.
        let crash = said
            .trim()
            .lines()
            .position(|line| line.starts_with("fatal error: "));
        let lines: Vec<&str> = said
            .trim()
            .lines()
            .take(crash.map_or(usize::MAX, |at| at + 1))
            .collect();
        let last_lines = lines[lines.len().saturating_sub(LAST_LINES)..].join("\n");
        let cause = match self.code {
            _ if crash.is_some() && last_lines.contains("memory") => {
                "The engine ran out of memory.".to_owned()
            }
            _ if crash.is_some() => "The engine crashed.".to_owned(),
            None | Some(KILLED_UNDER_A_SHELL) => {
                "The engine was killed by a signal, perhaps for lack of memory.".to_owned()
            }
            Some(code) if lines.is_empty() => {
                format!("The engine exited with status {code} and printed nothing.")
            }
            Some(_) => return lines.join("\n"),
        };
        format!("{cause}\n\n{last_lines}").trim().to_owned()
    }
}
