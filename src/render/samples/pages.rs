//! Samples of the page of a run, and of the Home tab.

use std::collections::BTreeMap;

use super::{from_atlantis, half_planned, layered, locks, pull, pull_view, rollouts, thread};
use crate::config::SlackDetail;
use crate::domain::signed_url::PageError;
use crate::domain::summary::NextStep;
use crate::render::{Template, view};

pub fn each<E>(visit: &mut impl FnMut(&'static str, Template) -> Result<(), E>) -> Result<(), E> {
    let logs = BTreeMap::from([("a".to_owned(), "example.add: Creating...".to_owned())]);
    for results in [layered(), half_planned(), from_atlantis()] {
        visit(
            "page",
            Template::Run(&view::RunPage::of_plan(
                pull_view(&pull()),
                &results,
                &logs,
                SlackDetail::Summary,
            )),
        )?;
    }
    visit("page", Template::Run(&rollouts::page(&logs)))?;
    visit(
        "page",
        Template::Run(
            &view::RunPage::of_plan(pull_view(&pull()), &layered(), &logs, SlackDetail::Summary)
                .summarized(),
        ),
    )?;
    for reason in [
        PageError::Invalid,
        PageError::Expired,
        PageError::Gone,
        PageError::Fault,
    ] {
        visit("page", Template::Closed { reason })?;
    }
    let idle = view::Home {
        logins: vec!["author".into()],
        ..view::Home::default()
    };
    let outsider = view::Home {
        is_outsider: true,
        ..view::Home::default()
    };
    [busy_home(), idle, view::Home::default(), outsider]
        .iter()
        .try_for_each(|home| visit("slack", Template::Home(home)))
}

fn busy_home() -> view::Home {
    let repo = || "acme/infra".to_owned();
    let locks = || {
        locks::locks()
            .into_iter()
            .map(|lock| view::HomeLock { repo: repo(), lock })
    };
    let incident = |kind, rollout, project| view::HomeIncident {
        repo: repo(),
        kind,
        rollout,
        project,
        acknowledged_by: None,
    };
    let mut troubled = rollouts::all().into_iter().skip(1);
    view::Home {
        is_outsider: false,
        logins: vec!["author".into()],
        due_pulls: vec![view::Thread {
            next: Some(NextStep::Merge),
            ..thread(pull(), Some(layered()))
        }],
        due_rollouts: troubled.by_ref().take(1).collect(),
        waiters: locks().skip(2).take(1).collect(),
        pulls: vec![thread(pull(), Some(half_planned()))],
        locks: locks().take(2).collect(),
        incidents: vec![
            incident("rollout", troubled.next(), None),
            incident("drift", None, Some("db".into())),
            incident("rewritten", None, None),
            incident("stalled", None, None),
        ],
        more: 3,
    }
}
