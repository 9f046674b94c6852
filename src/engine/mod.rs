//! Runs the engines: with argument vectors, an environment built from nothing, and output sent to files.

mod apply;
mod batch;
mod binary;
mod environment;
mod output;
mod plan;
mod process;
mod remote_state;
mod supervisor;
mod terragrunt;

pub use apply::{ApplyFolder, Ending};
pub use batch::{default_parallelism, in_parallel};
pub use binary::{find_configured, find_terragrunt, is_any_installed};
pub use environment::Environment;
pub use plan::{Planned, Planner, SavedPlan};
pub use supervisor::{SUPERVISE_COMMAND, supervise};
pub use terragrunt::{RELAY_NAME, relay};
