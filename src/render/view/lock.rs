//! The view of locks.

use serde::Serialize;

use super::{Names, Person, time};
use crate::domain::rollout::holder::{Holder, LockKind};

/// The locks that one holder has for one reason.
#[derive(Clone, Serialize)]
pub struct Lock {
    pub holder: Person,
    kind: LockKind,
    is_freeze: bool,
    projects: Names,
    pull: Option<u64>,
    reason: Option<String>,
    until: Option<String>,
}

impl Lock {
    /// Returns one view for each group of locks that differ only in their project.
    pub fn grouped<'a>(holders: impl IntoIterator<Item = &'a Holder>) -> Vec<Self> {
        let mut groups: Vec<(Holder, Vec<String>)> = Vec::new();
        for holder in holders {
            // The name is blanked and not removed, so that a freeze, which has no project, is not
            // grouped with the locks on projects.
            let like = Holder {
                project: holder.project.as_ref().map(|_| String::new()),
                ..holder.clone()
            };
            match groups.iter_mut().find(|(other, _)| *other == like) {
                Some((_, projects)) => projects.extend(
                    holder
                        .project
                        .clone()
                        .filter(|name| !projects.contains(name)),
                ),
                None => groups.push((like, holder.project.iter().cloned().collect())),
            }
        }
        let view = |(holder, projects): (Holder, Vec<String>)| Self {
            holder: Person::named(&holder.login),
            kind: holder.kind,
            is_freeze: holder.project.is_none(),
            projects: projects.into_iter().collect(),
            pull: holder.pull,
            reason: holder.reason,
            until: holder.expires_at.map(time),
        };
        groups.into_iter().map(view).collect()
    }
}
