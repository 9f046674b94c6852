//! What a runner and the server say to each other. The runner makes every call.
//!
//! An apply can outlast an upgrade of the server, so `Report` and `Instruction` must go on reading
//! what the version before has written.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::request::{PlanRequest, Source};
use super::tokens::Grant;
use crate::config::Confinement;
use crate::domain::TaskId;
use crate::domain::plan::policy::PolicyCheck;
use crate::domain::plan::state::StateContents;
use crate::domain::plan::{PlanOutcome, RunnerKey, ServerVariables};
use crate::domain::project::Workspaces;
use crate::domain::project::volatile::VolatilePath;
use crate::engine::{
    ApplyOutcome, CustomWorkflow, Environment, HashedPath, HookCall, Releases, RunLimits,
};
use crate::projects::Stack;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The header with a secret that a runner makes up as it starts. Only the first process to call
/// with a token is ever answered, so one that is started twice works once.
pub const INSTANCE_HEADER: &str = "planwire-runner-instance";
/// The folders in the archive of a task's code.
pub const CHECKOUT: &str = "checkout";
pub const POLICIES: &str = "policies";

/// What a server asks of a runner. It is stored, and so holds no credential.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Say whether it could run an engine.
    Check,
    Project(Box<PlanRequest>, Code),
}

#[derive(Serialize, Deserialize)]
pub enum Code {
    /// A checkout, in which the `before` hooks are run and the stacks are generated.
    Commit {
        source: Source,
        stacks: Vec<Stack>,
        /// The submodules and LFS files that it is known to lack, and that the project does not need.
        missing: Vec<String>,
    },
    /// Just these files, with which to list the workspaces of the project's backend.
    Files(Vec<(String, Vec<u8>)>),
}

/// A request, with all that the settings add to it.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub task: TaskId,
    pub machine: MachineSettings,
    /// `None` for `Request::Check`.
    pub work: Option<Work>,
}

/// The settings that are the same for all of a runner's tasks.
#[derive(Serialize, Deserialize)]
pub struct MachineSettings {
    pub environment: Environment,
    pub confinement: Confinement,
    pub limits: RunLimits,
    /// The paths that any `apply_env` names.
    pub apply_paths: Vec<HashedPath>,
    pub binary: Option<PathBuf>,
    pub terragrunt: Option<PathBuf>,
    pub conftest: Option<PathBuf>,
    pub releases: Option<Releases>,
    pub free_disk_mib: usize,
    pub lock_timeout: Duration,
    pub apply_time: Duration,
    pub token_lifetime: Option<Duration>,
    pub lease: Duration,
}

#[derive(Serialize, Deserialize)]
pub struct Work {
    pub request: PlanRequest,
    pub code: Code,
    pub credentials: Credentials,
    pub hooks: Vec<HookCall>,
    /// `None` if there is no hook to run and no stack to generate.
    pub hook_credentials: Option<Credentials>,
    pub workflow: Result<Option<CustomWorkflow>, String>,
    pub key: RunnerKey,
    pub server_variables: ServerVariables,
    pub volatile: Vec<VolatilePath>,
    /// Their paths are below `POLICIES`.
    pub policies: Vec<PolicyCheck>,
    pub has_log: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Credentials {
    pub variables: BTreeMap<String, String>,
    pub grant: Option<Grant>,
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Planned(Box<PlanOutcome>, Option<StateContents>),
    Workspaces(Workspaces),
    /// The engine that it has.
    Checked(String),
    Failed(String),
}

/// What a runner sends every few seconds, and whenever it has news.
#[derive(Serialize, Deserialize)]
pub struct Report {
    /// What the engine has printed so far, if that has changed.
    pub log: Option<String>,
    pub event: Event,
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    Working,
    Answered(Answer),
    AwaitingVerdict,
    Ended(Ending),
}

#[derive(Serialize, Deserialize)]
pub struct Ending {
    pub outcome: ApplyOutcome,
    /// A state that the engine could not write to its backend, and that would go with the runner.
    pub unsaved_state: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Instruction {
    Continue,
    /// Apply the plan, with this token if there is one.
    Apply(Option<Box<Grant>>),
    /// Interrupt the apply.
    Cancel,
    /// Nobody wants the task any more.
    Stop,
}

/// Returns how often a runner calls.
pub fn heartbeat_interval(lease: Duration) -> Duration {
    (lease / 6).min(Duration::from_secs(2))
}
