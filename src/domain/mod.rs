//! Plain data and the decisions made over it. Nothing here does I/O or reads a clock.

pub mod approval;
pub mod backend;
pub mod button;
pub mod command;
pub mod commit;
pub mod destruction;
pub mod drift;
pub mod engine_args;
pub mod event;
pub mod gate;
pub mod git_remote;
pub mod glob;
pub mod history;
pub mod incident;
pub mod job;
pub mod label;
pub mod lane;
pub mod layering;
pub mod link;
pub mod lock;
pub mod merge_queue;
pub mod message;
pub mod no_op;
pub mod occasion;
pub mod operation;
pub mod pace;
pub mod plan;
pub mod policy;
pub mod presence;
pub mod project;
pub mod promotion;
pub mod pull;
pub mod recovery;
pub mod redact;
pub mod refusal;
pub mod remark;
pub mod remote;
pub mod request;
pub mod reuse;
pub mod review;
pub mod rights;
pub mod rollout;
pub mod run;
pub mod schedule;
pub mod selector;
#[cfg(test)]
mod simulation;
pub mod status;
pub mod summary;
pub mod takeover;
pub mod target;
pub mod text;
pub mod turns;
pub mod version;
pub mod watch;
pub mod wishes;
pub mod workflow;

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

ids!(RepoId, PullId, RunId, PlanId, ProjectId, RolloutId, TargetId, AttemptId, IncidentId, LockId, RequestId);
