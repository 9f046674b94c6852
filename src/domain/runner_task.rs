//! How far a runner has got with one project, and what follows from that.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{RunnerId, Timestamp, later};

/// A task only ever moves on to a later stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Planning,
    /// The runner has sent its plan. If that is for an apply, it waits for the verdict.
    Answered,
    /// An attempt is on record, and the runner has not been told yet.
    Approved,
    /// The runner has been told to apply, so the infrastructure may have changed.
    Started,
    Ended,
}

/// A task, with the state of its runner.
pub struct TaskStatus {
    pub stage: Stage,
    pub is_cancelled: bool,
    /// When the server that asked for it last said that it still wants it.
    pub wanted_at: Timestamp,
    pub runner: RunnerId,
    /// The name of its `[[runner]]`.
    pub runner_name: String,
    pub has_dialled: bool,
    /// When the runner last called, or was started if it has yet to.
    pub seen_at: Timestamp,
    /// Why the runner cannot do its work.
    pub trouble: Option<String>,
}

impl TaskStatus {
    /// Whether the runner has called once, and then not for a lease.
    pub fn has_vanished(&self, now: Timestamp, lease: Duration) -> bool {
        self.has_dialled && later(self.seen_at, lease) <= now
    }

    /// Whether no server is waiting for the plan. An apply is followed by whichever server is there.
    pub fn is_abandoned(&self, now: Timestamp, lease: Duration) -> bool {
        self.stage < Stage::Approved && later(self.wanted_at, lease) <= now
    }
}
