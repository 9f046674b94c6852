//! Runners that a command starts on this machine.

use rustix::process::{Pid, Signal, kill_process};

use crate::world::World;

impl World {
    /// Has every project run on a runner. `more` is lines of TOML for its `[[runner]]`.
    pub fn use_runners(&mut self, more: &str) {
        let [home, log, started] = ["", "runners.log", "runners"].map(|name| self.home(name));
        // A runner outlives its server on purpose, so something has to end it with the world.
        let script = format!(
            r#"#!/bin/sh
echo $$ $PLANWIRE_RUNNER_PHASE >>{started}
(while kill -0 $$; do [ -d {home} ] || kill -KILL $$; sleep 2; done) 2>/dev/null &
exec {:?} runner 2>>{log}
"#,
            self.setup.binary
        );
        let command = self.home("start-runner");
        std::fs::write(&command, script).unwrap();
        self.setup.runner_url = Some(self.balancer.url.clone());
        self.setup.runners = format!(
            "[[runner]]\nname = 'local'\nkind = 'command'\nprojects = ['**']\ncommand = ['sh', {command:?}]\n{more}"
        );
    }

    /// The phase of each runner that has been started, in order.
    pub fn runner_phases(&self) -> Vec<String> {
        let started = std::fs::read_to_string(self.home("runners")).unwrap_or_default();
        let phases = started.lines().filter_map(|line| line.split_once(' '));
        phases.map(|(_, phase)| phase.to_owned()).collect()
    }

    /// Returns a function that signals the runner that was started last, if that is still there.
    pub fn runner_signaller(&self) -> impl Fn(Signal) -> bool + Send + use<> {
        let file = self.home("runners");
        move |signal| {
            let started = std::fs::read_to_string(&file).unwrap_or_default();
            let last = started
                .lines()
                .last()
                .and_then(|line| line.split(' ').next()?.parse().ok());
            let is_runner = |pid: &i32| {
                std::fs::read(format!("/proc/{pid}/cmdline"))
                    .is_ok_and(|words| words.ends_with(b"runner\0"))
            };
            let pid = last.filter(is_runner).and_then(Pid::from_raw);
            pid.is_some_and(|pid| kill_process(pid, signal).is_ok())
        }
    }
}
