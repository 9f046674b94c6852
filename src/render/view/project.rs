//! The view of one project's plan.

use std::collections::HashSet;

use serde::Serialize;

use super::Names;
use super::changes::{Entries, Entry};
use super::diff::{fair_share, start_of, without_resources};
use super::tally::Tally;
use crate::config::SlackDetail;
use crate::domain::plan::look_ahead::{LookAhead, LookAheadResult};
use crate::domain::plan::warnings::Warning;
use crate::domain::plan::{
    Cause, Change, Class, Difference, Rename, Report, Totals, UncheckedApply, policy,
};
use crate::render::excerpt::excerpt;

/// The most changes, and the most risky entries, that are listed for a project.
const CHANGES_SHOWN: usize = 200;
pub(super) const MESSAGES_SHOWN: usize = 20;

/// How much of a message a project's plan may take up.
#[derive(Clone, Copy)]
pub(super) struct Room {
    /// How many entries, besides the risky ones.
    entries: usize,
    /// How many bytes of diff in Slack.
    slack_diff: usize,
    comment_diff: usize,
}

#[derive(Clone, Serialize)]
pub struct Project {
    name: String,
    /// What the plan amounts to. `None` while the project is being planned.
    class: Option<Class>,
    totals: Tally,
    /// The changes one by one, without their attributes.
    changes: Vec<Change>,
    more_changes: usize,
    #[serde(flatten)]
    list: ChangeList,
    /// Whether other projects have all of its entries too, and it has nothing else to say.
    is_all_shared: bool,
    /// How many changes are left out because they are as they were reviewed.
    as_reviewed: usize,
    /// The engine's diff, or its errors.
    text: String,
    excerpt: String,
    show_diff: bool,
    slack_diff: Diff,
    comment_diff: Diff,
    throwaway_state: bool,
    backend_changed: bool,
    shares_state_with: Option<String>,
    /// The number of another pull that has applied the project and is not merged.
    live_pull: Option<u64>,
    is_provisional: bool,
    /// Whether an earlier try failed for a passing cause.
    was_retried: bool,
    used_mocks: bool,
    /// The resources into which it would write the identity of the plan's own role.
    plan_role_in: Names,
    /// The projects whose applies may change its plan.
    awaits: Names,
    /// Whether it was planned with the planned outputs of other projects.
    is_look_ahead: bool,
    /// Whether the pull leaves its code alone.
    is_dependent: bool,
    /// Why it has no look-ahead, if one was tried.
    no_look_ahead: Option<String>,
    step_output: String,
    unchecked_apply: Option<UncheckedApply>,
    /// The findings of the policies that have a failure, a warning or an error.
    findings: Vec<Finding>,
    warnings: Vec<Warning>,
    /// The `moved` blocks that would spare a resource from being destroyed.
    renames: Vec<Rename>,
}

/// Entries, by what has caused them.
#[derive(Clone, Serialize)]
pub(super) struct ChangeList {
    entries: Vec<Entry>,
    drift_entries: Vec<Entry>,
    pending_entries: Vec<Entry>,
    /// Whether to pass over the entries that other projects have too. A template that has listed
    /// those already sets it.
    skips_shared: bool,
    /// How many changes those are.
    shared_changes: usize,
    /// How many changes are in entries that are left out.
    more_entries: usize,
}

/// As much of a diff as a message has room for.
#[derive(Clone, Default, Serialize)]
struct Diff {
    text: String,
    /// How many instances are left out as they get the same change as one that is shown.
    repeats: usize,
    is_cut: bool,
}

#[derive(Clone, Serialize)]
struct Finding {
    policy: String,
    blocks: bool,
    waived_by: Option<String>,
    error: Option<String>,
    failures: Vec<String>,
    warnings: Vec<String>,
    /// How many failures and warnings are left out.
    more: usize,
}

impl Room {
    /// The room of a whole plan, which makes a few messages in Slack, and three comments.
    const WHOLE: Self = Self {
        entries: 100,
        slack_diff: 15_000,
        comment_diff: 150_000,
    };
    const UNLIMITED: Self = Self {
        entries: usize::MAX,
        ..Self::WHOLE
    };

    /// Returns the room of each of several projects, given their entries and reports.
    pub fn shared_by<'a>(
        entries: impl Iterator<Item = &'a Vec<Entry>>,
        reports: impl Iterator<Item = &'a Report> + Clone,
    ) -> Self {
        let sizes = reports.map(|report| report.text.len());
        let own = entries.map(|all| all.iter().filter(|it| !it.is_shared).count());
        Self {
            entries: fair_share(own, Self::WHOLE.entries).max(3),
            slack_diff: fair_share(sizes.clone(), Self::WHOLE.slack_diff),
            comment_diff: fair_share(sizes, Self::WHOLE.comment_diff).max(1_000),
        }
    }
}

impl Project {
    pub fn of(name: &str, report: Option<&Report>, detail: SlackDetail) -> Self {
        Self::within(
            name,
            report,
            entries_of(report, detail),
            detail,
            Room::WHOLE,
        )
    }

    /// Returns the view with no change left out, for a terminal.
    pub fn in_full(name: &str, report: &Report) -> Self {
        let detail = SlackDetail::Values;
        let entries = entries_of(Some(report), detail);
        Self {
            changes: report.changes.iter().map(Change::without_edits).collect(),
            more_changes: 0,
            ..Self::within(name, Some(report), entries, detail, Room::UNLIMITED)
        }
    }

    /// Returns the view of only those changes that `differences` are about. If one is about the
    /// plan as a whole, that is all of them.
    pub fn of_differences(
        name: &str,
        report: &Report,
        differences: &[Difference],
        detail: SlackDetail,
    ) -> Self {
        let whole = Self::of(name, Some(report), detail);
        let addresses: Option<HashSet<&str>> =
            differences.iter().map(Difference::address).collect();
        let Some(addresses) = addresses.filter(|all| !all.is_empty()) else {
            return whole;
        };
        let mut part = report.clone();
        part.changes
            .retain(|it| addresses.contains(it.address.as_str()));
        part.text = without_resources(&report.text, |address| !addresses.contains(address));
        let as_reviewed = report.changes.len() - part.changes.len();
        let part = Self::of(name, Some(&part), detail);
        Self {
            list: part.list,
            slack_diff: part.slack_diff,
            as_reviewed,
            ..whole
        }
    }

    pub(super) fn within(
        name: &str,
        report: Option<&Report>,
        entries: Vec<Entry>,
        detail: SlackDetail,
        room: Room,
    ) -> Self {
        let class = report.map(|report| report.class);
        let pending = Report::failed(String::new());
        let report = report.unwrap_or(&pending);
        let Report { changes, text, .. } = report;
        let look_ahead = report.look_ahead.as_ref();
        let no_look_ahead = look_ahead.and_then(LookAhead::obstacle);
        let findings = Vec::from_iter(report.findings.iter().filter_map(Finding::of));
        let has_notes = report.is_provisional()
            || report.is_refused()
            || report.backend_changed
            || !report.plan_role_in.is_empty()
            || report.live_pull.is_some()
            || report.shares_state_with.is_some()
            || report.unchecked_apply.is_some()
            || no_look_ahead.is_some()
            || !findings.is_empty()
            || !report.warnings.is_empty()
            || !report.renames.is_empty();
        let show_diff = detail == SlackDetail::Diff;
        let diff = Diff::without_repeats(text, &entries);
        Self {
            name: name.to_owned(),
            class,
            totals: Totals::of(changes).into(),
            changes: changes
                .iter()
                .take(CHANGES_SHOWN)
                .map(Change::without_edits)
                .collect(),
            more_changes: changes.len().saturating_sub(CHANGES_SHOWN),
            is_all_shared: !entries.is_empty()
                && entries.iter().all(|entry| entry.is_shared)
                && !has_notes
                && !show_diff,
            list: ChangeList::of(entries, room),
            as_reviewed: 0,
            text: text.clone(),
            excerpt: excerpt(text),
            show_diff,
            slack_diff: diff.cut_to(if show_diff { room.slack_diff } else { 0 }),
            comment_diff: diff.cut_to(room.comment_diff),
            throwaway_state: report.throwaway_state,
            backend_changed: report.backend_changed,
            shares_state_with: report.shares_state_with.clone(),
            live_pull: report.live_pull,
            is_provisional: report.is_provisional(),
            was_retried: report.was_retried,
            used_mocks: report.used_mocks,
            plan_role_in: report.plan_role_in.iter().cloned().collect(),
            awaits: report.awaits.iter().cloned().collect(),
            is_look_ahead: look_ahead.is_some_and(|it| it.result == LookAheadResult::Made),
            is_dependent: look_ahead.is_some_and(|it| it.is_dependent),
            no_look_ahead: no_look_ahead.map(excerpt),
            step_output: report.step_output.clone(),
            unchecked_apply: report.unchecked_apply,
            findings,
            warnings: report.warnings.clone(),
            renames: report.renames.iter().take(CHANGES_SHOWN).cloned().collect(),
        }
    }

    pub(super) fn without_diff(self) -> Self {
        Self {
            text: String::new(),
            slack_diff: Diff::default(),
            comment_diff: Diff::default(),
            ..self
        }
    }

    pub(super) fn summarized(self) -> Self {
        let excerpt = match self.class {
            Some(Class::Failed) => self.excerpt.clone(),
            _ => String::new(),
        };
        Self {
            text: excerpt.clone(),
            excerpt,
            step_output: String::new(),
            ..self.without_diff()
        }
    }
}

fn entries_of(report: Option<&Report>, detail: SlackDetail) -> Vec<Entry> {
    let changes = report.map_or(&[][..], |report| &report.changes);
    Entries::of(&[changes], detail).by_project.concat()
}

impl ChangeList {
    pub fn of(all: Vec<Entry>, room: Room) -> Self {
        let mut list = Self {
            entries: Vec::new(),
            drift_entries: Vec::new(),
            pending_entries: Vec::new(),
            skips_shared: false,
            shared_changes: 0,
            more_entries: 0,
        };
        let mut ordinary_left = room.entries;
        let mut risky_left = room.entries.max(CHANGES_SHOWN);
        let mut shared_left = Room::WHOLE.entries;
        for entry in all {
            let left = if entry.is_risky() {
                &mut risky_left
            } else if entry.is_shared {
                &mut shared_left
            } else {
                &mut ordinary_left
            };
            if *left == 0 {
                list.more_entries += entry.addresses.len();
                continue;
            }
            *left -= 1;
            if entry.is_shared && entry.cause().is_none() {
                list.shared_changes += entry.addresses.len();
            }
            match entry.cause() {
                None => list.entries.push(entry),
                Some(Cause::Drift) => list.drift_entries.push(entry),
                Some(Cause::Pending) => list.pending_entries.push(entry),
            }
        }
        list
    }
}

impl Diff {
    /// Returns a diff with one instance for each entry whose instances get the very same change.
    /// All that is destroyed stays in it.
    fn without_repeats(text: &str, entries: &[Entry]) -> Self {
        let repeats: HashSet<&str> = entries
            .iter()
            .filter(|entry| !entry.values_vary && !entry.is_destructive())
            .flat_map(|entry| entry.addresses.iter().skip(1).map(String::as_str))
            .collect();
        Self {
            text: without_resources(text, |address| repeats.contains(address)),
            repeats: repeats.len(),
            is_cut: false,
        }
    }

    fn cut_to(&self, most: usize) -> Self {
        Self {
            text: start_of(&self.text, most).to_owned(),
            repeats: self.repeats,
            is_cut: self.text.len() > most,
        }
    }
}

impl Finding {
    fn of(finding: &policy::PolicyFinding) -> Option<Self> {
        let policy::PolicyFinding {
            policy,
            failures,
            warnings,
            error,
            waived_by,
        } = finding.clone();
        let count = failures.len() + warnings.len();
        let more = [&failures, &warnings].map(|it| it.len().saturating_sub(MESSAGES_SHOWN));
        let [failures, warnings] =
            [failures, warnings].map(|all| all.into_iter().take(MESSAGES_SHOWN).collect());
        let view = Self {
            policy,
            blocks: finding.blocks(),
            waived_by,
            error,
            failures,
            warnings,
            more: more.iter().sum(),
        };
        (count > 0 || view.error.is_some()).then_some(view)
    }
}
