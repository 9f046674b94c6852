//! The view of past applies.

use serde::Serialize;

use super::time;
use crate::domain::plan::Action;
use crate::domain::plan::address::ResourceAddress;
use crate::domain::rollout::Trigger;
use crate::domain::rollout::applied::{Applied, AppliedPull};

const CHANGES_SHOWN: usize = 4;

#[derive(Serialize)]
pub struct History {
    pub repo: String,
    pub address: Option<String>,
    /// The latest applies, newest first.
    pub applies: Vec<HistoryEntry>,
    pub has_more: bool,
}

#[derive(Serialize)]
pub struct HistoryEntry {
    time: String,
    project: String,
    cause: Trigger,
    operation: String,
    /// `applied`, `failed`, `unknown` or `unfinished`.
    result: &'static str,
    commit: String,
    pull: Option<AppliedPull>,
    /// Whether its pull was approved by people whose names were not kept.
    lacks_approvers: bool,
    asker: Option<String>,
    confirmer: Option<String>,
    changes: Vec<Change>,
    more_changes: usize,
}

#[derive(Serialize)]
struct Change {
    address: String,
    action: Action,
    moved_from: Option<String>,
    /// Whether the apply failed before it had made this change.
    was_not_made: bool,
}

impl HistoryEntry {
    /// Describes an apply. With an `address`, only its changes there are listed.
    pub fn of(applied: &Applied, address: Option<&ResourceAddress>) -> Self {
        let details = &applied.details;
        let changed = applied.changed();
        let changes = details
            .changes
            .iter()
            .filter(|change| address.is_none_or(|it| change.concerns(it)));
        let shown = changes.clone().take(CHANGES_SHOWN).map(|change| Change {
            address: change.address.clone(),
            action: change.action,
            moved_from: change.moved_from.clone(),
            was_not_made: changed
                .as_ref()
                .is_some_and(|all| !all.contains(&&change.address)),
        });
        Self {
            time: time(applied.started_at),
            project: details.project.clone(),
            cause: details.cause,
            operation: details.operation.clone(),
            result: applied.result(),
            commit: details.commit.short().to_owned(),
            pull: details.pull.clone(),
            lacks_approvers: details
                .pull
                .as_ref()
                .is_some_and(|pull| pull.approvers.is_none()),
            asker: details.asker.clone(),
            confirmer: details.confirmer.clone(),
            changes: shown.collect(),
            more_changes: changes.count().saturating_sub(CHANGES_SHOWN),
        }
    }
}
