//! Says each change once. The same change to several instances of a resource, or in several
//! projects, is one entry.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use serde::Serialize;

use super::Names;
use crate::config::SlackDetail;
use crate::domain::plan::attributes::{Attribute, Shown};
use crate::domain::plan::{Action, Cause, Change, without_keys};

/// Up to this many variants of one change are each an entry. Beyond that, those that are not the
/// usual one are one entry together.
const MAX_VARIANTS: usize = 3;

/// One change, made to one instance of a resource or to several.
#[derive(Clone, Serialize)]
pub(super) struct Entry {
    /// The first instance's change. With several, its address has `[*]` for each key.
    #[serde(flatten)]
    change: Change,
    /// The addresses of the instances.
    #[serde(skip)]
    pub addresses: Vec<String>,
    /// The keys of the instances, if there are several.
    instances: Names,
    attributes: Vec<Repeated>,
    more_attributes: usize,
    /// Whether the values differ among its instances or projects. Only those that agree are shown.
    pub values_vary: bool,
    /// How many others get one and the same change, which this one departs from. 0 if none do.
    unlike: usize,
    /// Whether other projects of its layer have the same entry.
    pub is_shared: bool,
    is_destructive: bool,
}

/// An attribute, with how many in a row read just as it does.
#[derive(Clone, Serialize)]
struct Repeated {
    #[serde(flatten)]
    attribute: Attribute,
    times: usize,
}

/// The entries of some projects.
pub(super) struct Entries {
    /// Each project's entries, in the order in which the projects were given.
    pub by_project: Vec<Vec<Entry>>,
    /// The entries that several projects have, by the indexes of those projects.
    pub shared: BTreeMap<Vec<usize>, Vec<Entry>>,
}

/// A change, with the index of its project, and its own among that project's changes.
#[derive(Clone, Copy)]
struct Item<'a> {
    project: usize,
    position: usize,
    change: &'a Change,
}

impl Entries {
    pub fn of(projects: &[&[Change]], detail: SlackDetail) -> Self {
        let items = projects.iter().enumerate().flat_map(|(project, changes)| {
            let item = move |(position, change)| Item {
                project,
                position,
                change,
            };
            changes.iter().enumerate().map(item)
        });
        let mut own = vec![Vec::new(); projects.len()];
        let mut shared = BTreeMap::<_, Vec<_>>::new();
        for alike in grouped(items, |item| outline(item.change)) {
            for (variant, unlike) in variants(alike, detail) {
                let pattern = Entry::common_to(&variant, unlike, detail);
                let by_project = grouped(variant, |item| item.project);
                for twins in grouped(by_project, |items| addresses_of(items)) {
                    let entry = Entry {
                        is_shared: twins.len() > 1,
                        ..pattern.for_instances(&twins[0])
                    };
                    for items in &twins {
                        own[items[0].project].push((items[0].position, entry.clone()));
                    }
                    if entry.is_shared {
                        let members = twins.iter().map(|items| items[0].project).collect();
                        let position = twins[0][0].position;
                        shared.entry(members).or_default().push((position, entry));
                    }
                }
            }
        }
        Self {
            by_project: own.into_iter().map(in_order).collect(),
            shared: shared
                .into_iter()
                .map(|(members, entries)| (members, in_order(entries)))
                .collect(),
        }
    }
}

/// Sorts entries so that the pull's own come first, and among those the most harmful.
fn in_order(mut entries: Vec<(usize, Entry)>) -> Vec<Entry> {
    entries.sort_by_key(|(position, entry)| {
        let change = &entry.change;
        let is_ordinary = !entry.is_destructive && !entry.is_opening();
        (change.cause, is_ordinary, change.action, *position)
    });
    entries.into_iter().map(|(_, entry)| entry).collect()
}

/// Returns all about a change but its instance keys and its values.
fn outline(change: &Change) -> String {
    let attributes = change.edits.attributes.iter();
    let mut attributes: Vec<_> = attributes
        .map(|it| {
            (
                without_keys(&it.path),
                it.forces_replacement,
                it.is_opening(),
            )
        })
        .collect();
    attributes.sort();
    let bare = Change {
        address: without_keys(&change.address),
        moved_from: change.moved_from.as_deref().map(without_keys),
        ..change.without_edits()
    };
    format!("{bare:?} {attributes:?}")
}

/// Splits changes of one outline by their values. Each part comes with the size of the part that
/// has most of them, or with 0 if it is that part, or none has.
fn variants(alike: Vec<Item>, detail: SlackDetail) -> Vec<(Vec<Item>, usize)> {
    let total = alike.len();
    let mut parts = grouped(alike, |item| &item.change.edits.digest);
    let usual = parts
        .iter()
        .position(|part| part.len() > 1 && 2 * part.len() > total)
        .map(|at| parts.remove(at));
    let mut rest = parts.concat();
    rest.sort_by_key(|item| (item.project, item.position));
    // Those that would read the same are said once, with a note that their values vary.
    let mut parts = grouped(rest.clone(), |item| {
        format!("{:?}", shown(item.change, detail))
    });
    if parts.len() > MAX_VARIANTS {
        parts = vec![rest];
    }
    let unlike = usual.as_ref().map_or(0, Vec::len);
    let others = parts.into_iter().map(|part| (part, unlike));
    usual
        .map(|part| (part, 0))
        .into_iter()
        .chain(others)
        .collect()
}

/// Returns a change's attributes as far as the reader is to see them.
fn shown(change: &Change, detail: SlackDetail) -> Vec<Attribute> {
    let mut attributes = change.edits.attributes.clone();
    if detail == SlackDetail::Summary {
        let values = attributes.iter_mut().flat_map(Attribute::values);
        values.for_each(Shown::hide_strings);
    }
    attributes
}

/// Groups items by a key, in the order in which each key first occurs.
fn grouped<T, K: Hash + Eq>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let mut places = HashMap::new();
    let mut groups: Vec<Vec<T>> = Vec::new();
    for item in items {
        let place = *places.entry(key(&item)).or_insert(groups.len());
        groups.resize_with(places.len(), Vec::new);
        groups[place].push(item);
    }
    groups
}

fn addresses_of(items: &[Item]) -> Vec<String> {
    items.iter().map(|it| it.change.address.clone()).collect()
}

impl Entry {
    /// Returns an entry with what all of `items` have in common, and no instances yet.
    fn common_to(items: &[Item], unlike: usize, detail: SlackDetail) -> Self {
        let first = items[0].change;
        let mut attributes = shown(first, detail);
        let values_vary = items
            .iter()
            .any(|item| item.change.edits.digest != first.edits.digest);
        for item in items.iter().filter(|_| values_vary) {
            let others = shown(item.change, detail);
            for attribute in attributes.iter_mut().filter(|it| !others.contains(it)) {
                attribute.ports.clear();
                attribute.values().for_each(Shown::keep_only_openings);
            }
        }
        // Of a new resource, a name alone says nothing.
        let is_new = first.action == Action::Add || first.action == Action::Output;
        attributes.retain(|it| !is_new || it.after.as_ref().is_some_and(Shown::says_anything));
        Self {
            change: first.without_edits(),
            addresses: Vec::new(),
            instances: Names::default(),
            attributes: attributes
                .chunk_by(PartialEq::eq)
                .map(|same| Repeated {
                    attribute: same[0].clone(),
                    times: same.len(),
                })
                .collect(),
            more_attributes: if is_new { 0 } else { first.edits.more },
            values_vary,
            unlike,
            is_shared: false,
            is_destructive: first.action <= Action::Replace,
        }
    }

    fn for_instances(&self, items: &[Item]) -> Self {
        let addresses = addresses_of(items);
        let mut change = items[0].change.without_edits();
        let mut instances = Names::default();
        if items.len() > 1 {
            change.address = without_keys(&change.address);
            change.moved_from = change.moved_from.as_deref().map(without_keys);
            let keys = addresses.iter().map(|address| keys_of(address));
            instances = keys.collect::<Names>().without_all();
        }
        Self {
            change,
            addresses,
            instances,
            ..self.clone()
        }
    }

    fn is_opening(&self) -> bool {
        self.attributes.iter().any(|it| it.attribute.is_opening())
    }

    /// Whether it is to be shown however long the plan is.
    pub fn is_risky(&self) -> bool {
        self.is_destructive || self.is_opening()
    }

    pub fn is_destructive(&self) -> bool {
        self.is_destructive
    }

    pub fn cause(&self) -> Option<Cause> {
        self.change.cause
    }

    /// Returns the change of each of its instances, without its attributes.
    pub fn changes(&self) -> impl Iterator<Item = Change> {
        self.addresses.iter().map(|address| Change {
            address: address.clone(),
            ..self.change.clone()
        })
    }
}

/// Returns an address from its first key to its last.
fn keys_of(address: &str) -> String {
    let ends = address.find('[').zip(address.rfind(']'));
    let keys = ends.and_then(|(first, last)| address.get(first..=last));
    keys.unwrap_or(address).to_owned()
}
