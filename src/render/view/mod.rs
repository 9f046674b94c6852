//! The views that templates see. Field names here are template variables, which users' overrides
//! rely on.

mod changes;
mod chat;
mod console;
mod diff;
mod graph;
mod history;
mod home;
mod incident;
mod lock;
mod notice;
mod page;
mod picture;
mod plan;
mod project;
mod rollout;
mod state;
mod tally;
mod target;

use serde::Serialize;

pub use self::chat::{
    Backlog, BacklogEntry, Help, LinkCode, Overview, Question, Refused, Remark, RepoOverview,
    Shown, ThreadReply, Undelivered,
};
pub use self::console::{
    Applies, Attention, Console, Estate, EstateRepo, RepoChoice, SignIn, SignInProblem,
    UnfinishedRun,
};
pub use self::graph::Graph;
pub use self::history::{History, HistoryEntry};
pub use self::home::{Home, HomeIncident, HomeLock};
pub use self::incident::{Branch, Drift};
pub use self::lock::Lock;
pub use self::notice::{Confirmation, Notice, NoticeKind};
pub use self::page::{ApplyRecord, Logs, PageOptions, PlanContext, Replacement, RunPage};
pub use self::picture::Tone;
pub use self::plan::{Comparison, Plan, destroyed};
pub use self::project::Project;
pub use self::rollout::{Origin, Rollout};
pub use self::state::State;
pub use self::target::Related;
use crate::config::SlackDetail;
use crate::domain::plan::Difference;
use crate::domain::pull::Repo;
use crate::domain::pull::run::ProjectPlan;
use crate::domain::summary::NextStep;
use crate::domain::{Timestamp, pull};

const DIFFERENCES_SHOWN: usize = 5;

/// Everything about one pull.
#[derive(Default, Serialize)]
pub struct Thread {
    /// The pull itself. `None` in a preview.
    pub pull: Option<Pull>,
    pub plan: Option<Plan>,
    pub landing: Option<Rollout>,
    /// The projects whose plans go beyond what was approved.
    pub beyond_approval: Names,
    /// What in those plans goes beyond it.
    pub unapproved: Vec<Unapproved>,
    /// Whether a mention in Slack would reach any of those who have approved.
    pub has_linked_approver: bool,
    /// The last apply of the pull's head while it is open, or what it left behind when it was
    /// closed.
    pub rollout: Option<Rollout>,
    pub left_to_apply: Names,
    pub locks: Vec<Lock>,
    /// Other people's locks that the pull is in the queue for.
    pub waits_for: Vec<Lock>,
    /// Other people's locks that the pull is not in the queue for, and that would hold up its
    /// apply.
    pub locked_by_others: Vec<Lock>,
    pub next: Option<NextStep>,
    /// Whether Planwire's own approval is out of date, and is still on the pull.
    pub is_withdrawing: bool,
    /// The projects that Planwire plans, and leaves to another tool.
    pub shadowed: Names,
    /// The URL of the page of the pull's apply, or else of its plan.
    pub run_url: Option<String>,
}

/// What a project's plan does that the approved one did not.
#[derive(Serialize)]
pub struct Unapproved {
    first_differences: Vec<Difference>,
    more_differences: usize,
    plan: Project,
}

/// A link to a pull's thread, for another channel whose projects the pull changes.
#[derive(Serialize)]
pub struct CrossPost {
    pub pull: Pull,
    pub projects: Names,
}

/// The pulls that Planwire has approved as no-ops since the last digest.
#[derive(Serialize)]
pub struct Digest {
    repo: String,
    count: usize,
    merged: usize,
    /// The pulls that are listed, with those that are still open first.
    pulls: Vec<Pull>,
    more: usize,
}

#[derive(Clone, Serialize)]
pub struct Pull {
    repo: String,
    number: u64,
    title: String,
    url: String,
    author: Person,
    merged_by: Option<Person>,
    /// Those whose approvals stand for its head.
    pub approvers: Vec<Person>,
    base_branch: String,
    state: &'static str,
    is_draft: bool,
    is_fork: bool,
    /// Whether its base is a branch other than the apply branch.
    is_stacked: bool,
    /// Whether it is in one of GitHub's stacks, and not at the bottom.
    is_above_others: bool,
}

#[derive(Clone, Serialize)]
pub struct Person {
    pub login: String,
    pub slack_id: Option<String>,
}

/// A list of names, both in full (`all`) and cut short for a one-line mention (`first`, and a count
/// of `more`).
#[derive(Clone, Default, PartialEq, Eq, Serialize)]
pub struct Names {
    pub count: usize,
    all: Vec<String>,
    first: Vec<String>,
    more: usize,
}

impl Thread {
    pub fn of(pull: Option<Pull>, plan: Option<Plan>) -> Self {
        let mut approvers = pull.iter().flat_map(|pull| &pull.approvers);
        Self {
            has_linked_approver: approvers.any(|person| person.slack_id.is_some()),
            pull,
            plan,
            ..Self::default()
        }
    }
}

impl Unapproved {
    pub fn of(plan: &ProjectPlan, differences: &[Difference], detail: SlackDetail) -> Option<Self> {
        let report = plan.report.as_ref()?;
        Some(Self {
            first_differences: first_differences(differences),
            more_differences: differences.len().saturating_sub(DIFFERENCES_SHOWN),
            plan: Project::of_differences(&plan.project.name, report, differences, detail),
        })
    }
}

impl Digest {
    pub fn of(repo: &Repo, mut pulls: Vec<Pull>) -> Self {
        const SHOWN: usize = 25;
        let count = pulls.len();
        let merged = pulls.iter().filter(|pull| pull.state == "merged").count();
        pulls.sort_by_key(|pull| (pull.state != "open", pull.number));
        pulls.truncate(SHOWN);
        Self {
            repo: repo.name.path.clone(),
            count,
            merged,
            pulls,
            more: count.saturating_sub(SHOWN),
        }
    }
}

impl Pull {
    pub fn of(repo: &Repo, pull: &pull::Pull, author: Person, merged_by: Option<Person>) -> Self {
        Self {
            repo: repo.name.path.clone(),
            number: pull.number,
            title: pull.title.clone(),
            url: pull.url.clone(),
            author,
            merged_by,
            approvers: Vec::new(),
            base_branch: pull.base_branch.clone(),
            state: pull.state.word(),
            is_draft: pull.is_draft,
            is_fork: pull.is_fork,
            is_stacked: pull.base_branch != repo.apply_branch,
            is_above_others: pull.parent_branch() != pull.base_branch,
        }
    }
}

impl Person {
    /// Returns a person who is shown by login only, and so is not notified in Slack.
    pub fn named(login: &str) -> Self {
        Self {
            login: login.to_owned(),
            slack_id: None,
        }
    }
}

impl Names {
    /// Returns the names with no more than the first in `all`, for a list that may be very long.
    fn without_all(self) -> Self {
        Self {
            all: self.first.clone(),
            ..self
        }
    }

    /// Returns the same names as the start of a list of `total`, whose rest is not known.
    fn out_of(self, total: usize) -> Self {
        if self.all.is_empty() {
            return self;
        }
        Self {
            count: total,
            more: total.saturating_sub(self.first.len()),
            ..self
        }
    }
}

impl FromIterator<String> for Names {
    fn from_iter<I: IntoIterator<Item = String>>(names: I) -> Self {
        const SHOWN: usize = 8;
        let all: Vec<String> = names.into_iter().collect();
        Self {
            count: all.len(),
            first: all.iter().take(SHOWN).cloned().collect(),
            more: all.len().saturating_sub(SHOWN),
            all,
        }
    }
}

/// Returns as many of the differences as a message lists.
fn first_differences(all: &[Difference]) -> Vec<Difference> {
    all.iter().take(DIFFERENCES_SHOWN).cloned().collect()
}

/// Formats a time for people, in UTC and to the minute.
pub fn time(at: Timestamp) -> String {
    chrono::DateTime::from_timestamp_millis(at)
        .unwrap_or_default()
        .format("%Y-%m-%d %H:%M UTC")
        .to_string()
}
