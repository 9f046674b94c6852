//! Who holds a lock, and why.

use serde::{Deserialize, Serialize};

use crate::domain::Timestamp;

/// What people are told of a lock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub kind: LockKind,
    /// The name of the project, unless it is a freeze.
    pub project: Option<String>,
    pub pull: Option<u64>,
    /// Who asked for it, or else the pull's author.
    pub login: String,
    pub reason: Option<String>,
    pub expires_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LockKind {
    /// Someone used `lock`.
    Asked,
    /// The pull plans the project, which is locked from its plan on.
    Planned,
    /// The pull is about to apply the project.
    Automatic,
    /// The pull has started to apply the project, so its code is live there.
    Applied,
    /// A freeze has been lifted, and what waited behind it has not been confirmed yet.
    Backlog,
    /// A freeze that the server's settings call for. It has no login.
    Scheduled,
}

impl Holder {
    /// Returns whether it is this person's own lock, rather than a pull's.
    pub fn is_person(&self, login: &str) -> bool {
        self.pull.is_none()
            && self.kind == LockKind::Asked
            && self.login.eq_ignore_ascii_case(login)
    }
}
