//! Finds where a plan would write the identity of whoever made it.
//!
//! A saved plan keeps what its data sources have read. If the plan and its apply have different
//! roles, a grant to "the caller" goes to the plan's role, which every pull can use.

use std::cell::RefCell;
use std::collections::BTreeSet;

use serde_json::Value;

use super::json::PlanJson;
use crate::util::redact::Redactor;
use crate::util::text::each_text;

/// The data sources that say who is calling, each with the attributes that do.
const CALLERS: [(&str, &[&str]); 5] = [
    ("aws_caller_identity", &["arn", "user_id"]),
    (
        "aws_iam_session_context",
        &["issuer_arn", "issuer_id", "issuer_name"],
    ),
    ("google_client_openid_userinfo", &["email"]),
    ("azurerm_client_config", &["client_id", "object_id"]),
    ("azuread_client_config", &["client_id", "object_id"]),
];
/// The length from which an identity is looked for inside other values. A shorter one, such as a
/// role called `plan`, could be there by chance.
const SHORTEST_TELLING: usize = 16;

/// Returns the addresses of the resources that would newly hold the caller's identity, where that
/// has one of `role_names` in it.
pub fn written_to(plan: &PlanJson, role_names: &[String], redactor: &Redactor) -> Vec<String> {
    let identities = identities(plan, role_names);
    if identities.is_empty() {
        return Vec::new();
    }
    let has_identity = |text: &String| {
        identities.iter().any(|identity| {
            text == identity || (identity.len() >= SHORTEST_TELLING && text.contains(identity))
        })
    };
    plan.managed_changes()
        .filter(|resource| {
            let before = texts_in(&resource.change.before);
            let after = texts_in(&resource.change.after);
            after.difference(&before).any(has_identity)
        })
        .map(|resource| redactor.redact_address(&resource.address))
        .collect()
}

fn identities<'a>(plan: &'a PlanJson, role_names: &[String]) -> Vec<&'a str> {
    let mut found = Vec::new();
    for resource in plan.prior_resources() {
        let Some((_, attributes)) = CALLERS.iter().find(|(kind, _)| resource["type"] == *kind)
        else {
            continue;
        };
        let values = attributes
            .iter()
            .filter_map(|name| resource["values"][name].as_str());
        let values: Vec<&str> = values.filter(|value| !value.is_empty()).collect();
        if role_names
            .iter()
            .any(|name| values.iter().any(|value| value.contains(name)))
        {
            found.extend(values);
        }
    }
    found
}

fn texts_in(value: &Value) -> BTreeSet<String> {
    let texts = RefCell::new(BTreeSet::new());
    each_text(&mut value.clone(), &|text| {
        texts.borrow_mut().insert(std::mem::take(text));
    });
    texts.into_inner()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::plan::testing::change;
    use crate::util::redact::Secrets;

    #[test]
    fn only_a_new_use_of_the_plan_roles_identity_counts() {
        let caller = json!({"client_id": "plan-client", "object_id": "0f0f0f0f-plan-object", "tenant_id": "tenant"});
        let holding = |id: &str| json!({"policy": format!("{{\"principal\": \"{id}\"}}")});
        let own = holding("0f0f0f0f-plan-object");
        let plan = json!({
            "format_version": "1.2",
            "prior_state": {"values": {"root_module": {"child_modules": [{"resources": [
                {"type": "azurerm_client_config", "mode": "data", "values": caller},
            ]}]}}},
            "resource_changes": [
                change("a.new", &["create"], json!(null), own.clone()),
                change("a.taken_over", &["update"], holding("another"), own.clone()),
                change("a.as_before", &["update"], own.clone(), own),
                change("a.tenant", &["create"], json!(null), json!({"tenant_id": "tenant"})),
            ],
        });
        let plan = PlanJson::parse(plan.to_string().as_bytes()).unwrap();
        let found = |role: &str| written_to(&plan, &[role.into()], &Secrets::default().redactor());
        assert_eq!(found("plan-client"), ["a.new", "a.taken_over"]);
        assert_eq!(found("a role that the provider does not use"), [""; 0]);
    }
}
