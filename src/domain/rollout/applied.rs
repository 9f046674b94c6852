//! The lasting record of an apply: what it did, and on whose word.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::gate::ApplyVerdict;
use super::target::{Intent, Target, TargetState};
use super::{Rollout, Trigger};
use crate::domain::commit::CommitId;
use crate::domain::plan::address::ResourceAddress;
use crate::domain::plan::{Action, Report};
use crate::domain::project::ProjectKey;
use crate::domain::pull::{RepoName, TrackedPull};
use crate::domain::{AttemptId, RolloutId, Timestamp};

/// One engine that was started to change a project. It outlives its rollout, plans and pull.
pub struct Applied {
    pub id: AttemptId,
    pub repo: RepoName,
    pub key: ProjectKey,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    pub details: AppliedDetails,
    /// `None` until the engine has ended.
    pub outcome: Option<AppliedOutcome>,
}

#[derive(Serialize, Deserialize)]
pub struct AppliedDetails {
    pub project: String,
    pub rollout: RolloutId,
    pub cause: Trigger,
    /// The verb of its operation, such as `apply` or `state rm`.
    pub operation: String,
    /// The commit whose code ran.
    pub commit: CommitId,
    pub pull: Option<AppliedPull>,
    /// Who asked for it, other than by a merge or by confirming a held plan.
    pub asker: Option<String>,
    pub confirmer: Option<String>,
    /// `None` if the version that applied it kept none.
    pub verdict: Option<ApplyVerdict>,
    pub changes: Vec<AppliedChange>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AppliedPull {
    pub number: u64,
    pub title: String,
    pub url: String,
    pub author: String,
    pub merged_by: Option<String>,
    /// `None` if it was approved, and the version that applied it kept no names.
    pub approvers: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
pub struct AppliedChange {
    pub address: String,
    pub action: Action,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum AppliedOutcome {
    Applied,
    Failed {
        /// The addresses that it had changed by then.
        changed: Vec<String>,
    },
    Unknown,
}

/// What applies can be searched by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SearchTerm<'a> {
    /// A module, a resource or an instance.
    Address(&'a str),
    Project(&'a str),
    Person(&'a str),
    Result(&'a str),
    /// Every apply has it.
    Any,
}

impl AppliedDetails {
    /// Describes a target that is applied at `commit`, on the word of whoever has asked for it last.
    pub fn of(
        rollout: &Rollout,
        target: &Target,
        pull: Option<&TrackedPull>,
        commit: &CommitId,
        report: &Report,
    ) -> Self {
        let login = target.asker().map(|actor| actor.login.clone());
        let is_confirmed = target.intent() == Some(Intent::Confirm);
        let changes = report.changes.iter().map(|change| AppliedChange {
            address: change.address.clone(),
            action: change.action,
            moved_from: change.moved_from.clone(),
        });
        Self {
            project: target.project.name.clone(),
            rollout: rollout.id.clone(),
            cause: rollout.cause,
            operation: target.operation().verb().to_owned(),
            commit: match rollout.cause {
                Trigger::Pull => rollout.commit.clone(),
                _ => commit.clone(),
            },
            // A request for the apply branch has a pull only as the place where it is answered.
            pull: pull
                .filter(|_| rollout.cause != Trigger::Branch)
                .map(AppliedPull::of),
            asker: login.clone().filter(|_| !is_confirmed),
            confirmer: login.filter(|_| is_confirmed),
            verdict: None,
            changes: changes.collect(),
        }
    }
}

impl AppliedPull {
    fn of(tracked: &TrackedPull) -> Self {
        let TrackedPull {
            pull, approvers, ..
        } = tracked;
        let are_known = !approvers.is_empty() || tracked.approved_at.is_none();
        Self {
            number: pull.number,
            title: pull.title.clone(),
            url: pull.url.clone(),
            author: pull.author.clone(),
            merged_by: pull.merge().and_then(|merge| merge.by.clone()),
            approvers: are_known.then(|| approvers.clone()),
        }
    }
}

impl AppliedChange {
    pub fn concerns(&self, address: &ResourceAddress) -> bool {
        let mut addresses = self.moved_from.iter().chain([&self.address]);
        addresses.any(|own| address.contains(own))
    }
}

impl AppliedOutcome {
    /// Returns the outcome of an attempt that has ended in `state`.
    pub fn of(state: &TargetState) -> Self {
        match state {
            TargetState::Applied { .. } | TargetState::Unchanged => Self::Applied,
            TargetState::Failed(failure) => Self::Failed {
                changed: [&failure.completed[..], &failure.unreplaced].concat(),
            },
            _ => Self::Unknown,
        }
    }
}

impl Applied {
    pub fn result(&self) -> &'static str {
        match self.outcome {
            Some(AppliedOutcome::Applied) => "applied",
            Some(AppliedOutcome::Failed { .. }) => "failed",
            Some(AppliedOutcome::Unknown) => "unknown",
            None => "unfinished",
        }
    }

    /// Returns every term that finds it. An address is found by all that contains it, too.
    pub fn search_terms(&self) -> BTreeSet<SearchTerm<'_>> {
        let details = &self.details;
        let mut terms = BTreeSet::from([SearchTerm::Any, SearchTerm::Project(&details.project)]);
        terms.extend(
            self.outcome
                .as_ref()
                .map(|_| SearchTerm::Result(self.result())),
        );

        let of_pull = details.pull.iter().flat_map(|pull| {
            let approvers = pull.approvers.iter().flatten();
            approvers.chain(&pull.merged_by).chain([&pull.author])
        });
        let people = of_pull.chain(&details.asker).chain(&details.confirmer);
        terms.extend(people.map(|login| SearchTerm::Person(login)));

        for change in &details.changes {
            for address in change.moved_from.iter().chain([&change.address]) {
                let ends = address.match_indices(['.', '[']).map(|(at, _)| at);
                let starts = ends.chain([address.len()]).map(|end| &address[..end]);
                terms.extend(starts.map(SearchTerm::Address));
            }
        }
        terms
    }

    /// Returns the addresses that it has changed, if that is known.
    pub fn changed(&self) -> Option<Vec<&String>> {
        match self.outcome.as_ref()? {
            AppliedOutcome::Applied => {
                Some(self.details.changes.iter().map(|it| &it.address).collect())
            }
            AppliedOutcome::Failed { changed } => Some(changed.iter().collect()),
            AppliedOutcome::Unknown => None,
        }
    }
}
