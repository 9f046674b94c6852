//! What people are shown of a plan. A report holds no sensitive value.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::attributes::{Describer, Edits};
use super::json::configuration::Configuration;
use super::json::{PlanJson, ResourceChange, ValueChange};
use super::look_ahead::LookAhead;
use super::outside::undoes;
use super::policy::PolicyFinding;
use super::renames::{Rename, likely_renames};
use super::warnings::{Warning, warnings_in};
use crate::util::redact::Redactor;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub class: Class,
    /// The plan's changes, with the most harmful first.
    pub changes: Vec<Change>,
    /// The engine's diff, or its errors if the plan failed.
    pub text: String,
    /// Whether the state would not outlast the run, as it is kept in the run's own folder or in
    /// memory.
    pub throwaway_state: bool,
    /// Whether the state is somewhere other than when the project was last applied.
    pub backend_changed: bool,
    /// Another project of the repository that was applied to the same state.
    pub shares_state_with: Option<String>,
    /// The number of another pull that has applied the project and is not merged. This plan may
    /// undo what that pull applied.
    #[serde(default)]
    pub live_pull: Option<u64>,
    /// Whether Terragrunt put mocks in place of outputs that do not exist yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub used_mocks: bool,
    /// What the steps of the project's workflow printed, besides the engine's diff.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub step_output: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unchecked_apply: Option<UncheckedApply>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<PolicyFinding>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub look_ahead: Option<LookAhead>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub renames: Vec<Rename>,
    /// The resources into which the plan would write the identity of the plan's own role.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plan_role_in: Vec<String>,
    /// Whether an earlier try failed for a passing cause, such as throttling, or only at a raised
    /// parallelism.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_retried: bool,
    /// The names of the projects in the same run whose applies may change this plan. They are
    /// worked out from the run's plans, and not stored.
    #[serde(skip)]
    pub awaits: Vec<String>,
}

/// Whether the server allows or refuses a workflow whose apply ignores the plan file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UncheckedApply {
    Refused,
    Allowed,
}

/// What a plan amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Class {
    Clean,
    StateOnly,
    Changes,
    Failed,
    /// The plan failed only because it needs something that other projects of its run have yet to
    /// make.
    Waiting,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub address: String,
    pub action: Action,
    pub moved_from: Option<String>,
    pub imported: bool,
    /// Whether the change undoes something that was done outside the engine.
    pub undoes_drift: bool,
    /// Whether the change removes an output.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_removed: bool,
    /// Whether every plan has this change, because every run has a new checkout at a new path.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_from_checkout: bool,
    /// Why a resource is replaced, where no attribute is the reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced_as: Option<ReplaceReason>,
    /// What has caused the change, if that is known not to be the pull.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    #[serde(default, skip_serializing_if = "Edits::is_empty")]
    pub edits: Edits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplaceReason {
    Tainted,
    /// Its `replace_triggered_by` names something that changes.
    Triggered,
    Requested,
    /// In a look-ahead, the values that force it are unknown, and may yet stay as they are.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The change only puts back what was changed outside the engine.
    Drift,
    /// The base branch has the same change, which is yet to be applied.
    Pending,
}

/// What a change does. The variants are in the order in which changes are listed, with the most
/// harmful first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Destroy,
    Replace,
    /// An action invocation, or a verb that this version does not know.
    Other,
    Change,
    Add,
    Forget,
    Import,
    Move,
    Output,
}

/// The number of changes of each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub add: usize,
    pub change: usize,
    pub replace: usize,
    pub destroy: usize,
    pub import: usize,
    #[serde(rename = "move")]
    pub moves: usize,
    pub forget: usize,
    pub output: usize,
    pub other: usize,
}

impl Report {
    /// Returns the addresses of what the plan destroys or replaces.
    pub fn destroyed(&self) -> impl Iterator<Item = String> {
        self.changes
            .iter()
            .filter(|change| change.action <= Action::Replace)
            .map(|change| change.address.clone())
    }

    /// Returns the addresses of what the plan takes out of the state, and leaves in existence.
    pub fn forgotten(&self) -> impl Iterator<Item = String> {
        let forgotten = self.changes.iter().filter(|it| it.action == Action::Forget);
        forgotten.map(|change| change.address.clone())
    }

    pub fn of(plan: &PlanJson, text: &str, redactor: &Redactor) -> Self {
        let plain = |address: &str, action| Change::new(redactor.redact_address(address), action);
        let checkout = plan.checkout.as_ref();
        let describer = Describer { redactor, checkout };
        let configuration = Configuration::without_sources(plan);
        let resource = |resource: &ResourceChange| {
            let change = &resource.change;
            let is_from_checkout = checkout.is_some_and(|it| it.is_the_cause_of(resource, plan));
            let mut drift = plan.resource_drift.iter().filter(|_| !is_from_checkout);
            let code = configuration.resource(&resource.address);
            let replaced_as = ReplaceReason::of(resource, plan);
            let undone = drift.find(|drift| undoes(resource, drift));
            Change {
                moved_from: resource
                    .previous_address
                    .as_deref()
                    .map(|address| redactor.redact_address(address)),
                imported: change.importing.is_some(),
                undoes_drift: undone.is_some(),
                is_from_checkout,
                replaced_as,
                cause: undone
                    .filter(|drift| {
                        replaced_as.is_none()
                            && describer.only_restores(&drift.change.before, change, &code)
                    })
                    .map(|_| Cause::Drift),
                edits: describer.edits(change, Some(&code)),
                ..plain(&resource.label(), Action::of(resource))
            }
        };
        let resources: Vec<Change> = plan.managed_changes().map(resource).collect();
        // If so, only the checkout can be why an output is unknown.
        let are_all_from_checkout =
            !resources.is_empty() && resources.iter().all(|change| change.is_from_checkout);
        let output = |(address, change): (String, &ValueChange)| {
            let follows_them =
                are_all_from_checkout && change.is(&["update"]) && change.keeps(&change.before);
            Change {
                is_removed: change.is(&["delete"]),
                is_from_checkout: follows_them
                    || checkout.is_some_and(|it| it.only_checkout_differs(change)),
                edits: describer.edits(change, None),
                ..plain(&address, Action::Output)
            }
        };
        let outputs = plan.changed_outputs().map(output);
        let invocations = plan
            .invocations()
            .map(|(address, _)| plain(address, Action::Other));
        let mut changes: Vec<Change> = resources
            .into_iter()
            .chain(outputs)
            .chain(invocations)
            .collect();
        // Within an action the engine's own order stays, in which `a[2]` comes before `a[10]`.
        changes.sort_by_key(|change| change.action);

        let class = match changes.first() {
            _ if plan.errored => Class::Failed,
            _ if plan.has_hidden_changes() => Class::Changes,
            Some(most_harmful) if most_harmful.action <= Action::Add => Class::Changes,
            Some(_) => Class::StateOnly,
            None => Class::Clean,
        };
        match class {
            // The changes of a failed plan are only those found before it stopped.
            Class::Failed => Self::failed(redactor.redact(text)),
            Class::Clean => Self {
                class,
                warnings: warnings_in(&redactor.redact(text)),
                ..Self::failed(String::new())
            },
            _ => {
                let text = redactor.redact_diff(text, &plan.literals.find_in(text));
                Self {
                    class,
                    changes,
                    warnings: warnings_in(&text),
                    renames: likely_renames(plan, &describer),
                    ..Self::failed(text)
                }
            }
        }
    }

    pub fn failed(text: String) -> Self {
        Self {
            class: Class::Failed,
            changes: Vec::new(),
            text,
            throwaway_state: false,
            backend_changed: false,
            shares_state_with: None,
            live_pull: None,
            used_mocks: false,
            step_output: String::new(),
            unchecked_apply: None,
            findings: Vec::new(),
            look_ahead: None,
            warnings: Vec::new(),
            renames: Vec::new(),
            plan_role_in: Vec::new(),
            was_retried: false,
            awaits: Vec::new(),
        }
    }

    /// Whether the plan that is made for the apply may well differ from this one, because this one
    /// used mocks or awaits other projects.
    pub fn is_provisional(&self) -> bool {
        self.class != Class::Failed && (self.used_mocks || !self.awaits.is_empty())
    }

    /// Returns the names of the outputs that the plan changes.
    pub fn changed_outputs(&self) -> Vec<&str> {
        self.changes
            .iter()
            .filter_map(|change| change.address.strip_prefix("output."))
            .collect()
    }

    /// Whether the plan has changes only because every run has a new checkout, and would otherwise
    /// be clean.
    pub fn is_only_from_checkout(&self) -> bool {
        !self.changes.is_empty() && self.changes.iter().all(|change| change.is_from_checkout)
    }

    /// Whether the plan has something to apply, and the apply is sure to be refused.
    pub fn is_refused(&self) -> bool {
        matches!(self.class, Class::Changes | Class::StateOnly)
            && (self.throwaway_state || self.unchecked_apply == Some(UncheckedApply::Refused))
    }

    /// Marks the changes that one of the base branch's plans has too.
    pub fn mark_pending(&mut self, of_base: &[Self]) {
        let identity = |it: &Change| (it.address.clone(), it.action, it.edits.digest.clone());
        let pending = BTreeSet::from_iter(of_base.iter().flat_map(|it| &it.changes).map(identity));
        for change in self
            .changes
            .iter_mut()
            .filter(|it| it.cause.is_none() && !it.edits.has_unseen_values)
        {
            change.cause = pending
                .contains(&identity(change))
                .then_some(Cause::Pending);
        }
    }

    /// Whether the plan is blocked by a policy that has not been waived.
    pub fn is_blocked(&self) -> bool {
        self.findings.iter().any(PolicyFinding::blocks)
    }

    pub fn totals(&self) -> Totals {
        Totals::of(&self.changes)
    }
}

impl Change {
    pub fn new(address: String, action: Action) -> Self {
        Self {
            address,
            action,
            moved_from: None,
            imported: false,
            undoes_drift: false,
            is_removed: false,
            is_from_checkout: false,
            replaced_as: None,
            cause: None,
            edits: Edits::default(),
        }
    }

    pub fn without_edits(&self) -> Self {
        Self {
            address: self.address.clone(),
            moved_from: self.moved_from.clone(),
            edits: Edits::default(),
            ..*self
        }
    }
}

impl ReplaceReason {
    fn of(resource: &ResourceChange, plan: &PlanJson) -> Option<Self> {
        match resource.action_reason.as_deref() {
            Some("replace_because_tainted") => Some(Self::Tainted),
            Some("replace_by_triggers") => Some(Self::Triggered),
            Some("replace_by_request") => Some(Self::Requested),
            _ => (plan.is_look_ahead && resource.change.is_replaced_for_unknowns())
                .then_some(Self::Unknown),
        }
    }
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self {
            add: a.add + b.add,
            change: a.change + b.change,
            replace: a.replace + b.replace,
            destroy: a.destroy + b.destroy,
            import: a.import + b.import,
            moves: a.moves + b.moves,
            forget: a.forget + b.forget,
            output: a.output + b.output,
            other: a.other + b.other,
        })
    }
}

impl Totals {
    pub fn destructive(&self) -> usize {
        self.destroy + self.replace
    }

    pub fn of<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Self {
        let mut totals = Self::default();
        for change in changes {
            totals.import += usize::from(change.imported);
            totals.moves += usize::from(change.moved_from.is_some());
            match change.action {
                Action::Destroy => totals.destroy += 1,
                Action::Replace => totals.replace += 1,
                Action::Other => totals.other += 1,
                Action::Change => totals.change += 1,
                Action::Add => totals.add += 1,
                Action::Forget => totals.forget += 1,
                Action::Output => totals.output += 1,
                Action::Import | Action::Move => {}
            }
        }
        totals
    }
}

impl Action {
    fn of(resource: &ResourceChange) -> Self {
        let actions = Vec::from_iter(resource.change.actions.iter().map(String::as_str));
        match actions[..] {
            ["create"] => Self::Add,
            ["update"] => Self::Change,
            ["delete"] => Self::Destroy,
            ["delete", "create"] | ["create", "delete"] => Self::Replace,
            ["forget"] => Self::Forget,
            ["no-op"] if resource.change.importing.is_some() => Self::Import,
            ["no-op"] => Self::Move,
            _ => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::domain::plan::testing::{change, checkout_at, plan_of, report_of};
    use crate::util::redact::Secrets;

    fn report(plan: &PlanJson) -> Report {
        Report::of(plan, "", &Secrets::default().redactor())
    }

    #[test]
    fn what_is_not_understood_counts_as_changes() {
        assert_eq!(
            report_of(&[change("a.x", &["transmute"], json!(1), json!(2))]).class,
            Class::Changes
        );
        assert_eq!(
            report(&plan_of(
                json!({"action_invocations": [{"address": "action.a.b"}]})
            ))
            .class,
            Class::Changes
        );
        assert_eq!(
            report(&plan_of(json!({"deferred_changes": [{}]}))).class,
            Class::Changes
        );

        let mut unexplained = plan_of(json!({}));
        assert_eq!(report(&unexplained).class, Class::Clean);
        unexplained.exit_code_says_changes = true;
        assert_eq!(report(&unexplained).class, Class::Changes);
    }

    #[test]
    fn only_a_change_to_the_drifted_attribute_undoes_drift() {
        let undoes_drift = |after: Value| {
            let drifted = json!({"size": 2, "tag": "a"});
            let plan = plan_of(json!({
                "resource_drift": [change("a.x", &["update"], json!({"size": 1, "tag": "a"}), drifted.clone())],
                "resource_changes": [change("a.x", &["update"], drifted, after)],
            }));
            let change = report(&plan).changes.remove(0);
            (change.undoes_drift, change.cause)
        };
        let only_drift = (true, Some(Cause::Drift));
        assert_eq!(undoes_drift(json!({"size": 1, "tag": "a"})), only_drift);
        assert_eq!(undoes_drift(json!({"size": 1, "tag": "b"})), (true, None));
        assert_eq!(undoes_drift(json!({"size": 2, "tag": "b"})), (false, None));
    }

    #[test]
    fn a_value_that_cannot_be_seen_is_never_put_down_to_drift_or_to_the_base() {
        let planned = |marks: &str| {
            let mut update = change(
                "a.x",
                &["update"],
                json!({"tag": "by hand", "key": "a"}),
                json!({"tag": "a", "key": "b"}),
            );
            update["change"][marks] = json!({"key": true});
            let code = json!({"address": "a.x", "expressions": {"key": {"references": ["a.y"]}}});
            let drift = change(
                "a.x",
                &["update"],
                json!({"tag": "a", "key": "a"}),
                json!({"tag": "by hand", "key": "a"}),
            );
            let mut own = report(&plan_of(json!({
                "resource_changes": [update],
                "resource_drift": [drift],
                "configuration": {"root_module": {"resources": [code]}},
            })));
            own.mark_pending(&[own.clone()]);
            own.changes[0].cause
        };
        assert_eq!(planned("no_marks"), Some(Cause::Pending));
        assert_eq!(
            [planned("after_unknown"), planned("after_sensitive")],
            [None, None]
        );
    }

    #[test]
    fn a_change_is_from_the_checkout_only_if_nothing_else_differs() {
        let is_from_checkout = |changes: Value, drift: Value| {
            let mut plan = plan_of(json!({"resource_changes": [changes], "resource_drift": drift}));
            plan.checkout = Some(checkout_at("/work/2"));
            plan.checkout.as_mut().unwrap().homes = Some(("/private".into(), "/home".into()));
            report(&plan).is_only_from_checkout()
        };
        let moved = |after| {
            is_from_checkout(
                change(
                    "a.x",
                    &["update"],
                    json!({"at": "/work/1/a", "n": 1}),
                    after,
                ),
                json!([]),
            )
        };
        assert!(moved(json!({"at": "/work/2/a", "n": 1})));
        assert!(
            !moved(json!({"at": "/work/2/b", "n": 1}))
                && !moved(json!({"at": "/work/2/a", "n": 2}))
        );

        let written_again = |filename: &str, content: &str| {
            let file = |content| json!({"filename": filename, "content": content});
            let mut create = change("local_file.x", &["create"], Value::Null, file(content));
            create["type"] = json!("local_file");
            is_from_checkout(
                create,
                json!([change(
                    "local_file.x",
                    &["delete"],
                    file("old"),
                    Value::Null
                )]),
            )
        };
        assert!(written_again("./out", "old") && written_again("/private/out", "old"));
        assert!(!written_again("./out", "new") && !written_again("/srv/out", "old"));
    }
}
