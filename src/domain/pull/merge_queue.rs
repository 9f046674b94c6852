//! Describes the groups of GitHub's merge queue. For each pull in the queue, GitHub makes a group:
//! a commit with that pull and all ahead of it, on a branch of its own. GitHub merges once the
//! required statuses are on that commit.

use serde::{Deserialize, Serialize};

use super::pull_number;
use crate::domain::commit::CommitId;

/// The prefix of the branches that GitHub makes for groups.
pub const GROUP_BRANCHES: &str = "gh-readonly-queue/";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub pull: u64,
    pub commit: CommitId,
    /// The commit of the group ahead, or the tip of the base.
    pub onto: CommitId,
}

impl Group {
    /// Reads a group from the name of its branch, `gh-readonly-queue/BASE/pr-NUMBER-ONTO`. Nothing
    /// else says which pull a group is for. Returns `None` for any other branch.
    pub fn of_branch(branch: &str, commit: CommitId) -> Option<Self> {
        let (_, name) = branch.strip_prefix(GROUP_BRANCHES)?.rsplit_once('/')?;
        let (number, onto) = name.strip_prefix("pr-")?.split_once('-')?;
        Some(Self {
            pull: pull_number(number.parse::<i64>().ok()?)?,
            commit,
            onto: onto.to_owned().try_into().ok()?,
        })
    }

    /// Returns the groups ahead of this one, nearest first. Branches that only look like groups
    /// can form a loop, in which none is ahead.
    pub fn ahead<'a>(&self, queue: &'a [Self]) -> Vec<&'a Self> {
        let next = |group: &Self| queue.iter().find(|other| other.commit == group.onto);
        let ahead: Vec<&Self> = std::iter::successors(next(self), |group| next(group))
            .take(queue.len())
            .collect();
        if ahead.contains(&self) {
            Vec::new()
        } else {
            ahead
        }
    }

    /// Returns the numbers of the pulls in the group: its own, and then those ahead of it.
    pub fn pulls(&self, queue: &[Self]) -> Vec<u64> {
        let ahead = self.ahead(queue).into_iter().map(|group| group.pull);
        std::iter::once(self.pull).chain(ahead).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_holds_its_pull_and_those_ahead() {
        let group = |base: &str, pull, onto, commit| {
            Group::of_branch(
                &format!(
                    "gh-readonly-queue/{base}/pr-{pull}-{}",
                    CommitId::numbered(onto)
                ),
                CommitId::numbered(commit),
            )
        };
        let queue = [
            group("main", 7, 0, 1),
            group("main", 5, 1, 2),
            group("release/1", 9, 3, 4),
            group("main", 8, 6, 6),
        ];
        let queue: Vec<Group> = queue.into_iter().flatten().collect();
        let held = |at: usize| queue[at].pulls(&queue);
        assert_eq!([held(0), held(1), held(2)], [vec![7], vec![5, 7], vec![9]]);
        assert_eq!(held(3), [8], "a group is not ahead of itself");
        assert_eq!(
            (group("main", -1, 0, 1), group("main", i64::MAX, 0, 1)),
            (None, None)
        );
    }
}
