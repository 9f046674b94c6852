//! Builds small plans for unit tests.

use serde_json::{Value, json};

use super::{CheckoutPaths, Effects, PlanDetails, PlanJson, PlanOutcome, Report};
use crate::domain::project::backend::StateId;
use crate::util::redact::Secrets;

pub fn change(address: &str, actions: &[&str], before: Value, after: Value) -> Value {
    json!({
        "address": address,
        "previous_address": null,
        "deposed": null,
        "mode": "managed",
        "provider_name": "example/a",
        "change": {"actions": actions, "before": before, "after": after, "importing": null},
    })
}

pub fn plan_of(mut fields: Value) -> PlanJson {
    fields["format_version"] = json!("1.2");
    fields["planned_values"] = json!({});
    PlanJson::parse(fields.to_string().as_bytes()).unwrap()
}

pub fn report_of(changes: &[Value]) -> Report {
    Report::of(
        &plan_of(json!({"resource_changes": changes})),
        "",
        &Secrets::default().redactor(),
    )
}

pub fn effects_of(changes: &[Value]) -> Effects {
    Effects::unkeyed(
        &plan_of(json!({"resource_changes": changes})),
        &Secrets::default().redactor(),
        &[],
    )
}

pub fn outcome_of(changes: &[Value]) -> PlanOutcome {
    PlanOutcome {
        report: report_of(changes),
        details: Some(PlanDetails {
            effects: effects_of(changes),
            backend: StateId {
                current: "state".into(),
                without_environment: None,
            },
            local_state: None,
            outputs: Default::default(),
            refreshed: 0,
        }),
    }
}

/// Returns the paths of a checkout at `root`. The checkouts of other runs are at `/work/NUMBER`.
pub fn checkout_at(root: &str) -> CheckoutPaths {
    CheckoutPaths {
        root: root.to_owned(),
        cache: None,
        homes: None,
        of_any_run: regex::Regex::new(r"/work/\d+").unwrap(),
    }
}
