//! Look-ahead plans: a dependent is planned with the outputs that its upstream's plans would leave.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::outputs::PlannedOutputs;
use crate::domain::project::ProjectKey;
use crate::domain::project::reads::Reference;

/// Stands for an unknown value where only a known one can be given, as in Terragrunt. It is all
/// digits, so that it outlasts a change of case, and a conversion to a number.
pub const PLACEHOLDER: &str = "907364518273645190";

/// One upstream project of a look-ahead.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Upstream {
    pub name: String,
    /// The identity of its state.
    pub state: String,
    pub outputs: PlannedOutputs,
    /// The blocks through which the dependent reads a changed output. There are none if it is only
    /// the upstream of an upstream.
    pub references: Vec<Reference>,
}

/// What a report says of its look-ahead.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LookAhead {
    /// The projects whose planned outputs it rests on, however indirectly.
    pub upstream: BTreeSet<ProjectKey>,
    /// Whether the pull leaves the project's code alone.
    pub is_dependent: bool,
    pub result: LookAheadResult,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LookAheadResult {
    Made,
    /// It is the same as the plan against today's states, so it needs no more than that one does.
    Same,
    /// It could not be made, for the reason given. The report is the ordinary plan's, if any.
    Impossible(String),
}

impl LookAhead {
    /// Returns why the look-ahead could not be made, if it could not.
    pub fn obstacle(&self) -> Option<&str> {
        match &self.result {
            LookAheadResult::Impossible(why) => Some(why),
            LookAheadResult::Made | LookAheadResult::Same => None,
        }
    }

    /// Whether the plan was made with the planned outputs of `project`.
    pub fn has_outputs_of(&self, project: &ProjectKey) -> bool {
        self.obstacle().is_none() && self.upstream.contains(project)
    }
}
