//! Kills or freezes Planwire at a chosen step. A step is anything that it does to the world: a
//! commit, a write to Slack or a forge, an engine command. Each is reported twice, just before it
//! takes effect and just after.

use std::sync::{Arc, Mutex, OnceLock};

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::watch;

type Rule = Box<dyn FnMut(&str) -> bool + Send>;

#[derive(Clone, Default)]
pub struct Tripwire {
    victim: Arc<watch::Sender<Victim>>,
    rule: Arc<Mutex<Option<(Signal, Rule)>>>,
    tripped: Arc<Mutex<Vec<String>>>,
    waits_for_restart: Arc<OnceLock<&'static str>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Victim {
    #[default]
    Absent,
    /// Steps wait, so that none slips by.
    Starting,
    Running(Pid),
    Frozen(Pid),
}

impl Tripwire {
    pub fn kill_at(&self, rule: impl FnMut(&str) -> bool + Send + 'static) {
        *self.rule.lock().unwrap() = Some((Signal::KILL, Box::new(rule)));
    }

    /// At the first step whose name has all of `parts` in it. The step itself waits for `thaw`.
    pub fn freeze_at(&self, parts: &'static [&str]) {
        let rule = move |step: &str| parts.iter().all(|part| step.contains(part));
        *self.rule.lock().unwrap() = Some((Signal::STOP, Box::new(rule)));
    }

    /// Has the steps whose names have `part` in them wait while Planwire is down, so that it can be
    /// killed there too.
    pub fn wait_for_restart_at(&self, part: &'static str) {
        self.waits_for_restart.set(part).unwrap();
    }

    pub fn thaw(&self) {
        let Victim::Frozen(pid) = *self.victim.borrow() else {
            panic!("nothing is frozen")
        };
        kill_process(pid, Signal::CONT).unwrap();
        self.victim.send_replace(Victim::Absent);
    }

    /// The steps at which it has gone off.
    pub fn tripped(&self) -> Vec<String> {
        self.tripped.lock().unwrap().clone()
    }

    pub(crate) fn expect_victim(&self) {
        self.victim.send_replace(Victim::Starting);
    }

    pub(crate) fn set_victim(&self, pid: Option<Pid>) {
        self.victim
            .send_replace(pid.map_or(Victim::Absent, Victim::Running));
    }

    /// Returns false if Planwire was killed here.
    pub(crate) async fn step(&self, name: String) -> bool {
        if self.rule.lock().unwrap().is_none() {
            return true;
        }
        let part = self.waits_for_restart.get();
        let waits_for_restart = part.is_some_and(|part| name.contains(part));
        let mut changes = self.victim.subscribe();
        changes
            .wait_for(|victim| match victim {
                Victim::Starting => false,
                Victim::Absent => !waits_for_restart,
                Victim::Running(_) | Victim::Frozen(_) => true,
            })
            .await
            .unwrap();
        let signal = {
            let mut armed = self.rule.lock().unwrap();
            let victim = *self.victim.borrow();
            let (Some((signal, rule)), Victim::Running(pid)) = (armed.as_mut(), victim) else {
                return true;
            };
            if !rule(&name) {
                return true;
            }
            kill_process(pid, *signal).unwrap();
            self.victim.send_replace(if *signal == Signal::KILL {
                Victim::Absent
            } else {
                Victim::Frozen(pid)
            });
            self.tripped.lock().unwrap().push(name);
            *signal
        };
        if signal == Signal::STOP {
            changes
                .wait_for(|victim| !matches!(victim, Victim::Frozen(_)))
                .await
                .unwrap();
        }
        signal != Signal::KILL
    }

    /// A line of bash that defines `step NAME`, for a script that stands around an engine.
    pub async fn shell_function(&self) -> String {
        let listener = crate::server::bind().await;
        let tripwire = self.clone();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            while let Ok((script, _)) = listener.accept().await {
                let mut lines = BufReader::new(script).lines();
                let tripwire = tripwire.clone();
                tokio::spawn(
                    async move { Some(tripwire.step(lines.next_line().await.ok()??).await) },
                );
            }
        });
        format!(r#"step() {{ {{ echo "$1" >&3; read -r _ <&3; }} 3<>/dev/tcp/127.0.0.1/{port}; }}"#)
    }
}

/// For a stand-in's router. Only Planwire's writes are steps.
pub(crate) async fn guard(
    State(tripwire): State<Tripwire>,
    request: Request,
    next: Next,
) -> Response {
    let path = request.uri().path();
    if request.method().is_safe() || !crate::traffic::is_planwire(request.headers()) {
        return next.run(request).await;
    }
    // Without numbers and hashes, so that the name is the same in every run.
    let words = path
        .split('/')
        .filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
    let name = format!(
        "{} {}",
        request.method(),
        words.collect::<Vec<_>>().join("/")
    );
    let (head, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    // A task of its own, as a caller that dies takes nothing back.
    let carry_out = async move {
        if !tripwire.step(format!("before {name}")).await {
            return StatusCode::SERVICE_UNAVAILABLE.into_response();
        }
        let response = next.run(Request::from_parts(head, body.into())).await;
        tripwire.step(format!("after {name}")).await;
        response
    };
    tokio::spawn(carry_out).await.unwrap()
}
