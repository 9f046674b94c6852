//! Recognises an attribute that only passes on another resource's attribute, as the
//! `function_version` of a Lambda's alias does.

use std::collections::HashMap;

use serde_json::Value;

use super::json::configuration::Block;
use super::json::{PlanJson, ResourceChange};
use crate::domain::project::volatile::PathStep;

/// The changes of a plan, by address.
pub(super) struct Referents<'a>(HashMap<&'a str, &'a ResourceChange>);

impl<'a> Referents<'a> {
    pub fn of(plan: &'a PlanJson) -> Self {
        let current = plan
            .resource_changes
            .iter()
            .filter(|resource| resource.deposed.is_none());
        Self(
            current
                .map(|resource| (resource.address.as_str(), resource))
                .collect(),
        )
    }

    /// Whether the old value at `path` came from another resource. That is so if the code at `path`
    /// refers to an attribute which has the same old value, and whose new value is unknown. Then an
    /// apply put the value there, and nobody set it by hand.
    pub fn is_passed_on(
        &self,
        resource: &ResourceChange,
        block: &Block,
        path: &[PathStep],
    ) -> bool {
        let old = path
            .iter()
            .fold(&resource.change.before, |value, step| step.within(value));
        let module = resource
            .module_address
            .as_ref()
            .map(|address| format!("{address}."))
            .unwrap_or_default();
        let has_old_value = |reference: &str| {
            let (address, attribute) = reference.rsplit_once('.')?;
            let change = &self.0.get(format!("{module}{address}").as_str())?.change;
            Some(
                change.after_unknown[attribute] == true
                    && as_text(&change.before[attribute]) == as_text(old),
            )
        };
        !old.is_null()
            && block
                .references(path)
                .into_iter()
                .any(|reference| has_old_value(reference) == Some(true))
    }
}

/// Returns a number as a string, and any other value as it is. The engine converts a number in the
/// same way for an attribute that takes a string.
fn as_text(value: &Value) -> Value {
    if value.is_number() {
        value.to_string().into()
    } else {
        value.clone()
    }
}
