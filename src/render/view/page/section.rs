//! One project on the page of a run.

use serde::Serialize;

use super::PageOptions;
use crate::domain::plan::{Difference, Report};
use crate::domain::rollout::target::{FailureKind, PastTrouble, TargetState};
use crate::render::excerpt::excerpt;
use crate::render::view::diff::by_resource;
use crate::render::view::picture::Tone;
use crate::render::view::target::Target;
use crate::render::view::{Names, Project, first_differences, time};

#[derive(Serialize)]
pub(super) struct Section {
    pub name: String,
    pub tone: Tone,
    pub plan: Option<Project>,
    /// How far the project's apply has got. `None` on the page of a plan, and for a project that an
    /// apply left unchanged.
    pub target: Option<Target>,
    /// When its apply came to be in that state.
    pub changed_at: Option<String>,
    /// The earlier tries of its apply that ended in trouble, oldest first.
    pub attempts: Vec<Attempt>,
    /// Its diff, in a piece for each resource. With a search, only those that match.
    pub pieces: Vec<Piece>,
    pub is_diff_left_out: bool,
    pub log: String,
}

#[derive(Serialize)]
pub(super) struct Piece {
    /// As in `a.x will be created`. `None` for what is about no resource.
    heading: Option<String>,
    pub text: String,
}

#[derive(Serialize)]
pub(super) struct Attempt {
    /// Counted from 1.
    number: usize,
    at: String,
    /// `failed`, `held` or `unknown`.
    state: &'static str,
    /// Whether the engine had begun to apply when it failed.
    was_applying: bool,
    asker: Option<String>,
    completed: Names,
    differences: Vec<Difference>,
    error: String,
}

impl Piece {
    pub fn all(name: &str, report: &Report, options: &PageOptions) -> Vec<Self> {
        let search = options.search.to_lowercase();
        let matches = |text: &str| text.to_lowercase().contains(&search);
        let is_whole = search.is_empty() || matches(name);
        let pieces = by_resource(&report.text).into_iter();
        let wanted = pieces
            .filter(|(heading, text)| is_whole || matches(text) || heading.is_some_and(matches));
        let piece = |(heading, text): (Option<&str>, &str)| Self {
            heading: heading.map(str::to_owned),
            text: text.to_owned(),
        };
        wanted.map(piece).collect()
    }
}

impl Attempt {
    /// Describes a target's troubles, without the one that it is in now.
    pub fn earlier(
        mut troubles: Vec<&PastTrouble>,
        now: &TargetState,
        options: &PageOptions,
    ) -> Vec<Self> {
        troubles.pop_if(|last| last.state.word() == now.word());
        let attempt = |(trouble, number)| Self::of(trouble, number, options.is_full);
        troubles.into_iter().zip(1..).map(attempt).collect()
    }

    fn of(trouble: &PastTrouble, number: usize, is_full: bool) -> Self {
        let bare = Self {
            number,
            at: time(trouble.at),
            state: trouble.state.word(),
            was_applying: false,
            asker: trouble.order.as_ref().map(|order| order.by.login.clone()),
            completed: Names::default(),
            differences: Vec::new(),
            error: String::new(),
        };
        match &trouble.state {
            TargetState::Failed(failure) => Self {
                was_applying: failure.stage == FailureKind::Apply,
                completed: failure.completed.iter().cloned().collect(),
                error: if is_full {
                    failure.error.clone()
                } else {
                    excerpt(&failure.error)
                },
                ..bare
            },
            TargetState::Held(hold) => Self {
                differences: first_differences(&hold.differences),
                ..bare
            },
            _ => bare,
        }
    }
}
