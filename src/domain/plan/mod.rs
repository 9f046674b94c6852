//! Plans: what they do, whether two of them do the same, and what in them is secret.

mod compare;
mod configuration;
mod effects;
mod json;
mod report;
mod sensitive;
#[cfg(test)]
pub mod testing;

pub use compare::{Difference, Reviewed, Verdict, compare, uncovered};
pub use configuration::{ModuleSource, Sources};
pub use effects::{Effects, PlanKey, Setting};
pub use json::PlanJson;
pub use report::{Action, Change, Class, Report, Totals, UncheckedApply};
pub use sensitive::RemoteState;
