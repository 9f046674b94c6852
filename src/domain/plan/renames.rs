//! Finds the destroys that look like accidents: a resource was renamed, put in a module, or given
//! other instance keys, and has no `moved` block.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::attributes::Describer;
use super::json::{PlanJson, ResourceChange};

/// The most pairs of one type that are compared.
const MAX_PAIRS: usize = 40_000;

/// The two addresses of a `moved` block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rename {
    pub from: String,
    pub to: String,
}

/// Returns each destroy and creation that have the same values, unless either has them in common
/// with a third.
pub(super) fn likely_renames(plan: &PlanJson, describer: &Describer) -> Vec<Rename> {
    let mut by_type = BTreeMap::<_, [Vec<&ResourceChange>; 2]>::new();
    for resource in plan.managed_changes().filter(|it| it.deposed.is_none()) {
        let [destroyed, created] = by_type
            .entry((&resource.provider_name, &resource.kind))
            .or_default();
        // One that was deleted outside the engine is being made again, and has not moved.
        let is_lost = || {
            plan.resource_drift
                .iter()
                .any(|it| it.address == resource.address)
        };
        if resource.change.is(&["delete"]) && resource.previous_address.is_none() {
            destroyed.push(resource);
        } else if resource.change.is(&["create"]) && !is_lost() {
            created.push(resource);
        }
    }

    let mut renames = Vec::new();
    for [destroyed, created] in by_type.values() {
        if destroyed.len() * created.len() > MAX_PAIRS {
            continue;
        }
        let mut pairs = Vec::new();
        for old in destroyed {
            let is_alike =
                |new: &&&ResourceChange| describer.leads_to(&old.change.before, &new.change);
            pairs.extend(
                created
                    .iter()
                    .filter(is_alike)
                    .map(|new| (&old.address, &new.address)),
            );
        }
        let mut matches = BTreeMap::<&String, usize>::new();
        for address in pairs.iter().flat_map(|(from, to)| [*from, *to]) {
            *matches.entry(address).or_default() += 1;
        }
        for (from, to) in &pairs {
            let is_only_match = matches[from] == 1 && matches[to] == 1;
            let is_readable = |address: &str| describer.redactor.redact_address(address) == address;
            if is_only_match && is_readable(from) && is_readable(to) {
                renames.push(Rename {
                    from: (*from).clone(),
                    to: (*to).clone(),
                });
            }
        }
    }
    renames
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::domain::plan::testing::{change, report_of};

    fn destroy(address: &str, name: &str) -> Value {
        let before = json!({"id": address, "name": name});
        change(address, &["delete"], before, Value::Null)
    }

    fn create(address: &str, name: &str) -> Value {
        let mut create = change(address, &["create"], Value::Null, json!({"name": name}));
        create["change"]["after_unknown"] = json!({"id": true});
        create
    }

    fn renames(changes: &[Value]) -> Vec<String> {
        let all = report_of(changes).renames.into_iter();
        all.map(|it| format!("{} {}", it.from, it.to)).collect()
    }

    #[test]
    fn a_move_is_offered_only_where_one_creation_alone_matches_one_destroy() {
        let from_count = [
            destroy("a.x[0]", "red"),
            destroy("a.x[1]", "blue"),
            destroy("a.x[2]", "green"),
            create("module.m.a.x[\"blue\"]", "blue"),
            create("module.m.a.x[\"red\"]", "red"),
            create("module.m.a.x[\"pink\"]", "pink"),
        ];
        assert_eq!(
            renames(&from_count),
            [
                "a.x[0] module.m.a.x[\"red\"]",
                "a.x[1] module.m.a.x[\"blue\"]"
            ]
        );

        let [old, new] = [destroy("a.old", "red"), create("a.new", "red")];
        let mut of_another_type = new.clone();
        of_another_type["type"] = json!("b");
        let refused = [
            vec![old.clone(), new.clone(), create("a.newer", "red")],
            vec![old.clone(), destroy("a.older", "red"), new],
            vec![old, of_another_type],
        ];
        for changes in refused {
            assert_eq!(renames(&changes), [""; 0]);
        }
    }
}
