//! Decides which pulls a poll has to look into.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Pull;
use crate::domain::{Timestamp, earlier};

/// The idle time after which a pull is dormant. One that is dormant when it is first seen gets no
/// plan or thread until someone touches it.
const DORMANT_AFTER: Duration = Duration::from_secs(30 * 24 * 3600);

/// The time of each open pull's last change, by number, as of when a poll last looked into it.
pub type QuietPulls = BTreeMap<u64, Timestamp>;

/// A pull in its forge's list of open ones.
pub struct OpenPull {
    pub pull: Pull,
    /// The time of the pull's last review, comment or other change. `None` while that time is so
    /// recent that the pull could change again without the forge updating it.
    quiet_since: Option<Timestamp>,
}

/// The pulls that a poll has to look into, by number.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct PollChanges {
    /// The pulls whose state or approvals may have changed.
    pub changed: Vec<u64>,
    /// The pulls that are seen for the first time, and that nobody has touched for a day. They are
    /// synced last.
    pub old: Vec<u64>,
    /// The pulls that may have new comments.
    pub discussed: Vec<u64>,
    /// The times to store, for the next poll to compare with.
    pub quiet: QuietPulls,
}

impl OpenPull {
    /// Makes an entry for a pull that the forge last saw change at `touched_at`. That time is
    /// trusted only if it is no later than `settled_until`, as the forge may not update a more
    /// recent one at the next change.
    pub fn new(pull: Pull, touched_at: Timestamp, settled_until: Timestamp) -> Self {
        Self {
            pull,
            quiet_since: (touched_at <= settled_until).then_some(touched_at),
        }
    }
}

/// Compares the forge's list of open pulls with what is stored, and returns the pulls to look into.
/// `stored` are the pulls that were open when last read. A command from before `oldest_command` is
/// never run, so a new pull that has been quiet since then counts as old.
pub fn compare(
    open: &[OpenPull],
    stored: &[Pull],
    was_quiet: &QuietPulls,
    oldest_command: Timestamp,
    now: Timestamp,
) -> PollChanges {
    let mut stored: BTreeMap<u64, &Pull> = stored.iter().map(|pull| (pull.number, pull)).collect();
    let mut changes = PollChanges::default();
    for OpenPull { pull, quiet_since } in open {
        let number = pull.number;
        let before = stored.remove(&pull.number);
        let is_touched = quiet_since.is_none() || was_quiet.get(&number) != quiet_since.as_ref();
        let is_unknown_and_older =
            |than| before.is_none() && quiet_since.is_some_and(|since| since < than);
        if is_unknown_and_older(earlier(now, DORMANT_AFTER)) {
            continue;
        }
        // Such a pull has no thread yet to show its comments in.
        let is_history = is_unknown_and_older(oldest_command);
        let list = if is_history {
            &mut changes.old
        } else {
            &mut changes.changed
        };
        let as_listed = before.map(|before| Pull {
            pipeline: None,
            ..before.clone()
        });
        list.extend((is_touched || as_listed.as_ref() != Some(pull)).then_some(number));
        changes
            .discussed
            .extend((is_touched && !is_history).then_some(number));
        changes
            .quiet
            .extend(quiet_since.map(|since| (number, since)));
    }
    changes.changed.extend(stored.keys());
    changes.discussed.extend(stored.keys());
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pull_is_looked_into_until_it_is_known_and_its_time_has_settled() {
        let still = 1;
        let touched = 2;
        let unsettled = 3;
        let retitled = 4;
        let closed = 5;
        let new = 6;
        let old = 7;
        let listed = [
            (still, 50),
            (touched, 60),
            (unsettled, 101),
            (retitled, 50),
            (new, 60),
            (old, 5),
        ];
        let mut open = listed.map(|(number, at)| OpenPull::new(Pull::opened(number), at, 100));
        open[3].pull.title.clear();
        let stored = [still, touched, unsettled, retitled, closed].map(Pull::opened);
        let was_quiet = [
            (still, 50),
            (touched, 50),
            (unsettled, 101),
            (retitled, 50),
            (closed, 50),
        ]
        .into();

        let expected = PollChanges {
            changed: vec![touched, unsettled, retitled, new, closed],
            old: vec![old],
            discussed: vec![touched, unsettled, new, closed],
            quiet: listed
                .into_iter()
                .filter(|(number, _)| *number != unsettled)
                .collect(),
        };
        assert_eq!(compare(&open, &stored, &was_quiet, 10, 100), expected);
    }
}
