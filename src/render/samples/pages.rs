//! Samples of the page of a run, and of the Home tab.

use std::collections::BTreeMap;

use super::{
    every_kind_of_plan, from_atlantis, half_planned, layered, locks, pull, pull_view, rollouts,
    thread,
};
use crate::domain::signed_url::PageError;
use crate::domain::summary::NextStep;
use crate::render::{Template, view};

pub fn each<E>(visit: &mut impl FnMut(&'static str, Template) -> Result<(), E>) -> Result<(), E> {
    let logs = BTreeMap::from([("a".to_owned(), "example.add: Creating...".to_owned())]);
    let full = || view::PageOptions {
        is_full: true,
        ..view::PageOptions::default()
    };
    let replaced = view::PlanContext {
        ended_at: Some(view::time(0)),
        replacement: Some(view::Replacement {
            is_push: true,
            commit: "89abcde".into(),
            at: view::time(0),
            latest_run: Some("2".into()),
        }),
        ..view::PlanContext::default()
    };
    let signed_in = view::PageOptions {
        base: Some("https://planwire.example".into()),
        is_signed_in: true,
        search: "add".into(),
        ..full()
    };
    for (results, context, options) in [
        (layered(), replaced, signed_in),
        (half_planned(), Default::default(), full()),
        (from_atlantis(), Default::default(), full()),
        (every_kind_of_plan(), Default::default(), Default::default()),
    ] {
        let page = view::RunPage::of_plan(pull_view(&pull()), &results, context, &logs, options);
        visit("page", Template::Run(&page))?;
    }
    visit("page", Template::Run(&rollouts::page(&logs, full())))?;
    for (reason, sign_in_url) in [
        (PageError::Invalid, None),
        (
            PageError::Invalid,
            Some("https://planwire.example/console/sign-in"),
        ),
        (PageError::Expired, None),
        (PageError::Gone, None),
        (PageError::Fault, None),
    ] {
        visit(
            "page",
            Template::Closed {
                reason,
                sign_in_url,
            },
        )?;
    }
    super::console::each(visit)?;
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
        reviews: vec![thread(pull(), Some(layered()))],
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
