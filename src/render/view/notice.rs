//! A notice: a short record of what was done, and by whom.

use serde::{Serialize, Serializer};
use strum::IntoStaticStr;

use super::{Lock, Names, Person};
use crate::domain::actor::CommandSource;
use crate::domain::pull::Repo;

#[derive(Serialize)]
pub struct Notice {
    #[serde(flatten)]
    pub kind: NoticeKind,
    pub repo: String,
    pub branch: String,
    pub by: Option<Person>,
    pub way: Option<CommandSource>,
    /// The projects that it is about.
    pub projects: Names,
}

/// What a notice says happened. `with_remaining` says that the later layers are applied too, as
/// long as their plans only create.
#[derive(IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum NoticeKind {
    Planning {
        args: String,
    },
    PlanningBranch {
        args: String,
    },
    Applying {
        with_remaining: bool,
    },
    Refreshing,
    Confirmed(Confirmation),
    ConfirmedFirst {
        with_remaining: bool,
    },
    ConfirmedAlone {
        confirmation: Confirmation,
        reason: String,
    },
    Promoted {
        stage: String,
    },
    Retrying {
        with_remaining: bool,
    },
    Rechecking,
    Cancelled {
        still_applying: Names,
    },
    Locked {
        locks: Vec<Lock>,
        still_applying: Names,
    },
    Unlocked {
        locks: Vec<Lock>,
        still_locked: Names,
    },
    ForceUnlocked {
        locks: Vec<Lock>,
    },
    Expired {
        locks: Vec<Lock>,
    },
    Waiting {
        locks: Vec<Lock>,
    },
    Granted,
    /// A weekly freeze has begun.
    Frozen {
        locks: Vec<Lock>,
    },
    Repairing {
        verb: String,
    },
    RepairConfirmed {
        verb: String,
        forgotten: Names,
    },
    Kept,
    BacklogConfirmed {
        with_remaining: bool,
    },
    Resolved {
        reason: String,
    },
    TipConfirmed {
        reason: String,
    },
    Acknowledged,
    Waived {
        policies: Names,
        reason: String,
    },
    HookFailed {
        error: String,
    },
    DataLost {
        alerts_mention: Option<String>,
    },
    Reminder {
        pull: Option<u64>,
        alerts_mention: Option<String>,
    },
    Merged,
    Enqueued,
    NotMerged {
        error: String,
    },
    NoOpApproved {
        commit: String,
    },
    NoOpToMerge {
        commit: String,
    },
    NoOpWithdrawn {
        commit: String,
    },
    NoOpNotWithdrawn {
        error: String,
    },
    NoOpDismissed {
        commit: String,
    },
    NoOpOverdue {
        commit: String,
        unpassed_checks: Names,
    },
    NoOpStuck {
        error: String,
    },
    Linked {
        slack_name: String,
    },
    Unlinked,
}

/// The confirmation of held plans.
pub struct Confirmation {
    pub pull: Option<u64>,
    /// The addresses of what the plans destroy or replace.
    pub destroyed: Names,
    pub with_remaining: bool,
}

/// A `NoticeKind` as templates and the audit trail have it: the same variables for every kind.
#[derive(Default, Serialize)]
struct Variables<'a> {
    kind: &'static str,
    pull: Option<u64>,
    detail: &'a str,
    locks: &'a [Lock],
    others: Names,
    with_remaining: bool,
    alerts_mention: Option<&'a str>,
}

impl Notice {
    pub fn of(kind: NoticeKind, repo: &Repo) -> Self {
        Self {
            repo: repo.name.path.clone(),
            branch: repo.apply_branch.clone(),
            ..Self::without_repo(kind)
        }
    }

    pub fn without_repo(kind: NoticeKind) -> Self {
        Self {
            kind,
            repo: String::new(),
            branch: String::new(),
            by: None,
            way: None,
            projects: Names::default(),
        }
    }
}

impl NoticeKind {
    fn variables(&self) -> Variables<'_> {
        let base = Variables {
            kind: self.into(),
            ..Variables::default()
        };
        match self {
            Self::Refreshing
            | Self::Rechecking
            | Self::Granted
            | Self::Kept
            | Self::Acknowledged
            | Self::Merged
            | Self::Enqueued
            | Self::Unlinked => base,
            Self::Planning { args: detail }
            | Self::PlanningBranch { args: detail }
            | Self::Promoted { stage: detail }
            | Self::Repairing { verb: detail }
            | Self::Resolved { reason: detail }
            | Self::TipConfirmed { reason: detail }
            | Self::HookFailed { error: detail }
            | Self::NotMerged { error: detail }
            | Self::NoOpApproved { commit: detail }
            | Self::NoOpToMerge { commit: detail }
            | Self::NoOpWithdrawn { commit: detail }
            | Self::NoOpNotWithdrawn { error: detail }
            | Self::NoOpDismissed { commit: detail }
            | Self::NoOpStuck { error: detail }
            | Self::Linked { slack_name: detail } => Variables { detail, ..base },
            Self::Applying { with_remaining }
            | Self::ConfirmedFirst { with_remaining }
            | Self::Retrying { with_remaining }
            | Self::BacklogConfirmed { with_remaining } => Variables {
                with_remaining: *with_remaining,
                ..base
            },
            Self::Confirmed(confirmation) => confirmation.variables(base),
            Self::ConfirmedAlone {
                confirmation,
                reason,
            } => confirmation.variables(Variables {
                detail: reason,
                ..base
            }),
            Self::Cancelled { still_applying } => Variables {
                others: still_applying.clone(),
                ..base
            },
            Self::Locked {
                locks,
                still_applying: others,
            }
            | Self::Unlocked {
                locks,
                still_locked: others,
            } => Variables {
                locks,
                others: others.clone(),
                ..base
            },
            Self::Frozen { locks }
            | Self::ForceUnlocked { locks }
            | Self::Expired { locks }
            | Self::Waiting { locks } => Variables { locks, ..base },
            Self::Waived {
                policies: others,
                reason: detail,
            }
            | Self::RepairConfirmed {
                forgotten: others,
                verb: detail,
            }
            | Self::NoOpOverdue {
                unpassed_checks: others,
                commit: detail,
            } => Variables {
                detail,
                others: others.clone(),
                ..base
            },
            Self::DataLost { alerts_mention } => Variables {
                alerts_mention: alerts_mention.as_deref(),
                ..base
            },
            Self::Reminder {
                pull,
                alerts_mention,
            } => Variables {
                pull: *pull,
                alerts_mention: alerts_mention.as_deref(),
                ..base
            },
        }
    }
}

impl Confirmation {
    fn variables<'a>(&self, base: Variables<'a>) -> Variables<'a> {
        Variables {
            pull: self.pull,
            others: self.destroyed.clone(),
            with_remaining: self.with_remaining,
            ..base
        }
    }
}

impl Serialize for NoticeKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.variables().serialize(serializer)
    }
}
