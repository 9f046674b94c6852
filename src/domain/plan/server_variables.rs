//! Tracks the variables that the server gives to a plan and to its apply. They may differ between
//! the two on purpose, as a role to assume does.
//!
//! It keeps only digests of their values, as a runner that makes a pull's plan must not be given
//! those of applies.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

/// The least length at which the value of a one-sided variable is recognised in a setting. A
/// setting could have a shorter value by chance.
const SHORTEST_TELLING: usize = 8;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ServerVariables {
    /// The input variables that the server sets through `TF_VAR_`, for plans or for applies.
    pub inputs: BTreeSet<String>,
    /// Both values of each variable that has one value for plans and another for applies, each with
    /// the variable's name. The longest values come first.
    two_sided: Vec<(Hashed, String)>,
    /// The values of the variables that only plans get. `applies_only` is the same for applies.
    /// There is no telling what the other side has in their place.
    plans_only: Vec<Hashed>,
    applies_only: Vec<Hashed>,
}

/// A value that can be recognised, and not read.
#[derive(Clone, Serialize, Deserialize)]
struct Hashed {
    length: usize,
    digest: [u8; 32],
}

impl Hashed {
    fn of(value: &str) -> Self {
        Self {
            length: value.len(),
            digest: Sha256::digest(value).into(),
        }
    }

    fn is(&self, text: &str) -> bool {
        text.len() == self.length && Self::of(text).digest == self.digest
    }
}

impl ServerVariables {
    pub fn new<'a>(
        for_plans: impl Iterator<Item = (&'a str, &'a str)>,
        for_applies: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        let for_plans = BTreeMap::from_iter(for_plans);
        let for_applies = BTreeMap::from_iter(for_applies);
        let only_in = |side: &BTreeMap<&str, &str>, other: &BTreeMap<&str, &str>| {
            let own = side.iter().filter(|(name, value)| {
                !other.contains_key(*name) && value.len() >= SHORTEST_TELLING
            });
            own.map(|(_, value)| Hashed::of(value)).collect()
        };
        let names = for_plans.keys().chain(for_applies.keys());
        Self {
            inputs: names
                .filter_map(|name| name.strip_prefix("TF_VAR_"))
                .map(str::to_owned)
                .collect(),
            two_sided: two_sided(&for_plans, &for_applies),
            plans_only: only_in(&for_plans, &for_applies),
            applies_only: only_in(&for_applies, &for_plans),
        }
    }

    /// Adds a variable that has another value in every run.
    pub fn add_per_run(&mut self, name: &str, value: &str) {
        self.two_sided
            .insert(0, (Hashed::of(value), name.to_owned()));
    }

    pub(super) fn is_for_plans_only(&self, setting: &Value) -> bool {
        has_one_of(setting, &self.plans_only)
    }

    pub(super) fn is_for_applies_only(&self, setting: &Value) -> bool {
        has_one_of(setting, &self.applies_only)
    }

    /// Returns the setting with each value in `two_sided` replaced by its variable's name.
    /// Terragrunt's `get_env` can put such a value anywhere.
    pub(super) fn replace_in(&self, setting: &Value) -> Value {
        match setting {
            Value::String(text) => {
                let replace = |text: String, (value, name): &(Hashed, String)| {
                    replace_word(&text, value, name)
                };
                self.two_sided.iter().fold(text.clone(), replace).into()
            }
            Value::Array(items) => items.iter().map(|item| self.replace_in(item)).collect(),
            Value::Object(fields) => fields
                .iter()
                .map(|(key, field)| (key.clone(), self.replace_in(field)))
                .collect(),
            other => other.clone(),
        }
    }
}

/// Returns both values of each variable that differs between plans and applies, each with the
/// variable's name, longest value first. Variables that share a value, as the roles of several
/// projects do for plans, all go by the first one's name.
fn two_sided(
    for_plans: &BTreeMap<&str, &str>,
    for_applies: &BTreeMap<&str, &str>,
) -> Vec<(Hashed, String)> {
    let mut names = BTreeMap::<&str, &str>::new();
    for (name, value) in for_applies {
        let Some(other) = for_plans.get(name).filter(|other| *other != value) else {
            continue;
        };
        let values = Vec::from_iter([*value, *other].into_iter().filter(|it| !it.is_empty()));
        let linked = Vec::from_iter(values.iter().filter_map(|value| names.get(value).copied()));
        let first = linked.iter().min().unwrap_or(name);
        names
            .values_mut()
            .filter(|name| linked.contains(name))
            .for_each(|name| *name = first);
        names.extend(values.into_iter().map(|value| (value, *first)));
    }
    let mut found = Vec::from_iter(
        names
            .into_iter()
            .map(|(value, name)| (Hashed::of(value), name.to_owned())),
    );
    found.sort_by_key(|(value, _)| std::cmp::Reverse(value.length));
    found
}

/// Whether any string in `setting` is one of `values`. The whole string must match, so that code is
/// not excused from the comparison just for having the value somewhere in it.
fn has_one_of(setting: &Value, values: &[Hashed]) -> bool {
    match setting {
        Value::String(text) => values.iter().any(|value| value.is(text)),
        Value::Array(items) => items.iter().any(|item| has_one_of(item, values)),
        Value::Object(fields) => fields.values().any(|field| has_one_of(field, values)),
        _ => false,
    }
}

/// Replaces `word` in `text` with a token for `name`, except where it is part of a longer word.
fn replace_word(text: &str, word: &Hashed, name: &str) -> String {
    let mut replaced = String::new();
    let mut done = 0;
    for (start, _) in text.char_indices() {
        let end = start + word.length;
        if start >= done
            && text.is_char_boundary(end)
            && !text[..start].ends_with(char::is_alphanumeric)
            && !text[end..].starts_with(char::is_alphanumeric)
            && word.is(&text[start..end])
        {
            replaced.extend([&text[done..start], "\0", name, "\0"]);
            done = end;
        }
    }
    replaced + &text[done..]
}
