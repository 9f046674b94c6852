//! The record of what has really happened.
//!
//! A project has one resource with one number in it. An edit adds an override file that is named
//! after its step, so no two pulls conflict, and the number in the last file counts.

use std::collections::{BTreeMap, BTreeSet};

use testkit::world::Pull;

/// Each with the projects that it depends on.
pub const PROJECTS: [(&str, &[&str]); 4] = [
    ("net", &[]),
    ("db", &["net"]),
    ("app", &["db", "net"]),
    ("dns", &[]),
];

/// Its last digit is its project, so that no two projects ever have the same one.
pub type Value = usize;

/// The value that each step has given to each project.
pub type Edits = BTreeMap<(usize, usize), Value>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Change {
    pub from: Value,
    pub to: Value,
}

pub struct OpenPull {
    pub pull: Pull,
    pub edits: Edits,
    /// The plan of its head that is on the pull.
    pub shown: Option<Vec<Change>>,
    /// The one that was there when it was approved.
    pub approved: Option<Vec<Change>>,
}

pub struct Landing {
    pub commit: String,
    pub edits: Edits,
}

#[derive(Default)]
pub struct Project {
    /// What its state holds.
    pub value: Value,
    /// The steps whose edits were in the code of its last apply.
    pub last_applied: BTreeSet<usize>,
    /// How many landings it has been in line with, or has been vouched for by hand.
    pub landings_reached: usize,
    pub is_locked: bool,
    /// Its engine has died, and nobody has looked into it.
    pub is_in_doubt: bool,
    /// It has been changed or resolved by hand since it was last applied.
    pub is_set_by_hand: bool,
    /// A person has confirmed its held plan, which has yet to start.
    pub is_confirmed: bool,
}

#[derive(Default)]
pub struct Outside {
    pub step: usize,
    pub projects: [Project; PROJECTS.len()],
    pub pulls: Vec<OpenPull>,
    pub landings: Vec<Landing>,
    /// What merged pulls had shown to their reviewers, and what people have confirmed.
    pub permitted: BTreeSet<Change>,
    pub changes_applied: usize,
}

impl Change {
    pub fn project(self) -> usize {
        self.to % 10
    }

    /// Reads the lines such as `~ input = 3 -> 43` in a plan.
    pub fn all_in(text: &str) -> Vec<Self> {
        let parse = |line: &str| {
            let (name, values) = line.split_once('=')?;
            let (from, to) = values.split_once("->")?;
            let change = Self {
                from: from.trim().parse().ok()?,
                to: to.trim().parse().ok()?,
            };
            name.contains("input").then_some(change)
        };
        text.lines().filter_map(parse).collect()
    }
}

impl Landing {
    pub fn projects(&self) -> impl Iterator<Item = usize> {
        self.edits.keys().map(|(project, _)| *project)
    }
}

impl Outside {
    /// A value that the project has never had.
    pub fn new_value(&self, project: usize) -> Value {
        self.step * 10 + project
    }

    /// The value in a project's code after this many landings.
    pub fn code(&self, project: usize, landings: usize) -> Value {
        let edits = self.landings[..landings]
            .iter()
            .flat_map(|landing| &landing.edits);
        let last = edits.filter(|((edited, _), _)| *edited == project).max();
        last.map_or(project, |(_, value)| *value)
    }

    /// Records what a project's state holds now.
    pub fn observe(&mut self, project: usize, value: Value) {
        let reached = (0..=self.landings.len()).rfind(|count| self.code(project, *count) == value);
        let project = &mut self.projects[project];
        project.value = value;
        project.landings_reached = project.landings_reached.max(reached.unwrap_or(0));
    }
}

pub fn files_of(edits: &Edits) -> Vec<(String, String)> {
    let file = |(&(project, step), &value): (&(usize, usize), &Value)| {
        let path = format!("{}/{step:04}_override.tf", PROJECTS[project].0);
        (path, resource(value))
    };
    edits.iter().map(file).collect()
}

pub fn resource(value: Value) -> String {
    format!("resource \"terraform_data\" \"it\" {{\n  input = {value}\n}}\n")
}
