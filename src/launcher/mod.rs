//! Starts `planwire runner` somewhere else. It knows nothing of what the runner is to do, which
//! that learns by calling the server.

mod command;
mod job;
mod kubernetes;

use anyhow::Result;
use async_trait::async_trait;

pub use self::kubernetes::credential_files;
use crate::config::{RunnerKind, RunnerSettings, Settings, Variables};
use crate::domain::RunnerId;

/// The variables that tell a runner what it needs all start with this.
pub const VARIABLE_PREFIX: &str = "PLANWIRE_RUNNER_";
pub const URL_VARIABLE: &str = "PLANWIRE_RUNNER_URL";
pub const TOKEN_VARIABLE: &str = "PLANWIRE_RUNNER_TOKEN";
pub const FOLDER_VARIABLE: &str = "PLANWIRE_RUNNER_DIR";

/// One runner to start.
pub struct Launch<'a> {
    pub id: &'a RunnerId,
    pub url: &'a str,
    pub token: &'a str,
    pub is_for_apply: bool,
}

/// Why a runner has not called the server yet.
pub enum Delay {
    Unknown,
    /// It may yet start, as when a node is added.
    Passing(String),
    Final(String),
}

#[async_trait]
pub trait Launcher: Send + Sync {
    /// Starts a runner. The inner error is a refusal, which another try would meet too.
    async fn start(&self, launch: &Launch<'_>) -> Result<Result<Box<dyn Starting>, String>>;

    /// Takes back a runner that never called, if that can be done.
    async fn withdraw(&self, id: &RunnerId) -> Result<()>;
}

/// A runner that is on its way.
#[async_trait]
pub trait Starting: Send {
    async fn delay(&mut self) -> Result<Delay>;
}

/// Returns the launcher of a `[[runner]]`. A command is given `variables`.
pub fn open(
    runner: &RunnerSettings,
    settings: &Settings,
    variables: Variables,
) -> Result<Box<dyn Launcher>> {
    Ok(match runner.kind {
        RunnerKind::Command => Box::new(command::CommandLauncher::new(runner, variables)),
        RunnerKind::Kubernetes => Box::new(kubernetes::Kubernetes::open(runner, &settings.limits)?),
    })
}
