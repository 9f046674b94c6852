//! Sample views in every state, to try templates on.

mod changes;
mod chat;
mod console;
pub mod locks;
mod pages;
mod rollouts;
mod state;

use super::{Template, view};
use crate::config::SlackDetail;
use crate::domain::commit::CommitId;
use crate::domain::commit_status::StatusState;
use crate::domain::plan::policy::PolicyFinding;
use crate::domain::plan::{Action, Change, Class, Report, UncheckedApply, Verdict};
use crate::domain::project::Project;
use crate::domain::pull::run::early_plan::EarlyPlan;
use crate::domain::pull::run::{
    Problem, ProjectPlan, Run, RunResults, RunScope, RunState, Skipped,
};
use crate::domain::pull::{Merge, Pull, PullState, Repo, RepoName};

const RUN_URL: &str = "https://planwire.example/runs/plan/1?expires=1&signature=0";

/// Calls `visit` with each sample message, once for each template folder that has wording for it.
pub fn each<E>(mut visit: impl FnMut(&'static str, Template) -> Result<(), E>) -> Result<(), E> {
    for (thread, is_finished) in threads() {
        visit("slack", Template::Root(&thread))?;
        visit("status", Template::Plan(&thread))?;
        visit("status", Template::HeadApply(&thread))?;
        for state in [StatusState::Success, StatusState::Pending] {
            visit(
                "status",
                Template::Policy {
                    state,
                    thread: &thread,
                },
            )?;
        }
        if is_finished {
            ["slack", "forge"]
                .into_iter()
                .try_for_each(|folder| visit(folder, Template::Plan(&thread)))?;
        }
    }
    visit(
        "slack",
        Template::Pointer(&view::CrossPost {
            pull: pull_view(&pull()),
            projects: ["db".to_owned()].into_iter().collect(),
        }),
    )?;
    let pulls = vec![pull_view(&merged_pull()), pull_view(&pull())];
    visit("slack", Template::Digest(&view::Digest::of(&repo(), pulls)))?;
    let failing = thread(pull(), Some(every_kind_of_plan()));
    visit("slack", Template::PlanFailed(&failing))?;
    visit("slack", Template::ApproveAgain(&changes::unapproved()))?;
    visit(
        "slack",
        Template::Plan(&thread(pull(), Some(half_planned()))),
    )?;
    let just_begun = thread(pull(), Some(just_begun()));
    visit("slack", Template::Plan(&just_begun))?;
    visit("slack", Template::PullStatus(&just_begun))?;
    visit(
        "slack",
        Template::Plan(&view::Thread::of(
            None,
            Some(view::Plan::of(&half_planned(), SlackDetail::Diff)),
        )),
    )?;
    for rollout in rollouts::all() {
        ["slack", "forge", "status"]
            .into_iter()
            .try_for_each(|folder| visit(folder, Template::Result(&rollout)))?;
        visit("slack", Template::Alert(&rollout))?;
        visit("slack", Template::AlertClosed(&rollout))?;
        visit(
            "slack",
            Template::Root(&view::Thread {
                landing: Some(rollout),
                ..thread(merged_pull(), None)
            }),
        )?;
    }
    for rollout in &rollouts::all()[1..3] {
        visit(
            "forge",
            Template::Unheard {
                slack_error: "is_archived",
                rollout,
            },
        )?;
    }
    for is_resolved in [false, true] {
        let view = branch("main", is_resolved);
        visit("slack", Template::Rewritten(&view))?;
        visit("slack", Template::Stalled(&view))?;
    }
    visit(
        "slack",
        Template::Project(&view::Project::of(
            "db",
            Some(&report(Class::Changes, &[Action::Add])),
            SlackDetail::Diff,
        )),
    )?;
    for (class, is_resolved) in [
        (Class::Changes, false),
        (Class::Failed, false),
        (Class::Changes, true),
    ] {
        let project = view::Project::of(
            "db",
            Some(&report(class, &[Action::Change])),
            SlackDetail::Summary,
        );
        let repo = "acme/infra".into();
        let branch = "main".into();
        visit(
            "slack",
            Template::Drift(&view::Drift {
                repo,
                branch,
                project,
                is_resolved,
                alerts_mention: None,
            }),
        )?;
    }
    chat::each(&mut visit)?;
    pages::each(&mut visit)?;
    let verdicts = [
        Verdict::Same,
        Verdict::Covered,
        Verdict::Differs(rollouts::differences()),
    ];
    verdicts
        .into_iter()
        .try_for_each(|verdict| visit("slack", Template::Comparison(&verdict.into())))
}

pub fn branch(name: &str, is_resolved: bool) -> view::Branch {
    view::Branch {
        repo: "acme/infra".into(),
        branch: name.into(),
        last_commit: commit().to_string(),
        error: (!is_resolved).then(|| "cannot fetch".into()),
        alerts_mention: None,
        is_resolved,
    }
}

fn commit() -> CommitId {
    "1a2b3c4d"
        .repeat(5)
        .try_into()
        .expect("it has forty hexadecimal digits")
}

fn pull() -> Pull {
    Pull {
        number: 12,
        title: "Move the database".into(),
        url: "https://forge.example/acme/infra/pull/12".into(),
        author: "author".into(),
        head: commit(),
        head_branch: "move".into(),
        head_repo: "acme/infra".into(),
        reviewers: Vec::new(),
        reviewing_teams: Vec::new(),
        base_branch: "main".into(),
        stack: None,
        pipeline: None,
        is_draft: false,
        is_fork: false,
        state: PullState::Open,
    }
}

fn merged_pull() -> Pull {
    Pull {
        state: PullState::Merged(Merge {
            commit: None,
            at: 0,
            by: Some("merger".into()),
        }),
        ..pull()
    }
}

fn repo() -> Repo {
    let name = RepoName {
        forge: "github".into(),
        path: "acme/infra".into(),
    };
    Repo {
        id: String::new().into(),
        name,
        apply_branch: "main".into(),
        cursor: commit(),
        rewritten: false,
        recovering_to: None,
    }
}

fn author() -> view::Person {
    view::Person {
        login: "author".into(),
        slack_id: Some("U0123456789".into()),
    }
}

fn pull_view(pull: &Pull) -> view::Pull {
    let merged_by = pull.merge().and_then(|merge| merge.by.as_deref());
    let mut view = view::Pull::of(&repo(), pull, author(), merged_by.map(view::Person::named));
    view.approvers.push(view::Person::named("reviewer"));
    view
}

fn thread(pull: Pull, results: Option<RunResults>) -> view::Thread {
    view::Thread::of(
        Some(pull_view(&pull)),
        results.map(|results| view::Plan::of(&results, SlackDetail::Summary)),
    )
}

/// Returns sample threads, each with whether its plan has finished.
fn threads() -> Vec<(view::Thread, bool)> {
    let plain = || {
        results(vec![plan(
            "db",
            &[],
            Some(report(Class::Changes, &[Action::Add])),
        )])
    };
    let with = |change: fn(&mut Run), mut results: RunResults| {
        change(&mut results.run);
        Some(results)
    };
    let problem = |problem| RunResults {
        run: Run {
            problem: Some(problem),
            ..results(vec![]).run
        },
        plans: vec![],
    };
    let fault = problem(Problem::Fault {
        message: "cannot fetch".into(),
    });
    let finished = [
        thread(pull(), Some(every_kind_of_plan())),
        view::Thread {
            run_url: Some(RUN_URL.into()),
            ..thread(pull(), Some(layered()))
        },
        changes::unapproved(),
        changes::thread(SlackDetail::Summary),
        changes::thread(SlackDetail::Values),
        thread(
            Pull {
                base_branch: "parent".into(),
                ..pull()
            },
            Some(plain()),
        ),
        thread(
            pull(),
            Some(results(vec![plan(
                "db",
                &[],
                Some(report(Class::Clean, &[])),
            )])),
        ),
        thread(pull(), Some(results(vec![]))),
        thread(
            pull(),
            Some(results(vec![ProjectPlan {
                is_reused: true,
                ..plain().plans.remove(0)
            }])),
        ),
        thread(
            pull(),
            with(
                |run| {
                    run.scope = RunScope::Aside {
                        projects: vec![],
                        args: vec!["-destroy".into()],
                    }
                },
                plain(),
            ),
        ),
        view::Thread {
            shadowed: ["db".to_owned()].into_iter().collect(),
            ..thread(pull(), Some(from_atlantis()))
        },
        thread(
            pull(),
            Some(problem(Problem::Hook {
                message: "hook 1 ended with status 1".into(),
            })),
        ),
        thread(
            pull(),
            Some(problem(Problem::TooLarge {
                message: "it affects 2001 projects".into(),
            })),
        ),
        thread(
            pull(),
            Some(problem(Problem::Conflict {
                files: vec!["db/main.tf".into()],
            })),
        ),
        thread(
            pull(),
            Some(problem(Problem::Configuration {
                message: "planwire.yaml:3: unknown key".into(),
            })),
        ),
    ];
    let others = [
        thread(pull(), Some(half_planned())),
        thread(pull(), with(|run| run.state = RunState::Planning, fault)),
        thread(pull(), with(|run| run.stale = true, plain())),
        thread(pull(), with(|run| run.state = RunState::Cancelled, plain())),
        thread(
            Pull {
                is_draft: true,
                ..pull()
            },
            None,
        ),
        thread(
            Pull {
                is_fork: true,
                ..pull()
            },
            None,
        ),
        thread(
            Pull {
                state: PullState::Closed,
                ..pull()
            },
            with(|run| run.state = RunState::Superseded, plain()),
        ),
        thread(
            Pull {
                base_branch: "parent".into(),
                ..merged_pull()
            },
            Some(plain()),
        ),
    ];
    finished
        .into_iter()
        .map(|thread| (thread, true))
        .chain(others.into_iter().map(|thread| (thread, false)))
        .collect()
}

fn every_kind_of_plan() -> RunResults {
    let harmful = [
        Action::Destroy,
        Action::Replace,
        Action::Other,
        Action::Change,
        Action::Add,
    ];
    let harmless = [Action::Forget, Action::Import, Action::Move, Action::Output];
    let mut results = results(vec![
        plan("network", &[], Some(report(Class::StateOnly, &harmless))),
        plan("dns", &[], Some(report(Class::Clean, &[]))),
        plan(
            "db",
            &["network"],
            Some(Report {
                throwaway_state: true,
                backend_changed: true,
                shares_state_with: Some("dns".into()),
                live_pull: Some(7),
                ..report(Class::Changes, &harmful)
            }),
        ),
        plan(
            "app",
            &["network", "db"],
            Some(Report::failed("Error: Unsupported argument".into())),
        ),
    ]);
    results.run.orphans = state::orphans();
    results.run.removed = vec!["legacy".into()];
    results
        .run
        .removed
        .extend(state::orphans().into_iter().map(|it| it.project));
    results
}

fn layered() -> RunResults {
    let mocked = || {
        Some(Report {
            used_mocks: true,
            ..report(Class::Changes, &[Action::Add])
        })
    };
    let plans = vec![
        plan(
            "network",
            &[],
            Some(report(Class::Changes, &[Action::Add, Action::Output])),
        ),
        plan("alone", &[], mocked()),
        plan("db", &["network"], mocked()),
        plan("dns", &["network"], Some(report(Class::Clean, &[]))),
        plan(
            "app",
            &["network", "db"],
            Some(Report::failed("Error: Unable to find remote state".into())),
        ),
    ];
    RunResults::new(results(Vec::new()).run, plans)
}

fn from_atlantis() -> RunResults {
    let of = |unchecked_apply| Report {
        unchecked_apply: Some(unchecked_apply),
        ..report(Class::Changes, &[Action::Add])
    };
    let checked = Report {
        findings: findings(),
        step_output: "Cost: +4".into(),
        ..of(UncheckedApply::Allowed)
    };
    let mut results = results(vec![
        plan("app", &[], Some(of(UncheckedApply::Refused))),
        plan("db", &[], Some(checked)),
    ]);
    results.run.skipped = Skipped {
        unasked: vec![Project::named("dns", &[])],
        unready: vec!["network".into()],
        unhonoured: vec!["atlantis.yaml:3: `emoji_reaction` is not honoured".into()],
    };
    results
}

fn findings() -> Vec<PolicyFinding> {
    let of = |policy: &str| PolicyFinding {
        policy: policy.into(),
        ..PolicyFinding::default()
    };
    let failures = vec!["example.add has no owner".to_owned()];
    vec![
        PolicyFinding {
            failures: failures.clone(),
            warnings: vec!["It is large".into()],
            ..of("tags")
        },
        PolicyFinding {
            failures,
            waived_by: Some("reviewer".into()),
            ..of("owners")
        },
        PolicyFinding {
            error: Some("rego_parse_error".into()),
            ..of("costs")
        },
        of("regions"),
    ]
}

fn half_planned() -> RunResults {
    let mut results = results(vec![
        plan("app", &[], None),
        plan("db", &[], Some(report(Class::Changes, &[Action::Add]))),
    ]);
    results.run.state = RunState::Planning;
    let early = report(Class::Changes, &[Action::Add]);
    results.run.early_plans = vec![EarlyPlan::of(&results.plans[0].project.key, &early)];
    results
}

/// A run with more projects to plan than are listed.
fn just_begun() -> RunResults {
    let names = (1..=22).map(|number| format!("apps/{number:02}"));
    let mut results = results(names.map(|name| plan(&name, &[], None)).collect());
    results.run.state = RunState::Planning;
    results
}

fn results(plans: Vec<ProjectPlan>) -> RunResults {
    RunResults {
        run: Run {
            visible_at: Some(0),
            ..Run::unstored(commit(), "main".into())
        },
        plans,
    }
}

fn plan(name: &str, upstream: &[&str], report: Option<Report>) -> ProjectPlan {
    ProjectPlan {
        is_reused: false,
        id: String::new().into(),
        project: Project::named(name, upstream),
        report,
    }
}

fn report(class: Class, actions: &[Action]) -> Report {
    let change = |&action: &Action| {
        let address = match action {
            Action::Output => "output.url".into(),
            _ => format!("example.{action:?}").to_lowercase(),
        };
        Change {
            moved_from: (action == Action::Move).then(|| "example.old".into()),
            imported: action == Action::Import,
            undoes_drift: action == Action::Change,
            ..Change::new(address, action)
        }
    };
    Report {
        class,
        changes: actions.iter().map(change).collect(),
        ..Report::failed("  + resource \"example\" \"add\" {}".into())
    }
}
