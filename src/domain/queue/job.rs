//! Work that must happen even if the server stops first.

use serde::{Deserialize, Serialize};

use crate::domain::outbox::lane::Lane;
use crate::domain::project::ProjectKey;
use crate::domain::pull::RepoName;
use crate::domain::{PullId, RequestId, RolloutId, RunId, TargetId};

/// A piece of stored work.
///
/// A job names a thing to bring up to date, not a step to take. So asking twice is the same as
/// asking once, a job can always be run again, and two equal jobs never run at the same time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Job {
    /// Looks for pulls whose webhooks never came.
    Poll {
        repo: RepoName,
    },
    /// Looks for repositories that a glob matches.
    Discover {
        forge: String,
    },
    /// Starts to follow one that was found.
    Adopt {
        repo: RepoName,
    },
    /// Finds the groups in the merge queue, and reports on them.
    SyncQueue {
        repo: RepoName,
    },
    SyncPull {
        repo: RepoName,
        number: u64,
    },
    /// Turns new commits on the apply branch into landings.
    Reconcile {
        repo: RepoName,
    },
    Plan {
        repo: RepoName,
        pull: PullId,
    },
    Apply {
        repo: RepoName,
        target: TargetId,
    },
    Deliver {
        repo: RepoName,
        lane: String,
    },
    /// Runs a plan that is for information only.
    PlanAside {
        repo: RepoName,
        pull: PullId,
        run: RunId,
    },
    /// Reads a pull's comments and reviews, for commands and for the thread.
    SyncRemarks {
        repo: RepoName,
        number: u64,
    },
    /// Copies replies in a pull's thread to the pull.
    SyncReplies {
        repo: RepoName,
        pull: PullId,
    },
    /// Merges a pull that has been applied in full.
    Merge {
        repo: RepoName,
        pull: PullId,
    },
    /// Approves and merges a pull that changes nothing, or takes that approval back.
    FinishNoOp {
        repo: RepoName,
        pull: PullId,
    },
    /// Shows how far a long rollout has got.
    Report {
        repo: RepoName,
        rollout: RolloutId,
    },
    /// Plans the apply branch in search of drift: in one project, or in all.
    Drift {
        repo: RepoName,
        project: Option<ProjectKey>,
    },
    /// Stores the list of the apply branch's projects, for the console and the API.
    ListProjects {
        repo: RepoName,
    },
    /// Runs the hooks that follow an apply.
    AfterApply {
        repo: RepoName,
        rollout: RolloutId,
    },
    /// Does what has fallen due: expiries, overdue waits, reminders and digests.
    Sweep {
        repo: RepoName,
    },
    /// Carries out one person's commands, in order.
    Attend {
        asker: String,
    },
    /// Sends a command's private answer in Slack.
    Answer {
        request: RequestId,
    },
    /// Draws a member's Home tab in Slack.
    Home {
        user: String,
    },
}

/// The queue that a job waits in. Each has workers of its own, so that a slow Slack delays no plan,
/// and a long plan no apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Queue {
    Sync,
    Plan,
    Apply,
    Slack,
    Forge,
    Command,
    Notify,
}

/// Borrows the repository of a job, in the same way as the job is borrowed.
macro_rules! repo_of {
    ($job:expr) => {
        match $job {
            Job::Poll { repo }
            | Job::Adopt { repo }
            | Job::SyncQueue { repo }
            | Job::SyncPull { repo, .. }
            | Job::Reconcile { repo }
            | Job::Plan { repo, .. }
            | Job::Apply { repo, .. }
            | Job::Deliver { repo, .. }
            | Job::PlanAside { repo, .. }
            | Job::SyncRemarks { repo, .. }
            | Job::SyncReplies { repo, .. }
            | Job::Merge { repo, .. }
            | Job::FinishNoOp { repo, .. }
            | Job::Report { repo, .. }
            | Job::Drift { repo, .. }
            | Job::ListProjects { repo }
            | Job::AfterApply { repo, .. }
            | Job::Sweep { repo } => Some(repo),
            Job::Discover { .. } | Job::Attend { .. } | Job::Answer { .. } | Job::Home { .. } => {
                None
            }
        }
    };
}

impl Job {
    pub fn queue(&self) -> Queue {
        match self {
            Self::Poll { .. }
            | Self::Discover { .. }
            | Self::Adopt { .. }
            | Self::SyncQueue { .. }
            | Self::SyncPull { .. }
            | Self::Reconcile { .. }
            | Self::SyncRemarks { .. }
            | Self::SyncReplies { .. }
            | Self::Report { .. }
            | Self::Sweep { .. } => Queue::Sync,
            Self::Attend { .. } | Self::Home { .. } => Queue::Command,
            Self::Answer { .. } => Queue::Slack,
            Self::Plan { .. }
            | Self::PlanAside { .. }
            | Self::Drift { .. }
            | Self::ListProjects { .. }
            | Self::AfterApply { .. } => Queue::Plan,
            Self::Apply { .. } => Queue::Apply,
            Self::Deliver { lane, .. } if Lane::is_for_slack(lane) => Queue::Slack,
            Self::Deliver { lane, .. } if Lane::endpoint_of(lane).is_some() => Queue::Notify,
            // These wait their turn to write, which must keep no worker from reading.
            Self::Deliver { .. } | Self::Merge { .. } | Self::FinishNoOp { .. } => Queue::Forge,
        }
    }

    /// Returns whether it jumps its queue. A merge is read before any number of pulls that are
    /// waiting to be.
    pub fn goes_first(&self) -> bool {
        matches!(self, Self::Reconcile { .. })
    }

    pub fn repo(&self) -> Option<&RepoName> {
        repo_of!(self)
    }

    /// Returns the same job for a repository that has a new name.
    pub fn renamed(mut self, name: &RepoName) -> Self {
        if let Some(repo) = repo_of!(&mut self) {
            repo.clone_from(name);
        }
        self
    }

    /// Returns the stored pull that it cannot run without.
    pub fn pull(&self) -> Option<&PullId> {
        match self {
            Self::Plan { pull, .. }
            | Self::PlanAside { pull, .. }
            | Self::SyncReplies { pull, .. }
            | Self::Merge { pull, .. }
            | Self::FinishNoOp { pull, .. } => Some(pull),
            _ => None,
        }
    }

    /// Returns the forge that it may have to wait for, or else the `[[notify]]`. Empty if there is
    /// none, or if that is not known yet.
    pub fn forge(&self) -> &str {
        match self {
            Self::Discover { forge } => forge,
            Self::Deliver { lane, .. } if self.queue() == Queue::Notify => {
                Lane::endpoint_of(lane).unwrap_or_default()
            }
            _ if self.queue() == Queue::Slack => "",
            _ => self.repo().map_or("", |repo| &repo.forge),
        }
    }
}

impl Queue {
    pub const ALL: [Self; 7] = [
        Self::Sync,
        Self::Plan,
        Self::Apply,
        Self::Slack,
        Self::Forge,
        Self::Command,
        Self::Notify,
    ];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl std::fmt::Display for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Poll { .. } => f.write_str("poll"),
            Self::Discover { forge } => write!(f, "discover/{forge}"),
            Self::Adopt { .. } => f.write_str("adopt"),
            Self::SyncQueue { .. } => f.write_str("merge-queue"),
            Self::SyncPull { number, .. } => write!(f, "sync/{number}"),
            Self::Reconcile { .. } => f.write_str("reconcile"),
            Self::Plan { pull, .. } => write!(f, "plan/{pull}"),
            Self::Apply { target, .. } => write!(f, "apply/{target}"),
            Self::Deliver { lane, .. } => write!(f, "deliver/{lane}"),
            Self::PlanAside { run, .. } => write!(f, "plan-aside/{run}"),
            Self::SyncRemarks { number, .. } => write!(f, "remarks/{number}"),
            Self::SyncReplies { pull, .. } => write!(f, "replies/{pull}"),
            Self::Merge { pull, .. } => write!(f, "merge/{pull}"),
            Self::FinishNoOp { pull, .. } => write!(f, "no-op/{pull}"),
            Self::Report { rollout, .. } => write!(f, "report/{rollout}"),
            Self::Drift { .. } => f.write_str("drift"),
            Self::ListProjects { .. } => f.write_str("list-projects"),
            Self::AfterApply { rollout, .. } => write!(f, "hooks/{rollout}"),
            Self::Sweep { .. } => f.write_str("sweep"),
            Self::Attend { asker } => write!(f, "attend/{asker}"),
            Self::Answer { request } => write!(f, "answer/{request}"),
            Self::Home { user } => write!(f, "home/{user}"),
        }
    }
}
