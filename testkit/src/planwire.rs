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

    pub fn cpu_seconds(&self) -> CpuSeconds {
        CpuSeconds::of(self.process.id())
    }

    /// Resident, in MiB: now, at its peak, and now without the pages of its binary and libraries.
    pub fn memory(&self) -> [f64; 3] {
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
        ["VmRSS:", "VmHWM:", "RssAnon:"].map(|name| kib(name) / 1024.0)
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

/// The processor time that a process has used.
#[derive(Clone, Copy)]
pub struct CpuSeconds {
    pub own: f64,
    /// That of the processes that it has started and waited for, and of theirs.
    pub children: f64,
}

impl CpuSeconds {
    pub fn of(process: u32) -> Self {
        let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
        let fields = Vec::from_iter(stat.rsplit_once(") ").unwrap().1.split(' '));
        let seconds = |at: usize| fields[at].parse::<f64>().unwrap() / 100.0;
        Self {
            own: seconds(11) + seconds(12),
            children: seconds(13) + seconds(14),
        }
    }

    pub fn total(self) -> f64 {
        self.own + self.children
    }
}
