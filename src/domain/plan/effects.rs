//! A plan reduced to what it would do, with every value keyed-hashed, so that it can be stored and compared.

use std::collections::{BTreeMap, BTreeSet};

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::Sha256;

use super::configuration::{Configuration, Sources};
use super::json::{PlanJson, ValueChange};
use crate::domain::redact::Redactor;

/// Records of another version are not compared, so bump it with any change to what is hashed.
const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Effects {
    pub(super) version: u32,
    pub(super) key_id: String,
    pub(super) backend: Option<String>,
    /// The plan failed, or does something that its JSON does not describe.
    pub(super) opaque: bool,
    /// By the hash of the address, whose instance key may be secret.
    pub(super) effects: BTreeMap<String, Effect>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Effect {
    pub address: String,
    pub actions: Vec<String>,
    /// Where the object is moved or imported from.
    pub origin: String,
    pub before: String,
    pub after: Shape,
    pub provisioners: String,
    pub provider: String,
    /// It replaces an object whose creation failed half way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_tainted: bool,
    /// For an object that a replacement left behind, the key of the resource that it belonged to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deposed_from: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Shape {
    Unknown,
    Known(String),
    List(Vec<Shape>),
    Map(BTreeMap<String, Shape>),
}

/// The server's key. A plain hash of a short secret could be found by guessing.
#[derive(Clone)]
pub struct PlanKey(Hmac<Sha256>);

/// What reducing a plan needs to know besides its JSON.
pub struct Setting<'a> {
    pub key: &'a PlanKey,
    pub redactor: &'a Redactor,
    /// Differs from run to run, so it is replaced by a token wherever a value holds it.
    pub checkout_path: Option<&'a str>,
    /// The same for the folder in the checkout where Terragrunt runs the engine, whose name is a hash of that path.
    pub cache_path: Option<&'a str>,
    pub backend: Option<&'a str>,
    pub sources: &'a Sources,
    pub server_variables: &'a BTreeSet<String>,
}

impl PlanKey {
    pub fn new(secret: &[u8]) -> Self {
        Self(Hmac::new_from_slice(secret).expect("HMAC takes a key of any length"))
    }

    /// Tells keys apart, and gives none away.
    pub fn id(&self) -> String {
        self.hash("key id")
    }

    pub fn hash(&self, text: &str) -> String {
        hex::encode(&self.0.clone().chain_update(text).finalize().into_bytes()[..16])
    }
}

impl Effects {
    pub fn of(plan: &PlanJson, setting: &Setting) -> Self {
        let configuration =
            Configuration { plan, sources: setting.sources, server_variables: setting.server_variables };
        let resources = plan.managed_changes().map(|resource| {
            let origin = serde_json::json!([resource.previous_address, resource.change.importing]);
            let effect = Effect {
                origin: setting.hash(&origin),
                provisioners: setting.hash(&configuration.provisioners(&resource.address)),
                provider: setting.hash(&configuration.provider(&resource.address, &resource.provider_name)),
                is_tainted: resource.action_reason.as_deref() == Some("replace_because_tainted"),
                deposed_from: resource.deposed.as_ref().map(|_| setting.key.hash(&resource.address)),
                ..setting.effect(&resource.label(), &resource.change, true)
            };
            (resource.label(), effect)
        });
        let outputs = plan.changed_outputs().map(|(name, change)| (name.clone(), setting.effect(&name, change, false)));
        // One action can be invoked several times, so an invocation is its own key.
        let invocations = plan.invocations().map(|(address, invocation)| {
            let effect = Effect { actions: vec!["invoke".to_owned()], ..setting.blank_effect(address) };
            (setting.hash(invocation), effect)
        });
        let effects = resources.chain(outputs).chain(invocations);
        Self {
            version: FORMAT_VERSION,
            key_id: setting.key.id(),
            backend: setting.backend.map(str::to_owned),
            opaque: plan.errored || plan.has_hidden_changes(),
            effects: effects.map(|(key, effect)| (setting.key.hash(&key), effect)).collect(),
        }
    }

    /// Whether all that it does is add resources and outputs.
    pub fn only_creates(&self) -> bool {
        !self.opaque && self.effects.values().all(|effect| effect.actions == ["create"])
    }

    /// The effects of a plan that was never stored, under a key that hides nothing.
    pub fn unkeyed(plan: &PlanJson, redactor: &Redactor) -> Self {
        let (key, sources, server_variables) = (&PlanKey::new(&[]), &Sources::new(), &BTreeSet::new());
        Self::of(
            plan,
            &Setting { key, redactor, checkout_path: None, cache_path: None, backend: None, sources, server_variables },
        )
    }
}

impl Setting<'_> {
    fn blank_effect(&self, address: &str) -> Effect {
        Effect {
            address: self.redactor.redact_address(address),
            actions: Vec::new(),
            origin: String::new(),
            before: String::new(),
            after: Shape::Unknown,
            provisioners: String::new(),
            provider: String::new(),
            is_tainted: false,
            deposed_from: None,
        }
    }

    fn effect(&self, address: &str, change: &ValueChange, has_schema: bool) -> Effect {
        Effect {
            actions: change.actions.clone(),
            before: self.hash(&change.before),
            after: self.shape(&change.after, &change.after_unknown, has_schema),
            ..self.blank_effect(address)
        }
    }

    /// A resource's own attribute names come from its schema and stay readable. Deeper keys are data, so are hashed.
    fn shape(&self, value: &Value, unknown: &Value, keys_are_public: bool) -> Shape {
        match (value, unknown) {
            (_, Value::Bool(true)) => Shape::Unknown,
            (Value::Array(items), _) => {
                Shape::List(items.iter().enumerate().map(|(at, item)| self.shape(item, &unknown[at], false)).collect())
            }
            (Value::Object(fields), _) => {
                // An unknown attribute is absent from the value.
                let marks = unknown.as_object().into_iter().flatten();
                let unknown_names = marks.filter(|(_, mark)| **mark == true).map(|(name, _)| name);
                let entry = |name: &String| {
                    let key = if keys_are_public { name.clone() } else { self.hash(&name.as_str().into()) };
                    (key, self.shape(&value[name], &unknown[name], false))
                };
                Shape::Map(fields.keys().chain(unknown_names).map(entry).collect())
            }
            _ => Shape::Known(self.hash(value)),
        }
    }

    fn hash(&self, value: &Value) -> String {
        let mut sorted = value.clone();
        sorted.sort_all_objects();
        let mut text = sorted.to_string();
        // JSON escapes a NUL, so no real value can equal a token.
        for (path, token) in [(self.cache_path, "\0cache"), (self.checkout_path, "\0checkout")] {
            text = path.map(|path| text.replace(path, token)).unwrap_or(text);
        }
        self.key.hash(&text)
    }
}
