//! Compares the values of a reviewed change and a fresh one, path by path.

use std::collections::BTreeSet;

use super::shape::{Path, Shape};
use crate::domain::project::volatile::PathStep;

/// The old and new values that one plan has at one path. `None` means that the key is not there.
#[derive(Clone, Copy)]
pub(super) struct Update<'a> {
    pub before: Option<&'a Shape>,
    pub after: Option<&'a Shape>,
}

/// A path that the fresh plan changes in a way that was not reviewed.
#[derive(Debug)]
pub(super) struct Unreviewed<'a> {
    pub path: Path<'a>,
    /// Whether the current value differs from the one that the reviewers saw.
    pub has_drifted: bool,
}

/// Returns the paths at which `fresh` differs from `reviewed`. Anything that was unknown at review,
/// or that is volatile in `fresh`, is left out.
pub(super) fn unequal<'a>(reviewed: &'a Shape, fresh: &'a Shape) -> Vec<Path<'a>> {
    let mut found = Vec::new();
    find_unequal(Some(reviewed), Some(fresh), &mut Vec::new(), &mut found);
    found
}

/// Returns the paths that `fresh` changes, and that `reviewed` does not change from the same old
/// value to the same new value.
///
/// `null` is the hash of a null, which an engine writes for a map that has no keys yet.
pub(super) fn unreviewed<'a>(
    reviewed: Update<'a>,
    fresh: Update<'a>,
    null: &str,
) -> Vec<Unreviewed<'a>> {
    let mut walk = Walk {
        null,
        path: Vec::new(),
        found: Vec::new(),
    };
    walk.visit(reviewed, fresh);
    walk.found
}

/// Returns the paths that the reviewed plan left for the provider to compute, and to which the
/// fresh plan's code gives a new value. `is_new` says whether a key is set only by that code.
pub(super) fn newly_set<'a>(
    reviewed: &'a Shape,
    fresh: Update<'a>,
    is_new: &dyn Fn(&str) -> bool,
) -> Vec<Path<'a>> {
    let parts: Vec<(PathStep, &Shape)> = match reviewed {
        Shape::Map(fields) => fields
            .iter()
            .map(|(key, field)| (PathStep::Key(key), field))
            .collect(),
        Shape::List(items) => items
            .iter()
            .enumerate()
            .map(|(at, item)| (PathStep::Index(at), item))
            .collect(),
        _ => Vec::new(),
    };
    let mut found = Vec::new();
    for (step, part) in parts {
        let fresh = fresh.at(step);
        let has_value = fresh
            .after
            .is_some_and(|after| !after.is_unknown() && *after != Shape::Volatile);
        if *part == Shape::Computed
            && has_value
            && fresh.is_change()
            && matches!(step, PathStep::Key(key) if is_new(key))
        {
            found.push(vec![step]);
        }
        found.extend(
            newly_set(part, fresh, is_new)
                .into_iter()
                .map(|rest| [vec![step], rest].concat()),
        );
    }
    found
}

fn covers(reviewed: Option<&Shape>, fresh: Option<&Shape>) -> bool {
    let mut found = Vec::new();
    find_unequal(reviewed, fresh, &mut Vec::new(), &mut found);
    found.is_empty()
}

fn find_unequal<'a>(
    reviewed: Option<&'a Shape>,
    fresh: Option<&'a Shape>,
    path: &mut Path<'a>,
    found: &mut Vec<Path<'a>>,
) {
    let mut descend = |step, reviewed, fresh| {
        path.push(step);
        find_unequal(reviewed, fresh, path, found);
        path.pop();
    };
    match (reviewed, fresh) {
        (Some(Shape::Unknown | Shape::Computed), _) | (_, Some(Shape::Volatile)) => {}
        (Some(Shape::List(reviewed)), Some(Shape::List(fresh)))
            if reviewed.len() == fresh.len() =>
        {
            for (at, item) in fresh.iter().enumerate() {
                descend(PathStep::Index(at), reviewed.get(at), Some(item));
            }
        }
        (Some(Shape::Map(reviewed)), Some(Shape::Map(fresh))) => {
            for key in reviewed.keys().chain(fresh.keys()).collect::<BTreeSet<_>>() {
                descend(PathStep::Key(key), reviewed.get(key), fresh.get(key));
            }
        }
        _ if reviewed == fresh => {}
        _ => found.push(path.clone()),
    }
}

struct Walk<'a, 'n> {
    null: &'n str,
    path: Path<'a>,
    found: Vec<Unreviewed<'a>>,
}

impl<'a> Walk<'a, '_> {
    fn visit(&mut self, reviewed: Update<'a>, fresh: Update<'a>) {
        let is_computed =
            reviewed.after == Some(&Shape::Computed) && fresh.after == Some(&Shape::Computed);
        if !fresh.is_change() || is_computed || fresh.after == Some(&Shape::Volatile) {
            return;
        }
        let has_drifted = !covers(reviewed.before, fresh.before);
        if !has_drifted && covers(reviewed.after, fresh.after) {
            return;
        }
        let steps = self.changed_parts(reviewed, fresh);
        let found_so_far = self.found.len();
        if steps.is_empty() {
            self.found.push(Unreviewed {
                path: self.path.clone(),
                has_drifted,
            });
        }
        for step in steps {
            self.path.push(step);
            self.visit(reviewed.at(step), fresh.at(step));
            self.path.pop();
        }
        if self.found.len() > found_so_far && makes_reviewed_edits(reviewed, fresh) {
            self.found.truncate(found_so_far);
        }
    }

    /// Returns the map keys or list indexes that the fresh plan changes. Returns none if the values
    /// cannot be compared part by part.
    fn changed_parts(&self, reviewed: Update<'a>, fresh: Update<'a>) -> Vec<PathStep<'a>> {
        let known_after =
            Some(reviewed.after).filter(|after| !after.is_some_and(Shape::is_unknown));
        let mut sides = [reviewed.before, fresh.before, fresh.after]
            .into_iter()
            .chain(known_after);
        let mut steps: BTreeSet<PathStep> = BTreeSet::new();
        if let Some(Shape::List(items)) = fresh.after {
            if sides.all(
                |side| matches!(side, Some(Shape::List(others)) if others.len() == items.len()),
            ) {
                steps.extend((0..items.len()).map(PathStep::Index));
            }
        } else if sides.all(|side| self.is_map_or_nothing(side)) {
            for side in [fresh.before, fresh.after] {
                if let Some(Shape::Map(fields)) = side {
                    steps.extend(fields.keys().map(|key| PathStep::Key(key)));
                }
            }
        }
        steps
            .into_iter()
            .filter(|step| fresh.at(*step).is_change())
            .collect()
    }

    fn is_map_or_nothing(&self, shape: Option<&Shape>) -> bool {
        match shape {
            None | Some(Shape::Map(_)) => true,
            Some(Shape::Known(hash)) => hash == self.null,
            Some(_) => false,
        }
    }
}

impl<'a> Update<'a> {
    fn is_change(self) -> bool {
        self.before != self.after
    }

    fn at(self, step: PathStep) -> Self {
        let part = |shape: Option<&'a Shape>| match (shape?, step) {
            (Shape::Map(fields), PathStep::Key(key)) => fields.get(key),
            (Shape::List(items), PathStep::Index(at)) => items.get(at),
            (whole, _) => whole.is_unknown().then_some(whole),
        };
        Self {
            before: part(self.before),
            after: part(self.after),
        }
    }

    fn edit(self) -> Option<Edit<'a>> {
        let (Shape::List(before), Shape::List(after)) = (self.before?, self.after?) else {
            return None;
        };
        let mut removed: Vec<&Shape> = before.iter().collect();
        let mut added = Vec::new();
        let mut kept = Vec::new();
        for (at, item) in after.iter().enumerate() {
            match removed.iter().position(|old| *old == item) {
                Some(old) => kept.push(removed.remove(old)),
                None => added.push(at),
            }
        }
        is_in_order(kept, before).then_some(Edit {
            after,
            removed,
            added,
        })
    }
}

/// A change to a list that removes and inserts items, and moves none.
struct Edit<'a> {
    after: &'a [Shape],
    removed: Vec<&'a Shape>,
    /// The indexes in `after` of the inserted items.
    added: Vec<usize>,
}

/// Whether the fresh plan removes and inserts only the list items that the reviewed one does.
/// Comparing by index is not enough, because a set is written as a list. An item that another pull
/// added, such as a firewall rule, shifts all those after it.
fn makes_reviewed_edits(reviewed: Update, fresh: Update) -> bool {
    let (Some(reviewed), Some(fresh)) = (reviewed.edit(), fresh.edit()) else {
        return false;
    };
    let mut removable = reviewed.removed;
    for item in &fresh.removed {
        let Some(at) = removable.iter().position(|it| it == item) else {
            return false;
        };
        removable.remove(at);
    }
    // Someone else has changed or removed the item that a new one was to replace.
    if !removable.is_empty() && !fresh.added.is_empty() {
        return false;
    }
    let mut addable = reviewed.added;
    let mut reviewed_places = Vec::new();
    for (at, item) in fresh.after.iter().enumerate() {
        if fresh.added.contains(&at) {
            let is_it = |place: &usize| covers(reviewed.after.get(*place), Some(item));
            let Some(found) = addable.iter().position(is_it) else {
                return false;
            };
            reviewed_places.push(addable.remove(found));
        } else {
            reviewed_places.extend(reviewed.after.iter().position(|it| it == item));
        }
    }
    // If the fresh plan removes items, all reviewed additions must be there. Otherwise an item that
    // was to be edited would be deleted.
    let is_there = |place: &usize| {
        fresh
            .after
            .iter()
            .any(|item| covers(reviewed.after.get(*place), Some(item)))
    };
    reviewed_places.is_sorted() && (fresh.removed.is_empty() || addable.iter().all(is_there))
}

fn is_in_order(items: Vec<&Shape>, within: &[Shape]) -> bool {
    let mut rest = within.iter();
    items.into_iter().all(|item| rest.any(|it| it == item))
}
