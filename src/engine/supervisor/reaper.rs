//! The reaper: the parent process of each supervisor. It adopts whatever a command leaves running,
//! and kills that when the run ends.
//!
//! A run's later commands may need what an earlier one started, such as a tunnel. So a reaper that
//! has adopted anything stays alive, tied to the server by a `Lifeline`. It is a process of its own
//! so that it can stand outside the supervisor's layer of the sandbox, where the command cannot
//! signal it.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};

use crate::engine::apply::ApplyFolder;
use crate::engine::process::own_executable;
use crate::engine::process::supervisor_args::{SUPERVISE_COMMAND, SupervisorArgs};
use crate::engine::sandbox;

const PLAN_NICENESS: i32 = 10;
const APPLY_CHECK: Duration = Duration::from_millis(50);
const KILL_CHECK: Duration = Duration::from_millis(2);

/// How long a reaper waits for the processes that it has killed. One that is stuck in the kernel
/// dies only once it is free, and nothing should wait for that.
const KILL_TIMEOUT: Duration = Duration::from_secs(10);

/// Runs `command` under a supervisor, and in the end kills whatever it has left running. `orders`
/// is a `SupervisorArgs` in JSON.
pub fn reap(orders: &str, command: &[OsString]) -> Result<()> {
    let SupervisorArgs {
        folder,
        apply_time,
        is_confined,
        ..
    } = serde_json::from_str(orders)?;
    leave_server(apply_time.is_none() && is_confined)
        .context("cannot leave the server's process group")?;
    if is_confined {
        sandbox::leave_parent_behind()?;
    }
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(getpid()))?;

    let mut supervisor = Command::new(own_executable("self")?);
    supervisor
        .arg0("planwire")
        .args([SUPERVISE_COMMAND, orders, "--"])
        .args(command);
    let supervisor = Pid::from_child(&supervisor.process_group(0).stdout(Stdio::null()).spawn()?);
    // Adopted processes that end meanwhile are reaped too.
    loop {
        let ended = retry_on_intr(|| wait(WaitOptions::empty()))?;
        if ended.is_some_and(|(pid, _)| pid == supervisor) {
            break;
        }
    }

    if apply_time.is_some() {
        // An engine goes on if its supervisor is killed, and has to be left to save its state.
        wait_while(|| ApplyFolder(&folder).is_engine_running());
    } else if has_running_children() {
        stay_until_run_ends(&folder);
    }
    kill_children();
    Ok(())
}

/// Moves this process out of the server's process group, usually into a session of its own.
///
/// With `gives_way` it lowers its priority instead, so that a plan gives way to the server, which
/// has webhooks to answer. Linux weighs priorities only within a session, so the process then stays
/// in the server's session. The sandbox keeps it away from the terminal.
fn leave_server(gives_way: bool) -> rustix::io::Result<()> {
    if !gives_way {
        return rustix::process::setsid().map(drop);
    }
    rustix::process::setpgid(None, None)?;
    rustix::process::nice(PLAN_NICENESS).map(drop)
}

fn stay_until_run_ends(folder: &Path) {
    // The server reads standard error to its end. A line on standard output then tells it that this
    // process stays.
    let said = File::open("/dev/null").and_then(|null| {
        rustix::stdio::dup2_stderr(null)?;
        writeln!(std::io::stdout())
    });
    if said
        .and_then(|()| std::io::stdin().read_exact(&mut [0]))
        .is_err()
    {
        wait_while(|| folder.ancestors().any(|run| ApplyFolder(run).is_alive()));
    }
}

fn wait_while(holds: impl Fn() -> bool) {
    while holds() {
        std::thread::sleep(APPLY_CHECK);
    }
}

/// Whether any child process is still running. It also reaps those that have ended.
fn has_running_children() -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            running => return running.is_ok(),
        }
    }
}

/// Kills every child process, and goes on until none is left or `KILL_TIMEOUT` has passed.
///
/// The children of a killed process are adopted, and killed in a later round. A child's process id
/// cannot pass to another process until the child is reaped.
fn kill_children() {
    let started = Instant::now();
    while has_running_children() && started.elapsed() < KILL_TIMEOUT {
        for child in children() {
            // It may have just ended by itself.
            let _ = kill_process(child, Signal::KILL);
        }
        std::thread::sleep(KILL_CHECK);
    }
}

fn children() -> impl Iterator<Item = Pid> {
    let own = getpid().as_raw_nonzero().to_string();
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    processes.filter_map(move |entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The parent's id is the second field after the name, which can have any bytes in it.
        let (_, fields) = stat.rsplit_once(") ")?;
        let parent = fields.split(' ').nth(1)?;
        (parent == own).then_some(pid)
    })
}
