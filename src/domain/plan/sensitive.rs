//! Finds the sensitive values in a plan. Engines mask most of them, but not a copy that has lost its mark.

use serde_json::{Map, Value};

use super::json::PlanJson;
use crate::domain::backend::Backend;
use crate::domain::project::DEFAULT_WORKSPACE;
use crate::domain::redact::{Redactor, Secrets};

/// What a `terraform_remote_state` read. Its outputs arrive without their sensitive marks.
pub struct RemoteState<'a> {
    pub backend: Backend,
    pub workspace: &'a str,
    pub outputs: &'a Map<String, Value>,
}

impl PlanJson {
    /// The secrets in the output of `show -json` on a state. Anything else has none.
    pub fn secrets_of_state(json: &[u8]) -> Secrets {
        Self::of_state(serde_json::from_slice(json).unwrap_or_default()).secrets()
    }

    pub fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        let resources = self.resource_changes.iter().chain(&self.resource_drift).map(|resource| &resource.change);
        for change in resources.chain(self.output_changes.values()) {
            add_marked(&change.before, &change.before_sensitive, &mut secrets);
            add_marked(&change.after, &change.after_sensitive, &mut secrets);
        }
        for resource in self.prior_resources() {
            add_marked(&resource["values"], &resource["sensitive_values"], &mut secrets);
        }
        for (name, variable) in self.configuration["root_module"]["variables"].as_object().into_iter().flatten() {
            add_marked(&self.variables[name]["value"], &variable["sensitive"], &mut secrets);
            add_marked(&variable["default"], &variable["sensitive"], &mut secrets);
        }
        secrets
    }

    /// The values that secrets are to take the place of, as when a password is rotated. They may still work.
    pub fn former_secrets(&self, redactor: &Redactor) -> Secrets {
        let mut secrets = Secrets::default();
        for change in self.resource_changes.iter().map(|resource| &resource.change).chain(self.output_changes.values())
        {
            add_replaced(&change.before, &change.after, redactor, &mut secrets);
        }
        secrets
    }

    pub fn remote_states(&self) -> Vec<RemoteState<'_>> {
        let reads = self.prior_resources().into_iter().filter(|resource| resource["type"] == "terraform_remote_state");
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

    fn prior_resources(&self) -> Vec<&Value> {
        let (mut resources, mut modules) = (Vec::new(), vec![&self.prior_state["values"]["root_module"]]);
        while let Some(module) = modules.pop() {
            resources.extend(module["resources"].as_array().into_iter().flatten());
            modules.extend(module["child_modules"].as_array().into_iter().flatten());
        }
        resources
    }
}

/// `marks` mirrors `value`, with `true` wherever it is sensitive.
fn add_marked(value: &Value, marks: &Value, secrets: &mut Secrets) {
    match marks {
        Value::Bool(true) => secrets.add_value(value),
        Value::Array(marks) => marks.iter().enumerate().for_each(|(at, mark)| add_marked(&value[at], mark, secrets)),
        Value::Object(marks) => marks.iter().for_each(|(name, mark)| add_marked(&value[name], mark, secrets)),
        _ => {}
    }
}

fn add_replaced(before: &Value, after: &Value, redactor: &Redactor, secrets: &mut Secrets) {
    match after {
        _ if before == after || before.is_null() => {}
        Value::String(_) if redactor.finds_secret_in(&after.to_string()) => secrets.add_value(before),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, it)| add_replaced(&before[at], it, redactor, secrets))
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(name, it)| add_replaced(&before[name], it, redactor, secrets))
        }
        _ => {}
    }
}
