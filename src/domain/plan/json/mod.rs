//! Parses the output of `show -json` on a plan file. That output holds sensitive values in clear,
//! so it is never stored or logged.

pub mod checkout;
pub mod configuration;
pub mod literals;
pub mod marked;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use self::checkout::CheckoutPaths;
use self::literals::Literals;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PlanJson {
    format_version: Option<String>,
    planned_values: Option<PlannedValues>,
    /// A field that only the JSON of a state has. It is read so that `parse` can refuse a state.
    values: Option<IgnoredAny>,
    pub(super) errored: bool,
    pub(super) resource_changes: Vec<ResourceChange>,
    pub(super) resource_drift: Vec<ResourceChange>,
    pub(super) output_changes: BTreeMap<String, ValueChange>,
    pub(super) action_invocations: Vec<Value>,
    pub(super) deferred_changes: Vec<IgnoredAny>,
    pub(super) variables: Value,
    pub(super) configuration: Value,
    pub(super) prior_state: Value,
    /// Whether `plan -detailed-exitcode` said that there are changes. The JSON itself does not
    /// record this.
    #[serde(skip)]
    pub exit_code_says_changes: bool,
    /// The paths of the checkout in which the plan was made. `None` for a plan that was made
    /// outside Planwire's checkouts.
    #[serde(skip)]
    pub checkout: Option<CheckoutPaths>,
    #[serde(skip)]
    pub literals: Literals,
    /// Whether the plan was made with the planned outputs of other projects.
    #[serde(skip)]
    pub is_look_ahead: bool,
}

#[derive(Deserialize)]
struct PlannedValues {
    #[serde(default)]
    outputs: Value,
}

#[derive(Deserialize)]
pub(super) struct ResourceChange {
    pub address: String,
    pub module_address: Option<String>,
    pub previous_address: Option<String>,
    pub deposed: Option<String>,
    pub action_reason: Option<String>,
    #[serde(default)]
    pub mode: String,
    #[serde(default, rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub provider_name: String,
    pub change: ValueChange,
}

#[derive(Deserialize)]
pub(super) struct ValueChange {
    pub actions: Vec<String>,
    pub importing: Option<Value>,
    #[serde(default)]
    pub before: Value,
    #[serde(default)]
    pub before_identity: Value,
    #[serde(default)]
    pub after: Value,
    #[serde(default)]
    pub after_unknown: Value,
    #[serde(default)]
    pub before_sensitive: Value,
    #[serde(default)]
    pub after_sensitive: Value,
    /// The paths of the attributes that force a replacement.
    #[serde(default)]
    pub replace_paths: Option<Vec<Vec<Value>>>,
}

/// Why some input cannot be read as a plan. No message quotes the input, which may be secret, apart
/// from its format version.
#[derive(Debug, thiserror::Error)]
pub enum NotAPlan {
    #[error(
        "it is a binary plan file; convert it with `tofu show -json FILE` or `terraform show -json FILE`"
    )]
    Binary,
    #[error("it is the log of `plan -json`; use `plan -out=FILE`, then `show -json FILE`")]
    Log,
    #[error("it is not valid JSON (line {0}, column {1})")]
    Syntax(usize, usize),
    #[error("the value at line {0}, column {1} is not what `show -json` writes there")]
    Shape(usize, usize),
    #[error("it is JSON, but not a plan; use the output of `show -json` on a plan file")]
    OtherJson,
    #[error("its format version is {0}, and only version 1 is understood")]
    Version(String),
}

impl PlanJson {
    pub fn parse(bytes: &[u8]) -> Result<Self, NotAPlan> {
        if bytes.starts_with(b"PK\x03\x04") {
            return Err(NotAPlan::Binary);
        }
        // PowerShell saves it as UTF-16.
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        if text.starts_with(r#"{"@level""#) {
            return Err(NotAPlan::Log);
        }
        let plan: Self = serde_json::from_str(&text).map_err(|error| match error.is_data() {
            true => NotAPlan::Shape(error.line(), error.column()),
            false => NotAPlan::Syntax(error.line(), error.column()),
        })?;
        let has_plan_parts = plan.planned_values.is_some()
            || plan.errored
            || !plan.resource_changes.is_empty()
            || !plan.output_changes.is_empty();
        match &plan.format_version {
            Some(version) if !matches!(version.split('.').next(), Some("0" | "1")) => {
                Err(NotAPlan::Version(version.clone()))
            }
            Some(_) if has_plan_parts && plan.values.is_none() => Ok(plan),
            _ => Err(NotAPlan::OtherJson),
        }
    }

    /// Adds the plan's drift to its changes. This is for a refresh-only plan, which changes no
    /// resource, but writes their drift to the state.
    pub fn treat_drift_as_changes(&mut self) {
        self.resource_changes.append(&mut self.resource_drift);
    }

    /// Returns a plan that has this prior state and no changes.
    pub(super) fn of_state(prior_state: Value) -> Self {
        Self {
            prior_state,
            ..Self::default()
        }
    }

    /// Returns the changes to managed resources, leaving out those that do nothing at all.
    pub(super) fn managed_changes(&self) -> impl Iterator<Item = &ResourceChange> {
        self.resource_changes.iter().filter(|resource| {
            let does_something = !resource.change.is(&["no-op"])
                || resource.previous_address.is_some()
                || resource.change.importing.is_some();
            does_something && !matches!(resource.mode.as_str(), "data" | "ephemeral")
        })
    }

    pub(super) fn changed_outputs(&self) -> impl Iterator<Item = (String, &ValueChange)> {
        let changed = self
            .output_changes
            .iter()
            .filter(|(_, change)| !change.is(&["no-op"]));
        changed.map(|(name, change)| (format!("output.{name}"), change))
    }

    /// Returns the type of a planned output, or null if the plan does not say.
    pub(super) fn type_of_output(&self, name: &str) -> Value {
        let planned = self.planned_values.as_ref();
        planned.map_or(Value::Null, |it| it.outputs[name]["type"].clone())
    }

    /// Whether `text` is in any value that the plan would set.
    pub fn sets_value_with(&self, text: &str) -> bool {
        let resources = self.resource_changes.iter().map(|it| &it.change);
        resources
            .chain(self.output_changes.values())
            .any(|change| change.after.to_string().contains(text))
    }

    pub(super) fn invocations(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.action_invocations.iter().map(|invocation| {
            (
                invocation["address"].as_str().unwrap_or("action"),
                invocation,
            )
        })
    }

    /// Whether the plan does something that its JSON does not describe: it has deferred changes, or
    /// the exit code reported changes and the JSON has none to explain that.
    pub(super) fn has_hidden_changes(&self) -> bool {
        let explained = self.managed_changes().next().is_some()
            || self.changed_outputs().next().is_some()
            || !self.action_invocations.is_empty()
            // A data source inside a `check` block is read again by every plan.
            || self.resource_changes.iter().any(|resource| resource.change.is(&["read"]));
        !self.deferred_changes.is_empty() || (self.exit_code_says_changes && !explained)
    }
}

impl ValueChange {
    pub fn is(&self, actions: &[&str]) -> bool {
        self.actions == actions
    }

    /// Whether every known part of the new value is the same as in `old`.
    pub fn keeps(&self, old: &Value) -> bool {
        keeps(old, &self.after, &self.after_unknown)
    }

    /// Whether the change is a replacement that only unknown values force. If those turn out as
    /// they are today, the object stays.
    pub fn is_replaced_for_unknowns(&self) -> bool {
        let paths = self.replace_paths.as_deref().unwrap_or_default();
        let is_only_unknown = |path: &Vec<Value>| {
            let [before, after, unknown] =
                [&self.before, &self.after, &self.after_unknown].map(|whole| part_at(whole, path));
            has_mark(unknown) && keeps(before, after, unknown)
        };
        !paths.is_empty() && paths.iter().all(is_only_unknown)
    }
}

/// Whether a tree of marks, such as `after_unknown`, marks anything.
pub(super) fn has_mark(marks: &Value) -> bool {
    match marks {
        Value::Array(items) => items.iter().any(has_mark),
        Value::Object(fields) => fields.values().any(has_mark),
        mark => *mark == true,
    }
}

/// Returns the part of a value at one of `replace_paths`. In a tree of marks, a mark on the way
/// stands for all below it.
fn part_at<'a>(whole: &'a Value, path: &[Value]) -> &'a Value {
    path.iter().fold(whole, |value, step| match step {
        _ if *value == true => value,
        Value::String(name) => &value[name],
        index => &value[index.as_u64().map_or(usize::MAX, |at| at as usize)],
    })
}

fn keeps(before: &Value, after: &Value, unknown: &Value) -> bool {
    match (before, after) {
        _ if *unknown == true => true,
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len()
                && (0..new.len()).all(|at| keeps(&old[at], &new[at], &unknown[at]))
        }
        (Value::Object(old), Value::Object(new)) => old
            .keys()
            .chain(new.keys())
            .all(|name| keeps(&before[name], &after[name], &unknown[name])),
        _ => before == after,
    }
}

impl ResourceChange {
    /// Returns the address, with a suffix that makes it unique for a deposed object, which is one
    /// that a replacement left behind.
    pub fn label(&self) -> String {
        match &self.deposed {
            Some(deposed) => format!("{} (deposed {deposed})", self.address),
            None => self.address.clone(),
        }
    }
}
