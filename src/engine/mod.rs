//! Runs the engines: confined, with argument vectors, an environment built from nothing, and output sent to files.

mod apply;
mod batch;
mod binary;
mod confinement;
mod conftest;
mod download;
mod engines;
mod environment;
pub mod extent;
mod files;
mod hints;
mod home;
mod hooks;
mod init;
mod installed;
mod lock_file;
mod new_workspace;
pub mod output;
mod plan;
mod process;
mod progress;
mod providers;
mod record;
mod remote_state;
mod run_folder;
mod site;
mod source;
mod stop;
mod supervisor;
mod tool_versions;
mod variable_args;
mod working_data;
mod workload_identity;
mod workspaces;
mod wrapper;

pub use apply::{ApplyFolder, Armed, Ending};
pub use batch::{default_parallelism, in_parallel};
pub use binary::{
    find_configured, find_conftest, find_terragrunt, installed, only_one_installed, stamp_of_installed, version_of,
};
pub use confinement::{HOW_TO_CONFINE, Walls, confinement_gaps};
pub use conftest::{check_policy, stamp_of_policy};
pub use download::Releases;
pub use engines::Engines;
pub use environment::Environment;
pub use hooks::{HookCall, run_hooks};
pub use init::LastInits;
pub use plan::{Planned, Planner, SavedPlan};
pub use process::Bounds;
pub use progress::Progress;
pub use providers::Providers;
pub use run_folder::{RunFolder, free_mib};
pub use site::Site;
pub use supervisor::{SUPERVISE_COMMAND, supervise};
pub use wrapper::{Custom, STEPS_COMMAND, is_relay, relay, run_steps};
