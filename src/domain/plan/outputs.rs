//! The outputs that a plan would leave, which a look-ahead gives to the project's dependents.
//!
//! They hold sensitive values in clear, so they live only as long as their run. They are never
//! shown or logged, and are stored only in a runner's task, sealed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::{PlanJson, ValueChange, has_mark};
use crate::util::redact::{Redactor, Secrets};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PlannedOutputs {
    /// The outputs that the plan sets or removes, by name.
    pub changed: BTreeMap<String, PlannedOutput>,
    /// Whether the state has no outputs yet, and so may not exist.
    pub are_the_first: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PlannedOutput {
    /// The parts that are known.
    pub value: Value,
    /// A tree that is `true` wherever the value is unknown.
    pub unknown: Value,
    /// The type, as an engine writes it in JSON. Null unless the whole value is known.
    pub kind: Value,
    pub is_sensitive: bool,
    /// The value that it has today, if that is sensitive, and otherwise null.
    former_secret: Value,
}

impl PlannedOutputs {
    pub fn of(plan: &PlanJson, redactor: &Redactor) -> Self {
        let is_secret = |value: &Value, marks: &Value| {
            has_mark(marks) || redactor.finds_secret_in(&value.to_string())
        };
        let planned = |name: &str, change: &ValueChange| PlannedOutput {
            value: change.after.clone(),
            unknown: change.after_unknown.clone(),
            kind: plan.type_of_output(name),
            is_sensitive: is_secret(&change.after, &change.after_sensitive),
            former_secret: match is_secret(&change.before, &change.before_sensitive) {
                true => change.before.clone(),
                false => Value::Null,
            },
        };
        let all = &plan.output_changes;
        Self {
            changed: all
                .iter()
                .filter(|(_, change)| !change.is(&["no-op"]))
                .map(|(name, change)| (name.clone(), planned(name, change)))
                .collect(),
            are_the_first: all.values().all(|change| change.before.is_null()),
        }
    }

    pub fn names(&self) -> Vec<&str> {
        self.changed.keys().map(String::as_str).collect()
    }

    /// Returns the values to mask. A dependent gets the new ones without their sensitive marks, as
    /// it does from a real state, and its own state may have the old ones.
    pub fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        for output in self.changed.values() {
            secrets.add_value(&output.former_secret);
            if output.is_sensitive {
                secrets.add_value(&output.value);
            }
        }
        secrets
    }
}

impl PlannedOutput {
    /// Whether the state will not have this output. A state leaves out one that is null.
    pub fn is_removed(&self) -> bool {
        self.value.is_null() && self.unknown != true
    }
}

impl std::fmt::Debug for PlannedOutput {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("PlannedOutput")
            .finish_non_exhaustive()
    }
}
