//! What people are told of the attributes that a change sets. It holds no sensitive value.

mod describe;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub(super) use self::describe::Describer;

const MAX_FIELDS: usize = 8;
const LONGEST_TEXT: usize = 60;

/// What a change does to the attributes of its resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edits {
    /// The attributes that matter most, in that order.
    pub attributes: Vec<Attribute>,
    pub more: usize,
    /// A digest of all of them, with their values in full unless they are sensitive. Two changes
    /// that do the same have the same one.
    pub digest: String,
    /// Whether it sets a sensitive or an unknown value, of which the digest says nothing.
    pub has_unseen_values: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attribute {
    /// Its path, as in `ingress[0].cidr_blocks`. It is empty for the value of an output.
    pub path: String,
    /// The old value, or the item that a list loses. `None` if there is none.
    pub before: Option<Shown>,
    /// The new value, or the item that a list gains. `None` if there is none.
    pub after: Option<Shown>,
    pub is_item: bool,
    pub forces_replacement: bool,
    /// The ports of the rule that it is a part of.
    pub ports: Vec<u64>,
}

/// As much of a value as may be shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Shown {
    Unknown,
    Sensitive,
    /// A number or a boolean.
    Plain {
        text: String,
    },
    Text {
        text: String,
    },
    /// A range of addresses that takes in the whole internet.
    AnyAddress {
        text: String,
    },
    /// Any action, resource or principal of a policy.
    Wildcard {
        text: String,
    },
    /// A string that is too long, or that the reader is not to see.
    Hidden,
    /// An object or a list, as the values at its leaves.
    Block {
        fields: Vec<Field>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub value: Shown,
}

impl Edits {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Leaves only the names of the attributes.
    pub fn hide_values(&mut self) {
        for attribute in &mut self.attributes {
            attribute.ports.clear();
            attribute.values().for_each(|value| *value = Shown::Hidden);
        }
    }
}

impl Attribute {
    /// Whether it opens something to any address, or to anything that a policy can name.
    pub fn is_opening(&self) -> bool {
        self.after.as_ref().is_some_and(|after| after.rank() == 0)
    }

    pub fn values(&mut self) -> impl Iterator<Item = &mut Shown> {
        self.before.iter_mut().chain(&mut self.after)
    }

    /// Returns a key by which those that matter most sort first.
    fn rank(&self) -> (bool, u8) {
        let best = self.after.as_ref().or(self.before.as_ref());
        (!self.forces_replacement, best.map_or(u8::MAX, Shown::rank))
    }

    fn shorten(&mut self) {
        self.path = crate::util::text::shorten(&self.path, 2 * LONGEST_TEXT);
        self.values().for_each(Shown::shorten);
    }
}

impl Shown {
    fn rank(&self) -> u8 {
        match self {
            Self::AnyAddress { .. } | Self::Wildcard { .. } => 0,
            Self::Plain { .. } => 1,
            Self::Block { fields } => fields.iter().map(|it| it.value.rank()).fold(2, u8::min),
            Self::Unknown | Self::Sensitive | Self::Text { .. } | Self::Hidden => 2,
        }
    }

    fn shorten(&mut self) {
        match self {
            Self::Text { text } if text.len() > LONGEST_TEXT || text.contains('\n') => {
                *self = Self::Hidden;
            }
            Self::Block { fields } => {
                fields.sort_by_key(|field| field.value.rank());
                fields.iter_mut().for_each(|field| field.value.shorten());
                fields.dedup();
                fields.truncate(MAX_FIELDS);
            }
            _ => {}
        }
    }

    fn is_unseen(&self) -> bool {
        match self {
            Self::Block { fields } => fields.iter().any(|it| it.value.is_unseen()),
            value => matches!(value, Self::Unknown | Self::Sensitive),
        }
    }

    /// Whether there is more to it than that the attribute has some value.
    pub fn says_anything(&self) -> bool {
        match self {
            Self::Unknown | Self::Sensitive | Self::Hidden => false,
            Self::Block { fields } => fields.iter().any(|it| it.value.says_anything()),
            _ => true,
        }
    }

    /// Takes out all but the fact that it takes in any address, or is a wildcard.
    pub fn keep_only_openings(&mut self) {
        match self {
            Self::AnyAddress { text } | Self::Wildcard { text } => text.clear(),
            Self::Block { fields } => fields
                .iter_mut()
                .for_each(|it| it.value.keep_only_openings()),
            _ => *self = Self::Hidden,
        }
    }

    /// Takes out the strings. That one takes in any address, or is a wildcard, still shows.
    pub fn hide_strings(&mut self) {
        match self {
            Self::Text { .. } => *self = Self::Hidden,
            Self::AnyAddress { text } | Self::Wildcard { text } => text.clear(),
            Self::Block { fields } => {
                fields.iter_mut().for_each(|it| it.value.hide_strings());
                fields.dedup();
            }
            Self::Unknown | Self::Sensitive | Self::Plain { .. } | Self::Hidden => {}
        }
    }
}
