//! Whether a fresh plan does only what a reviewed plan showed.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::effects::{Effect, Effects, Shape};

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Same,
    /// It does less, or knows values that the reviewed plan showed as unknown.
    Covered,
    Differs(Vec<Difference>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Difference {
    /// The reviewed plan was stored under another key or format.
    Unreadable,
    /// The fresh plan failed, or does something that its JSON does not describe.
    Opaque,
    Backend,
    NotReviewed {
        address: String,
        action: String,
    },
    Action {
        address: String,
        reviewed: String,
        action: String,
    },
    Origin {
        address: String,
    },
    Before {
        address: String,
    },
    After {
        address: String,
        attributes: Vec<String>,
    },
    Provisioners {
        address: String,
    },
    Provider {
        address: String,
    },
}

/// A plan that people agreed to.
pub struct Reviewed {
    pub effects: Effects,
    /// An apply of it has failed, and may have left its changes half made.
    pub has_failed: bool,
}

pub fn compare(reviewed: &Effects, fresh: &Effects) -> Verdict {
    match differences(&[(reviewed, false)], fresh) {
        differences if !differences.is_empty() => Verdict::Differs(differences),
        _ if reviewed == fresh => Verdict::Same,
        _ => Verdict::Covered,
    }
}

/// What the fresh plan does that none of the reviewed ones showed, as it differs from the first of them.
pub fn uncovered(reviewed: &[Reviewed], fresh: &Effects) -> Vec<Difference> {
    differences(&reviewed.iter().map(|plan| (&plan.effects, plan.has_failed)).collect::<Vec<_>>(), fresh)
}

fn differences(reviewed: &[(&Effects, bool)], fresh: &Effects) -> Vec<Difference> {
    if fresh.opaque {
        return vec![Difference::Opaque];
    }
    let against = |&(plan, has_failed): &(&Effects, bool), key: &String, effect: &Effect| {
        if (plan.version, &plan.key_id) != (fresh.version, &fresh.key_id) {
            Some(Difference::Unreadable)
        } else if plan.backend != fresh.backend {
            Some(Difference::Backend)
        } else if has_failed && finishes(plan, key, effect) {
            None
        } else {
            difference(plan.effects.get(key), effect)
        }
    };
    let unless_covered = |(key, effect): (&String, &Effect)| {
        let all: Option<Vec<Difference>> = reviewed.iter().map(|plan| against(plan, key, effect)).collect();
        all?.into_iter().next().or_else(|| difference(None, effect))
    };
    fresh.effects.iter().filter_map(unless_covered).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Whether `fresh` only finishes a creation or a replacement that a failed apply of `plan` left half done.
fn finishes(plan: &Effects, key: &String, fresh: &Effect) -> bool {
    let Some(reviewed) = plan.effects.get(fresh.deposed_from.as_ref().unwrap_or(key)) else { return false };
    if fresh.deposed_from.is_some() {
        return reviewed.actions == ["create", "delete"]
            && fresh.actions == ["delete"]
            && reviewed.before == fresh.before;
    }
    let is_rest = (reviewed.actions == ["delete", "create"] && fresh.actions == ["create"])
        || (reviewed.actions.iter().any(|action| action == "create") && fresh.is_tainted);
    let as_reviewed = Effect { actions: reviewed.actions.clone(), before: reviewed.before.clone(), ..fresh.clone() };
    is_rest && difference(Some(reviewed), &as_reviewed).is_none()
}

fn difference(reviewed: Option<&Effect>, fresh: &Effect) -> Option<Difference> {
    let (address, action) = (fresh.address.clone(), fresh.actions.join(", then "));
    let Some(reviewed) = reviewed else { return Some(Difference::NotReviewed { address, action }) };
    Some(if reviewed.actions != fresh.actions {
        Difference::Action { address, reviewed: reviewed.actions.join(", then "), action }
    } else if reviewed.origin != fresh.origin {
        Difference::Origin { address }
    } else if reviewed.before != fresh.before {
        Difference::Before { address }
    } else if !covers(Some(&reviewed.after), Some(&fresh.after)) {
        // Only a resource has a provider, and only a resource's keys are readable.
        let attributes =
            if fresh.provider.is_empty() { Vec::new() } else { uncovered_keys(&reviewed.after, &fresh.after) };
        Difference::After { address, attributes }
    } else if reviewed.provisioners != fresh.provisioners {
        Difference::Provisioners { address }
    } else if reviewed.provider != fresh.provider {
        Difference::Provider { address }
    } else {
        return None;
    })
}

/// Equal, except under what was unknown at review.
fn covers(reviewed: Option<&Shape>, fresh: Option<&Shape>) -> bool {
    match (reviewed, fresh) {
        (Some(Shape::Unknown), _) => true,
        (Some(Shape::List(reviewed)), Some(Shape::List(fresh))) => {
            reviewed.len() == fresh.len() && reviewed.iter().zip(fresh).all(|(a, b)| covers(Some(a), Some(b)))
        }
        (Some(reviewed @ Shape::Map(_)), Some(fresh @ Shape::Map(_))) => uncovered_keys(reviewed, fresh).is_empty(),
        _ => reviewed == fresh,
    }
}

fn uncovered_keys(reviewed: &Shape, fresh: &Shape) -> Vec<String> {
    let (Shape::Map(reviewed), Shape::Map(fresh)) = (reviewed, fresh) else { return Vec::new() };
    let keys: BTreeSet<&String> = reviewed.keys().chain(fresh.keys()).collect();
    keys.into_iter().filter(|key| !covers(reviewed.get(*key), fresh.get(*key))).cloned().collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::domain::plan::testing::{change, effects_of, plan_of};
    use crate::domain::plan::{PlanKey, Setting, Sources};
    use crate::domain::redact::Secrets;

    fn differs(reviewed: &Effects, fresh: &Effects) -> bool {
        matches!(compare(reviewed, fresh), Verdict::Differs(_))
    }

    fn any_value() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            (0..3).prop_map(Value::from),
            "[01]?|null|true".prop_map(Value::from),
        ];
        leaf.prop_recursive(3, 16, 3, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::btree_map("[ab]", inner, 0..3).prop_map(Value::from_iter),
            ]
        })
    }

    fn update(address: &str, input: &Value) -> Value {
        change(address, &["update"], json!({"input": "old"}), json!({"input": input}))
    }

    /// Makes parts of a value unknown, in the way that an engine writes it. Returns the value and its marks.
    fn obscure(value: &Value, choices: &mut impl Iterator<Item = bool>) -> (Value, Value) {
        if choices.next() == Some(true) {
            return (Value::Null, json!(true));
        }
        match value {
            Value::Array(items) => {
                let (items, marks): (Vec<_>, Vec<_>) = items.iter().map(|item| obscure(item, choices)).unzip();
                (items.into(), marks.into())
            }
            Value::Object(fields) => {
                let parts: Vec<_> = fields.iter().map(|(name, field)| (name, obscure(field, choices))).collect();
                let known = parts.iter().filter(|(_, (_, mark))| *mark != true);
                (
                    known.map(|(name, (field, _))| (name.as_str(), field.clone())).collect(),
                    parts.iter().map(|(name, (_, mark))| (name.as_str(), mark.clone())).collect(),
                )
            }
            leaf => (leaf.clone(), json!(false)),
        }
    }

    proptest! {
        #[test]
        fn known_values_are_the_same_exactly_when_equal(a in any_value(), b in any_value()) {
            let (reviewed, fresh) = (effects_of(&[update("a.x", &a)]), effects_of(&[update("a.x", &b)]));
            prop_assert_eq!(compare(&reviewed, &fresh) == Verdict::Same, a == b);
            prop_assert_eq!(differs(&reviewed, &fresh), a != b);
        }

        #[test]
        fn doing_less_is_covered_and_doing_more_is_not(inputs in prop::collection::vec((any_value(), any::<bool>()), 0..6)) {
            let changes = inputs.iter().enumerate().map(|(at, (input, kept))| (update(&format!("a.x{at}"), input), *kept));
            let all: Vec<Value> = changes.clone().map(|(change, _)| change).collect();
            let some: Vec<Value> = changes.rev().filter(|(_, kept)| *kept).map(|(change, _)| change).collect();
            prop_assert!(!differs(&effects_of(&all), &effects_of(&some)));
            prop_assert_eq!(differs(&effects_of(&some), &effects_of(&all)), some.len() < all.len());
        }

        #[test]
        fn an_unknown_covers_any_value_but_not_the_reverse(input in any_value(), choices in any::<[bool; 8]>()) {
            let (value, marks) = obscure(&json!([input]), &mut [false].into_iter().chain(choices));
            let mut vague = update("a.x", &value);
            vague["change"]["after_unknown"] = json!({"input": marks});
            let (vague, exact) = (effects_of(&[vague]), effects_of(&[update("a.x", &json!([input]))]));
            prop_assert!(!differs(&vague, &exact));
            prop_assert_eq!(differs(&exact, &vague), marks.to_string().contains("true"));
        }

        #[test]
        fn a_stored_record_reads_back_the_same_and_holds_no_value(secret in "[g-z]{12}", input in any_value()) {
            let effects = effects_of(&[update("a.x", &json!({secret.clone(): [secret, input]}))]);
            let stored = serde_json::to_string(&effects).unwrap();
            prop_assert!(!stored.contains(&secret));
            prop_assert_eq!(compare(&serde_json::from_str(&stored).unwrap(), &effects), Verdict::Same);
        }
    }

    #[test]
    fn each_kind_of_difference_is_named() {
        let reviewed = update("a.x", &json!("new"));
        let kind = |pointer: &str, value: Value| {
            let mut fresh = reviewed.clone();
            *fresh.pointer_mut(pointer).unwrap() = value;
            let Verdict::Differs(found) = compare(&effects_of(std::slice::from_ref(&reviewed)), &effects_of(&[fresh]))
            else {
                panic!("a change to {pointer} went unnoticed");
            };
            serde_json::to_value(&found[0]).unwrap()["kind"].clone()
        };
        assert_eq!(kind("/address", json!("a.y")), "not_reviewed");
        assert_eq!(kind("/deposed", json!("1f")), "not_reviewed");
        assert_eq!(kind("/change/actions", json!(["delete", "create"])), "action");
        assert_eq!(kind("/previous_address", json!("a.old")), "origin");
        assert_eq!(kind("/change/importing", json!({"id": "i-1"})), "origin");
        assert_eq!(kind("/change/before/input", json!("other")), "before");
        assert_eq!(kind("/change/after/input", json!("other")), "after");
        assert_eq!(kind("/provider_name", json!("other/a")), "provider");
    }

    #[test]
    fn only_a_retry_may_finish_what_was_left_half_done() {
        let (old, new, other) = (json!({"v": "old"}), json!({"v": "new"}), json!({"v": "other"}));
        let with = |mut change: Value, field: &str, value: &str| {
            change[field] = json!(value);
            change
        };
        let replace = |actions: &[&str]| change("a.x", actions, old.clone(), new.clone());
        let create = |after: &Value| change("a.x", &["create"], Value::Null, after.clone());
        let recreate = |after: &Value| change("a.x", &["delete", "create"], new.clone(), after.clone());
        let tainted = |after| with(recreate(after), "action_reason", "replace_because_tainted");
        let deposed = |before: &Value| with(change("a.x", &["delete"], before.clone(), Value::Null), "deposed", "1f");
        let cases = [
            (replace(&["delete", "create"]), create(&new), true),
            (replace(&["delete", "create"]), create(&other), false),
            (create(&new), tainted(&new), true),
            (create(&new), tainted(&other), false),
            (create(&new), recreate(&new), false),
            (replace(&["update"]), tainted(&new), false),
            (replace(&["create", "delete"]), deposed(&old), true),
            (replace(&["create", "delete"]), deposed(&other), false),
            (replace(&["update"]), deposed(&old), false),
        ];
        for (reviewed, fresh, is_finishing) in cases {
            let passes = |has_failed| {
                let effects = effects_of(std::slice::from_ref(&reviewed));
                uncovered(&[Reviewed { effects, has_failed }], &effects_of(std::slice::from_ref(&fresh))).is_empty()
            };
            assert_eq!((passes(false), passes(true)), (false, is_finishing), "{reviewed} then {fresh}");
        }
    }

    #[test]
    fn each_effect_may_be_covered_by_another_of_the_reviewed_plans() {
        let [x, y, z] = ["a.x", "a.y", "a.z"].map(|address| update(address, &json!("new")));
        let reviewed =
            [&x, &y].map(|change| Reviewed { effects: effects_of(std::slice::from_ref(change)), has_failed: false });
        assert_eq!(uncovered(&reviewed, &effects_of(&[x.clone(), y])), []);
        assert_eq!(uncovered(&reviewed, &effects_of(&[x, z])).len(), 1);
    }

    /// A plan of one change, made with this key, checkout and backend, and a provider whose region is a variable.
    fn made_with(key: &str, checkout: &str, backend: &str, region: &str, server_variables: &[&str]) -> Effects {
        let plan = plan_of(json!({
            "resource_changes": [update("a.x", &json!(format!("{checkout}/file")))],
            "variables": {"region": {"value": region}},
            "configuration": {"provider_config": {"a": {
                "name": "a", "full_name": "example/a", "expressions": {"region": {"references": ["var.region"]}},
            }}},
        }));
        let setting = Setting {
            key: &PlanKey::new(key.as_bytes()),
            redactor: &Secrets::default().redactor(),
            cache_path: None,
            checkout_path: Some(checkout),
            backend: Some(backend),
            sources: &Sources::new(),
            server_variables: &server_variables.iter().map(|name| name.to_string()).collect(),
        };
        Effects::of(&plan, &setting)
    }

    #[test]
    fn the_setting_matters_except_for_the_checkout_and_the_servers_own_variables() {
        let reviewed = made_with("k", "/work/1", "b", "north", &[]);
        let verdict = |fresh| compare(&reviewed, &fresh);
        assert_eq!(verdict(made_with("k", "/work/2", "b", "north", &[])), Verdict::Same);
        assert_eq!(
            verdict(made_with("new", "/work/1", "b", "north", &[])),
            Verdict::Differs(vec![Difference::Unreadable])
        );
        assert_eq!(
            verdict(made_with("k", "/work/1", "new", "north", &[])),
            Verdict::Differs(vec![Difference::Backend])
        );
        assert_eq!(
            verdict(made_with("k", "/work/1", "b", "south", &[])),
            Verdict::Differs(vec![Difference::Provider { address: "a.x".into() }])
        );
        let set_by_server = |region| made_with("k", "/work/1", "b", region, &["region"]);
        assert_eq!(compare(&set_by_server("north"), &set_by_server("south")), Verdict::Same);
    }
}
