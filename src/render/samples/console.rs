//! Samples of the console's pages, and of an incident's summary.

use super::{locks, pull, repo, rollouts, state};
use crate::domain::project::listed::listed;
use crate::domain::project::{Project, ProjectKey};
use crate::domain::rollout::Trigger;
use crate::domain::rollout::applied::AppliedOutcome;
use crate::domain::rollout::incident::{Incident, Subject};
use crate::domain::rollout::lock::Lock;
use crate::domain::rollout::target::{Failure, FailureKind, Target, TargetState};
use crate::render::json::{self, Page, Time};
use crate::render::{Template, view};

const BASE: &str = "https://planwire.example";

pub fn each<E>(visit: &mut impl FnMut(&'static str, Template) -> Result<(), E>) -> Result<(), E> {
    for incident in incidents() {
        visit("notify", Template::Incident(&incident))?;
    }
    visit("page", Template::Estate(&console(estate())))?;
    for attention in [attention(), view::Attention::default()] {
        visit("page", Template::Attention(&console(attention)))?;
    }
    let applied = state::applied(Trigger::Landing, AppliedOutcome::Applied);
    for mistake in [None, Some("since")] {
        let applies = view::Applies {
            applies: page(vec![json::Apply::of(&applied).shortened(1, None)]),
            mistake,
        };
        visit("page", Template::Applies(&console(applies)))?;
    }
    let sign_in = view::SignIn {
        base: BASE.into(),
        forges: vec!["github".into()],
        next: "/console/history".into(),
        problem: Some(view::SignInProblem::Expired),
    };
    visit("page", Template::SignIn(&sign_in))?;
    visit("page", Template::Unavailable { base: BASE })?;
    visit("page", Template::Stylesheet {})
}

fn console<T>(content: T) -> view::Console<T> {
    let filters = [
        "repo", "search", "folder", "around", "project", "address", "person", "result", "since",
        "until",
    ];
    view::Console {
        base: BASE.into(),
        logins: [("github".into(), "author".into())].into(),
        is_partial: true,
        choices: vec![view::RepoChoice {
            value: repo().name.to_string(),
            repository: (&repo().name).into(),
            is_chosen: true,
        }],
        given: filters.map(|name| (name, String::new())).into(),
        filters: "person=author".into(),
        content,
    }
}

fn page<T>(items: Vec<T>) -> Page<T> {
    Page {
        items,
        next_cursor: Some("1-a".into()),
    }
}

fn estate() -> view::Estate {
    let name = repo().name;
    let all = listed(vec![
        Project::named("db", &[]),
        Project::named("app", &["db"]),
    ]);
    let lock = Lock {
        id: "1".to_owned().into(),
        project: None,
        pull: None,
        is_held: true,
        holder: locks::holders().remove(0),
    };
    let project = json::Project {
        repository: (&name).into(),
        name: "app".into(),
        dir: "app".into(),
        workspace: "default".into(),
        layer: 2,
        depends_on: vec!["db".into()],
        last_apply: Some((&state::applied(Trigger::Landing, AppliedOutcome::Applied)).into()),
        unsettled: Some(json::Unsettled {
            run: "1".into(),
            state: "held".into(),
        }),
        drifted_at: Some(Time(0)),
        lock: Some(json::Lock::of(&name, &lock)),
        open_pulls: vec![(&pull()).into()],
    };
    view::Estate {
        repos: vec![view::EstateRepo {
            repository: (&name).into(),
            count: 2,
            is_listed: true,
            error: Some("planwire.yaml:1: unknown key".into()),
        }],
        graph: view::Graph::of(
            &all,
            &[(0, view::Tone::Changes), (1, view::Tone::Done)].into(),
        ),
        total: 2,
        projects: page(vec![project]),
    }
}

fn failed_run() -> (json::Run, [Target; 1]) {
    let targets = [Target {
        state: TargetState::Failed(Failure::new(FailureKind::Apply, "Error: no quota".into())),
        ..Target::sample(1, "db", &[])
    }];
    let rollout = rollouts::bare(Trigger::Landing);
    (
        json::Run::of_apply(&repo().name, Some(&pull()), &rollout, &targets),
        targets,
    )
}

fn incidents() -> Vec<json::Incident> {
    let incident = |subject, projects| {
        let incident = Incident {
            id: "1".to_owned().into(),
            subject,
            recovering: false,
            acknowledged_by: Some("reviewer".into()),
            reminders: 0,
            opened_at: 0,
            closed_at: None,
            announced_at: 0,
            plan: None,
        };
        json::Incident::of(&repo(), &incident, projects)
    };
    let (run, [target]) = failed_run();
    let mut failed = incident(
        Subject::Rollout(target.rollout.clone()),
        vec![(&target).into()],
    );
    failed.run = Some(run);
    let drift = Subject::Drift(ProjectKey::in_default_workspace("db"));
    let others = [drift, Subject::Rewritten, Subject::Stalled].map(|it| incident(it, Vec::new()));
    [failed].into_iter().chain(others).collect()
}

fn attention() -> view::Attention {
    let unfinished = || {
        let (run, targets) = failed_run();
        vec![view::UnfinishedRun::of(run, &targets)]
    };
    let mut locks = locks::locks().into_iter().map(|lock| view::HomeLock {
        repo: repo().name.path,
        lock,
    });
    view::Attention {
        incidents: incidents(),
        holds: unfinished(),
        locks: locks.by_ref().take(2).collect(),
        waiters: locks.take(1).collect(),
        queued: unfinished(),
        more: 3,
    }
}
