//! The view of a member's Home tab in Slack.

use serde::Serialize;

use super::{Lock, Rollout, Thread};

/// The most items in each list.
const MAX_SHOWN: usize = 20;

#[derive(Default, Serialize)]
pub struct Home {
    /// Whether the user is not a full member of the workspace, and so is shown nothing.
    pub is_outsider: bool,
    /// The member's forge logins. With none, the lists are empty.
    pub logins: Vec<String>,
    /// The member's open pulls whose next step is theirs to take.
    pub due_pulls: Vec<Thread>,
    /// The applies that the member had a hand in, and that need a person.
    pub due_rollouts: Vec<Rollout>,
    /// The places in the queue behind the member's locks.
    pub waiters: Vec<HomeLock>,
    /// Other people's open pulls that the member is asked to review, oldest first.
    pub reviews: Vec<Thread>,
    /// The rest of the member's open pulls.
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
    /// What the incident is about: `rollout`, `drift`, `rewritten` or `stalled`.
    pub kind: &'static str,
    pub rollout: Option<Rollout>,
    /// The project that has drifted, for a drift.
    pub project: Option<String>,
    pub acknowledged_by: Option<String>,
}

impl Home {
    /// Cuts each list to `MAX_SHOWN` items, and counts the rest in `more`.
    pub fn shortened(mut self) -> Self {
        fn cut<T>(list: &mut Vec<T>) -> usize {
            list.drain(MAX_SHOWN.min(list.len())..).count()
        }
        self.more = cut(&mut self.due_pulls) + cut(&mut self.due_rollouts) + cut(&mut self.waiters);
        self.more += cut(&mut self.reviews)
            + cut(&mut self.pulls)
            + cut(&mut self.locks)
            + cut(&mut self.incidents);
        self
    }
}
