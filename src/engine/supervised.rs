//! Runs the engine from within a supervisor or the shim, and interrupts it when the run is to stop.

use std::ffi::OsString;
use std::fs::File;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use super::process::record::{APPLY, CommandRecord, Finished, HOOK};
use super::process::stop;
use super::process::supervisor_args::INTERRUPT_TIMEOUT;
use super::variable_args;

/// The file that gets the state, as JSON, after a failed apply. It says which values are secret
/// among the things that the apply made.
pub const STATE_FILE: &str = "state.json";

/// The variable that is set for an apply if its engine's `show` accepts `-var-file`.
pub const SHOW_TAKES_VARIABLES: &str = "PLANWIRE_SHOW_TAKES_VARIABLES";

pub const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// How long an engine is given to start up. Until then it may have no signal handler, and an
/// interrupt would kill it without any message.
pub const START_UP: Duration = Duration::from_secs(3);

/// Runs an apply to its end. If the engine exits with status 1, this also saves the output of `show
/// -json` to `STATE_FILE`.
pub fn apply(folder: &Path, engine: impl Fn() -> Command, args: &[OsString]) -> Result<Finished> {
    let finished = run(CommandRecord::new(folder, APPLY), engine().args(args))?;
    if finished.code == Some(1) {
        let state = File::create(folder.join(STATE_FILE))?;
        let mut show = engine();
        show.args(["show", "-json", "-no-color"]);
        // Reading an encrypted state needs the variables that its apply was given.
        if std::env::var_os(SHOW_TAKES_VARIABLES).is_some() {
            show.args(variable_args::among(&Vec::from_iter(
                args.iter().map(|arg| arg.to_string_lossy()),
            )));
        }
        let show = show.stdin(Stdio::null()).stdout(state).spawn();
        let started = Instant::now();
        wait(show?, |pid| {
            match started.elapsed() > 10 * INTERRUPT_TIMEOUT {
                true => Ok(kill_process(pid, Signal::KILL)?),
                false => Ok(()),
            }
        })?;
    }
    Ok(finished)
}

/// Runs one engine command to its end, and stores its output and exit code in `record`.
///
/// If the run is to stop, the engine gets one interrupt, after which it saves its state. A second
/// interrupt would make it give up on that. For the same reason an apply is never killed, whereas
/// any other command is killed if it takes too long to stop.
pub fn run(record: CommandRecord, engine: &mut Command) -> Result<Finished> {
    let is_apply = record.name == APPLY;
    let started = Instant::now();
    let mut interrupted = None::<Instant>;
    let patience = if record.name == HOOK {
        START_UP
    } else {
        INTERRUPT_TIMEOUT
    };
    let check = |pid| {
        let can_take_it = !is_apply || record.has_spoken() || started.elapsed() > START_UP;
        match interrupted {
            None if is_to_stop(record.folder, is_apply) && can_take_it => {
                interrupted = Some(Instant::now());
                kill_process(pid, Signal::INT)?;
            }
            Some(since) if !is_apply && since.elapsed() > patience => {
                rustix::process::kill_current_process_group(Signal::KILL)?;
            }
            _ => {}
        }
        Ok(())
    };
    record.keep(engine, |engine| wait(engine, check))
}

/// Whether the command that works in `folder` should stop.
///
/// Any command but an apply also stops if its folder is gone. A restarted server may have deleted a
/// plan's folder before a request to stop could be written there.
pub fn is_to_stop(folder: &Path, is_apply: bool) -> bool {
    stop::is_asked(folder) || !(is_apply || folder.exists())
}

/// Waits for the child to end, and calls `check` every `CHECK_INTERVAL` meanwhile. The child is
/// reaped only after the last check, so its process id cannot have passed to another process.
pub fn wait(mut child: Child, mut check: impl FnMut(Pid) -> Result<()>) -> Result<ExitStatus> {
    let pid = Pid::from_child(&child);
    let (ended, ending) = mpsc::channel();
    let exited = move || {
        waitid(
            WaitId::Pid(pid),
            WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
        )
    };
    std::thread::spawn(move || ended.send(rustix::io::retry_on_intr(exited).is_ok()));
    while ending.recv_timeout(CHECK_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        check(pid)?;
    }
    Ok(child.wait()?)
}
