//! Samples of plans with attributes, look-aheads, warnings, and changes that repeat.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{plan, pull, pull_view, results};
use crate::config::SlackDetail;
use crate::domain::plan::look_ahead::{LookAhead, LookAheadResult};
use crate::domain::plan::{Cause, Difference, PlanJson, Report};
use crate::domain::project::ProjectKey;
use crate::domain::pull::run::RunResults;
use crate::render::view;
use crate::util::redact::Secrets;

const WARNINGS: &str = "Warning: Check block assertion failed

  on main.tf line 9, in check \"health\":

The service does not answer.

Warning: Argument is deprecated

  with example_bucket.logs,
  on main.tf line 2, in resource \"example_bucket\" \"logs\":

Use example_acl instead.";

pub fn thread(detail: SlackDetail) -> view::Thread {
    let plan = view::Plan::of(&run(), detail);
    view::Thread::of(Some(pull_view(&pull())), Some(plan))
}

pub fn unapproved() -> view::Thread {
    let run = results(vec![plan("network", &[], Some(network()))]);
    let differences = [Difference::After {
        address: "example_group.db".into(),
        attributes: vec!["ingress".into()],
    }];
    let unapproved = view::Unapproved::of(&run.plans[0], &differences, SlackDetail::Summary);
    view::Thread {
        beyond_approval: ["network".to_owned()].into_iter().collect(),
        unapproved: Vec::from_iter(unapproved),
        ..super::thread(pull(), Some(run))
    }
}

fn run() -> RunResults {
    let resized = |size: u32| {
        let instance = |at: u32| {
            let after = json!({"size": size, "image": "new"});
            let before = json!({"size": 1, "image": "old"});
            change(&format!("example_node.web[{at}]"), "update", before, after)
        };
        Some(report(json!([instance(0), instance(1)]), ""))
    };
    let ahead = |result, report| {
        let look_ahead = LookAhead {
            upstream: BTreeSet::from([ProjectKey::in_default_workspace("network")]),
            is_dependent: true,
            result,
        };
        Some(Report {
            look_ahead: Some(look_ahead),
            ..report
        })
    };
    let mut replaced = change(
        "example_db.main",
        "delete create",
        json!({"subnet": "a"}),
        json!({}),
    );
    replaced["change"]["after_unknown"] = json!({"subnet": true});
    replaced["change"]["replace_paths"] = json!([["subnet"]]);
    let why = "Error: Invalid for_each argument".to_owned();
    let plans = vec![
        plan("network", &[], Some(network())),
        plan("eu", &[], resized(2)),
        plan("us", &[], resized(2)),
        plan("asia", &[], resized(8)),
        plan(
            "db",
            &["network"],
            ahead(LookAheadResult::Made, report(json!([replaced]), "")),
        ),
        plan(
            "dns",
            &["network"],
            ahead(
                LookAheadResult::Impossible(why.clone()),
                Report::failed(why),
            ),
        ),
    ];
    RunResults::new(results(Vec::new()).run, plans)
}

fn network() -> Report {
    let rule = json!({"from_port": 5432, "to_port": 5432, "protocol": "tcp", "cidr_blocks": ["0.0.0.0/0"]});
    let policy = |action| json!({"policy": json!({"Action": action}).to_string()});
    let name = || json!({"name": "logs"});
    let changes = json!([
        change(
            "example_group.db",
            "update",
            json!({"ingress": []}),
            json!({"ingress": [rule]})
        ),
        change(
            "example_policy.app",
            "update",
            policy("s3:Get"),
            policy("*")
        ),
        change("example_bucket.old", "delete", name(), Value::Null),
        change("example_bucket.logs", "create", Value::Null, name()),
        change(
            "example_queue.a",
            "update",
            json!({"delay": 5}),
            json!({"delay": 0})
        ),
        change(
            "example_queue.b",
            "update",
            json!({"fifo": true}),
            json!({"fifo": false})
        ),
    ]);
    let mut report = report(changes, WARNINGS);
    let queues = report
        .changes
        .iter_mut()
        .filter(|it| it.address.contains("queue"));
    for (change, cause) in queues.zip([Cause::Drift, Cause::Pending]) {
        change.cause = Some(cause);
    }
    report
}

fn change(address: &str, actions: &str, before: Value, after: Value) -> Value {
    let actions = Vec::from_iter(actions.split(' '));
    json!({
        "address": address,
        "type": address.split('.').next(),
        "change": {"actions": actions, "before": before, "after": after},
    })
}

fn report(changes: Value, text: &str) -> Report {
    let json = json!({"format_version": "1.2", "resource_changes": changes});
    let plan = PlanJson::parse(json.to_string().as_bytes()).expect("the sample is a plan");
    Report::of(&plan, text, &Secrets::default().redactor())
}
