//! Cuts new first-parent history of the apply branch into steps: one per merged pull, one per
//! direct push.

use crate::domain::commit::{Commit, PullCommit};

/// Returns how many commits at the end of `history` one merged pull put there: all of a rebase or a
/// fast-forward, and otherwise one.
pub fn commits_landed(history: &[Commit], mut pull_commits: Vec<PullCommit>) -> usize {
    let mut take_from_pull = |commit: &&Commit| {
        let is_same = |own: &PullCommit| {
            own.id == commit.id || (own.authorship == commit.authorship && commit.merged.is_none())
        };
        pull_commits
            .iter()
            .position(is_same)
            .map(|index| pull_commits.swap_remove(index))
            .is_some()
    };
    history
        .iter()
        .rev()
        .take_while(&mut take_from_pull)
        .count()
        .max(1)
}

#[derive(Debug, PartialEq, Eq)]
pub struct BranchStep {
    /// The index of the step's last commit.
    pub last: usize,
    pub pull: Option<u64>,
}

/// Returns the steps that can be recorded now, oldest first.
///
/// `owners` has the pull that landed each commit. A forge moves the branch before it marks a pull
/// as merged, so a commit without one is a direct push only if it is among the first `ripe`, which
/// have had their grace period. Otherwise everything from it on waits, to keep the order.
pub fn steps(owners: &[Option<u64>], ripe: usize) -> Vec<BranchStep> {
    let settled = (ripe..owners.len())
        .find(|&index| owners[index].is_none())
        .unwrap_or(owners.len());
    let mut taken = 0;
    owners[..settled]
        .chunk_by(|a, b| a == b)
        .map(|commits| {
            taken += commits.len();
            BranchStep {
                last: taken - 1,
                pull: commits[0],
            }
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::commit::{Authorship, CommitId};

    /// Counts the commits that a pull landed. A subject that ends in a digit is that of the same
    /// commit wherever it appears.
    fn landed(history: &[&str], pull: &[&str]) -> usize {
        let id = |subject: &str, otherwise| {
            CommitId::numbered(subject[subject.len() - 1..].parse().unwrap_or(otherwise))
        };
        let commit = |subject: &&str| Commit {
            id: id(subject, 10),
            merged: subject.starts_with("Merge").then(|| CommitId::numbered(12)),
            author: String::new(),
            authorship: Authorship::new(0, subject),
        };
        let own = |subject: &&str| PullCommit {
            id: id(subject, 11),
            authorship: Authorship::new(0, subject),
        };
        commits_landed(
            &history.iter().map(commit).collect::<Vec<_>>(),
            pull.iter().map(own).collect(),
        )
    }

    #[test]
    fn a_rebase_lands_all_its_commits_and_other_merges_one() {
        assert_eq!(landed(&["pushed", "a", "b"], &["a\n\nbody", "b"]), 2);
        assert_eq!(landed(&["a", "a", "b"], &["a", "b"]), 2);
        assert_eq!(landed(&["a", "Squashed (#1)"], &["a", "b"]), 1);
        assert_eq!(landed(&["a", "Merge"], &["a", "Merge"]), 1);
        assert_eq!(
            landed(&["pushed", "Merge 2", "b 3"], &["a 1", "Merge 2", "b 3"]),
            2,
            "a fast-forward"
        );
    }

    #[test]
    fn a_commit_without_a_pull_holds_back_later_ones_until_it_is_ripe() {
        let owners = [Some(1), Some(1), None, None, Some(2)];
        let step = |last, pull| BranchStep { last, pull };
        assert_eq!(steps(&owners, 0), [step(1, Some(1))]);
        assert_eq!(steps(&owners, 3), [step(1, Some(1)), step(2, None)]);
        assert_eq!(
            steps(&owners, 4),
            [step(1, Some(1)), step(3, None), step(4, Some(2))]
        );
    }
}
