//! Runs a repository's code: checks it out, finds its projects, plans them and applies the plans.
//!
//! Only this module works with the folders of runs. It has no database and makes no decision about what may be applied.
//! What it needs from the rest of the server is in the `Server` trait.
//!
//! - `workdir` checks code out, and `discovery` finds its projects.
//! - `pipeline` answers a `PlanRequest`, for pulls, applies, drift, `doctor` and `preview` alike.
//! - `attempts` starts an apply, and reads how it has ended.

mod attempts;
mod cache;
mod context;
mod discovery;
mod fetcher;
mod folders;
mod held_plans;
mod hooks;
mod log;
mod pipeline;
mod programs;
mod request;
mod run_times;
mod setup;
mod shared_workdirs;
mod slots;
mod walls;
mod watch;
mod workdir;
mod workspaces;

pub use context::{RepoRunner, Runner, Server};
pub use discovery::Surveyed;
pub use held_plans::FreshPlan;
pub use log::Log;
pub use pipeline::{Pipeline, ProjectSetup};
pub use programs::Programs;
pub use request::{PlanRequest, Source};
pub use shared_workdirs::{SharedWorkdir, SharedWorkdirs};
pub use slots::Slot;
pub use watch::watching;
pub use workdir::{CleanWorkdir, Conflicts, Workdir};
