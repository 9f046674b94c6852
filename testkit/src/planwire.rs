//! The real `planwire serve`, as a child process.

use std::fs::File;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::until;

pub struct Planwire {
    pub url: String,
    process: Child,
}

impl Planwire {
    /// Runs in `dir`, which holds its `planwire.toml`. The log is added to `planwire.log` there.
    pub async fn start(binary: &Path, dir: &Path, variables: &[(String, String)]) -> Self {
        let log_file = dir.join("planwire.log");
        let log = File::options()
            .create(true)
            .append(true)
            .open(&log_file)
            .unwrap();
        let earlier = log.metadata().unwrap().len() as usize;
        let mut command = Command::new(binary);
        command
            .arg("serve")
            .current_dir(dir)
            .env_clear()
            .env("HOME", dir)
            .env("PATH", std::env::var_os("PATH").unwrap());
        command
            .envs(variables.iter().cloned())
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        let mut planwire = Self {
            url: String::new(),
            process: command.spawn().unwrap(),
        };
        planwire.url = until("Planwire to listen", async || {
            let log = std::fs::read_to_string(&log_file)
                .unwrap()
                .split_off(earlier);
            assert!(
                planwire.process.try_wait().unwrap().is_none(),
                "Planwire stopped:\n{log}"
            );
            Some(
                log.split_once("listening on ")?
                    .1
                    .split_once(['\n', '"'])?
                    .0
                    .to_owned(),
            )
        })
        .await;
        planwire
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.process)
    }

    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Its own, without that of git or the engines.
    pub fn cpu_seconds(&self) -> f64 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.process.id())).unwrap();
        let ticks = stat
            .rsplit_once(") ")
            .unwrap()
            .1
            .split(' ')
            .skip(11)
            .take(2);
        ticks
            .map(|ticks| ticks.parse::<f64>().unwrap())
            .sum::<f64>()
            / 100.0
    }

    /// Resident, in MiB: now, and at its peak.
    pub fn memory(&self) -> [f64; 2] {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let kib = |name| {
            status
                .split_once(name)
                .unwrap()
                .1
                .split_whitespace()
                .next()
                .unwrap()
                .parse::<f64>()
                .unwrap()
        };
        ["VmRSS:", "VmHWM:"].map(|name| kib(name) / 1024.0)
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.process.try_wait().unwrap()
    }
}

/// Dropping it is a crash: the process gets SIGKILL.
impl Drop for Planwire {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
