//! A plan reduced to what it would do, with every value hashed under the server's key, so that it
//! can be stored and compared.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::PlanKey;
use super::identity::IDS;
use super::shape::{Names, Shape};

/// The version of the stored form of `Effects`. Bump it with any change to what is hashed. It must
/// still be possible to apply a plan that was approved in an earlier format.
pub(super) const FORMAT_VERSION: u32 = 2;

/// What a plan would do, in hashed form. This is what a fresh plan and a reviewed one are compared
/// by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effects {
    pub(super) version: u32,
    pub key_id: String,
    pub(super) backend: Option<String>,
    /// The backend's identity in the form that format 1 stored, if that differs from `backend`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) format_1_backend: Option<String>,
    /// The hash of a null.
    #[serde(default)]
    pub(super) null: String,
    /// Whether the plan failed, or does something that its JSON does not describe.
    pub(super) opaque: bool,
    /// The effects, by the hash of their address. It is hashed because an instance key may be
    /// secret.
    pub(super) effects: BTreeMap<String, Effect>,
}

/// What a plan would do to one resource or output, or one action that it would invoke.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Effect {
    pub address: String,
    pub actions: Vec<String>,
    /// The hash of where the object is moved or imported from.
    pub origin: String,
    pub after: Shape,
    /// Whether the change replaces an object whose creation failed half way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_tainted: bool,
    /// For an object that a replacement left behind, the key in `Effects::effects` of the resource
    /// that it belonged to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deposed_from: Option<String>,
    /// The parts that format 2 added. `None` for an effect that was stored in format 1.
    #[serde(default)]
    pub details: Option<Details>,
    #[serde(flatten)]
    pub format_1: Format1,
    /// The names behind the hashed keys in the effect's shapes. They are never stored, as the keys
    /// of a map are data too.
    #[serde(skip)]
    pub names: Names,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Details {
    pub before: Shape,
    /// The identity and safeguards of an object that is deleted or forgotten. `None` if nothing
    /// identifies it, or if it has a destroy provisioner, which may read any attribute.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<Object>,
    /// Whether the object is moved or imported.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_origin: bool,
    /// The names of the attributes and blocks that the resource's code sets, at any depth. Each is
    /// there both plain and hashed, so that it matches the key that a shape has for it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub configured: BTreeSet<String>,
    /// Whether every plan would have this effect, because each run has a new checkout. Never true
    /// of an effect that destroys something or has a provisioner.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_from_checkout: bool,
    /// Whether this is a replacement in a look-ahead that only unknown values force, and that may
    /// therefore turn out to be an update.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_be_update: bool,
    pub provisioners: Shape,
    /// The hash of the provider's name and of which of its configurations is used.
    pub provider: String,
    /// The provider's settings, by configuration (as in `aws.east`), and then by setting.
    pub provider_settings: BTreeMap<String, Shape>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Object {
    pub identity: Shape,
    pub safeguards: Shape,
}

/// The hashes that format 1 stored, one for each whole part of an effect. A plan that was stored in
/// that format can be compared only by these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Format1 {
    pub before: String,
    pub provisioners: String,
    pub provider: String,
    /// The key that format 1 gave an action's invocation, which is a hash of the whole invocation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub invocation: Option<String>,
}

impl Effects {
    /// Returns the effects of a repair. Two are equal only if they have the same state and `facts`.
    pub fn of_repair(key: &PlanKey, state_id: &str, facts: &str) -> Self {
        Self {
            version: FORMAT_VERSION,
            key_id: key.id(),
            backend: Some(state_id.to_owned()),
            format_1_backend: None,
            null: String::new(),
            opaque: true,
            effects: BTreeMap::from([(key.hash(facts), Effect::default())]),
        }
    }

    /// Whether this plan uses the state that `destroy` would empty, or imports one of its objects.
    pub fn takes_over(&self, destroy: &Self) -> bool {
        let destroyed = BTreeSet::from_iter(
            destroy
                .effects
                .values()
                .filter_map(|it| it.object_id(&destroy.null)),
        );
        let has_origin = |effect: &&Effect| effect.details.as_ref().is_some_and(|it| it.has_origin);
        let mut imported = self
            .effects
            .values()
            .filter(has_origin)
            .filter_map(|it| it.object_id(&self.null));
        self.has_backend_of(destroy) || imported.any(|id| destroyed.contains(id))
    }

    /// Whether all that the plan does is add resources and outputs.
    pub fn only_creates(&self) -> bool {
        !self.opaque
            && self
                .effects
                .values()
                .all(|effect| effect.actions == ["create"])
    }

    pub(super) fn is_comparable_with(&self, other: &Self) -> bool {
        self.key_id == other.key_id
            && [self, other]
                .iter()
                .all(|plan| (1..=FORMAT_VERSION).contains(&plan.version))
    }

    pub(super) fn has_backend_of(&self, other: &Self) -> bool {
        let in_format_1 = |plan: &Self| plan.format_1_backend.clone().or(plan.backend.clone());
        self.backend == other.backend
            || (self.version != other.version && in_format_1(self) == in_format_1(other))
    }

    /// Returns this plan's effect for the same resource, output or invocation as `effect`, which
    /// another plan has under `key`.
    pub(super) fn counterpart(&self, key: &str, effect: &Effect) -> Option<&Effect> {
        self.effects
            .get(key)
            .or_else(|| self.effects.get(effect.format_1.invocation.as_ref()?))
    }
}

impl Effect {
    /// Returns the hash of the first attribute that identifies the object as it is now.
    fn object_id(&self, null: &str) -> Option<&String> {
        let Shape::Map(attributes) = &self.details.as_ref()?.before else {
            return None;
        };
        IDS.iter().find_map(|name| match attributes.get(*name)? {
            Shape::Known(hash) if hash != null => Some(hash),
            _ => None,
        })
    }

    /// Whether the object is kept, with or without changes to its values.
    pub fn is_in_place(&self) -> bool {
        self.actions == ["update"] || self.actions == ["no-op"]
    }
}

/// The form of `Effects` in the runner's answer. Unlike the stored form it has the names, without
/// which a held plan could not say which attributes differ.
pub(super) mod with_names {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Effects, Names};

    pub fn serialize<S: Serializer>(plan: &Effects, serializer: S) -> Result<S::Ok, S::Error> {
        let names: BTreeMap<&String, &Names> = plan
            .effects
            .iter()
            .map(|(key, effect)| (key, &effect.names))
            .collect();
        (plan, names).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Effects, D::Error> {
        let (mut plan, mut names) =
            <(Effects, BTreeMap<String, Names>)>::deserialize(deserializer)?;
        for (key, effect) in &mut plan.effects {
            effect.names = names.remove(key).unwrap_or_default();
        }
        Ok(plan)
    }
}
