//! Works out which attributes a change sets, and to what. It looks inside lists of rules, and inside
//! strings that hold JSON.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Attribute, Edits, Field, Shown};
use crate::domain::plan::json::ValueChange;
use crate::domain::plan::json::checkout::CheckoutPaths;
use crate::domain::plan::json::configuration::Block;
use crate::domain::plan::json::has_mark;
use crate::domain::plan::json::marked::Marked;
use crate::domain::plan::outside::is_same;
use crate::domain::plan::shape::joined;
use crate::domain::project::volatile::PathStep;
use crate::util::redact::Redactor;

const MAX_ATTRIBUTES: usize = 8;
const ANY_ADDRESS: [&str; 2] = ["0.0.0.0/0", "::/0"];

/// What is needed to describe the changes of one plan.
pub(in crate::domain::plan) struct Describer<'a> {
    pub redactor: &'a Redactor,
    pub checkout: Option<&'a CheckoutPaths>,
}

/// Where in a resource a value is.
#[derive(Clone, Default)]
struct Place {
    path: String,
    /// The names on the way, without the indexes.
    names: Vec<String>,
    ports: Vec<u64>,
}

/// An attribute that differs.
struct Found {
    attribute: Attribute,
    names: Vec<String>,
}

impl Describer<'_> {
    /// Returns what a change does. `code` is its resource's block, or `None` for an output.
    pub fn edits(&self, change: &ValueChange, code: Option<&Block>) -> Edits {
        if change.after.is_null() && change.after_unknown != true {
            return Edits::default();
        }
        let mut found = self.differences(&change.before, change);
        for it in &mut found {
            it.attribute.forces_replacement = forces_replacement(change, &it.names);
        }
        if let Some(code) = code {
            drop_noise(&mut found, code, change.before.is_null());
        }
        let mut attributes = Vec::from_iter(found.into_iter().map(|it| it.attribute));
        let digest = Sha256::digest(serde_json::to_vec(&attributes).unwrap_or_default());
        let has_unseen_values = attributes
            .iter()
            .flat_map(|it| &it.after)
            .any(Shown::is_unseen);
        attributes.sort_by_key(Attribute::rank);
        let more = attributes.len().saturating_sub(MAX_ATTRIBUTES);
        attributes.truncate(MAX_ATTRIBUTES);
        attributes.iter_mut().for_each(Attribute::shorten);
        Edits {
            attributes,
            more,
            has_unseen_values,
            digest: hex::encode(&digest[..12]),
        }
    }

    /// Whether every value that the change is known to set is as in `old`.
    pub fn leads_to(&self, old: &Value, change: &ValueChange) -> bool {
        self.differences(old, change)
            .iter()
            .all(Found::may_be_the_providers)
    }

    /// Whether all that the change does is bring back `old`. A value that the code makes unknown
    /// may be a new one.
    pub fn only_restores(&self, old: &Value, change: &ValueChange, code: &Block) -> bool {
        self.differences(old, change)
            .iter()
            .all(|it| it.may_be_the_providers() && !it.is_set_by(code))
    }

    fn differences(&self, old: &Value, change: &ValueChange) -> Vec<Found> {
        let before = Marked::before(old, change);
        let after = Marked::after(change);
        let mut found = Vec::new();
        self.compare(&Place::default(), before, after, &mut found);
        found
    }

    fn compare(&self, place: &Place, before: Marked, after: Marked, found: &mut Vec<Found>) {
        let is_set_to_zero =
            before.value.is_null() && (after.value.is_number() || after.value.is_boolean());
        if !has_mark(after.unknown) && is_same(before.value, after.value) && !is_set_to_zero {
            return;
        }
        if self.is_secret(before) || self.is_secret(after) {
            // What a secret replaces may well be one too, and so may what replaces it.
            let hidden = |side: Marked| self.shown(side).map(|_| Shown::Sensitive);
            return found.push(place.found(hidden(before), hidden(after), false));
        }
        let both_are = |is_kind: fn(&Value) -> bool| {
            *after.unknown != true
                && [before.value, after.value]
                    .iter()
                    .all(|value| is_kind(value) || value.is_null())
        };
        if both_are(Value::is_object) {
            for name in names_in([before.value, after.value, after.unknown]) {
                let step = PathStep::Key(name);
                let place = place.at_key(&self.redactor.redact(name));
                self.compare(&place, before.at(step), after.at(step), found);
            }
        } else if both_are(Value::is_array) {
            self.compare_lists(place, before, after, found);
        } else if before.value.is_string() && after.value.is_array() {
            // In a policy, a string stands for a list of one.
            let list = Value::from(vec![before.value.clone()]);
            self.compare_lists(place, Marked::plain(&list), after, found);
        } else if before.value.is_array() && after.value.is_string() {
            let list = Value::from(vec![after.value.clone()]);
            self.compare_lists(place, before, Marked::plain(&list), found);
        } else if let (Some(old), Some(new)) = (document(before), document(after)) {
            let count = found.len();
            self.compare(place, Marked::plain(&old), Marked::plain(&new), found);
            if found.len() == count {
                found.push(place.found(Some(Shown::Hidden), Some(Shown::Hidden), false));
            }
        } else {
            found.push(place.found(self.shown(before), self.shown(after), false));
        }
    }

    /// Compares two lists as sets, which is what most of them are.
    fn compare_lists(&self, place: &Place, before: Marked, after: Marked, found: &mut Vec<Found>) {
        let (removed, added) = unmatched(before, after);
        let pairs = removed.iter().zip(&added);
        let [old, new] = [before, after].map(|side| move |at| side.at(PathStep::Index(at)));
        let is_only_item = before.length() == 1 && after.length() == 1;
        let is_edit = |(&from, &to): (&usize, &usize)| {
            old(from).value.is_object()
                && new(to).value.is_object()
                && (is_only_item || are_alike(old(from).value, new(to).value))
        };
        if added.is_empty() && removed.is_empty() {
            // Only the order changes.
            found.push(place.found(Some(Shown::Hidden), Some(Shown::Hidden), false));
        } else if added.len() == removed.len() && pairs.clone().all(is_edit) {
            for (&from, &to) in pairs {
                let place = place.at_index(to, self.ports_of(new(to)));
                self.compare(&place, old(from), new(to), found);
            }
        } else {
            let gained = |&at: &usize| place.found(None, self.shown(new(at)), true);
            let lost = |&at: &usize| place.found(self.shown(old(at)), None, true);
            found.extend(added.iter().map(gained).chain(removed.iter().map(lost)));
        }
    }

    /// Returns a value in full, as far as it may be shown. `None` if there is none.
    fn shown(&self, side: Marked) -> Option<Shown> {
        Some(match side.value {
            _ if *side.unknown == true => Shown::Unknown,
            Value::Null => return None,
            _ if self.is_secret(side) => Shown::Sensitive,
            Value::String(text) => self.text(text),
            Value::Array(_) | Value::Object(_) => {
                let mut fields = Vec::new();
                self.collect_leaves("", side, &mut fields);
                Shown::Block { fields }
            }
            plain => Shown::Plain {
                text: plain.to_string(),
            },
        })
    }

    fn text(&self, text: &str) -> Shown {
        let is_any_action = text
            .strip_suffix(":*")
            .is_some_and(|service| !service.contains([':', '/', ' ']));
        let text = match self.checkout {
            Some(checkout) => checkout.shown_in(text),
            None => text.to_owned(),
        };
        if ANY_ADDRESS.contains(&text.as_str()) {
            Shown::AnyAddress { text }
        } else if text == "*" || is_any_action {
            Shown::Wildcard { text }
        } else {
            Shown::Text { text }
        }
    }

    fn collect_leaves(&self, name: &str, side: Marked, fields: &mut Vec<Field>) {
        let is_whole = *side.unknown == true || self.is_secret(side);
        if !is_whole && side.value.is_array() {
            for at in 0..side.length() {
                self.collect_leaves(name, side.at(PathStep::Index(at)), fields);
            }
        } else if !is_whole && side.value.is_object() {
            for key in names_in([side.value, side.unknown]) {
                let name = joined(name, &self.redactor.redact(key));
                self.collect_leaves(&name, side.at(PathStep::Key(key)), fields);
            }
        } else if let Some(inner) = document(side).filter(|it| !is_whole && !it.is_null()) {
            self.collect_leaves(name, Marked::plain(&inner), fields);
        } else if *side.unknown == true || !is_same(side.value, &Value::Null) {
            fields.extend(self.shown(side).map(|value| Field {
                name: name.to_owned(),
                value,
            }));
        }
    }

    fn ports_of(&self, rule: Marked) -> Vec<u64> {
        let ports = names_in([rule.value])
            .into_iter()
            .filter(|name| name.ends_with("port"))
            .map(|name| rule.at(PathStep::Key(name)))
            .filter(|port| !self.is_secret(*port))
            .filter_map(|port| port.value.as_u64());
        Vec::from_iter(BTreeSet::from_iter(ports))
    }

    /// Whether a value is marked sensitive as a whole, or has a secret in it that has lost its mark.
    fn is_secret(&self, side: Marked) -> bool {
        let has_secret = |text: &str| {
            self.redactor
                .finds_secret_in(&Value::from(text).to_string())
        };
        match side.value {
            _ if *side.sensitive == true => true,
            Value::String(text) => has_secret(text) || self.redactor.finds_secret_in(text),
            Value::Number(number) => has_secret(&number.to_string()),
            _ => false,
        }
    }
}

/// Leaves out what only the provider sets, unless there is nothing else to say.
fn drop_noise(found: &mut Vec<Found>, code: &Block, is_new: bool) {
    let has_tags = found.iter().any(|it| it.is_within("tags"));
    let matters = |it: &Found| {
        let is_unknown = it.attribute.after == Some(Shown::Unknown);
        let is_block = matches!(it.attribute.after, Some(Shown::Block { .. }));
        match () {
            () if it.attribute.forces_replacement => true,
            () if has_tags && it.is_within("tags_all") => false,
            () if is_new => !is_unknown && (is_block || code.is_missing() || it.is_set_by(code)),
            () => !it.may_be_the_providers() || it.is_set_by(code),
        }
    };
    if is_new || found.iter().any(&matters) {
        found.retain(matters);
    }
}

fn forces_replacement(change: &ValueChange, names: &[String]) -> bool {
    change.replace_paths.iter().flatten().any(|path| {
        let mut pairs = path.iter().filter_map(Value::as_str).zip(names);
        pairs.all(|(forcing, name)| forcing == name)
    })
}

/// Returns the indexes of the items that only the old list has, and of those that only the new one
/// has.
fn unmatched(before: Marked, after: Marked) -> (Vec<usize>, Vec<usize>) {
    let text = |side: Marked, at: usize| without_empties(&side.value[at]).to_string();
    let mut old = HashMap::<String, Vec<usize>>::new();
    for at in (0..before.length()).rev() {
        old.entry(text(before, at)).or_default().push(at);
    }
    let is_new = |&at: &usize| {
        has_mark(&after.unknown[at]) || old.get_mut(&text(after, at)).and_then(Vec::pop).is_none()
    };
    let added = (0..after.length()).filter(is_new).collect();
    let mut removed = Vec::from_iter(old.into_values().flatten());
    removed.sort_unstable();
    (removed, added)
}

/// Returns a value without the fields that are as good as not set.
fn without_empties(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_empties).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, field)| !is_same(field, &Value::Null))
            .map(|(name, field)| (name, without_empties(field)))
            .collect(),
        plain => plain.clone(),
    }
}

/// Whether two objects agree in at least half of the fields that either sets.
fn are_alike(old: &Value, new: &Value) -> bool {
    let [old, new] = [old, new].map(without_empties);
    let names = names_in([&old, &new]);
    let same = names.iter().filter(|name| old[**name] == new[**name]);
    2 * same.count() >= names.len()
}

/// Returns the JSON object or list that a string holds. No value at all reads as null.
fn document(side: Marked) -> Option<Value> {
    match side.value {
        _ if *side.unknown == true => None,
        Value::String(text) if !text.is_empty() => serde_json::from_str(text)
            .ok()
            .filter(|it: &Value| it.is_object() || it.is_array()),
        value => (value.is_null() || value == "").then_some(Value::Null),
    }
}

fn names_in<const N: usize>(values: [&Value; N]) -> BTreeSet<&str> {
    let objects = values.into_iter().filter_map(Value::as_object);
    objects
        .flat_map(|fields| fields.keys().map(String::as_str))
        .collect()
}

impl Place {
    fn at_key(&self, name: &str) -> Self {
        Self {
            path: joined(&self.path, name),
            names: [&self.names[..], &[name.to_owned()]].concat(),
            ports: self.ports.clone(),
        }
    }

    fn at_index(&self, at: usize, ports: Vec<u64>) -> Self {
        Self {
            path: format!("{}[{at}]", self.path),
            names: self.names.clone(),
            ports,
        }
    }

    fn found(&self, before: Option<Shown>, after: Option<Shown>, is_item: bool) -> Found {
        let is_a_port = self.path.ends_with("port");
        Found {
            names: self.names.clone(),
            attribute: Attribute {
                path: self.path.clone(),
                before,
                after,
                is_item,
                forces_replacement: false,
                ports: if is_a_port {
                    Vec::new()
                } else {
                    self.ports.clone()
                },
            },
        }
    }
}

impl Found {
    fn is_set_by(&self, code: &Block) -> bool {
        code.sets(&Vec::from_iter(
            self.names.iter().map(|name| PathStep::Key(name)),
        ))
    }

    /// Whether it is what a provider puts where the code sets nothing: an unknown, a zero or false.
    fn may_be_the_providers(&self) -> bool {
        match &self.attribute.after {
            Some(Shown::Plain { text }) => {
                self.attribute.before.is_none()
                    && !self.attribute.is_item
                    && (text == "0" || text == "false")
            }
            after => *after == Some(Shown::Unknown),
        }
    }

    fn is_within(&self, attribute: &str) -> bool {
        self.names.first().is_some_and(|first| first == attribute)
    }
}
