//! Runs the engine itself under a supervisor, and interrupts it when the run is to stop.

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

/// The state after a failed apply, which says what is secret among the things that it made.
pub const STATE_FILE: &str = "state.json";

/// Set for an apply whose engine's `show` takes `-var-file`.
pub const SHOW_TAKES_VARIABLES: &str = "PLANWIRE_SHOW_TAKES_VARIABLES";

pub const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// An engine that is still starting up has no handler yet, and an interrupt would kill it without a word.
pub const START_UP: Duration = Duration::from_secs(3);

pub fn apply(folder: &Path, engine: impl Fn() -> Command, args: &[OsString]) -> Result<Finished> {
    let finished = run(
        CommandRecord {
            folder,
            name: APPLY,
        },
        engine().args(args),
    )?;
    if finished.code == Some(1) {
        let state = File::create(folder.join(STATE_FILE))?;
        let mut show = engine();
        show.args(["show", "-json", "-no-color"]);
        // An encrypted state takes the variables that its apply was given.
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

/// An engine that is to stop gets one interrupt, after which it saves its state. A second would make it give up on
/// that, and so an apply is never killed either.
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

/// A restarted server may have cleared a plan's folder away before word could be left there.
pub fn is_to_stop(folder: &Path, is_apply: bool) -> bool {
    stop::is_asked(folder) || !(is_apply || folder.exists())
}

/// Calls `check` now and then until the child ends. The child is reaped only after that, so its id stays its own.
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
