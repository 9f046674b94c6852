//! The supervisor: a small process that stands between the server and each engine command.
//!
//! It holds the command to its limits. It lets an apply outlive the server, and stops any other
//! command when the server dies. `reaper` deals with the processes that a command leaves running.
//!
//! An engine that loses its terminal or its output pipe dies without saving state. So an apply runs
//! in a session of its own and writes to files.

pub mod reaper;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Signal, kill_process_group};

use super::process::record::{APPLY, CommandRecord, WRAPPER};
use super::process::stop;
use super::process::stop::LimitExceeded;
use super::process::supervisor_args::SupervisorArgs;
use super::supervised::{CHECK_INTERVAL, START_UP, apply, is_to_stop, run, wait};
use super::wrapper::{is_applying, link_shim};
use super::{sandbox, wrapper};

/// Runs `command` to its end, as the supervisor. `orders` is a `SupervisorArgs` in JSON.
pub fn supervise(orders: &str, command: &[OsString]) -> Result<()> {
    let SupervisorArgs {
        folder,
        name,
        apply_time,
        most_output,
        is_confined,
    } = serde_json::from_str(orders)?;
    let (program, args) = command
        .split_first()
        .context("there is no command to run")?;
    if is_confined {
        sandbox::leave_parent_behind()?;
    }
    let watched = folder.clone();
    let record = CommandRecord::new(&folder, &name);
    std::thread::spawn(move || enforce_limits(&watched, apply_time, most_output));
    if apply_time.is_none() {
        let folder = folder.clone();
        std::thread::spawn(move || {
            // The server closes standard input to stop the command, and so does its death.
            let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
            let _ = stop::ask(&folder);
        });
    }
    match record.name {
        APPLY => apply(&folder, || Command::new(program), args),
        WRAPPER => {
            link_shim(&folder)?;
            let is_apply = apply_time.is_some();
            record.keep(Command::new(program).args(args).process_group(0), |it| {
                wait_for_wrapper(it, &folder, is_apply)
            })
        }
        _ => run(record, Command::new(program).args(args)),
    }?;
    if apply_time.is_none() && largest_output(&folder) > most_output {
        LimitExceeded::Output.stop(&folder)?;
    }
    Ok(())
}

fn enforce_limits(folder: &Path, time: Option<Duration>, most_output: u64) {
    let started = Instant::now();
    while !stop::is_asked(folder) {
        std::thread::sleep(CHECK_INTERVAL);
        // If the request to stop cannot be written, the next round tries again.
        if time.is_some_and(|time| started.elapsed() > time) {
            let _ = LimitExceeded::Time.stop(folder);
        } else if largest_output(folder) > most_output {
            let _ = LimitExceeded::Output.stop(folder);
        }
    }
}

fn largest_output(folder: &Path) -> u64 {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let output = entries.filter(|entry| {
        entry
            .path()
            .extension()
            .is_some_and(|end| end == "out" || end == "err")
    });
    output
        .filter_map(|entry| Some(entry.metadata().ok()?.len()))
        .max()
        .unwrap_or(0)
}

/// Waits for Terragrunt or a workflow to end, and kills its process group if the run is to stop and
/// the engine is not at work.
///
/// The shim interrupts the engine itself. This ends what runs before or after the engine, such as a
/// hook that hangs.
fn wait_for_wrapper(child: Child, folder: &Path, is_apply: bool) -> Result<ExitStatus> {
    let is_engine_busy = || match is_apply {
        true => is_applying(folder),
        false => CommandRecord::new(folder, wrapper::PLAN).is_running(),
    };
    let mut idle_since = None;
    wait(child, |group| {
        if idle_since.is_none() && is_to_stop(folder, is_apply) && !is_engine_busy() {
            idle_since = Some(Instant::now());
        }
        // The wrapper gets a moment to end by itself, which it does once the engine has ended.
        if idle_since.is_some_and(|since| since.elapsed() > START_UP) {
            kill_process_group(group, Signal::KILL)?;
        }
        Ok(())
    })
}
