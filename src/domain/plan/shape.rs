//! A value of a plan, with its structure kept and all of its data hashed under the server's key.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::domain::project::volatile::PathStep;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Shape {
    /// A value that is unknown until the apply, and that a provider computes: for this resource, or
    /// for one that the value is passed on from.
    Computed,
    /// A value that may be anything, because the project lists it as `volatile`, or because the
    /// server has chosen it.
    Volatile,
    /// Any other value that is unknown until the apply.
    #[default]
    #[serde(untagged)]
    Unknown,
    #[serde(untagged)]
    Known(String),
    #[serde(untagged)]
    List(Vec<Shape>),
    /// An object or a map. A resource's own attribute names come from its schema, and stay
    /// readable. Deeper keys are data, so they are hashed.
    #[serde(untagged)]
    Map(BTreeMap<String, Shape>),
}

/// The steps from a value to a part of it.
pub(super) type Path<'a> = Vec<PathStep<'a>>;

/// The names behind the hashed keys of a `Shape`, by hash. A sensitive key has no entry.
pub(super) type Names = BTreeMap<String, String>;

impl Shape {
    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown | Self::Computed)
    }
}

/// Returns a path as text, as in `ingress[0].cidr_blocks`. The text stops before the first hashed
/// key that is not in `names`.
pub(super) fn spell(path: &[PathStep], names: &Names, has_schema: bool) -> String {
    let mut text = String::new();
    for (depth, step) in path.iter().enumerate() {
        match *step {
            PathStep::Index(at) => text += &format!("[{at}]"),
            PathStep::Key(key) => match names.get(key) {
                Some(name) => text = joined(&text, name),
                None if has_schema && depth == 0 => text = joined(&text, key),
                None => break,
            },
        }
    }
    text
}

/// Returns the text of a path with one more name, as in `tags.Team` or `tags["Built at"]`.
pub(super) fn joined(path: &str, name: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-".contains(c);
    match path {
        _ if name.is_empty() || !name.chars().all(is_plain) => format!("{path}[{name:?}]"),
        "" => name.to_owned(),
        _ => format!("{path}.{name}"),
    }
}
