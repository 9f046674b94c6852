//! Works out which approvals stand, and which plan people had before them when they approved or
//! merged.

use std::collections::BTreeMap;

use super::Pull;
use super::run::{Run, RunState};
use crate::domain::Timestamp;
use crate::domain::commit::CommitId;

/// A review that approves or requests changes. One that only comments takes no side, so the forge
/// adapters leave it out.
#[derive(Clone, Debug)]
pub struct Review {
    pub reviewer: String,
    /// Whether the review approves. False for a request for changes, and for an approval that was
    /// dismissed.
    pub approves: bool,
    /// Whether the review is a request for changes that has not been dismissed.
    pub objects: bool,
    pub commit: Option<CommitId>,
    pub at: Timestamp,
    /// Whether the reviewer has write access. `None` when the forge does not say with the review,
    /// and has to be asked.
    pub by_writer: Option<bool>,
}

/// Returns each reviewer's last review in `reviews`, leaving out those given after the merge. The
/// caller has to check whether the reviewer may write.
pub fn latest_reviews<'a>(
    pull: &Pull,
    reviews: &'a [Review],
) -> impl Iterator<Item = &'a Review> + use<'a> {
    let in_time = |review: &&Review| pull.merge().is_none_or(|merge| review.at <= merge.at);
    let by_reviewer: BTreeMap<&str, &Review> = reviews
        .iter()
        .filter(in_time)
        .map(|review| (review.reviewer.as_str(), review))
        .collect();
    by_reviewer.into_values()
}

/// Returns the approvals that stand for the pull's head, newest first. The author's own does not
/// count.
pub fn valid_approvals<'a>(pull: &Pull, reviews: &'a [Review]) -> Vec<&'a Review> {
    let mut approvals: Vec<&Review> = latest_reviews(pull, reviews)
        .filter(|review| review.approves && review.commit.as_ref() == Some(&pull.head))
        .filter(|review| !review.reviewer.eq_ignore_ascii_case(&pull.author))
        .collect();
    approvals.sort_by_key(|review| std::cmp::Reverse(review.at));
    approvals
}

/// Returns the run that a merge may apply: the one that was approved, or failing that the last one
/// shown before the merge.
pub fn reviewed_run<'a>(
    pull: &Pull,
    approved_at: Option<Timestamp>,
    runs: &'a [Run],
) -> Option<&'a Run> {
    let shown_before = |moment| last_shown_before(pull, moment, runs);
    approved_at
        .and_then(shown_before)
        .or_else(|| shown_before(pull.merge()?.at))
}

/// Returns the last finished run of the pull's current head and base that was shown on the pull
/// before `moment`.
pub fn last_shown_before<'a>(pull: &Pull, moment: Timestamp, runs: &'a [Run]) -> Option<&'a Run> {
    let shown = runs
        .iter()
        .filter(|run| run.is_of(pull) && run.state == RunState::Planned);
    let earlier = shown
        .clone()
        .filter(|run| run.visible_at.is_some_and(|at| at < moment));
    // Forges count whole seconds. A tie counts only where there is nothing earlier, as when
    // auto-merge follows the first green status at once.
    let tied = shown.filter(|run| run.visible_at == Some(moment));
    earlier
        .max_by_key(|run| run.number)
        .or_else(|| tied.min_by_key(|run| run.number))
}

#[cfg(test)]
impl Review {
    pub fn sample(reviewer: &str, approves: bool, commit: usize, at: Timestamp) -> Self {
        Self {
            reviewer: reviewer.to_owned(),
            approves,
            objects: !approves,
            commit: Some(CommitId::numbered(commit)),
            at,
            by_writer: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::pull::{Merge, PullState};

    fn merged_at(at: Timestamp) -> Pull {
        Pull {
            state: PullState::Merged(Merge {
                commit: None,
                at,
                by: None,
            }),
            ..Pull::opened(1)
        }
    }

    #[test]
    fn the_reviewed_run_is_the_last_one_shown_before_the_decision() {
        let shown = |number, at| Run {
            visible_at: Some(at),
            ..Run::numbered(number, RunState::Planned)
        };
        let runs = [
            Run {
                head: CommitId::numbered(9),
                ..shown(1, 5)
            },
            Run {
                state: RunState::Discarded,
                ..shown(2, 6)
            },
            shown(3, 10),
            shown(4, 20),
            Run::numbered(5, RunState::Planned),
        ];
        let cases = [
            ("approved between two plans", Some(15), 30, Some(3)),
            ("approved after both", Some(25), 30, Some(4)),
            (
                "approved in the second of the later plan",
                Some(20),
                30,
                Some(3),
            ),
            ("approved before any plan", Some(8), 30, Some(4)),
            ("not approved", None, 15, Some(3)),
            ("merged in the second of the first plan", None, 10, Some(3)),
            ("merged before any plan of this head", None, 9, None),
        ];
        for (case, approved_at, merge, expected) in cases {
            assert_eq!(
                reviewed_run(&merged_at(merge), approved_at, &runs).map(|run| run.number),
                expected,
                "{case}"
            );
        }
    }

    #[test]
    fn only_a_reviewers_last_word_on_this_head_stands() {
        let review = Review::sample;
        let reviews = [
            review("early", true, 1, 1),
            review("recanted", true, 1, 2),
            review("recanted", false, 1, 3),
            review("old-head", true, 2, 4),
            review("Author", true, 1, 5),
            review("late", true, 1, 6),
            review("after-merge", true, 1, 11),
        ];
        let standing = valid_approvals(&merged_at(10), &reviews);
        assert_eq!(
            standing
                .iter()
                .map(|review| &review.reviewer)
                .collect::<Vec<_>>(),
            ["late", "early"]
        );
    }
}
