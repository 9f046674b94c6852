//! Finds the sensitive values in a plan. Engines mask most of them, but not a copy that has lost
//! its sensitive mark.

use serde_json::{Map, Value};

use super::json::{PlanJson, ValueChange};
use crate::domain::project::DEFAULT_WORKSPACE;
use crate::domain::project::backend::Backend;
use crate::util::redact::{Redactor, Secrets};

/// What a `terraform_remote_state` data source read. Its outputs arrive without their sensitive
/// marks.
pub struct RemoteState<'a> {
    pub backend: Backend,
    pub workspace: &'a str,
    pub outputs: &'a Map<String, Value>,
}

impl PlanJson {
    /// Returns the secrets in the output of `show -json` on a state. Any other input gives none.
    pub fn secrets_of_state(json: &[u8]) -> Secrets {
        let state = Self::of_state(serde_json::from_slice(json).unwrap_or_default());
        let mut secrets = state.secrets();
        let outputs = state.prior_state["values"]["outputs"].as_object();
        for output in outputs.into_iter().flat_map(|all| all.values()) {
            add_marked(&output["value"], &output["sensitive"], &mut secrets);
        }
        secrets
    }

    /// Returns every value that is marked sensitive in the plan's changes, drift, prior state and
    /// root variables.
    pub fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        let resources = self
            .resource_changes
            .iter()
            .chain(&self.resource_drift)
            .map(|resource| &resource.change);
        for change in resources.chain(self.output_changes.values()) {
            add_marked(&change.before, &change.before_sensitive, &mut secrets);
            add_marked(&change.after, &change.after_sensitive, &mut secrets);
        }
        for resource in self.prior_resources() {
            add_marked(
                &resource["values"],
                &resource["sensitive_values"],
                &mut secrets,
            );
        }
        for (name, variable) in self.configuration["root_module"]["variables"]
            .as_object()
            .into_iter()
            .flatten()
        {
            add_marked(
                &self.variables[name]["value"],
                &variable["sensitive"],
                &mut secrets,
            );
            add_marked(&variable["default"], &variable["sensitive"], &mut secrets);
        }
        secrets
    }

    /// Returns the old values that the plan replaces with secrets, as when a password is rotated.
    /// They count as secrets too, because they may still work.
    pub fn former_secrets(&self, redactor: &Redactor) -> Secrets {
        let mut secrets = Secrets::default();
        let resources = self
            .resource_changes
            .iter()
            .map(|resource| (resource.address.as_str(), &resource.change));
        for (address, change) in
            resources.chain(self.output_changes.values().map(|change| ("", change)))
        {
            let is_secret = |text: &str| {
                redactor.finds_secret_in(&Value::from(text).to_string())
                    && !self.literals.has(address, text)
            };
            add_replaced(&change.before, &change.after, &is_secret, &mut secrets);
        }
        secrets
    }

    /// Returns the values of the root module's variables, in the form of a variable file.
    pub fn variable_values(&self) -> Value {
        let variables = self.variables.as_object().into_iter().flatten();
        variables
            .map(|(name, variable)| (name.clone(), variable["value"].clone()))
            .collect()
    }

    pub fn remote_states(&self) -> Vec<RemoteState<'_>> {
        let reads = self
            .prior_resources()
            .into_iter()
            .filter(|resource| resource["type"] == "terraform_remote_state");
        reads
            .filter_map(|resource| {
                let values = &resource["values"];
                Some(RemoteState {
                    backend: Backend {
                        kind: values["backend"].as_str()?.to_owned(),
                        config: values["config"].as_object().cloned().unwrap_or_default(),
                    },
                    workspace: values["workspace"].as_str().unwrap_or(DEFAULT_WORKSPACE),
                    outputs: values["outputs"].as_object()?,
                })
            })
            .collect()
    }

    pub(super) fn prior_resources(&self) -> Vec<&Value> {
        let mut resources = Vec::new();
        let mut modules = vec![&self.prior_state["values"]["root_module"]];
        while let Some(module) = modules.pop() {
            resources.extend(module["resources"].as_array().into_iter().flatten());
            modules.extend(module["child_modules"].as_array().into_iter().flatten());
        }
        resources
    }
}

impl ValueChange {
    /// Returns the strings that are marked sensitive in the old or the new value.
    pub(super) fn marked(&self) -> Vec<String> {
        let mut strings = Vec::new();
        for (value, marks) in [
            (&self.before, &self.before_sensitive),
            (&self.after, &self.after_sensitive),
        ] {
            each_marked(value, marks, &mut |value| strings.extend(strings_in(value)));
        }
        strings
    }
}

fn strings_in(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) if !text.is_empty() => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(strings_in).collect(),
        Value::Object(fields) => fields.values().flat_map(strings_in).collect(),
        _ => Vec::new(),
    }
}

fn add_marked(value: &Value, marks: &Value, secrets: &mut Secrets) {
    each_marked(value, marks, &mut |value| secrets.add_value(value));
}

/// Calls `visit` with each sensitive part of `value`. `marks` mirrors `value`, with `true` wherever
/// it is sensitive.
fn each_marked(value: &Value, marks: &Value, visit: &mut dyn FnMut(&Value)) {
    match marks {
        Value::Bool(true) => visit(value),
        Value::Array(marks) => marks
            .iter()
            .enumerate()
            .for_each(|(at, mark)| each_marked(&value[at], mark, visit)),
        Value::Object(marks) => marks
            .iter()
            .for_each(|(name, mark)| each_marked(&value[name], mark, visit)),
        _ => {}
    }
}

fn add_replaced(
    before: &Value,
    after: &Value,
    is_secret: &dyn Fn(&str) -> bool,
    secrets: &mut Secrets,
) {
    match after {
        _ if before == after || before.is_null() => {}
        Value::String(text) if is_secret(text) => secrets.add_value(before),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(at, it)| add_replaced(&before[at], it, is_secret, secrets)),
        Value::Object(fields) => fields
            .iter()
            .for_each(|(name, it)| add_replaced(&before[name], it, is_secret, secrets)),
        _ => {}
    }
}
