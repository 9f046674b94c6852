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
    /// The first few, with the most harmful first.
    pub changes: Vec<EarlyChange>,
    pub more_changes: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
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
        Self {
            project: project.clone(),
            totals: report.totals(),
            changes: changes.take(CHANGES_KEPT).collect(),
            more_changes: report.changes.len().saturating_sub(CHANGES_KEPT),
        }
    }
}
