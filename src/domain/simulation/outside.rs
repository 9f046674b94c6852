//! What really happens. Each project's code is one number, and so is its infrastructure.

use std::collections::{BTreeMap, BTreeSet};

use crate::domain::Timestamp;
use crate::domain::commit::CommitId;
use crate::domain::pull::{Merge, Pull, PullState};

/// Each with the projects that it depends on.
pub const PROJECTS: [(&str, &[&str]); 4] = [
    ("net", &[]),
    ("db", &["net"]),
    ("app", &["db", "net"]),
    ("dns", &[]),
];
pub const GRACE: Timestamp = 10;

pub type Values = [u32; PROJECTS.len()];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Change {
    pub project: usize,
    pub from: u32,
    pub to: u32,
}

pub struct Proposal {
    pub pull: Pull,
    pub edits: BTreeMap<usize, u32>,
    pub approved_at: Option<Timestamp>,
    /// The plan of this head that is on the pull.
    pub on_show: Option<Vec<Change>>,
    /// The one that was there when it was approved.
    approved: Option<Vec<Change>>,
}

pub struct Commit {
    pub code: Values,
    pub pull: Option<usize>,
    pub at: Timestamp,
    pub reviewed: Vec<Change>,
}

pub struct Engine {
    pub target: usize,
    pub commit: usize,
    pub change: Change,
}

#[derive(Default)]
pub struct Outside {
    pub now: Timestamp,
    pub pulls: Vec<Proposal>,
    pub branch: Vec<Commit>,
    pub infrastructure: Values,
    pub engines: Vec<Engine>,
    pub applies: usize,
    /// Held plans to which a person has said yes.
    pub confirmed: BTreeSet<Change>,
    pub locked: BTreeSet<usize>,
    /// For each project, the last commit that an engine started on, and the last that it was brought in line with.
    pub started: [usize; PROJECTS.len()],
    pub reached: [usize; PROJECTS.len()],
    /// Projects whose engine died, until a person has looked into it.
    pub in_doubt: BTreeSet<usize>,
    /// Those that have been changed or vouched for by hand since they were last applied.
    pub by_hand: BTreeSet<usize>,
}

/// The item that a random number stands for.
pub fn pick<T>(items: impl Iterator<Item = T>, any: usize) -> Option<T> {
    let mut items: Vec<T> = items.collect();
    (!items.is_empty()).then(|| items.swap_remove(any % items.len()))
}

impl Outside {
    pub fn new() -> Self {
        Self {
            branch: vec![Commit {
                code: Values::default(),
                pull: None,
                at: 0,
                reviewed: Vec::new(),
            }],
            ..Self::default()
        }
    }

    pub fn tip(&self) -> Values {
        self.branch[self.branch.len() - 1].code
    }

    pub fn touched_by(&self, commit: usize) -> impl Iterator<Item = usize> {
        (0..PROJECTS.len())
            .filter(move |&at| self.branch[commit].code[at] != self.branch[commit - 1].code[at])
    }

    pub fn open(&mut self, projects: &[usize]) {
        let pull = Pull {
            head: self.new_commit(),
            ..Pull::opened(self.pulls.len() as u64)
        };
        let edits = projects
            .iter()
            .map(|project| (*project, self.now as u32))
            .collect();
        self.pulls.push(Proposal {
            pull,
            edits,
            approved_at: None,
            on_show: None,
            approved: None,
        });
    }

    pub fn push(&mut self, any: usize, project: usize, reverts: bool) {
        let value = if reverts {
            self.infrastructure[project]
        } else {
            self.now as u32
        };
        let head = self.new_commit();
        let Some(proposal) = self.open_pull(any) else {
            return;
        };
        proposal.edits.insert(project, value);
        proposal.pull.head = head;
        proposal.approved_at = None;
        proposal.on_show = None;
        proposal.approved = None;
    }

    pub fn approve(&mut self, any: usize) {
        let now = self.now;
        if let Some(proposal) = self.open_pull(any) {
            proposal.approved_at = Some(now);
            proposal.approved = proposal.on_show.clone();
        }
    }

    pub fn merge(&mut self, any: usize) {
        let mut code = self.tip();
        let at = self.now;
        let commit = Some(self.new_commit());
        let Some(proposal) = self.open_pull(any) else {
            return;
        };
        proposal.pull.state = PullState::Merged(Merge {
            commit,
            at,
            by: None,
        });
        proposal
            .edits
            .iter()
            .for_each(|(project, value)| code[*project] = *value);
        let reviewed = proposal
            .approved
            .clone()
            .or(proposal.on_show.clone())
            .unwrap_or_default();
        let pull = Some(proposal.pull.number as usize);
        self.branch.push(Commit {
            code,
            pull,
            at,
            reviewed,
        });
    }

    pub fn push_directly(&mut self, project: usize) {
        let mut code = self.tip();
        code[project] = self.now as u32;
        self.branch.push(Commit {
            code,
            pull: None,
            at: self.now,
            reviewed: Vec::new(),
        });
    }

    pub fn drift(&mut self, project: usize) {
        self.infrastructure[project] = self.now as u32;
        self.by_hand.insert(project);
    }

    fn open_pull(&mut self, any: usize) -> Option<&mut Proposal> {
        pick(
            self.pulls
                .iter_mut()
                .filter(|proposal| proposal.pull.is_open()),
            any,
        )
    }

    fn new_commit(&self) -> CommitId {
        format!("{:040x}", self.now).try_into().unwrap()
    }
}
