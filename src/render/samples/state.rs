//! Samples of deleted projects, repairs of a state, and history.

use super::{commit, pull, report, rollouts};
use crate::domain::actor::{Actor, CommandSource};
use crate::domain::command::button::Action as Button;
use crate::domain::command::refusal::Refusal;
use crate::domain::command::{ParseError, Verb};
use crate::domain::plan::operation::Operation;
use crate::domain::plan::repair::Repair;
use crate::domain::plan::{Action, Class};
use crate::domain::project::ProjectKey;
use crate::domain::pull::run::Orphans;
use crate::domain::rollout::Trigger;
use crate::domain::rollout::applied::{
    Applied, AppliedChange, AppliedDetails, AppliedOutcome, AppliedPull,
};
use crate::domain::rollout::gate::{Hold, HoldReason};
use crate::domain::rollout::target::{
    ApplyRequest, Failure, FailureKind, Intent, Stop, Target, TargetState,
};
use crate::render::{Template, view};

const LOCKED: &str = "Error: Error acquiring the state lock\nLock Info:\n  ID: 0a1b\n  Who: kim@laptop\n  Created: 2026-03-01 10:15:07 +0000 UTC";

pub fn each<E>(visit: &mut impl FnMut(&'static str, Template) -> Result<(), E>) -> Result<(), E> {
    let removals = removals();
    let repairs = repairs();
    for removal in &removals {
        visit("slack", Template::Removal(removal))?;
    }
    for repair in &repairs {
        visit("slack", Template::Request(repair))?;
    }
    for rollout in removals.iter().chain(&repairs) {
        visit("slack", Template::Result(rollout))?;
        visit("forge", Template::Result(rollout))?;
    }
    let locked = Target {
        state: failed(FailureKind::Plan, LOCKED),
        ..Target::sample(1, "db", &[])
    };
    let question = view::Question::of_state_locks(&[locked]);
    for page in Template::of_button(Button::FreeStateLock, &question) {
        visit("slack", page)?;
    }

    let outputs = [
        ("id".into(), Some("\"vpc-1\"".into())),
        ("password".into(), None),
    ];
    for state in [
        view::State::of_addresses("db".into(), vec!["example.a".into(), "example.b".into()]),
        view::State::of_addresses("db".into(), Vec::new()),
        view::State::of_outputs("db".into(), outputs.into()),
    ] {
        visit("slack", Template::State(&state))?;
    }
    let failure = AppliedOutcome::Failed {
        changed: Vec::new(),
    };
    let applies = [
        applied(Trigger::Landing, AppliedOutcome::Applied),
        applied(Trigger::Branch, failure),
    ];
    for applies in [&applies[..], &[]] {
        let history = view::History {
            repo: "acme/infra".into(),
            address: applies.is_empty().then(|| "example.a".into()),
            applies: applies
                .iter()
                .map(|it| view::HistoryEntry::of(it, None))
                .collect(),
            has_more: !applies.is_empty(),
        };
        visit("slack", Template::History(&history))?;
    }
    Ok(())
}

pub fn orphans() -> Vec<Orphans> {
    let named = |project: &str| Orphans {
        project: project.into(),
        ..Orphans::default()
    };
    vec![
        Orphans {
            addresses: vec!["example.a".into(), "example.b".into()],
            ..named("old")
        },
        Orphans {
            taken_over_by: Some("app".into()),
            ..named("renamed")
        },
        Orphans {
            error: Some("Error: Instance cannot be destroyed".into()),
            ..named("guarded")
        },
        named("empty"),
    ]
}

pub fn refusals() -> Vec<Refusal> {
    let verb = Verb::StateRm;
    let word = || "vpc".to_owned();
    let project = || "db".to_owned();
    let mut mistakes = vec![
        ParseError::BadAddress { word: word() },
        ParseError::BadId { word: "-x".into() },
        ParseError::BadMergeMethod { word: word() },
        ParseError::UnknownStateCommand,
    ];
    mistakes.extend(
        [Verb::Import, Verb::StateRm, Verb::StateMv]
            .map(|verb| ParseError::MissingOperand { verb }),
    );
    let others = [
        Refusal::CommandNotAllowed {
            verb,
            allowed: Vec::new(),
        },
        Refusal::CommandNotAllowed {
            verb,
            allowed: vec!["acme/platform".into()],
        },
        Refusal::ChooseOne {
            verb,
            choices: vec!["app".into(), project()],
        },
        Refusal::ApplyAllDisabled,
        Refusal::AutoMergeNeedsPull,
        Refusal::OnlyInSlack { verb: Verb::Output },
        Refusal::UnreadableState {
            project: project(),
            error: "Error: denied".into(),
        },
        Refusal::NotInState {
            project: project(),
            given: "example.a".into(),
        },
        Refusal::EngineMayBeRunning {
            projects: vec![project()],
        },
        Refusal::NoOrphans,
        Refusal::TokenNotAllowed {
            verb: crate::domain::command::Verb::Apply,
        },
    ];
    mistakes
        .into_iter()
        .map(|mistake| Refusal::Mistake { mistake })
        .chain(others)
        .collect()
}

fn failed(kind: FailureKind, error: &str) -> TargetState {
    TargetState::Failed(Failure::new(kind, error.into()))
}

fn asked(operation: Operation) -> Option<ApplyRequest> {
    let by = Actor {
        login: "reviewer".into(),
        way: CommandSource::Slash,
    };
    Some(ApplyRequest::new(Intent::Confirm, &by, operation))
}

fn removals() -> Vec<view::Rollout> {
    let totals = report(Class::Changes, &[Action::Destroy]).totals();
    let undecided = vec![
        TargetState::Held(Hold::new(HoldReason::Orphaned, totals, Vec::new())),
        failed(FailureKind::StillRead, "app"),
        failed(FailureKind::MayBeImported, "app"),
    ];
    let stops = [
        Stop::Kept {
            login: "reviewer".into(),
        },
        Stop::TakenOver {
            project: "app".into(),
        },
    ];
    vec![
        rollouts::view(Trigger::Removal, None, undecided),
        rollouts::view(
            Trigger::Removal,
            None,
            stops.map(|stop| TargetState::Dropped { stop }).into(),
        ),
        rollouts::view(
            Trigger::Removal,
            asked(Operation::Destroy),
            vec![TargetState::Applied { totals }],
        ),
    ]
}

fn repairs() -> Vec<view::Rollout> {
    let totals = report(Class::StateOnly, &[Action::Forget]).totals();
    let held = |reason| TargetState::Held(Hold::new(reason, totals, Vec::new()));
    let remove = || Repair::Remove {
        addresses: Vec::new(),
    };
    let unlock = || Repair::Unlock { id: None };
    let cases = [
        (remove(), held(HoldReason::Requested)),
        (remove(), held(HoldReason::StateChanged)),
        (remove(), TargetState::Applied { totals }),
        (remove(), failed(FailureKind::Apply, LOCKED)),
        (
            unlock(),
            TargetState::Applied {
                totals: Default::default(),
            },
        ),
        (unlock(), failed(FailureKind::StateInUse, "")),
    ];
    let view = |(repair, state)| {
        rollouts::view(
            Trigger::Branch,
            asked(Operation::Repair(repair)),
            vec![state],
        )
    };
    cases.map(view).into()
}

pub fn applied(cause: Trigger, outcome: AppliedOutcome) -> Applied {
    let pull = AppliedPull {
        number: pull().number,
        title: pull().title,
        url: pull().url,
        author: "author".into(),
        merged_by: Some("author".into()),
        approvers: Some(vec!["reviewer".into()]),
    };
    Applied {
        id: String::new().into(),
        repo: super::repo().name,
        key: ProjectKey::in_default_workspace("db"),
        started_at: 1_800_000_000_000,
        finished_at: None,
        details: AppliedDetails {
            project: "db".into(),
            rollout: String::new().into(),
            cause,
            operation: "apply".into(),
            commit: commit(),
            pull: (cause == Trigger::Landing).then_some(pull),
            asker: None,
            confirmer: (cause == Trigger::Branch).then(|| "reviewer".into()),
            verdict: None,
            changes: vec![AppliedChange {
                address: "example.a".into(),
                action: Action::Change,
                moved_from: None,
            }],
        },
        outcome: Some(outcome),
    }
}
