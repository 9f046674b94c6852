//! Runs the engines: confined, with argument vectors, an environment built from nothing, and output sent to files.

mod apply;
mod batch;
mod binary;
mod confinement;
mod environment;
mod files;
mod init;
mod lock_file;
pub mod output;
mod plan;
mod process;
mod providers;
mod record;
mod remote_state;
mod run_folder;
mod stop;
mod supervisor;
mod terragrunt;

pub use apply::{ApplyFolder, Armed, Ending};
pub use batch::{default_parallelism, in_parallel};
pub use binary::{find_configured, find_terragrunt, is_any_installed, stamp_of_installed};
pub use confinement::Walls;
pub use environment::Environment;
pub use init::LastInits;
pub use plan::{Planned, Planner, SavedPlan};
pub use process::Bounds;
pub use providers::Providers;
pub use run_folder::{RunFolder, free_mib};
pub use supervisor::{SUPERVISE_COMMAND, supervise};
pub use terragrunt::{RELAY_NAME, relay};
