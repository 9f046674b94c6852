//! Samples of rollouts in every state.

use std::collections::BTreeMap;

use super::locks::holders;
use super::{commit, merged_pull, pull, pull_view, report};
use crate::config::SlackDetail;
use crate::domain::actor::{Actor, CommandSource};
use crate::domain::plan::{Action, Class, Difference};
use crate::domain::rollout::destruction::{Causers, Destruction};
use crate::domain::rollout::gate::{Hold, HoldReason};
use crate::domain::rollout::target::PastTrouble;
use crate::domain::rollout::target::{
    ApplyRequest, Failure, FailureKind, Intent, Stop, Target, TargetState,
};
use crate::domain::rollout::{Rollout, Trigger};
use crate::render::view;

const ERROR: &str = "Error: Error acquiring the state lock\n\nLock Info:\n  ID: 9db590f1";

pub fn differences() -> Vec<Difference> {
    let address = || "example.add".to_owned();
    vec![
        Difference::NotReviewed {
            address: address(),
            action: "create".into(),
        },
        Difference::Action {
            address: address(),
            reviewed: "update".into(),
            action: "delete, then create".into(),
        },
        Difference::After {
            address: address(),
            attributes: vec!["name".into(), "size".into()],
        },
        Difference::Before {
            address: address(),
            attributes: vec!["tags.Team".into()],
        },
        Difference::Before {
            address: address(),
            attributes: Vec::new(),
        },
        Difference::Object {
            address: address(),
            attributes: vec!["id".into()],
        },
        Difference::Safeguards {
            address: address(),
            attributes: vec!["force_destroy".into()],
        },
        Difference::Origin { address: address() },
        Difference::Provisioners { address: address() },
        Difference::Provider {
            address: address(),
            attributes: vec!["region".into()],
        },
        Difference::Backend,
        Difference::Opaque,
        Difference::Unreadable,
    ]
}

pub fn all() -> Vec<view::Rollout> {
    let totals = report(Class::Changes, &[Action::Add, Action::Destroy]).totals();
    let hold = |reason, differences| Hold::new(reason, totals, differences);
    let held = |reason, differences| TargetState::Held(hold(reason, differences));
    let caused_by = |reason, logins: &[&str], confirmed_by: Option<&str>| {
        let causers = Causers {
            logins: logins.iter().map(ToString::to_string).collect(),
            has_unknown: logins.is_empty(),
        };
        let destruction = Destruction {
            causers: Some(causers),
            confirmed_by: confirmed_by.map(str::to_owned),
            ..Destruction::default()
        };
        TargetState::Held(Hold {
            destruction,
            ..hold(reason, vec![])
        })
    };
    let next_layer = TargetState::Held(Hold {
        is_expected: true,
        ..hold(HoldReason::NotReviewed, vec![])
    });
    let unpromoted = TargetState::Unpromoted {
        stage: "prod".into(),
        destroyed: vec!["example.destroy".into()],
        totals,
    };
    let half_done = Failure {
        completed: vec!["example.add".into()],
        unreplaced: vec!["example.replace".into()],
        unsaved_state: Some("/data/applies/1/errored.tfstate".into()),
        ..Failure::new(FailureKind::Apply, "Error: quota exceeded".into())
    };
    let locked = TargetState::Failed(Failure::new(FailureKind::Plan, ERROR.into()));
    let failures = vec![
        TargetState::Applied { totals },
        locked.clone(),
        locked,
        TargetState::Failed(half_done),
        TargetState::Failed(Failure::new(FailureKind::Refused, String::new())),
        TargetState::Unknown {
            is_on_runner: false,
            folder: "/data/applies/2".into(),
            server: None,
        },
        TargetState::Waiting {
            blocker: "b".into(),
        },
    ];
    let holds = vec![
        held(HoldReason::Differs, differences()),
        held(HoldReason::BackendChanged, vec![]),
        held(HoldReason::Destroys, vec![]),
        held(HoldReason::ApplyOnMergeOff, vec![]),
    ];
    let resolved = vec![
        TargetState::Applied { totals },
        TargetState::Unchanged,
        TargetState::Removed,
        TargetState::Superseded {
            by: commit(),
            orphaned: false,
        },
        TargetState::Superseded {
            by: commit(),
            orphaned: true,
        },
    ];
    let cancelled = Stop::Cancelled {
        login: "reviewer".into(),
    };
    let stopped = |stage| {
        TargetState::Failed(Failure {
            stop: Some(cancelled.clone()),
            ..Failure::new(stage, String::new())
        })
    };
    let by_hand = TargetState::Resolved {
        login: "reviewer".into(),
        reason: "Imported it".into(),
    };
    let void = TargetState::Held(Hold {
        is_void: true,
        ..hold(HoldReason::Differs, vec![])
    });
    let orphaned = TargetState::Failed(Failure::new(FailureKind::Orphaned, String::new()));
    let lost_rights = Stop::Rights {
        login: "author".into(),
    };
    let stops = [
        Stop::Replaced,
        Stop::Overtaken,
        Stop::PullChanged,
        Stop::Unlocked,
        Stop::Upstream,
        Stop::NotReady,
        Stop::Restored,
        lost_rights,
    ];
    vec![
        landing(true, None, resolved),
        landing(true, None, failures),
        landing(true, None, holds),
        landing(false, None, vec![held(HoldReason::NotReviewed, vec![])]),
        landing(true, None, vec![TargetState::Running, TargetState::Queued]),
        landing(
            true,
            None,
            vec![
                TargetState::Waiting {
                    blocker: "network".into(),
                },
                TargetState::Deferred,
            ],
        ),
        landing(true, Some("planwire.yaml:3: unknown key"), vec![]),
        landing(
            true,
            None,
            holders().into_iter().map(TargetState::Locked).collect(),
        ),
        landing(
            true,
            None,
            vec![
                by_hand,
                void.clone(),
                stopped(FailureKind::Plan),
                stopped(FailureKind::Apply),
            ],
        ),
        landing(
            true,
            None,
            vec![
                next_layer,
                TargetState::Waiting {
                    blocker: "a".into(),
                },
            ],
        ),
        landing(
            true,
            None,
            vec![TargetState::Applied { totals }, unpromoted],
        ),
        landing(
            true,
            None,
            vec![TargetState::Failed(Failure::new(
                FailureKind::Mocked,
                String::new(),
            ))],
        ),
        landing(
            true,
            None,
            vec![TargetState::Unknown {
                is_on_runner: false,
                folder: "/data/applies/3".into(),
                server: Some("b".into()),
            }],
        ),
        landing(
            true,
            None,
            [Some("jobs".to_owned()), None]
                .map(|server| TargetState::Unknown {
                    is_on_runner: true,
                    folder: "task".into(),
                    server,
                })
                .into(),
        ),
        landing(true, None, vec![held(HoldReason::PlanRole, vec![])]),
        landing(
            true,
            None,
            vec![
                held(HoldReason::Policy, vec![]),
                TargetState::Failed(Failure::new(FailureKind::Unchecked, String::new())),
            ],
        ),
        landing(true, None, vec![void]),
        landing(true, None, vec![TargetState::Removed]),
        landing(
            true,
            None,
            [HoldReason::UpstreamDiffered, HoldReason::NoAllowedApprover]
                .map(|reason| {
                    TargetState::Held(Hold {
                        is_expected: true,
                        ..hold(reason, vec![])
                    })
                })
                .into(),
        ),
        landing(false, None, vec![caused_by(HoldReason::InDoubt, &[], None)]),
        landing(
            true,
            None,
            vec![caused_by(
                HoldReason::SecondPerson,
                &["author", "pusher"],
                None,
            )],
        ),
        landing(
            true,
            None,
            vec![caused_by(HoldReason::NotReviewed, &[], Some("reviewer"))],
        ),
        view(
            Trigger::Abandoned,
            None,
            vec![held(HoldReason::Provisional, vec![]), orphaned],
        ),
        view(
            Trigger::Branch,
            asked(Intent::Plan, "-replace=example.add"),
            vec![caused_by(HoldReason::Requested, &["reviewer"], None)],
        ),
        view(
            Trigger::Branch,
            asked(Intent::Plan, ""),
            vec![TargetState::Unchanged],
        ),
        view(
            Trigger::Branch,
            asked(Intent::Apply, "-refresh-only"),
            vec![TargetState::Applied { totals }],
        ),
        view(
            Trigger::Pull,
            asked(Intent::Apply, ""),
            stops.map(|stop| TargetState::Dropped { stop }).into(),
        ),
    ]
}

pub fn page(logs: &view::Logs, options: view::PageOptions) -> view::RunPage {
    let report = report(Class::Changes, &[Action::Add]);
    let totals = report.totals();
    let differences = differences()[..1].to_vec();
    let hold = Hold::new(HoldReason::Differs, totals, differences);
    let failure = Failure::new(FailureKind::Apply, ERROR.into());
    let states = vec![
        TargetState::Running,
        TargetState::Held(hold),
        TargetState::Failed(failure),
        TargetState::Unchanged,
    ];
    let targets = targets_of(Trigger::Landing, None, states.clone());
    let trouble = |state: &TargetState| PastTrouble {
        target: targets[0].id.clone(),
        state: state.clone(),
        order: asked(Intent::Apply, ""),
        at: 0,
    };
    let record = view::ApplyRecord {
        plans: BTreeMap::from([(targets[0].id.clone(), report)]),
        troubles: states[1..3].iter().map(trouble).collect(),
        times: BTreeMap::from([(targets[0].id.clone(), 0)]),
        created_at: 0,
    };
    view::RunPage::of_apply(
        landing(true, None, states),
        &targets,
        &record,
        logs,
        options,
    )
}

fn asked(intent: Intent, args: &str) -> Option<ApplyRequest> {
    let args: Vec<String> = args.split_whitespace().map(str::to_owned).collect();
    Some(ApplyRequest::new(
        intent,
        &Actor {
            login: "reviewer".into(),
            way: CommandSource::Slash,
        },
        args.into(),
    ))
}

fn landing(has_pull: bool, problem: Option<&str>, states: Vec<TargetState>) -> view::Rollout {
    let rollout = Rollout {
        problem: problem.map(str::to_owned),
        ..bare(Trigger::Landing)
    };
    view_of(
        rollout,
        has_pull.then(|| pull_view(&merged_pull())),
        None,
        states,
    )
}

pub fn view(
    cause: Trigger,
    order: Option<ApplyRequest>,
    states: Vec<TargetState>,
) -> view::Rollout {
    view_of(
        bare(cause),
        (cause != Trigger::Branch).then(|| pull_view(&pull())),
        order,
        states,
    )
}

pub fn bare(cause: Trigger) -> Rollout {
    Rollout {
        commit_author: "pusher".into(),
        ..Rollout::new(String::new().into(), cause, commit(), None, 0)
    }
}

fn targets_of(
    cause: Trigger,
    order: Option<ApplyRequest>,
    states: Vec<TargetState>,
) -> Vec<Target> {
    let target = |(name, state): (char, TargetState)| Target {
        cause,
        order: order.clone(),
        id: name.to_string().into(),
        fresh_plan: Some(name.to_string().into()),
        earlier_trouble: Some(TargetState::Failed(Failure::new(
            FailureKind::Apply,
            ERROR.into(),
        )))
        .filter(|_| matches!(state, TargetState::Superseded { .. })),
        state: state.clone(),
        ..Target::sample(
            1,
            &name.to_string(),
            if state
                == (TargetState::Waiting {
                    blocker: "a".into(),
                })
            {
                &["a"]
            } else {
                &[]
            },
        )
    };
    ('a'..='z').zip(states).map(target).collect()
}

fn view_of(
    mut rollout: Rollout,
    pull: Option<view::Pull>,
    order: Option<ApplyRequest>,
    states: Vec<TargetState>,
) -> view::Rollout {
    let targets = targets_of(rollout.cause, order.clone(), states);
    rollout.resolved = rollout.problem.is_none() && targets.iter().all(Target::is_over);
    let origin = view::Origin {
        repo: "acme/infra".into(),
        branch: "main".into(),
        commit_url: "https://forge.example/acme/infra/commit/1a2b3c4".into(),
        pull,
        asked_by: order.map(|order| view::Person::named(&order.by.login)),
        allows_remaining: true,
        confirmers: Vec::from_iter(
            targets
                .iter()
                .any(Target::can_be_confirmed)
                .then(|| view::Person::named("reviewer")),
        ),
        may_confirm: if rollout.cause == Trigger::Branch {
            vec!["acme/platform".into()]
        } else {
            Vec::new()
        },
        run_url: (rollout.cause == Trigger::Abandoned).then(|| super::RUN_URL.into()),
        acknowledged_by: (rollout.cause == Trigger::Abandoned).then(|| "reviewer".into()),
        alerts_mention: Some("<!subteam^S0123456789>".into()),
    };
    let shown = targets
        .iter()
        .take(1)
        .filter(|target| target.is_refresh() || matches!(target.state, TargetState::Held(_)));
    let second = |target: &Target| {
        if target.is_refresh() {
            Action::Output
        } else {
            Action::Add
        }
    };
    let plans: BTreeMap<_, _> = shown
        .map(|target| {
            (
                target.id.clone(),
                report(Class::Changes, &[Action::Destroy, second(target)]),
            )
        })
        .collect();
    let related = |target: &Target| {
        let related = view::Related {
            is_own: false,
            commit: "5e6f7a8".into(),
            pull: Some(13),
            author: "mender".into(),
            can_be_confirmed: true,
        };
        let is_elsewhere = |name: &String| name == "network";
        match &target.state {
            TargetState::Waiting { blocker } => is_elsewhere(blocker),
            TargetState::Superseded { .. } => true,
            _ => target.has_void_plan() && targets.len() == 1,
        }
        .then(|| (target.id.clone(), related))
    };
    let related = targets.iter().filter_map(related).collect();
    view::Rollout::of(
        origin,
        &rollout,
        &targets,
        &plans,
        &related,
        SlackDetail::Summary,
    )
}
