//! Tests the comparison against a plain model of its rule, which has a table of paths and no trees
//! or hashes.

use std::collections::BTreeSet;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Difference, Verdict, compare};
use crate::domain::plan::Effects;
use crate::domain::plan::testing::{change, effects_of, plan_of};
use crate::util::redact::Secrets;

/// The model's paths: each one's name, its JSON pointer, and whether the code sets it.
const PATHS: [(&str, &str, bool); 8] = [
    ("id", "/id", false),
    ("force_destroy", "/force_destroy", true),
    ("size", "/size", true),
    ("clock", "/clock", false),
    ("tags.a", "/tags/a", true),
    ("tags.commit", "/tags/commit", true),
    ("disk[0].size", "/disk/0/size", true),
    ("disk[0].used", "/disk/0/used", false),
];
const VOLATILE: &str = "tags.commit";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cell {
    Absent,
    Known(u8),
    Unknown,
}

/// What two plans have at one path, each as its old and its new value.
#[derive(Clone, Copy, Debug)]
struct Row {
    reviewed: (Cell, Cell),
    fresh: (Cell, Cell),
}

/// Generates a row. Most rows are harmless, so that a whole table often is.
fn any_row() -> impl Strategy<Value = Row> {
    let old = || prop_oneof![1 => Just(Cell::Absent), 4 => (0..3u8).prop_map(Cell::Known)];
    let new = || prop_oneof![4 => old(), 1 => Just(Cell::Unknown)];
    prop_oneof![
        6 => (old(), new()).prop_map(|both| Row { reviewed: both, fresh: both }),
        2 => (old(), old()).prop_map(|(then, now)| Row { reviewed: (then, then), fresh: (now, now) }),
        1 => (old(), old()).prop_map(|(then, now)| Row { reviewed: (then, Cell::Unknown), fresh: (now, Cell::Unknown) }),
        1 => (old(), new(), old(), new()).prop_map(|(a, b, c, d)| Row { reviewed: (a, b), fresh: (c, d) }),
    ]
}

fn effects(
    actions: &[&str],
    cells: impl Iterator<Item = (Cell, Cell)>,
    has_volatile: bool,
) -> Effects {
    let [mut before, mut after, mut unknown] = [(); 3].map(|()| json!({"tags": {}, "disk": [{}]}));
    for ((_, pointer, _), (old, new)) in PATHS.iter().zip(cells) {
        let (parent, name) = pointer.rsplit_once('/').unwrap();
        let set = |tree: &mut Value, value| tree.pointer_mut(parent).unwrap()[name] = value;
        if let Cell::Known(number) = old {
            set(&mut before, json!(number));
        }
        match new {
            Cell::Known(number) => set(&mut after, json!(number)),
            Cell::Unknown => set(&mut unknown, json!(true)),
            Cell::Absent => {}
        }
    }
    let mut change = change("a.x", actions, before, after);
    change["change"]["after_unknown"] = unknown;
    let expressions = json!({"force_destroy": {}, "size": {}, "tags": {}, "disk": [{"size": {}}]});
    let configuration =
        json!({"root_module": {"resources": [{"address": "a.x", "expressions": expressions}]}});
    let plan = plan_of(json!({"resource_changes": [change], "configuration": configuration}));
    let volatile = Vec::from_iter(has_volatile.then(|| VOLATILE.parse().unwrap()));
    Effects::unkeyed(&plan, &Secrets::default().redactor(), &volatile)
}

/// Returns the attributes that the real comparison names, with the reviewed plan read back from its
/// stored form.
fn named(actions: &[&str], rows: &[Row], has_volatile: bool) -> Option<BTreeSet<String>> {
    let stored = serde_json::to_string(&effects(
        actions,
        rows.iter().map(|row| row.reviewed),
        false,
    ))
    .unwrap();
    let fresh = effects(actions, rows.iter().map(|row| row.fresh), has_volatile);
    let Verdict::Differs(differences) = compare(&serde_json::from_str(&stored).unwrap(), &fresh)
    else {
        return None;
    };
    let attributes = |difference: &Difference| {
        serde_json::from_value::<Vec<String>>(json!(difference)["attributes"].take())
    };
    Some(
        differences
            .iter()
            .flat_map(|difference| attributes(difference).unwrap())
            .collect(),
    )
}

fn held_by(rows: &[Row], holds: impl Fn(&str, bool, Row) -> bool) -> Option<BTreeSet<String>> {
    let held = PATHS
        .iter()
        .zip(rows)
        .filter(|((name, _, is_set), row)| holds(name, *is_set, **row));
    // Only the fresh plan knows what its keys are called, so a key that it lacks goes by the name
    // of its map.
    let name = |((name, ..), row): (&(&str, &str, bool), &Row)| match name.rsplit_once('.') {
        Some((map, _)) if row.fresh == (Cell::Absent, Cell::Absent) => map.to_owned(),
        _ => (*name).to_owned(),
    };
    Some(held.map(name).collect()).filter(|names: &BTreeSet<_>| !names.is_empty())
}

fn has_reviewed_value(row: Row) -> bool {
    row.reviewed.1 == Cell::Unknown || row.reviewed.1 == row.fresh.1
}

/// What becomes of one item of a set, such as a firewall rule.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Item {
    Kept,
    Added,
    Removed,
    AddedByAnotherPull,
    RemovedByAnotherPull,
    AddedByHand,
    RemovedByHand,
}

impl Item {
    /// Whether the item is in the set before and after the reviewed plan, and then before and after
    /// the fresh one.
    fn is_in(self) -> [bool; 4] {
        match self {
            Self::Kept => [true, true, true, true],
            Self::Added => [false, true, false, true],
            Self::Removed => [true, false, true, false],
            Self::AddedByAnotherPull => [false, false, true, true],
            Self::RemovedByAnotherPull => [true, true, false, false],
            Self::AddedByHand => [false, false, true, false],
            Self::RemovedByHand => [true, true, false, true],
        }
    }
}

fn any_item() -> impl Strategy<Value = Item> {
    use Item::*;
    prop_oneof![
        8 => prop::sample::select(&[Kept, Added, Removed, AddedByAnotherPull, RemovedByAnotherPull][..]),
        1 => prop::sample::select(&[AddedByHand, RemovedByHand][..]),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1_000))]

    #[test]
    fn a_set_is_held_just_if_a_change_by_hand_would_be_undone(items in prop::collection::vec(any_item(), 0..7)) {
        let side = |side: usize| json!({"rules": Vec::from_iter((0..items.len()).filter(|at| items[*at].is_in()[side]))});
        let [reviewed, fresh] = [0, 2].map(|at| effects_of(&[change("a.x", &["update"], side(at), side(at + 1))]));
        let is_undone = items.contains(&Item::AddedByHand) || items.contains(&Item::RemovedByHand);
        prop_assert_eq!(matches!(compare(&reviewed, &fresh), Verdict::Differs(_)), is_undone);
    }

    #[test]
    fn an_update_is_held_for_just_the_paths_that_the_model_holds(
        rows in prop::collection::vec(any_row(), PATHS.len()),
        has_volatile: bool,
    ) {
        let expected = held_by(&rows, |name, is_set, row| {
            let Row { reviewed, fresh } = row;
            let is_excused = has_volatile && name == VOLATILE;
            let is_computed = !is_set && reviewed.1 == Cell::Unknown && fresh.1 == Cell::Unknown;
            let is_as_reviewed = (reviewed.0 == fresh.0 || (is_excused && fresh.0 != Cell::Absent)) && has_reviewed_value(row);
            !(fresh.0 == fresh.1 || is_computed || is_as_reviewed || (is_excused && fresh.1 != Cell::Absent))
        });
        prop_assert_eq!(named(&["update"], &rows, has_volatile), expected);
    }

    #[test]
    fn a_replacement_is_held_for_just_the_paths_that_the_model_holds(rows in prop::collection::vec(any_row(), PATHS.len())) {
        let has_identity = rows[0].reviewed.0 != Cell::Absent && rows[0].fresh.0 != Cell::Absent;
        let expected = held_by(&rows, |name, _, row| {
            let old_value_matters = !has_identity || name == "id" || name == "force_destroy";
            (old_value_matters && row.reviewed.0 != row.fresh.0) || !has_reviewed_value(row)
        });
        prop_assert_eq!(named(&["delete", "create"], &rows, false), expected);
    }
}
