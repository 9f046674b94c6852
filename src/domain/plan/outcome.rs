//! The result of planning a project.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Effects, Report};
use crate::domain::project::backend::StateId;

/// The answer to a `PlanRequest`, with the plan's secrets taken out.
#[derive(Serialize, Deserialize)]
pub struct PlanOutcome {
    pub report: Report,
    /// The plan's effects and the state that it was made against. `None` if the plan failed.
    pub details: Option<PlanDetails>,
}

#[derive(Serialize, Deserialize)]
pub struct PlanDetails {
    pub effects: Effects,
    /// The identity of the state that the plan was made against.
    pub backend: StateId,
    /// The path where an apply would write that state, if it is on the runner's machine.
    pub local_state: Option<PathBuf>,
}

impl PlanOutcome {
    pub fn failed(why: String) -> Self {
        Self {
            report: Report::failed(why),
            details: None,
        }
    }

    pub fn effects(&self) -> Option<&Effects> {
        self.details.as_ref().map(|details| &details.effects)
    }
}
