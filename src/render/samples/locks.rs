//! Samples of locks.

use crate::domain::rollout::holder::{Holder, LockKind};
use crate::render::view;

pub fn holders() -> Vec<Holder> {
    let holder = |kind, project: &str, pull| Holder {
        kind,
        project: Some(project.to_owned()).filter(|name| !name.is_empty()),
        pull,
        login: "reviewer".into(),
        reason: None,
        expires_at: None,
    };
    vec![
        Holder {
            reason: Some("Moving the state".into()),
            expires_at: Some(1_800_000_000_000),
            ..holder(LockKind::Asked, "a", None)
        },
        holder(LockKind::Asked, "", None),
        holder(LockKind::Applied, "c", Some(7)),
        holder(LockKind::Backlog, "d", None),
    ]
}

pub fn scheduled() -> Holder {
    Holder {
        kind: LockKind::Scheduled,
        project: None,
        pull: None,
        login: String::new(),
        reason: Some("The weekend".into()),
        expires_at: Some(1_800_000_000_000),
    }
}

pub fn locks() -> Vec<view::Lock> {
    view::Lock::grouped(&holders())
}
