//! The small process that stands between the server and each engine command. It holds the command to its limits, lets
//! an apply outlive the server, and stops any other command that would. `reaper` sees to what a command leaves behind.
//!
//! An engine that loses its terminal or its output pipe dies without saving state. So an apply runs in a session of its
//! own and writes to files.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};
use serde::{Deserialize, Serialize};

use super::record::{APPLY, Finished, HOOK, Record, WRAPPER};
use super::stop::{self, Excess};
use super::wrapper::{self, STARTED_FILE, link_relay};
use super::{confinement, files, variable_args};

pub const SUPERVISE_COMMAND: &str = "supervise";

/// The state after a failed apply, which says what is secret among the things that it made.
pub(super) const STATE_FILE: &str = "state.json";
/// Set for an apply whose engine's `show` takes `-var-file`.
pub(super) const SHOW_TAKES_VARIABLES: &str = "PLANWIRE_SHOW_TAKES_VARIABLES";

/// How long a command that changes nothing has to free the state lock, before it is killed.
pub(super) const PATIENCE_AFTER_INTERRUPT: Duration = Duration::from_secs(30);
const CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// An engine that is still starting up has no handler yet, and an interrupt would kill it without a word.
const START_UP: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
pub(super) struct Orders {
    pub folder: PathBuf,
    /// The name of the command's record.
    pub name: String,
    /// An apply's time limit. Any other command is stopped when the supervisor's standard input ends.
    pub apply_time: Option<Duration>,
    /// In bytes, for each file of output.
    pub most_output: u64,
    pub is_confined: bool,
}

/// Runs `command` to its end.
pub fn supervise(orders: &str, command: &[OsString]) -> Result<()> {
    let Orders { folder, name, apply_time, most_output, is_confined } = serde_json::from_str(orders)?;
    let (program, args) = command.split_first().context("there is no command to run")?;
    if is_confined {
        confinement::leave_parent_behind()?;
    }
    let (watched, record) = (folder.clone(), Record { folder: &folder, name: &name });
    std::thread::spawn(move || enforce_limits(&watched, apply_time, most_output));
    if apply_time.is_none() {
        let folder = folder.clone();
        std::thread::spawn(move || (std::io::copy(&mut std::io::stdin(), &mut std::io::sink()), stop::ask(&folder)));
    }
    match record.name {
        APPLY => apply(&folder, || Command::new(program), args),
        WRAPPER => {
            link_relay(&folder)?;
            let is_apply = apply_time.is_some();
            record.keep(Command::new(program).args(args).process_group(0), |it| wait_for_wrapper(it, &folder, is_apply))
        }
        _ => run(record, Command::new(program).args(args)),
    }?;
    if apply_time.is_none() && largest_output(&folder) > most_output {
        Excess::Output.stop(&folder)?;
    }
    Ok(())
}

fn enforce_limits(folder: &Path, time: Option<Duration>, most_output: u64) {
    let started = Instant::now();
    while !stop::is_asked(folder) {
        std::thread::sleep(CHECK_INTERVAL);
        // Where word cannot be left, the next round tries again.
        if time.is_some_and(|time| started.elapsed() > time) {
            let _ = Excess::Time.stop(folder);
        } else if largest_output(folder) > most_output {
            let _ = Excess::Output.stop(folder);
        }
    }
}

fn largest_output(folder: &Path) -> u64 {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let output = entries.filter(|entry| entry.path().extension().is_some_and(|end| end == "out" || end == "err"));
    output.filter_map(|entry| Some(entry.metadata().ok()?.len())).max().unwrap_or(0)
}

pub(super) fn apply(folder: &Path, engine: impl Fn() -> Command, args: &[OsString]) -> Result<Finished> {
    let finished = run(Record { folder, name: APPLY }, engine().args(args))?;
    if finished.code == Some(1) {
        let state = File::create(folder.join(STATE_FILE))?;
        let mut show = engine();
        show.args(["show", "-json", "-no-color"]);
        // An encrypted state takes the variables that its apply was given.
        if std::env::var_os(SHOW_TAKES_VARIABLES).is_some() {
            show.args(variable_args::among(&Vec::from_iter(args.iter().map(|arg| arg.to_string_lossy()))));
        }
        let show = show.stdin(Stdio::null()).stdout(state).spawn();
        let started = Instant::now();
        wait(show?, |pid| match started.elapsed() > 10 * PATIENCE_AFTER_INTERRUPT {
            true => Ok(kill_process(pid, Signal::KILL)?),
            false => Ok(()),
        })?;
    }
    Ok(finished)
}

/// An engine that is to stop gets one interrupt, after which it saves its state. A second would make it give up on
/// that, and so an apply is never killed either.
pub(super) fn run(record: Record, engine: &mut Command) -> Result<Finished> {
    let (is_apply, started, mut interrupted) = (record.name == APPLY, Instant::now(), None::<Instant>);
    let patience = if record.name == HOOK { START_UP } else { PATIENCE_AFTER_INTERRUPT };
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

/// The relay interrupts the engine. This ends what comes before or after that, such as a hook that hangs.
fn wait_for_wrapper(child: Child, folder: &Path, is_apply: bool) -> Result<ExitStatus> {
    let is_engine_busy = || match is_apply {
        true => is_applying(folder),
        false => Record { folder, name: wrapper::PLAN }.is_running(),
    };
    let mut idle_since = None;
    wait(child, |group| {
        if idle_since.is_none() && is_to_stop(folder, is_apply) && !is_engine_busy() {
            idle_since = Some(Instant::now());
        }
        // It is given a moment to end by itself, as it does once the engine has.
        if idle_since.is_some_and(|since| since.elapsed() > START_UP) {
            kill_process_group(group, Signal::KILL)?;
        }
        Ok(())
    })
}

/// A restarted server may have cleared a plan's folder away before word could be left there.
fn is_to_stop(folder: &Path, is_apply: bool) -> bool {
    stop::is_asked(folder) || !(is_apply || folder.exists())
}

/// Whether a wrapper's engine is applying. If it has not begun to, it now never will.
pub(super) fn is_applying(folder: &Path) -> bool {
    let (started, engine) = (folder.join(STARTED_FILE), Record { folder, name: APPLY });
    if File::create_new(&started).is_ok() {
        return engine.is_running();
    }
    // The relay makes the file, and locks it, before the engine's output has a file.
    let age = started.metadata().and_then(|it| it.modified()).ok().and_then(|time| time.elapsed().ok());
    (age.is_some_and(|age| age < START_UP) && !engine.has_begun()) || files::is_locked(&started) || engine.is_running()
}

/// Calls `check` now and then until the child ends. The child is reaped only after that, so its id stays its own.
fn wait(mut child: Child, mut check: impl FnMut(Pid) -> Result<()>) -> Result<ExitStatus> {
    let (pid, (ended, ending)) = (Pid::from_child(&child), mpsc::channel());
    let exited = move || waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
    std::thread::spawn(move || ended.send(rustix::io::retry_on_intr(exited).is_ok()));
    while ending.recv_timeout(CHECK_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        check(pid)?;
    }
    Ok(child.wait()?)
}
