//! The promises, in terms of what really happened.

use super::outside::{Engine, Outside, PROJECTS};
use super::server::Server;
use crate::domain::commit_status::StatusState;

pub fn before_starting(outside: &Outside, &Engine { commit, change, .. }: &Engine) {
    let project = change.project;
    let was_reviewed = outside.branch[..=commit]
        .iter()
        .any(|commit| commit.reviewed.contains(&change));
    assert!(
        change.from == change.to || was_reviewed || outside.confirmed.contains(&change),
        "only what was reviewed is applied: {change:?}"
    );
    assert!(
        outside
            .engines
            .iter()
            .all(|engine| engine.change.project != project),
        "one apply at a time"
    );
    assert!(
        commit >= outside.started[project],
        "no apply runs backwards"
    );
    assert!(
        !outside.in_doubt.contains(&project),
        "an unknown outcome is never retried on its own"
    );
    assert!(!outside.locked.contains(&project), "a lock stops applies");
    let is_upstream = |engine: &Engine| {
        PROJECTS[project]
            .1
            .contains(&PROJECTS[engine.change.project].0)
    };
    assert!(
        !outside.engines.iter().any(is_upstream),
        "a project waits for those that it depends on"
    );
}

pub fn always(outside: &Outside, server: &Server) {
    for commit in (1..=server.cursor)
        .filter(|commit| server.apply_status(*commit) == Some(StatusState::Success))
    {
        assert!(
            outside
                .touched_by(commit)
                .all(|project| outside.reached[project] >= commit),
            "no false green"
        );
    }
    for (number, proposal) in outside
        .pulls
        .iter()
        .enumerate()
        .filter(|(_, proposal)| proposal.pull.is_open())
    {
        let is_green =
            server.plan_status(number, &proposal.pull.head) == Some(StatusState::Success);
        assert!(
            !is_green || proposal.on_show.is_some(),
            "no false green on a pull"
        );
    }
}

/// With nobody's help.
pub fn at_rest(outside: &Outside, server: &Server) {
    assert_eq!(
        server.cursor + 1,
        outside.branch.len(),
        "no merge is forgotten"
    );
    for (commit, project) in
        (1..outside.branch.len()).flat_map(|at| outside.touched_by(at).map(move |it| (at, it)))
    {
        let is_visible = server.targets.iter().any(|target| {
            let is_for_it = target.project.name == PROJECTS[project].0
                && target.rollout_number >= commit as i64;
            is_for_it && !target.state.is_resolved() && !target.state.is_in_progress()
        });
        assert!(
            outside.reached[project] >= commit || is_visible,
            "no merge is forgotten: {:#?}",
            unresolved(server)
        );
    }
}

/// Every lock has been freed, and every incident seen to.
pub fn once_mended(outside: &Outside, server: &Server) {
    assert!(
        server
            .targets
            .iter()
            .all(|target| target.state.is_resolved()),
        "it is stuck: {:#?}",
        unresolved(server)
    );
    for project in (0..PROJECTS.len()).filter(|project| !outside.by_hand.contains(project)) {
        assert_eq!(
            outside.infrastructure[project],
            outside.tip()[project],
            "no merge is forgotten"
        );
    }
}

fn unresolved(server: &Server) -> Vec<String> {
    let targets = server
        .targets
        .iter()
        .filter(|target| !target.state.is_resolved());
    targets
        .map(|target| format!("{} {:?}", target.id, target.state))
        .collect()
}
