//! Runs `tofu` and `terraform`: with argument vectors, an environment built from nothing, and output sent to files.

mod apply;
mod batch;
mod binary;
mod environment;
mod output;
mod plan;
mod process;
mod remote_state;
mod supervisor;

pub use apply::{ApplyFolder, Ending};
pub use batch::{default_parallelism, in_parallel};
pub use binary::{find_configured, is_any_installed};
pub use environment::Environment;
pub use plan::{Planned, Planner, SavedPlan};
pub use supervisor::{SUPERVISE_COMMAND, supervise};
