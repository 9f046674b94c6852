//! The view of one project of a rollout.

use serde::Serialize;

use super::plan::WaysOut;
use super::tally::Tally;
use super::{DIFFERENCES_SHOWN, Lock, Names, Project, first_differences};
use crate::config::SlackDetail;
use crate::domain::plan::repair::{Repair, StateLock};
use crate::domain::plan::{Difference, Report, Totals};
use crate::domain::rollout::gate::HoldReason;
use crate::domain::rollout::target::{self, FailureKind, Stop, TargetState};
use crate::render::excerpt::excerpt;

/// One project of a rollout, and how far it has got.
#[derive(Clone, Default, Serialize)]
pub(super) struct Target {
    pub name: String,
    pub state: &'static str,
    totals: Option<Tally>,
    pub blocker: Option<String>,
    superseded_by: Option<String>,
    pub is_orphaned: bool,
    reason: Option<HoldReason>,
    differences: Vec<Difference>,
    first_differences: Vec<Difference>,
    more_differences: usize,
    ways_out: Option<WaysOut>,
    /// The plan that is held, or that a refresh applied.
    plan: Option<Project>,
    stage: Option<FailureKind>,
    error: String,
    excerpt: String,
    completed: Option<Names>,
    /// The addresses that were destroyed for a replacement that was not finished.
    unreplaced: Option<Names>,
    pub lock_id: Option<String>,
    state_lock: Option<StateLock>,
    repair: Option<&'static str>,
    /// Whether it stands for what a deleted project has left.
    is_removal: bool,
    /// Whether its code was deleted, as opposed to being ignored.
    is_deleted: bool,
    /// Whether its plan was made again after a passing failure.
    was_retried: bool,
    /// A file or folder on the server that has been kept.
    kept: Option<String>,
    /// The server that started the engine, while it is silent.
    server: Option<String>,
    /// Whether that was a runner, and not a server.
    is_on_runner: bool,
    /// The lock that it waits for.
    lock: Option<Lock>,
    /// Whether its held plan is void, and so cannot be confirmed.
    pub is_void: bool,
    /// Whether the apply branch calls for this apply, as opposed to a person alone.
    is_owed: bool,
    is_refresh: bool,
    pub stop: Option<Stop>,
    resolved_by: Option<String>,
    resolution: String,
    /// Whether it is held as its reviewers were told that it might be.
    is_expected: bool,
    /// Its stage, if that waits to be promoted.
    pub promotion: Option<String>,
    /// Whether the project that it waits behind has no unexpected trouble: that one may need a
    /// person's confirmation, but no repair.
    pub is_blocker_well: bool,
    /// Whether its workflow ignored the plan file, so that what it did was not checked.
    was_unchecked: bool,
    pub related: Option<Related>,
    /// The trouble that it has come out of.
    earlier: Option<EarlierTrouble>,
    /// Whether it has failed with the error that it had failed with before.
    is_same_error: bool,
    /// Whether that error has been shown where this is. A template that knows so sets it.
    was_shown: bool,
    /// Who last asked for it, as by confirming it or having it tried again.
    asker: Option<String>,
}

#[derive(Clone, Serialize)]
struct EarlierTrouble {
    /// `failed`, `unknown` or `held`.
    state: &'static str,
    excerpt: String,
}

/// The rollout that a target waits behind, that has made its held plan void, or that has taken its
/// place.
#[derive(Clone, Serialize)]
pub struct Related {
    /// Whether it is the target's own rollout.
    pub is_own: bool,
    pub commit: String,
    pub pull: Option<u64>,
    pub author: String,
    /// Whether it is held there with a plan that can be confirmed.
    pub can_be_confirmed: bool,
}

impl Target {
    pub fn of(
        target: &target::Target,
        plan: Option<&Report>,
        related: Option<Related>,
        detail: SlackDetail,
    ) -> Self {
        let name = &target.project.name;
        let error_of = |state: &TargetState| match state {
            TargetState::Failed(failure) => excerpt(&failure.error),
            _ => String::new(),
        };
        let is_transient = |state: &TargetState| matches!(state, TargetState::Failed(it) if it.stage == FailureKind::Transient);
        let has_story = |state: &&TargetState| {
            !is_transient(state) && (target.moves_project() || state.word() != "held")
        };
        let earlier = target
            .earlier_trouble
            .as_ref()
            .filter(has_story)
            .map(|state| EarlierTrouble {
                state: state.word(),
                excerpt: error_of(state),
            });
        let bare = Self {
            is_same_error: earlier
                .as_ref()
                .is_some_and(|it| !it.excerpt.is_empty() && it.excerpt == error_of(&target.state)),
            earlier,
            related,
            asker: target.asker().map(|actor| actor.login.clone()),
            name: name.clone(),
            state: target.state.word(),
            is_refresh: target.is_refresh(),
            repair: target.repair().map(Repair::verb),
            is_removal: target.is_removal(),
            is_deleted: target.project.is_deleted,
            was_retried: target.earlier_trouble.as_ref().is_some_and(is_transient)
                || plan.is_some_and(|it| it.was_retried),
            state_lock: target.state.state_lock(),
            is_owed: target.is_owed(),
            was_unchecked: target.state.may_have_changed_project()
                && plan.is_some_and(|it| it.unchecked_apply.is_some()),
            ..Self::default()
        };
        let differences = match &target.state {
            TargetState::Held(hold) => &hold.differences[..],
            _ => &[],
        };
        let plan = plan.map(|report| Project::of_differences(name, report, differences, detail));
        match &target.state {
            TargetState::Queued
            | TargetState::Deferred
            | TargetState::Running
            | TargetState::Unchanged
            | TargetState::Removed => bare,
            TargetState::Waiting { blocker } => Self {
                blocker: Some(blocker.clone()),
                ..bare
            },
            TargetState::Applied { totals } => Self {
                totals: Some((*totals).into()),
                plan: plan.filter(|_| target.is_refresh()),
                ..bare
            },
            TargetState::Locked(holder) => Self {
                blocker: Some(name.clone()),
                lock: Lock::grouped([holder]).pop(),
                ..bare
            },
            TargetState::Unpromoted { stage, totals, .. } => Self {
                blocker: Some(name.clone()),
                promotion: Some(stage.clone()),
                totals: Some((*totals).into()),
                ..bare
            },
            TargetState::Resolved { login, reason } => Self {
                resolved_by: Some(login.clone()),
                resolution: reason.clone(),
                ..bare
            },
            TargetState::Dropped { stop } => Self {
                stop: Some(stop.clone()),
                ..bare
            },
            TargetState::Superseded { by, orphaned } => Self {
                superseded_by: Some(by.short().to_owned()),
                is_orphaned: *orphaned,
                ..bare
            },
            TargetState::Unknown {
                folder,
                server,
                is_on_runner,
            } => Self {
                is_on_runner: *is_on_runner,
                kept: Some(folder.clone()),
                server: server.clone(),
                ..bare
            },
            TargetState::Held(hold) => Self {
                totals: Some(hold.totals.into()),
                reason: Some(hold.reason),
                differences: hold.differences.clone(),
                first_differences: first_differences(&hold.differences),
                more_differences: hold.differences.len().saturating_sub(DIFFERENCES_SHOWN),
                ways_out: (hold.reason == HoldReason::Differs
                    && !hold.is_expected
                    && !hold.is_void)
                    .then(|| WaysOut::of(&hold.differences)),
                is_void: hold.is_void,
                is_expected: hold.is_expected,
                plan,
                ..bare
            },
            TargetState::Failed(failure) => Self {
                stage: Some(failure.stage),
                error: failure.error.clone(),
                excerpt: match failure.stage {
                    FailureKind::StillRead | FailureKind::MayBeImported => String::new(),
                    _ => excerpt(&failure.error),
                },
                completed: Some(failure.completed.iter().cloned().collect()),
                unreplaced: Some(failure.unreplaced.iter().cloned().collect()),
                lock_id: failure.lock_id.clone(),
                kept: failure.unsaved_state.clone(),
                stop: failure.stop.clone(),
                ..bare
            },
        }
    }

    pub fn summarized(self) -> Self {
        let plan = self.plan.map(Project::summarized);
        Self {
            error: self.excerpt.clone(),
            differences: self.first_differences.clone(),
            plan,
            ..self
        }
    }

    /// Whether it has come out of some trouble, even if into another kind.
    pub fn is_mended(&self) -> bool {
        self.earlier
            .as_ref()
            .is_some_and(|it| it.state != self.state)
    }

    /// Returns the view of targets that have the same trouble: the first, with the totals of all.
    pub fn of_group(group: &[&Self]) -> Self {
        let first = group[0].clone();
        let all = group.iter().flat_map(|it| &it.totals).map(|it| it.totals);
        Self {
            totals: first.totals.is_some().then(|| all.sum::<Totals>().into()),
            ..first
        }
    }

    /// Whether an alert can describe the trouble of both at once.
    pub fn has_same_trouble(&self, other: &Self) -> bool {
        (self.state, self.reason, self.stage, &self.excerpt)
            == (other.state, other.reason, other.stage, &other.excerpt)
            && (&self.differences, &self.kept, &self.lock_id)
                == (&other.differences, &other.kept, &other.lock_id)
            && (&self.completed, &self.stop, self.is_void)
                == (&other.completed, &other.stop, other.is_void)
            && (&self.unreplaced, self.is_expected) == (&other.unreplaced, other.is_expected)
            // Without an excerpt, the error is the name of a project, which the alert gives.
            && (!self.excerpt.is_empty() || self.error == other.error)
            && self.related.is_some() == other.related.is_some()
            && self.reason != Some(HoldReason::Policy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::rollout::target::Failure;

    #[test]
    fn deleted_projects_have_the_same_trouble_only_if_the_same_project_reads_them() {
        let read_by = |reader: &str| {
            let target = target::Target {
                state: TargetState::Failed(Failure::new(FailureKind::StillRead, reader.into())),
                ..target::Target::sample(1, "old", &[])
            };
            Target::of(&target, None, None, SlackDetail::Summary)
        };
        assert!(read_by("app").has_same_trouble(&read_by("app")));
        assert!(!read_by("app").has_same_trouble(&read_by("dns")));
    }

    #[test]
    fn a_group_has_the_totals_of_all_its_projects() {
        let adding = |add| Target {
            totals: Some(Tally::from(Totals {
                add,
                ..Totals::default()
            })),
            ..Target::default()
        };
        let group = Target::of_group(&[&adding(1), &adding(2)]);
        assert_eq!(group.totals.unwrap().totals.add, 3);
    }
}
