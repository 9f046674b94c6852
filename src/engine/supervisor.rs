//! The small process that stands between the server and an apply, so that the apply outlives the server.
//!
//! An engine that loses its terminal or its output pipe dies without saving state. So it runs in a session of its own
//! and writes to files, and its exit status goes to a file too, for whichever server is there to read it.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

pub const SUPERVISE_COMMAND: &str = "supervise";

pub(super) const STDOUT_FILE: &str = "apply.out";
pub(super) const STDERR_FILE: &str = "apply.err";
/// Holds the exit code. It is absent while the engine runs, and if a signal killed it.
pub(super) const EXIT_FILE: &str = "apply.exit";

/// The state after a failed apply, which says what is secret among the things that it made.
pub(super) const STATE_FILE: &str = "state.json";

pub(super) const COULD_NOT_START: i32 = 127;

/// Runs `command` to its end. Standard input is a locked file, which shows that this process is alive.
pub fn supervise(folder: &Path, command: &[OsString]) -> Result<()> {
    let (program, args) = command.split_first().context("there is no command to run")?;
    rustix::process::setsid().context("cannot leave the server's session")?;
    let (stdout, mut stderr) = (File::create(folder.join(STDOUT_FILE))?, File::create(folder.join(STDERR_FILE))?);
    let code = match Command::new(program)
        .args(args)
        .stdin(Stdio::null())
        .stdout(stdout)
        .stderr(stderr.try_clone()?)
        .spawn()
    {
        Ok(mut engine) => engine.wait()?.code(),
        Err(error) => {
            writeln!(stderr, "cannot start {}: {error}", program.display())?;
            Some(COULD_NOT_START)
        }
    };
    if let Some(code) = code {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        write!(file, "{code}")?;
        file.as_file().sync_all()?;
        file.persist(folder.join(EXIT_FILE))?;
    }
    if code == Some(1) {
        let mut show = Command::new(program);
        show.args(["show", "-json", "-no-color"])
            .stdin(Stdio::null())
            .stdout(File::create(folder.join(STATE_FILE))?)
            .status()?;
    }
    Ok(())
}
