//! Plans: what they do, whether two of them do the same, and what in them is secret.

pub mod address;
pub mod attributes;
pub mod caller;
mod compare;
pub mod drift;
mod effects;
pub mod engine_args;
mod identity;
mod json;
mod key;
pub mod last_plan;
pub mod look_ahead;
pub mod operation;
mod outcome;
pub mod outputs;
mod outside;
mod paths;
pub mod policy;
mod reduce;
mod references;
mod renames;
pub mod repair;
mod report;
mod sensitive;
mod server_variables;
mod shape;
pub mod state;
#[cfg(test)]
pub mod testing;
pub mod warnings;

pub use self::address::without_keys;
pub use self::compare::{Difference, Reviewed, Verdict, compare, uncovered};
pub use self::effects::Effects;
pub use self::json::PlanJson;
pub use self::json::checkout::CheckoutPaths;
pub use self::json::configuration::{ModuleSource, Sources};
pub use self::json::literals::Literals;
pub use self::key::{Keys, PlanKey, RunnerKey, id_for_runners};
pub use self::outcome::{PlanDetails, PlanOutcome};
pub use self::reduce::PlanContext;
pub use self::renames::Rename;
pub use self::report::{Action, Cause, Change, Class, Report, Totals, UncheckedApply};
pub use self::sensitive::RemoteState;
pub use self::server_variables::ServerVariables;
