//! Decides whether a plan undoes something that was done outside the engine.

use serde_json::Value;

use super::json::ResourceChange;

/// Whether `resource` brings back a deleted object, or overwrites a value that drifted.
pub(super) fn undoes(resource: &ResourceChange, drift: &ResourceChange) -> bool {
    let change = &resource.change;
    match &drift.change.after {
        _ if resource.address != drift.address || change.after.is_null() => false,
        Value::Null => change.is(&["create"]),
        found => overwrites(
            &drift.change.before,
            found,
            &change.after,
            &change.after_unknown,
        ),
    }
}

/// Whether the `planned` value overwrites a value that drifted. `recorded` is the value in the
/// state, and `found` is the one that the refresh read.
fn overwrites(recorded: &Value, found: &Value, planned: &Value, unknown: &Value) -> bool {
    if *unknown == true || is_same(recorded, found) || is_same(found, planned) {
        return false;
    }
    let sides = [recorded, found, planned];
    if sides.iter().all(|side| side.is_object() || side.is_null()) {
        let mut names = sides
            .into_iter()
            .filter_map(Value::as_object)
            .flat_map(|fields| fields.keys());
        return names.any(|name| {
            overwrites(
                &recorded[name],
                &found[name],
                &planned[name],
                &unknown[name],
            )
        });
    }
    match sides.map(Value::as_array) {
        [Some(recorded), Some(found), Some(planned)]
            if recorded.len() == found.len() && found.len() == planned.len() =>
        {
            (0..found.len())
                .any(|at| overwrites(&recorded[at], &found[at], &planned[at], &unknown[at]))
        }
        [Some(recorded), Some(found), Some(planned)] => {
            let has =
                |items: &[Value], wanted: &Value| items.iter().any(|item| is_same(item, wanted));
            found
                .iter()
                .any(|item| !has(recorded, item) && !has(planned, item))
                || recorded
                    .iter()
                    .any(|item| !has(found, item) && has(planned, item))
        }
        _ => true,
    }
}

/// Whether two values are equal, counting a null as equal to empty, zero or false. Providers store
/// a null for what is not set, and then read it back as one of those.
pub(super) fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Null, other) | (other, Value::Null) => match other {
            Value::Array(items) => items.is_empty(),
            Value::Object(fields) => fields.is_empty(),
            other => other.is_null() || *other == "" || *other == 0 || *other == false,
        },
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(one), Value::Object(other)) => one
            .keys()
            .chain(other.keys())
            .all(|it| is_same(&a[it], &b[it])),
        _ => a == b,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_change_to_a_value_that_really_drifted_undoes_drift() {
        let table = [
            (
                json!({"size": 1}),
                json!({"size": 2}),
                json!({"size": 1}),
                true,
            ),
            (
                json!({"size": 1, "tag": "a"}),
                json!({"size": 2, "tag": "a"}),
                json!({"size": 2, "tag": "b"}),
                false,
            ),
            (
                json!({"tags": null}),
                json!({"tags": {}}),
                json!({"tags": null}),
                false,
            ),
            (
                json!({"tags": null}),
                json!({"tags": {}}),
                json!({"tags": {"a": "1"}}),
                false,
            ),
            (
                json!({"tags": null}),
                json!({"tags": {"a": "1"}}),
                json!({"tags": null}),
                true,
            ),
            (
                json!({"tags": {}}),
                json!({"tags": {"a": "1"}}),
                json!({"tags": {"a": "1", "b": "2"}}),
                false,
            ),
            (
                json!({"rules": [{"v6": null}]}),
                json!({"rules": [{"v6": []}]}),
                json!({"rules": []}),
                false,
            ),
            (
                json!({"rules": ["a"]}),
                json!({"rules": ["a", "by hand"]}),
                json!({"rules": ["a"]}),
                true,
            ),
            (
                json!({"rules": ["a"]}),
                json!({"rules": []}),
                json!({"rules": ["a"]}),
                true,
            ),
            (
                json!({"rules": ["a"]}),
                json!({"rules": ["a", "b"]}),
                json!({"rules": ["a", "b", "c"]}),
                false,
            ),
        ];
        for (recorded, found, planned, expected) in table {
            assert_eq!(
                overwrites(&recorded, &found, &planned, &json!({})),
                expected,
                "{recorded} {found} {planned}"
            );
        }
        assert!(!overwrites(
            &json!({"a": {"id": 1}}),
            &json!({"a": {"id": 2}}),
            &json!({"a": {}}),
            &json!({"a": {"id": true}})
        ));
    }
}
