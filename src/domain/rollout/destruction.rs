//! A held plan that destroys or replaces something takes the word of someone other than who caused
//! it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::domain::commit::CommitId;
use crate::domain::plan::Report;

/// How many addresses are kept, which is enough to fill Slack's dialog.
const ADDRESSES_KEPT: usize = 10;

/// What a held plan destroys or replaces, and who can confirm that.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Destruction {
    /// The first few of the addresses that it destroys or replaces.
    pub addresses: Vec<String>,
    /// `None` if they have not been worked out.
    pub causers: Option<Causers>,
    /// Who has given the first of two confirmations.
    pub confirmed_by: Option<String>,
}

/// Those who asked for it, pushed it, or wrote it with nobody's approval.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Causers {
    /// Their logins, in lower case.
    pub logins: BTreeSet<String>,
    /// The forge does not say who made one of the pushes.
    pub has_unknown: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confirmation {
    Enough,
    /// They may or may not have caused it. Of two people, one did not do so alone.
    FirstOfTwo,
    Refused,
}

/// A move of a branch, as the forge recorded it. Git's own author is whatever the pusher wrote
/// there.
pub struct Push {
    pub before: CommitId,
    pub after: CommitId,
    pub by: String,
}

impl Push {
    /// Makes a push. `None` unless `before` and `after` are both the ids of commits.
    pub fn new(before: &str, after: &str, by: &str) -> Option<Self> {
        Some(Self {
            before: before.to_owned().try_into().ok()?,
            after: after.to_owned().try_into().ok()?,
            by: by.to_owned(),
        })
    }
}

impl Destruction {
    pub fn of(report: &Report, causers: Option<Causers>) -> Self {
        Self::of_addresses(report.destroyed(), causers)
    }

    pub fn of_addresses(addresses: impl Iterator<Item = String>, causers: Option<Causers>) -> Self {
        Self {
            addresses: addresses.take(ADDRESSES_KEPT).collect(),
            causers,
            confirmed_by: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Causers {
    pub fn add(&mut self, login: &str) {
        self.logins.insert(login.to_lowercase());
    }

    /// Adds whoever moved the branch from `since` to `commit`. `pushes` has the newest first.
    pub fn add_pushers(&mut self, pushes: &[Push], since: &CommitId, commit: &CommitId) {
        let mut unused = Vec::from_iter(pushes);
        let mut tip = commit;
        while tip != since {
            let Some(at) = unused.iter().position(|push| push.after == *tip) else {
                self.has_unknown = true;
                return;
            };
            let push = unused.remove(at);
            self.add(&push.by);
            tip = &push.before;
        }
    }

    pub fn may_include(&self, login: &str) -> bool {
        self.has_unknown || self.logins.contains(&login.to_lowercase())
    }

    /// Decides what a confirmation by `login` counts for. `first` is whoever has confirmed the plan
    /// already.
    pub fn weigh(&self, login: &str, first: Option<&str>) -> Confirmation {
        match first {
            _ if !self.may_include(login) => Confirmation::Enough,
            Some(first) if first.eq_ignore_ascii_case(login) => Confirmation::Refused,
            Some(_) => Confirmation::Enough,
            None if self.logins.len() == 1 && !self.has_unknown => Confirmation::Refused,
            None => Confirmation::FirstOfTwo,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Confirmation::{Enough, FirstOfTwo, Refused};
    use super::*;

    fn causers(logins: &[&str], has_unknown: bool) -> Causers {
        Causers {
            logins: logins.iter().map(ToString::to_string).collect(),
            has_unknown,
        }
    }

    #[test]
    fn nobody_confirms_alone_what_they_may_have_caused() {
        assert_eq!(causers(&[], false).weigh("ann", None), Enough);
        assert_eq!(
            ["Ann", "bob"].map(|login| causers(&["ann"], false).weigh(login, None)),
            [Refused, Enough]
        );
        for unclear in [causers(&["ann", "bob"], false), causers(&[], true)] {
            let after = |first| unclear.weigh("ann", first);
            assert_eq!(
                [after(None), after(Some("Ann")), after(Some("bob"))],
                [FirstOfTwo, Refused, Enough]
            );
        }
    }

    #[test]
    fn each_push_of_a_landing_has_to_be_accounted_for() {
        let commit = CommitId::numbered;
        let push = |before, after, by: &str| Push {
            before: commit(before),
            after: commit(after),
            by: by.into(),
        };
        let pushes = [
            push(5, 1, "dan"),
            push(4, 5, "eve"),
            push(3, 4, "Ann"),
            push(2, 3, "bob"),
            push(1, 2, "cat"),
        ];
        let between = |since, last| {
            let mut found = Causers::default();
            found.add_pushers(&pushes, &commit(since), &commit(last));
            found
        };
        assert_eq!(between(2, 4), causers(&["ann", "bob"], false));
        assert_eq!(between(5, 1), causers(&["dan"], false));
        assert_eq!(
            between(0, 2),
            causers(&["ann", "bob", "cat", "dan", "eve"], true)
        );
        assert_eq!(between(5, 6), causers(&[], true));
    }
}
