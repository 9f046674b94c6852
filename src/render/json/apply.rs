//! An apply, from the lasting record.

use serde::Serialize;
use utoipa::ToSchema;

use super::{Repository, Time};
use crate::domain::plan::Action;
use crate::domain::rollout::Trigger;
use crate::domain::rollout::applied::Applied;
use crate::domain::rollout::gate::ApplyVerdict;

/// One engine that was started to change a project.
#[derive(Serialize, ToSchema)]
pub struct Apply {
    id: String,
    started_at: Time,
    finished_at: Option<Time>,
    #[serde(flatten)]
    repository: Repository,
    project: String,
    dir: String,
    workspace: String,
    /// `landing`, `abandoned`, `branch`, `pull` or `removal`.
    #[schema(value_type = String)]
    cause: Trigger,
    /// The verb, such as `apply`, `refresh` or `state rm`.
    operation: String,
    commit: String,
    pull: Option<u64>,
    pull_title: Option<String>,
    pull_url: Option<String>,
    author: Option<String>,
    /// Null if their names were not kept.
    approvers: Option<Vec<String>>,
    merged_by: Option<String>,
    asker: Option<String>,
    confirmer: Option<String>,
    /// The grounds on which its plan was applied, such as `same`, `covered` or `confirmed`.
    #[schema(value_type = Option<String>)]
    verdict: Option<ApplyVerdict>,
    /// `applied`, `failed`, `unknown` or `unfinished`.
    result: &'static str,
    planned: Vec<PlannedChange>,
    /// How many changes are left out of `planned`, as they are of an event past the first hundred.
    more_planned: usize,
    /// The addresses that it has changed. Null if that is not known.
    changed: Option<Vec<String>>,
    /// The id of its run.
    run: String,
}

#[derive(Serialize, ToSchema)]
struct PlannedChange {
    address: String,
    /// Such as `add`, `change`, `replace` or `destroy`.
    #[schema(value_type = String)]
    action: Action,
    moved_from: Option<String>,
}

impl Apply {
    pub fn of(applied: &Applied) -> Self {
        let details = &applied.details;
        let pull = details.pull.as_ref();
        let planned = details.changes.iter().map(|change| PlannedChange {
            address: change.address.clone(),
            action: change.action,
            moved_from: change.moved_from.clone(),
        });
        Self {
            id: applied.id.0.clone(),
            started_at: Time(applied.started_at),
            finished_at: applied.finished_at.map(Time),
            repository: (&applied.repo).into(),
            project: details.project.clone(),
            dir: applied.key.dir.clone(),
            workspace: applied.key.workspace.clone(),
            cause: details.cause,
            operation: details.operation.clone(),
            commit: details.commit.to_string(),
            pull: pull.map(|it| it.number),
            pull_title: pull.map(|it| it.title.clone()),
            pull_url: pull.map(|it| it.url.clone()),
            author: pull.map(|it| it.author.clone()),
            approvers: pull.map_or(Some(Vec::new()), |it| it.approvers.clone()),
            merged_by: pull.and_then(|it| it.merged_by.clone()),
            asker: details.asker.clone(),
            confirmer: details.confirmer.clone(),
            verdict: details.verdict,
            result: applied.result(),
            planned: planned.collect(),
            more_planned: 0,
            changed: applied
                .changed()
                .map(|all| all.into_iter().cloned().collect()),
            run: details.rollout.0.clone(),
        }
    }

    /// Keeps the first `most` changes, with those at `address` before the others.
    pub fn shortened(mut self, most: usize, address: Option<&str>) -> Self {
        if let Some(address) = address {
            self.planned
                .sort_by_key(|change| !change.address.starts_with(address));
        }
        self.more_planned = self.planned.len().saturating_sub(most);
        self.planned.truncate(most);
        self.changed
            .iter_mut()
            .for_each(|changed| changed.truncate(most));
        self
    }
}
