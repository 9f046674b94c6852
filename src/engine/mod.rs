//! Runs OpenTofu and Terraform, and the programs around them.
//!
//! Each command runs in the sandbox. It gets its arguments as a vector, an environment that is
//! built from nothing, and files for its output.

mod apply;
mod batch;
mod conftest;
mod environment;
mod files;
mod hooks;
mod init;
mod look_ahead;
mod memory;
pub mod output;
mod plan;
mod process;
mod progress;
mod providers;
mod sandbox;
mod source;
mod stacks;
mod supervised;
mod supervisor;
mod toolchain;
mod tuning;
mod variable_args;
mod wrapper;

pub use self::apply::{ApplyFolder, ApplyOutcome, PreparedApply};
pub use self::batch::in_parallel;
pub use self::conftest::{check_policy, fingerprint_of_policy};
pub use self::environment::Environment;
pub use self::environment::credential_files::HashedPath;
pub use self::environment::roles::{RoleFiles, RoleVariables, google_credentials};
pub use self::hooks::{HookCall, run_hooks};
pub use self::init::LastInits;
pub use self::memory::{container_memory, default_parallelism, total_memory};
pub use self::plan::{Planned, Planner, SavedPlan, Task};
pub use self::process::RunLimits;
pub use self::process::command_env::CommandEnv;
pub use self::process::lifeline::{REAP_COMMAND, end_processes_in, has_processes_in};
pub use self::process::run_folder::{RunFolder, free_mib};
pub use self::process::supervisor_args::SUPERVISE_COMMAND;
pub use self::progress::Progress;
pub use self::providers::Providers;
pub use self::sandbox::{HOW_TO_CONFINE, Sandbox, confinement_gaps};
pub use self::stacks::generate_stacks;
pub use self::supervisor::reaper::reap;
pub use self::supervisor::supervise;
pub use self::toolchain::Engines;
pub use self::toolchain::binary::{
    find_configured, find_conftest, find_terragrunt, fingerprint_of_installed, installed,
    only_one_installed, version_of,
};
pub use self::toolchain::download::Releases;
pub use self::tuning::Tuning;
pub use self::wrapper::{CustomWorkflow, STEPS_COMMAND, is_shim, run_shim, run_steps};
