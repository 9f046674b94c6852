//! A first answer for a large state: what a plan without a refresh finds.
//!
//! It is only ever shown in Slack, until the full plan takes its place. It has no effects and is
//! not among the run's plans, so no status, approval or apply can rest on it.

use serde::{Deserialize, Serialize};

use crate::domain::plan::{Action, Report, Totals};
use crate::domain::project::ProjectKey;

const CHANGES_KEPT: usize = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EarlyPlan {
    pub project: ProjectKey,
    pub totals: Totals,
    /// The first few, with the most harmful first. The instances of a resource are listed as one.
    pub changes: Vec<EarlyChange>,
    pub more_changes: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlyChange {
    action: Action,
    address: String,
}

impl EarlyPlan {
    pub fn of(project: &ProjectKey, report: &Report) -> Self {
        let changes = report.changes.iter().map(|change| EarlyChange {
            action: change.action,
            address: change.address.clone(),
        });
        let mut changes = Vec::from_iter(changes);
        changes.dedup();
        let more_changes = changes.len().saturating_sub(CHANGES_KEPT);
        changes.truncate(CHANGES_KEPT);
        Self {
            project: project.clone(),
            totals: report.totals(),
            changes,
            more_changes,
        }
    }

    /// Whether it has as many changes to resources, of each kind, as a full plan.
    pub fn agrees_with(&self, report: &Report) -> bool {
        let of_resources = |it: Totals| [it.add, it.change, it.replace, it.destroy];
        of_resources(self.totals) == of_resources(report.totals())
    }
}
