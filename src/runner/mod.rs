//! Runs a repository's code: checks it out, finds its projects, plans them and applies the plans.
//!
//! Only this module works with the folders of runs. It has no database and makes no decision about
//! what may be applied. What it needs from the rest of the server is in the `Server` trait.
//!
//! - `workdir` checks code out, and `discovery` finds its projects.
//! - `pipeline` answers a `PlanRequest`, for pulls, applies, drift, `doctor` and `preview` alike.
//! - `attempts` starts an apply, and reads how it has ended.
//! - `remote` hands a request to a runner on another machine, and `orders` gives that what it needs.
//!   `process` is that runner, and `protocol` is what the two say to each other.

mod attempts;
mod cache;
mod checkout;
mod checkout_pool;
mod context;
mod digests;
mod discovery;
mod fetcher;
mod folders;
mod held_plans;
mod hooks;
mod host;
mod log;
mod orders;
mod pipeline;
pub mod process;
mod programs;
pub mod protocol;
mod remote;
mod request;
mod retries;
mod run_times;
mod sandbox;
pub mod server;
mod setup;
mod shared_workdirs;
mod slots;
mod stacks;
mod state;
mod tokens;
mod vault;
mod watch;
mod workdir;
mod workspaces;

pub use self::context::{RepoRunner, Runner};
pub use self::discovery::RepoResult;
pub use self::held_plans::FreshPlan;
pub use self::host::Host;
pub use self::log::Log;
pub use self::pipeline::{Pipeline, ProjectSetup};
pub use self::programs::Programs;
pub use self::request::{PlanRequest, Source};
pub use self::retries::with_retries;
pub use self::server::{Server, WantedTask};
pub use self::shared_workdirs::{SharedWorkdir, SharedWorkdirs};
pub use self::slots::Slot;
pub use self::tokens::Grant;
pub use self::watch::watching;
pub use self::workdir::{CleanWorkdir, Conflicts, Workdir};
