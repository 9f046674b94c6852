//! Plans: what they do, whether two of them do the same, and what in them is secret.

mod checkout;
mod compare;
mod configuration;
mod effects;
mod identity;
mod json;
mod key;
mod literals;
mod outcome;
mod outside;
mod paths;
mod reduce;
mod references;
mod report;
mod sensitive;
mod server_variables;
mod shape;
#[cfg(test)]
pub mod testing;
mod volatile;

pub use checkout::CheckoutPaths;
pub use compare::{Difference, Reviewed, Verdict, compare, uncovered};
pub use configuration::{ModuleSource, Sources};
pub use effects::Effects;
pub use json::PlanJson;
pub use key::{Keys, PlanKey};
pub use literals::Literals;
pub use outcome::{PlanDetails, PlanOutcome};
pub use reduce::Setting;
pub use report::{Action, Change, Class, Report, Totals, UncheckedApply};
pub use sensitive::RemoteState;
pub use server_variables::ServerVariables;
pub use volatile::VolatilePath;
