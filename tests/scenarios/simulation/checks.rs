//! The promises, in terms of what has really happened.

use testkit::world::World;

use super::engines::Apply;
use super::outside::{Landing, Outside, PROJECTS};
use crate::support::APPLY;

/// `running` has every apply that is running, this one too.
pub fn may_start(outside: &Outside, apply: &Apply, running: &[Apply]) {
    let change = apply.change;
    let project = &outside.projects[change.project()];
    let (name, upstream) = PROJECTS[change.project()];
    let running: Vec<&str> = running
        .iter()
        .map(|other| PROJECTS[other.change.project()].0)
        .collect();

    assert!(
        change.from == change.to || outside.permitted.contains(&change),
        "only what was reviewed is applied: {apply:?}"
    );
    assert!(
        apply.steps.is_superset(&project.last_applied),
        "no apply runs backwards: {apply:?}"
    );
    assert_eq!(
        running.iter().filter(|other| **other == name).count(),
        1,
        "a project has one apply at a time: {apply:?}"
    );
    assert!(
        !running.iter().any(|other| upstream.contains(other)),
        "a project waits for those that it depends on: {apply:?}"
    );
    assert!(
        !project.is_in_doubt,
        "an unknown outcome is never retried: {apply:?}"
    );
    assert!(!project.is_locked, "a lock stops applies: {apply:?}");
}

pub async fn no_false_green(world: &World, outside: &Outside) {
    for (at, landing) in outside.landings.iter().enumerate() {
        let is_reached = |project: usize| outside.projects[project].landings_reached > at;
        if !landing.projects().all(is_reached) {
            let state = apply_state(world, landing).await;
            assert_ne!(
                state.as_deref(),
                Some("success"),
                "a false green on {:?}",
                landing.edits
            );
        }
    }
}

/// Once the server has caught up and no engine runs, each merge is applied, or else a person has a
/// reason to look.
pub async fn no_merge_is_forgotten(world: &World, outside: &Outside) {
    let mut states = Vec::new();
    for landing in &outside.landings {
        let state = apply_state(world, landing).await;
        states.push(state.unwrap_or_else(|| panic!("no status on {:?}", landing.edits)));
    }
    let is_locked = outside.projects.iter().any(|project| project.is_locked);
    let has_failure = states.iter().any(|state| state == "failure");
    assert!(
        is_locked || has_failure || states.iter().all(|state| state == "success"),
        "a merge waits for nothing: {states:?}"
    );
}

/// Once every lock has been freed, and every incident seen to.
pub async fn all_is_applied(world: &World, outside: &Outside) {
    for landing in &outside.landings {
        let state = apply_state(world, landing).await;
        assert_eq!(
            state.as_deref(),
            Some("success"),
            "{:?} is stuck",
            landing.edits
        );
    }
    for (at, project) in outside.projects.iter().enumerate() {
        let code = outside.code(at, outside.landings.len());
        assert!(
            project.is_set_by_hand || project.value == code,
            "{} has {}, and its code {code}",
            PROJECTS[at].0,
            project.value
        );
    }
}

async fn apply_state(world: &World, landing: &Landing) -> Option<String> {
    let mut statuses = world.forge.statuses(&landing.commit, APPLY).await;
    statuses.pop().map(|status| status.state)
}
