//! Plain data and the decisions made over it. Nothing here does I/O or reads a clock.

pub mod actor;
pub mod command;
pub mod commit;
pub mod commit_status;
pub mod no_op;
pub mod oidc;
pub mod outbox;
pub mod plan;
pub mod project;
pub mod pull;
pub mod queue;
pub mod remote;
pub mod rights;
pub mod rollout;
pub mod runner_task;
pub mod signed_url;
pub mod status;
pub mod summary;

/// Milliseconds since the Unix epoch.
pub type Timestamp = i64;

pub fn later(moment: Timestamp, by: std::time::Duration) -> Timestamp {
    moment.saturating_add(by.as_millis().try_into().unwrap_or(i64::MAX))
}

pub fn earlier(moment: Timestamp, by: std::time::Duration) -> Timestamp {
    moment.saturating_sub(later(0, by))
}

/// Declares one type per kind of stored id, so that they cannot be mixed up.
macro_rules! ids {
    ($($name:ident),+) => {$(
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub struct $name(pub String);

        impl From<String> for $name {
            fn from(id: String) -> Self {
                Self(id)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.0)
            }
        }
    )+};
}

ids!(
    RepoId, PullId, RunId, PlanId, ProjectId, RolloutId, TargetId, AttemptId, IncidentId, LockId,
    RequestId, RunnerId, TaskId
);
