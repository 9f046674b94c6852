//! Views for talking with people: answers, refusals, buttons' questions and mirrored comments.

use serde::Serialize;

use super::lock::Lock;
use super::plan::destroyed;
use super::tally::Tally;
use super::{Names, Person, Project, Rollout};
use crate::domain::command::refusal::Refusal;
use crate::domain::plan::repair::StateLock;
use crate::domain::plan::{Report, Totals};
use crate::domain::pull::comment;
use crate::domain::pull::comment::CommentKind;
use crate::domain::pull::run::ProjectPlan;
use crate::domain::rollout::target::{Target, TargetState};

#[derive(Serialize)]
pub struct Refused {
    #[serde(flatten)]
    refusal: Refusal,
    lock: Option<Lock>,
}

/// What a button would do, for the question that Slack asks first.
#[derive(Default, Serialize)]
pub struct Question {
    projects: Names,
    totals: Tally,
    /// The addresses of what it destroys or replaces.
    destroyed: Names,
    is_backlog: bool,
    /// The locks on states that it frees.
    state_locks: Vec<StateLock>,
}

/// The rollouts that waited behind a freeze, listed for confirmation once it is lifted.
#[derive(Serialize)]
pub struct Backlog {
    pub repo: String,
    pub stamp: String,
    pub lifted_by: Person,
    pub entries: Vec<BacklogEntry>,
}

/// A rollout that waited, with what its reviewed plans add up to.
#[derive(Serialize)]
pub struct BacklogEntry {
    rollout: Rollout,
    totals: Tally,
    destructive: Names,
}

#[derive(Serialize)]
pub struct Overview {
    pub repos: Vec<RepoOverview>,
}

#[derive(Serialize)]
pub struct RepoOverview {
    pub repo: String,
    pub branch: String,
    pub commit: String,
    pub is_rewritten: bool,
    pub open_pulls: usize,
    pub incidents: usize,
    pub locks: Vec<Lock>,
    /// The projects whose last apply met a lock on the state itself.
    pub state_locked: Names,
    /// The locks that pulls are in the queue for.
    pub wanted: Vec<Lock>,
    /// The rollouts that are not finished.
    pub rollouts: Vec<Rollout>,
    pub undelivered: Vec<Undelivered>,
}

/// A count of messages that have not been delivered, all for the same reason.
#[derive(Serialize)]
pub struct Undelivered {
    pub count: usize,
    pub error: String,
    /// Whether the service has refused them for good, so that they are not tried again.
    pub is_refused: bool,
}

/// The full plans that `show` answers with.
#[derive(Serialize)]
pub struct Shown {
    pub commit: String,
    pub run_url: Option<String>,
    pub projects: Vec<Project>,
    pub clean: Names,
}

#[derive(Serialize)]
pub struct Help {
    pub is_in_slack: bool,
}

#[derive(Serialize)]
pub struct LinkCode {
    pub login: String,
    pub forge: String,
    pub code: String,
    pub minutes: u64,
}

/// A person's comment on a pull, as it is copied to the pull's Slack thread.
#[derive(Serialize)]
pub struct Remark {
    kind: CommentKind,
    author: String,
    url: String,
    path: Option<String>,
    body: String,
}

/// A person's reply in a Slack thread, as it is copied to the pull.
#[derive(Serialize)]
pub struct ThreadReply {
    pub author: String,
    pub text: String,
}

impl BacklogEntry {
    pub fn of(rollout: Rollout, reviewed: &[Report]) -> Self {
        Self {
            rollout,
            totals: reviewed.iter().map(Report::totals).sum::<Totals>().into(),
            destructive: destroyed(reviewed.iter()),
        }
    }
}

impl From<Refusal> for Refused {
    fn from(refusal: Refusal) -> Self {
        let lock = match &refusal {
            Refusal::Locked { holder } | Refusal::NotYours { holder } => {
                Lock::grouped([holder]).pop()
            }
            _ => None,
        };
        Self { refusal, lock }
    }
}

impl Question {
    pub fn of_plans<'a>(plans: impl Iterator<Item = &'a ProjectPlan>) -> Self {
        let plans = Vec::from_iter(plans);
        let totals =
            |plan: &ProjectPlan| plan.report.as_ref().map(Report::totals).unwrap_or_default();
        let destroyed = destroyed(plans.iter().flat_map(|plan| &plan.report));
        Self {
            destroyed,
            ..Self::of(
                plans
                    .iter()
                    .map(|plan| (plan.project.name.clone(), totals(plan))),
            )
        }
    }

    pub fn of_unpromoted(targets: &[Target]) -> Self {
        let waiting = targets.iter().filter_map(|target| match target.state {
            TargetState::Unpromoted { totals, .. } => Some((target.project.name.clone(), totals)),
            _ => None,
        });
        let question = Self::of(waiting);
        let addresses = targets.iter().flat_map(|target| match &target.state {
            TargetState::Unpromoted { destroyed, .. } => destroyed.clone(),
            _ => Vec::new(),
        });
        Self {
            destroyed: addresses
                .collect::<Names>()
                .out_of(question.totals.destructive),
            ..question
        }
    }

    pub fn of_held(targets: &[Target]) -> Self {
        let question = Self::of(targets.iter().filter_map(|target| match &target.state {
            TargetState::Held(hold) if target.can_be_confirmed() => {
                Some((target.project.name.clone(), hold.totals))
            }
            _ => None,
        }));
        let holds = targets
            .iter()
            .filter_map(|target| Some((target, target.destructive_hold()?)));
        let addresses: Names = holds
            .clone()
            .flat_map(|(_, hold)| hold.destruction.addresses.clone())
            .collect();
        Self {
            destroyed: addresses.out_of(
                holds
                    .map(|(target, hold)| target.losses(&hold.totals))
                    .sum(),
            ),
            ..question
        }
    }

    /// Returns the question about the deleted projects that are neither destroyed nor kept yet.
    pub fn of_undecided(targets: &[Target]) -> Self {
        let undecided = targets
            .iter()
            .filter(|it| it.can_be_retried() || it.state.is_pending());
        Self::of(undecided.map(|target| (target.project.name.clone(), Totals::default())))
    }

    pub fn of_state_locks(targets: &[Target]) -> Self {
        let locked = targets.iter().filter(|it| it.state.state_lock().is_some());
        Self {
            state_locks: targets
                .iter()
                .filter_map(|it| it.state.state_lock())
                .collect(),
            ..Self::of(locked.map(|target| (target.project.name.clone(), Totals::default())))
        }
    }

    pub fn of_backlog(targets: &[Target], reviewed: &[Report]) -> Self {
        let mut names: Vec<String> = targets
            .iter()
            .map(|target| target.project.name.clone())
            .collect();
        names.sort();
        names.dedup();
        Self {
            projects: names.into_iter().collect(),
            totals: reviewed.iter().map(Report::totals).sum::<Totals>().into(),
            destroyed: destroyed(reviewed.iter()),
            is_backlog: true,
            state_locks: Vec::new(),
        }
    }

    fn of(plans: impl Iterator<Item = (String, Totals)>) -> Self {
        let (names, totals): (Vec<String>, Vec<Totals>) = plans.unzip();
        Self {
            projects: names.into_iter().collect(),
            totals: totals.into_iter().sum::<Totals>().into(),
            ..Self::default()
        }
    }
}

impl Remark {
    pub fn of(comment: &comment::PullComment, pull_url: &str) -> Self {
        let comment::PullComment {
            kind,
            author,
            body,
            url,
            path,
            ..
        } = comment.clone();
        Self {
            kind,
            author,
            url: if url.is_empty() {
                pull_url.to_owned()
            } else {
                url
            },
            path,
            body: body.trim().to_owned(),
        }
    }
}
