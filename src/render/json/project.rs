//! A project of an apply branch, and a lock.

use serde::Serialize;
use utoipa::ToSchema;

use super::{PullLink, Repository, Time};
use crate::domain::pull::RepoName;
use crate::domain::rollout::applied::Applied;
use crate::domain::rollout::holder::LockKind;
use crate::domain::rollout::lock;

#[derive(Serialize, ToSchema)]
pub struct Project {
    #[serde(flatten)]
    pub repository: Repository,
    pub name: String,
    pub dir: String,
    pub workspace: String,
    /// Counted from 1.
    pub layer: usize,
    /// The names of the projects that come directly before it.
    pub depends_on: Vec<String>,
    /// Its last apply that had changes.
    pub last_apply: Option<LastApply>,
    /// The apply that has yet to get through it.
    pub unsettled: Option<Unsettled>,
    /// Since when it is known to have drifted.
    pub drifted_at: Option<Time>,
    /// Its own lock, or else a freeze of its repository.
    pub lock: Option<Lock>,
    /// The open pulls that plan it.
    pub open_pulls: Vec<PullLink>,
}

#[derive(Serialize, ToSchema)]
pub struct LastApply {
    /// The id of its run.
    run: String,
    started_at: Time,
    /// `applied`, `failed`, `unknown` or `unfinished`.
    result: &'static str,
    commit: String,
    pull: Option<u64>,
}

#[derive(Clone, Serialize, ToSchema)]
pub struct Unsettled {
    /// The id of its run.
    pub run: String,
    /// `queued`, `waiting`, `locked`, `unpromoted`, `running`, `held`, `failed` or `unknown`.
    pub state: String,
}

/// A lock, or a place in the queue for one.
#[derive(Serialize, ToSchema)]
pub struct Lock {
    pub id: String,
    #[serde(flatten)]
    repository: Repository,
    /// Null for a freeze, which covers every project.
    project: Option<String>,
    /// `asked`, `planned`, `automatic`, `applied`, `backlog` or `scheduled`.
    #[schema(value_type = String)]
    kind: LockKind,
    /// False while it is only waited for.
    pub is_held: bool,
    /// Who asked for it, or else the pull's author. Null for a scheduled freeze.
    login: Option<String>,
    pull: Option<u64>,
    reason: Option<String>,
    expires_at: Option<Time>,
}

impl From<&Applied> for LastApply {
    fn from(applied: &Applied) -> Self {
        Self {
            run: applied.details.rollout.0.clone(),
            started_at: Time(applied.started_at),
            result: applied.result(),
            commit: applied.details.commit.to_string(),
            pull: applied.details.pull.as_ref().map(|pull| pull.number),
        }
    }
}

impl Lock {
    pub fn of(repo: &RepoName, lock: &lock::Lock) -> Self {
        let holder = lock.holder.clone();
        Self {
            id: lock.id.0.clone(),
            repository: repo.into(),
            project: holder.project,
            kind: holder.kind,
            is_held: lock.is_held,
            login: Some(holder.login).filter(|login| !login.is_empty()),
            pull: holder.pull,
            reason: holder.reason,
            expires_at: holder.expires_at.map(Time),
        }
    }
}
