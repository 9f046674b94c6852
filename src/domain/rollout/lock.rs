//! Locks: claims on projects by people and open pulls. They stop other applies, and never a plan.

use std::collections::BTreeSet;

use super::Trigger;
use super::holder::{Holder, LockKind};
use super::target::Target;
use crate::domain::actor::Actor;
use crate::domain::{LockId, ProjectId, PullId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lock {
    pub id: LockId,
    /// `None` for a freeze, which covers every project, even a new one.
    pub project: Option<ProjectId>,
    /// `None` for a person's lock.
    pub pull: Option<PullId>,
    /// False while the pull is still waiting for it.
    pub is_held: bool,
    pub holder: Holder,
}

impl Lock {
    pub fn is_freeze(&self) -> bool {
        self.project.is_none()
    }

    /// Returns whether other pulls are told of it. An automatic one is soon gone, or soon of
    /// another kind.
    pub fn is_shown(&self) -> bool {
        self.is_held && self.holder.kind != LockKind::Automatic
    }

    pub fn covers(&self, project: &ProjectId) -> bool {
        self.project.as_ref().is_none_or(|own| own == project)
    }

    pub fn is_of(&self, pull: &PullId) -> bool {
        self.pull.as_ref() == Some(pull)
    }

    /// Returns whether it is in the way of a lock that a pull wants. A person's is not, if they are
    /// the one who wants it.
    pub fn rivals(&self, wanted: &Lock) -> bool {
        let is_same_holder = if self.pull.is_some() {
            self.pull == wanted.pull
        } else {
            self.holder.is_person(&wanted.holder.login)
        };
        self.is_held
            && !is_same_holder
            && wanted
                .project
                .as_ref()
                .is_some_and(|project| self.covers(project))
    }

    /// Returns whether a target may start in spite of this lock. A pull's lock lets that pull's
    /// applies through, and a person's those that they ask for themselves.
    fn lets_through(&self, target: &Target) -> bool {
        match &self.pull {
            Some(pull) => target.cause == Trigger::Pull && target.pull.as_ref() == Some(pull),
            None => target
                .direct_asker()
                .is_some_and(|asker| self.holder.is_person(&asker.login)),
        }
    }

    /// Returns whether `actor` can free it without `--force`.
    pub fn belongs_to(&self, actor: &Actor, pull_author: Option<&str>) -> bool {
        actor.is(&self.holder.login) || pull_author.is_some_and(|author| actor.is(author))
    }
}

/// Returns the lock that keeps a target from starting. A pull's target also waits for every lock
/// that the pull wants.
pub fn in_the_way<'a>(target: &Target, locks: &'a [Lock]) -> Option<&'a Lock> {
    if target.only_plans() || (target.only_unlocks() && target.applied_pull().is_none()) {
        return None;
    }
    let stopping = locks
        .iter()
        .filter(|lock| lock.is_held && lock.covers(&target.project_id));
    // A freeze comes first, so that what waits behind it is in its backlog.
    let direct = stopping
        .filter(|lock| !lock.lets_through(target))
        .min_by_key(|lock| !lock.is_freeze());
    direct.or_else(|| rivals_of(target.applied_pull()?, locks).into_iter().next())
}

/// Returns the locks for which `pull` is waiting.
pub fn rivals_of<'a>(pull: &PullId, locks: &'a [Lock]) -> Vec<&'a Lock> {
    locks
        .iter()
        .filter(|held| wanted_by(pull, locks).any(|wanted| held.rivals(wanted)))
        .collect()
}

/// Returns the locks that `pull` is not waiting for yet, and would be if it applied the projects of
/// these names.
pub fn ahead_of<'a>(
    pull: &PullId,
    projects: &BTreeSet<&str>,
    locks: &'a [Lock],
) -> impl Iterator<Item = &'a Lock> {
    let awaited: BTreeSet<&LockId> = rivals_of(pull, locks)
        .into_iter()
        .map(|lock| &lock.id)
        .collect();
    let covers = |lock: &Lock| {
        lock.holder
            .project
            .as_deref()
            .map_or(!projects.is_empty(), |it| projects.contains(it))
    };
    locks.iter().filter(move |lock| {
        lock.is_shown() && !lock.is_of(pull) && !awaited.contains(&lock.id) && covers(lock)
    })
}

pub fn wanted_by<'a>(pull: &PullId, locks: &'a [Lock]) -> impl Iterator<Item = &'a Lock> {
    locks
        .iter()
        .filter(move |lock| lock.is_of(pull) && !lock.is_held)
}

/// Gives each waiting pull all that it wants or nothing, in the order of `locks`, and returns those
/// that got it.
///
/// A project that is `busy` with a merge goes to nobody. That may be the merge of the pull which
/// held the lock.
pub fn grant(locks: &mut [Lock], busy: impl Fn(&ProjectId) -> bool) -> Vec<PullId> {
    let mut granted = Vec::new();
    for at in 0..locks.len() {
        let Some(pull) = locks[at].pull.clone().filter(|_| !locks[at].is_held) else {
            continue;
        };
        let is_busy =
            wanted_by(&pull, locks).any(|wanted| wanted.project.as_ref().is_some_and(&busy));
        if !is_busy && rivals_of(&pull, locks).is_empty() {
            locks
                .iter_mut()
                .filter(|lock| lock.is_of(&pull))
                .for_each(|lock| lock.is_held = true);
            granted.push(pull);
        }
    }
    granted
}

#[cfg(test)]
impl Lock {
    /// Makes a lock for tests. `owner` is a login, or `#` and a pull's number. An empty project
    /// makes a freeze.
    pub fn sample(project: &str, owner: &str, is_held: bool) -> Self {
        let project = Some(project.to_owned()).filter(|name| !name.is_empty());
        let pull = owner.strip_prefix('#');
        Self {
            id: format!("{project:?}{owner}").into(),
            project: project.clone().map(Into::into),
            pull: pull.map(|number| number.to_owned().into()),
            is_held,
            holder: Holder {
                kind: LockKind::Asked,
                project,
                pull: pull.and_then(|number| number.parse().ok()),
                login: owner.to_owned(),
                reason: None,
                expires_at: None,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn granted(rows: &[(&str, &str, bool)], busy: &str) -> Vec<String> {
        let mut locks: Vec<Lock> = rows
            .iter()
            .map(|&(project, owner, held)| Lock::sample(project, owner, held))
            .collect();
        grant(&mut locks, |project| project.0 == busy)
            .into_iter()
            .map(|pull| pull.0)
            .collect()
    }

    #[test]
    fn the_first_waiter_gets_a_project_and_the_second_does_not() {
        assert_eq!(
            granted(
                &[
                    ("net", "#2", false),
                    ("net", "#1", false),
                    ("app", "#3", false)
                ],
                ""
            ),
            ["2", "3"]
        );
    }

    #[test]
    fn a_pull_gets_all_or_nothing_and_keeps_nobody_waiting_meanwhile() {
        let rows = [
            ("db", "#1", true),
            ("app", "#2", false),
            ("db", "#2", false),
            ("app", "#1", false),
        ];
        assert_eq!(granted(&rows, ""), ["1"]);
    }

    #[test]
    fn a_person_or_a_merge_goes_before_a_waiting_pull() {
        assert_eq!(
            granted(&[("", "ann", true), ("net", "#2", false)], ""),
            [""; 0]
        );
        assert_eq!(
            granted(&[("net", "#2", false), ("app", "#2", false)], "net"),
            [""; 0]
        );
    }
}
