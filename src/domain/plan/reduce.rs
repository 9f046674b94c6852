//! Reduces a plan's JSON to its effects.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::effects::{Details, Effect, Effects, FORMAT_VERSION, Format1, Object};
use super::identity::{identity, safeguards};
use super::json::configuration::{Block, Configuration, Sources};
use super::json::marked::Marked;
use super::json::{PlanJson, ResourceChange, ValueChange};
use super::key::PlanKey;
use super::look_ahead::PLACEHOLDER;
use super::references::Referents;
use super::server_variables::ServerVariables;
use super::shape::{Names, Path, Shape};
use crate::domain::project::backend::StateId;
use crate::domain::project::volatile::{PathStep, Segment, VolatilePath, segments};
use crate::util::redact::Redactor;

/// What reducing a plan needs to know besides its JSON.
pub struct PlanContext<'a> {
    pub key: &'a PlanKey,
    pub redactor: &'a Redactor,
    pub backend: Option<&'a StateId>,
    pub sources: &'a Sources,
    pub server_variables: &'a ServerVariables,
    pub volatile: &'a [VolatilePath],
}

impl Effects {
    /// Reduces a plan to its effects, with every value hashed under the key in `context`.
    pub fn of(plan: &PlanJson, context: &PlanContext) -> Self {
        let configuration = Configuration {
            plan,
            sources: context.sources,
            server_inputs: &context.server_variables.inputs,
        };
        let reducer = Reducer {
            plan,
            context,
            configuration,
            referents: Referents::of(plan),
        };
        let resources = plan
            .managed_changes()
            .map(|resource| (resource.label(), reducer.resource(resource)));
        let outputs = plan
            .changed_outputs()
            .map(|(name, change)| (name.clone(), reducer.output(&name, change)));
        let effects = resources.chain(outputs).chain(reducer.invocations());
        Self {
            version: FORMAT_VERSION,
            key_id: context.key.id(),
            backend: context.backend.map(|state| state.current.clone()),
            format_1_backend: context
                .backend
                .and_then(|state| state.without_environment.clone()),
            null: reducer.hash(&Value::Null),
            opaque: plan.errored || plan.has_hidden_changes(),
            effects: effects
                .map(|(key, effect)| (context.key.hash(&key), effect))
                .collect(),
        }
    }

    /// Returns the effects of a plan under an empty key. That key hides nothing, so these effects
    /// are not for storing.
    pub fn unkeyed(plan: &PlanJson, redactor: &Redactor, volatile: &[VolatilePath]) -> Self {
        let context = PlanContext {
            key: &PlanKey::new(&[]),
            redactor,
            backend: None,
            sources: &Sources::new(),
            server_variables: &ServerVariables::default(),
            volatile,
        };
        Self::of(plan, &context)
    }
}

struct Reducer<'a> {
    plan: &'a PlanJson,
    context: &'a PlanContext<'a>,
    configuration: Configuration<'a>,
    referents: Referents<'a>,
}

/// Turns the values of one resource, output or invocation into shapes.
struct Shaper<'a> {
    reducer: &'a Reducer<'a>,
    address: Vec<Segment>,
    /// Whether the value's outermost keys are attribute names from a schema. Those are not data, so
    /// they are not hashed.
    has_schema: bool,
    volatile: &'a [VolatilePath],
    is_computed: &'a dyn Fn(&[PathStep]) -> bool,
    names: Names,
}

impl Reducer<'_> {
    fn resource(&self, resource: &ResourceChange) -> Effect {
        let ResourceChange {
            address,
            change,
            provider_name,
            ..
        } = resource;
        let configured = self.configuration.resource(address);
        let is_computed = |path: &[PathStep]| {
            !configured.sets(path) || self.referents.is_passed_on(resource, &configured, path)
        };
        let mut shaper = self.shaper(address, true, &is_computed);
        let before = shaper.before(change);
        let after = shaper.after(change);

        // A provisioner that runs at a destroy may read any attribute.
        let is_removed = change
            .actions
            .iter()
            .any(|action| action == "delete" || action == "forget");
        let identity =
            identity(change).filter(|_| is_removed && !configured.has_destroy_provisioner());
        shaper.volatile = &[];
        let object = identity.map(|identity| Object {
            identity: shaper.whole(Marked::plain(&identity)),
            safeguards: shaper.whole(Marked::before(&safeguards(&change.before), change)),
        });
        let details = Details {
            before,
            object,
            has_origin: resource.previous_address.is_some() || change.importing.is_some(),
            configured: configured
                .names()
                .into_iter()
                .flat_map(|name| [name.to_owned(), self.hash(&name.into())])
                .collect(),
            is_from_checkout: self
                .plan
                .checkout
                .as_ref()
                .is_some_and(|it| it.is_the_cause_of(resource, self.plan))
                && !is_removed
                && !configured.has_provisioner(),
            may_be_update: self.plan.is_look_ahead && change.is_replaced_for_unknowns(),
            provisioners: self.provisioners(&configured),
            provider: self.hash(&json!([provider_name, configured.provider_key()])),
            provider_settings: self.provider_settings(provider_name, configured.provider_key()),
        };
        Effect {
            address: self.context.redactor.redact_address(&resource.label()),
            actions: change.actions.clone(),
            origin: self.hash(&json!([resource.previous_address, change.importing])),
            after,
            is_tainted: resource.action_reason.as_deref() == Some("replace_because_tainted"),
            deposed_from: resource
                .deposed
                .as_ref()
                .map(|_| self.context.key.hash(address)),
            details: Some(details),
            format_1: Format1 {
                before: self.hash(&change.before),
                provisioners: self.hash(&configured.provisioners()),
                provider: self.hash(&configured.provider_in_format_1(provider_name)),
                invocation: None,
            },
            names: shaper.names,
        }
    }

    /// Returns the effect of a change to an output. Nobody sets an output by hand, so its old value
    /// does not matter where the new one is unknown, or where the output is deleted.
    fn output(&self, address: &str, change: &ValueChange) -> Effect {
        let mut shaper = self.shaper(address, false, &|_| true);
        let before = if change.is(&["delete"]) {
            Shape::Unknown
        } else {
            shaper.before(change)
        };
        Effect {
            address: self.context.redactor.redact_address(address),
            actions: change.actions.clone(),
            after: shaper.after(change),
            details: Some(Details {
                before,
                ..Details::default()
            }),
            format_1: Format1 {
                before: self.hash(&change.before),
                ..Format1::default()
            },
            names: shaper.names,
            ..Effect::default()
        }
    }

    /// Returns the effect of each action invocation, with its key. One action can be invoked
    /// several times, so the key is made from what triggers the invocation, and a count.
    fn invocations(&self) -> Vec<(String, Effect)> {
        let mut times = BTreeMap::<String, usize>::new();
        let with_key = |(address, invocation): (&str, &Value)| {
            let mut trigger: Map<String, Value> =
                invocation.as_object().cloned().unwrap_or_default();
            trigger.retain(|name, _| !name.starts_with("config_"));
            let trigger = self.hash(&trigger.into());
            let count = times.entry(trigger.clone()).or_default();
            *count += 1;
            (
                format!("{trigger} {count}"),
                self.invocation(address, invocation),
            )
        };
        self.plan.invocations().map(with_key).collect()
    }

    fn invocation(&self, address: &str, invocation: &Value) -> Effect {
        let provider_name = invocation["provider_name"].as_str().unwrap_or_default();
        let provider_key = self.configuration.action(address).provider_key();
        let mut shaper = self.shaper(address, true, &|_| false);
        let arguments = Marked {
            value: &invocation["config_values"],
            unknown: &invocation["config_unknown"],
            sensitive: &invocation["config_sensitive"],
        };
        let details = Details {
            provider: self.hash(&json!([provider_name, provider_key])),
            provider_settings: self.provider_settings(provider_name, provider_key),
            ..Details::default()
        };
        Effect {
            address: self.context.redactor.redact_address(address),
            actions: vec!["invoke".to_owned()],
            after: shaper.whole(arguments),
            details: Some(details),
            format_1: Format1 {
                invocation: Some(self.context.key.hash(&self.hash(invocation))),
                ..Format1::default()
            },
            names: shaper.names,
            ..Effect::default()
        }
    }

    /// Returns the shape of a block's provisioners: one hash for their code, and then a shape for
    /// each variable that they use. They are kept apart because a value from the server may differ
    /// between plan and apply in a variable, but never in the code.
    fn provisioners(&self, block: &Block) -> Shape {
        let (code, variables) = block.provisioner_parts();
        let variables = variables.iter().map(|value| self.setting_shape(value));
        Shape::List(
            [Shape::Known(self.hash(&code))]
                .into_iter()
                .chain(variables)
                .collect(),
        )
    }

    fn provider_settings(&self, provider_name: &str, key: Option<&str>) -> BTreeMap<String, Shape> {
        let shapes = |settings: BTreeMap<String, Value>| {
            Shape::Map(
                settings
                    .into_iter()
                    .map(|(name, value)| (name, self.setting_shape(&value)))
                    .collect(),
            )
        };
        let configurations = self.configuration.provider_settings(provider_name, key);
        configurations
            .into_iter()
            .map(|(key, settings)| (key, shapes(settings)))
            .collect()
    }

    fn setting_shape(&self, setting: &Value) -> Shape {
        let variables = self.context.server_variables;
        let is_unknown = self.plan.is_look_ahead && setting.to_string().contains(PLACEHOLDER);
        if variables.is_for_applies_only(setting) {
            Shape::Volatile
        } else if is_unknown || variables.is_for_plans_only(setting) {
            Shape::Unknown
        } else {
            Shape::Known(self.hash(&variables.replace_in(setting)))
        }
    }

    fn shaper<'a>(
        &'a self,
        address: &str,
        has_schema: bool,
        is_computed: &'a dyn Fn(&[PathStep]) -> bool,
    ) -> Shaper<'a> {
        let volatile = self.context.volatile;
        let address = if volatile.is_empty() {
            Vec::new()
        } else {
            segments(address).unwrap_or_default()
        };
        Shaper {
            reducer: self,
            address,
            has_schema,
            volatile,
            is_computed,
            names: Names::new(),
        }
    }

    fn hash(&self, value: &Value) -> String {
        let mut sorted = value.clone();
        sorted.sort_all_objects();
        self.context.key.hash(&match &self.plan.checkout {
            Some(checkout) => checkout.replace_in(sorted.to_string()),
            None => sorted.to_string(),
        })
    }
}

impl Shaper<'_> {
    fn before(&mut self, change: &ValueChange) -> Shape {
        let rebased = self
            .reducer
            .plan
            .checkout
            .as_ref()
            .map(|it| it.rebase(&change.before, &change.after));
        let value = rebased.as_ref().unwrap_or(&change.before);
        self.whole(Marked::before(value, change))
    }

    fn after(&mut self, change: &ValueChange) -> Shape {
        self.whole(Marked::after(change))
    }

    fn whole(&mut self, marked: Marked) -> Shape {
        self.shape(marked, &mut Vec::new())
    }

    fn shape<'v>(&mut self, marked: Marked<'v>, path: &mut Path<'v>) -> Shape {
        match marked.value {
            _ if self
                .volatile
                .iter()
                .any(|it| it.matches(&self.address, path)) =>
            {
                Shape::Volatile
            }
            _ if *marked.unknown == true && (self.is_computed)(path) => Shape::Computed,
            _ if *marked.unknown == true => Shape::Unknown,
            Value::Array(items) => Shape::List(
                (0..items.len())
                    .map(|at| self.part(marked, PathStep::Index(at), path))
                    .collect(),
            ),
            Value::Object(fields) => {
                // An unknown attribute is absent from the value.
                let marks = marked.unknown.as_object().into_iter().flatten();
                let unknown_names = marks
                    .filter(|(_, mark)| **mark == true)
                    .map(|(name, _)| name);
                let entry = |name: &'v String| {
                    (
                        self.key(name, marked, path),
                        self.part(marked, PathStep::Key(name), path),
                    )
                };
                Shape::Map(fields.keys().chain(unknown_names).map(entry).collect())
            }
            value => Shape::Known(self.reducer.hash(value)),
        }
    }

    fn part<'v>(&mut self, marked: Marked<'v>, step: PathStep<'v>, path: &mut Path<'v>) -> Shape {
        path.push(step);
        let shape = self.shape(marked.at(step), path);
        path.pop();
        shape
    }

    /// Returns the key under which `name` goes in a `Shape::Map`: the name itself for an attribute
    /// of the schema, and otherwise its hash. Records the name behind a hash in `names`, unless the
    /// map is sensitive.
    fn key(&mut self, name: &str, map: Marked, path: &Path) -> String {
        if self.has_schema && path.is_empty() {
            return name.to_owned();
        }
        let key = self.reducer.hash(&name.into());
        if *map.sensitive != true && !self.names.contains_key(&key) {
            self.names
                .insert(key.clone(), self.reducer.context.redactor.redact(name));
        }
        key
    }
}
