//! What the forge's record says of landings that the database may have lost track of.

use serde::{Deserialize, Serialize};

use super::history::BranchStep;
use crate::domain::commit_status::StatusState;

/// How many commits in a row are each asked about, when looking back for Planwire's statuses and
/// finding none.
pub const CLOSE_LOOK: usize = 20;
/// After `CLOSE_LOOK`, one commit in this many is asked about.
const STRIDE: usize = 10;

/// A landing from the time before a loss of data was noticed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recovered {
    /// It was dealt with, and is not applied again.
    Settled,
    /// It may have been applied in full, in part or not at all. It is planned at the tip, and held
    /// unless that is clean.
    InDoubt,
}

impl Recovered {
    /// Judges a landing by its status. Only its own success settles it: with no status, it may have
    /// been applied just before the loss.
    pub fn of(status: Option<StatusState>) -> Self {
        if status == Some(StatusState::Success) {
            Self::Settled
        } else {
            Self::InDoubt
        }
    }
}

/// A status as the outbox has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordedStatus {
    pub state: StatusState,
    pub is_delivered: bool,
}

impl RecordedStatus {
    /// Returns whether the forge has heard more of an unfinished landing than the database can have
    /// told it. A failure that is on its way may follow a success, as when an apply that was
    /// resolved by hand reports after all.
    pub fn is_behind(self, on_forge: StatusState) -> bool {
        let is_overtaken = (self.state, on_forge) == (StatusState::Pending, StatusState::Success);
        is_overtaken || (self.is_delivered && on_forge != self.state)
    }
}

/// Returns whether to ask the forge about a commit. `gap` counts the commits since the last that
/// had a status, going back from the tip.
pub fn is_worth_asking(gap: usize) -> bool {
    gap < CLOSE_LOOK || gap.is_multiple_of(STRIDE)
}

/// Splits the steps at each commit that has a status. Direct pushes in a row make one step, but
/// each with a status was a landing, and has to be judged by itself.
pub fn split_at_statuses(
    steps: Vec<BranchStep>,
    statuses: &[Option<StatusState>],
) -> Vec<BranchStep> {
    let mut split = Vec::new();
    for step in steps {
        let first = split
            .last()
            .map_or(0, |before: &BranchStep| before.last + 1);
        let is_landing =
            |at: &usize| step.pull.is_none() && statuses.get(*at).is_some_and(Option::is_some);
        split.extend(
            (first..step.last)
                .filter(is_landing)
                .map(|last| BranchStep { last, pull: None }),
        );
        split.push(step);
    }
    split
}

#[cfg(test)]
mod tests {
    use super::StatusState::{Failure, Pending, Success};
    use super::*;

    #[test]
    fn a_status_that_is_still_on_its_way_is_no_sign_of_a_loss() {
        let is_behind = |state, is_delivered, on_forge| {
            RecordedStatus {
                state,
                is_delivered,
            }
            .is_behind(on_forge)
        };
        assert!(!is_behind(Failure, false, Pending) && !is_behind(Pending, false, Failure));
        assert!(!is_behind(Pending, true, Pending) && !is_behind(Failure, false, Success));
        assert!(is_behind(Pending, true, Failure) && is_behind(Failure, true, Pending));
        assert!(is_behind(Pending, false, Success));
    }

    #[test]
    fn a_green_push_does_not_speak_for_a_failed_one_before_it() {
        let step = |last, pull| BranchStep { last, pull };
        let statuses = [
            Some(Failure),
            Some(Success),
            None,
            Some(Failure),
            Some(Success),
        ];
        let split = split_at_statuses(vec![step(1, Some(7)), step(5, None)], &statuses);
        assert_eq!(
            split,
            [
                step(1, Some(7)),
                step(3, None),
                step(4, None),
                step(5, None)
            ]
        );
    }
}
