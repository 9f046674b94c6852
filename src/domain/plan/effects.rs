//! A plan reduced to what it would do, with every value keyed-hashed, so that it can be stored and compared.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::shape::{Names, Shape};

/// Bump it with any change to what is hashed. A plan that was approved in an earlier format must still be applied.
pub(super) const FORMAT_VERSION: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effects {
    pub(super) version: u32,
    pub key_id: String,
    pub(super) backend: Option<String>,
    /// The backend's identity as format 1 has it, where that is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) format_1_backend: Option<String>,
    /// The hash of a null.
    #[serde(default)]
    pub(super) null: String,
    /// The plan failed, or does something that its JSON does not describe.
    pub(super) opaque: bool,
    /// By the hash of the address, whose instance key may be secret.
    pub(super) effects: BTreeMap<String, Effect>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Effect {
    pub address: String,
    pub actions: Vec<String>,
    /// Where the object is moved or imported from.
    pub origin: String,
    pub after: Shape,
    /// It replaces an object whose creation failed half way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_tainted: bool,
    /// For an object that a replacement left behind, the key of the resource that it belonged to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deposed_from: Option<String>,
    /// `None` in format 1.
    #[serde(default)]
    pub details: Option<Details>,
    #[serde(flatten)]
    pub format_1: Format1,
    /// It is never stored, as the keys of a map are data too.
    #[serde(skip)]
    pub names: Names,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Details {
    pub before: Shape,
    /// For an object that is deleted or forgotten, if something says which one it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<Object>,
    /// It is moved or imported.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_origin: bool,
    /// The attributes and blocks that its code sets, at any depth, under the keys that its shapes have for them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub configured: BTreeSet<String>,
    /// Any plan of it would have this effect, as each has a new checkout. It destroys nothing, and runs no provisioner.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_from_checkout: bool,
    pub provisioners: Shape,
    /// Which provider, and which configuration of it.
    pub provider: String,
    /// By configuration, as in `aws.east`, and then by setting.
    pub provider_settings: BTreeMap<String, Shape>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Object {
    pub identity: Shape,
    pub safeguards: Shape,
}

/// Format 1 has one hash for each of these. A plan that was stored in it can be compared only by them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Format1 {
    pub before: String,
    pub provisioners: String,
    pub provider: String,
    /// The key of an action's invocation, which is a hash of all of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub invocation: Option<String>,
}

impl Effects {
    /// Whether all that it does is add resources and outputs.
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

    /// The one that stands for the same resource, output or invocation as another plan's `effect` under `key`.
    pub(super) fn counterpart(&self, key: &str, effect: &Effect) -> Option<&Effect> {
        self.effects
            .get(key)
            .or_else(|| self.effects.get(effect.format_1.invocation.as_ref()?))
    }
}

impl Effect {
    /// The object stays, with some of its values changed or none.
    pub fn is_in_place(&self) -> bool {
        self.actions == ["update"] || self.actions == ["no-op"]
    }
}
