//! Plans: what they do, whether two of them do the same, and what in them is secret.

mod compare;
pub mod drift;
mod effects;
pub mod engine_args;
mod identity;
mod json;
mod key;
pub mod operation;
mod outcome;
mod outside;
mod paths;
pub mod policy;
mod reduce;
mod references;
mod report;
mod sensitive;
mod server_variables;
mod shape;
#[cfg(test)]
pub mod testing;

pub use self::compare::{Difference, Reviewed, Verdict, compare, uncovered};
pub use self::effects::Effects;
pub use self::json::PlanJson;
pub use self::json::checkout::CheckoutPaths;
pub use self::json::configuration::{ModuleSource, Sources};
pub use self::json::literals::Literals;
pub use self::key::{Keys, PlanKey};
pub use self::outcome::{PlanDetails, PlanOutcome};
pub use self::reduce::PlanContext;
pub use self::report::{Action, Change, Class, Report, Totals, UncheckedApply};
pub use self::sensitive::RemoteState;
pub use self::server_variables::ServerVariables;
