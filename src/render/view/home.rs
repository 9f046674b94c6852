//! The view of a member's Home tab in Slack.

use serde::Serialize;

use super::{Lock, Rollout, Thread};

/// For each list.
const MAX_SHOWN: usize = 20;

#[derive(Default, Serialize)]
pub struct Home {
    pub is_outsider: bool,
    /// Their accounts. With none, the lists are empty.
    pub logins: Vec<String>,
    /// What waits for them: their pulls that are theirs to move on,
    pub due_pulls: Vec<Thread>,
    /// the applies that they had a hand in, and that need a person,
    pub due_rollouts: Vec<Rollout>,
    /// and the places in the queue behind their locks.
    pub waiters: Vec<HomeLock>,
    /// The rest of their open pulls.
    pub pulls: Vec<Thread>,
    pub locks: Vec<HomeLock>,
    pub incidents: Vec<HomeIncident>,
    /// How many items are left out of the lists.
    pub more: usize,
}

#[derive(Serialize)]
pub struct HomeLock {
    pub repo: String,
    #[serde(flatten)]
    pub lock: Lock,
}

#[derive(Serialize)]
pub struct HomeIncident {
    pub repo: String,
    /// `rollout`, `drift`, `rewritten` or `stalled`.
    pub kind: &'static str,
    pub rollout: Option<Rollout>,
    /// The one that has drifted.
    pub project: Option<String>,
    pub acknowledged_by: Option<String>,
}

impl Home {
    pub fn shortened(mut self) -> Self {
        fn cut<T>(list: &mut Vec<T>) -> usize {
            list.drain(MAX_SHOWN.min(list.len())..).count()
        }
        self.more = cut(&mut self.due_pulls) + cut(&mut self.due_rollouts) + cut(&mut self.waiters);
        self.more += cut(&mut self.pulls) + cut(&mut self.locks) + cut(&mut self.incidents);
        self
    }
}
