use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::domain::plan::testing::{change, checkout_at, effects_of, plan_of};
use crate::domain::plan::{PlanContext, PlanKey, ServerVariables, Sources};
use crate::domain::project::backend::StateId;
use crate::util::redact::Secrets;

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
    change(
        address,
        &["update"],
        json!({"input": "old"}),
        json!({"input": input}),
    )
}

/// Makes parts of a value unknown, in the way that an engine writes it. Returns the value and its
/// marks.
fn obscure(value: &Value, choices: &mut impl Iterator<Item = bool>) -> (Value, Value) {
    if choices.next() == Some(true) {
        return (Value::Null, json!(true));
    }
    match value {
        Value::Array(items) => {
            let (items, marks): (Vec<_>, Vec<_>) =
                items.iter().map(|item| obscure(item, choices)).unzip();
            (items.into(), marks.into())
        }
        Value::Object(fields) => {
            let parts: Vec<_> = fields
                .iter()
                .map(|(name, field)| (name, obscure(field, choices)))
                .collect();
            let known = parts.iter().filter(|(_, (_, mark))| *mark != true);
            (
                known
                    .map(|(name, (field, _))| (name.as_str(), field.clone()))
                    .collect(),
                parts
                    .iter()
                    .map(|(name, (_, mark))| (name.as_str(), mark.clone()))
                    .collect(),
            )
        }
        leaf => (leaf.clone(), json!(false)),
    }
}

proptest! {
    #[test]
    fn known_values_are_the_same_exactly_when_equal(a in any_value(), b in any_value()) {
let reviewed = effects_of(&[update("a.x", &a)]);
let fresh = effects_of(&[update("a.x", &b)]);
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
let vague = effects_of(&[vague]);
let exact = effects_of(&[update("a.x", &json!([input]))]);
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
        let Verdict::Differs(found) = compare(
            &effects_of(std::slice::from_ref(&reviewed)),
            &effects_of(&[fresh]),
        ) else {
            panic!("a change to {pointer} went unnoticed");
        };
        serde_json::to_value(&found[0]).unwrap()["kind"].clone()
    };
    assert_eq!(kind("/address", json!("a.y")), "not_reviewed");
    assert_eq!(kind("/deposed", json!("1f")), "not_reviewed");
    assert_eq!(
        kind("/change/actions", json!(["delete", "create"])),
        "action"
    );
    assert_eq!(kind("/previous_address", json!("a.old")), "origin");
    assert_eq!(kind("/change/importing", json!({"id": "i-1"})), "origin");
    assert_eq!(kind("/change/before/input", json!("other")), "before");
    assert_eq!(kind("/change/after/input", json!("other")), "after");
    assert_eq!(kind("/provider_name", json!("other/a")), "provider");
}

#[test]
fn only_a_retry_may_finish_what_was_left_half_done() {
    let old = json!({"v": "old"});
    let new = json!({"v": "new"});
    let other = json!({"v": "other"});
    let with = |mut change: Value, field: &str, value: &str| {
        change[field] = json!(value);
        change
    };
    let replace = |actions: &[&str]| change("a.x", actions, old.clone(), new.clone());
    let create = |after: &Value| change("a.x", &["create"], Value::Null, after.clone());
    let recreate = |after: &Value| change("a.x", &["delete", "create"], new.clone(), after.clone());
    let tainted = |after| with(recreate(after), "action_reason", "replace_because_tainted");
    let deposed = |before: &Value| {
        with(
            change("a.x", &["delete"], before.clone(), Value::Null),
            "deposed",
            "1f",
        )
    };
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
            uncovered(
                &[Reviewed {
                    effects,
                    has_failed,
                }],
                &effects_of(std::slice::from_ref(&fresh)),
            )
            .is_empty()
        };
        assert_eq!(
            (passes(false), passes(true)),
            (false, is_finishing),
            "{reviewed} then {fresh}"
        );
    }
}

#[test]
fn each_effect_may_be_covered_by_another_of_the_reviewed_plans() {
    let [x, y, z] = ["a.x", "a.y", "a.z"].map(|address| update(address, &json!("new")));
    let reviewed = [&x, &y].map(|change| Reviewed {
        effects: effects_of(std::slice::from_ref(change)),
        has_failed: false,
    });
    assert_eq!(uncovered(&reviewed, &effects_of(&[x.clone(), y])), []);
    assert_eq!(uncovered(&reviewed, &effects_of(&[x, z])).len(), 1);
}

/// A plan of one change, made with this key, checkout and backend, and a provider whose region is a
/// variable.
fn made_with(
    key: &str,
    checkout: &str,
    backend: &str,
    region: &str,
    server_variables: &ServerVariables,
) -> Effects {
    let mut plan = plan_of(json!({
        "resource_changes": [update("a.x", &json!(format!("{checkout}/file")))],
        "variables": {"region": {"value": region}, "commit": {"value": checkout.len()}},
        "configuration": {"provider_config": {"a": {"name": "a", "full_name": "example/a", "expressions": {
            "region": {"references": ["var.region"]},
            "default_tags": [{"tags": {"references": ["var.commit"]}}],
        }}}},
    }));
    plan.checkout = Some(checkout_at(checkout));
    let setting = PlanContext {
        key: &PlanKey::new(key.as_bytes()),
        redactor: &Secrets::default().redactor(),
        backend: Some(&StateId {
            current: backend.to_owned(),
            without_environment: None,
        }),
        sources: &Sources::new(),
        server_variables,
        volatile: &[],
    };
    Effects::of(&plan, &setting)
}

#[test]
fn the_setting_matters_except_for_the_checkout_and_the_tags_that_the_changes_show() {
    let none = &ServerVariables::default();
    let verdict = |fresh| compare(&made_with("k", "/work/1", "b", "north", none), &fresh);
    let only = |difference| Verdict::Differs(vec![difference]);
    assert_eq!(
        verdict(made_with("k", "/work/22", "b", "north", none)),
        Verdict::Same
    );
    assert_eq!(
        verdict(made_with("new", "/work/1", "b", "north", none)),
        only(Difference::Unreadable)
    );
    assert_eq!(
        verdict(made_with("k", "/work/1", "new", "north", none)),
        only(Difference::Backend)
    );
    let other_region = Difference::Provider {
        address: "a.x".into(),
        attributes: vec!["region".into()],
    };
    assert_eq!(
        verdict(made_with("k", "/work/1", "b", "south", none)),
        only(other_region)
    );
}

#[test]
fn what_the_server_gives_plans_and_applies_may_differ_in_a_providers_settings() {
    let passes =
        |for_plans: &[(&str, &str)], for_applies: &[(&str, &str)], [reviewed, fresh]: [&str; 2]| {
            let variables =
                ServerVariables::new(for_plans.iter().copied(), for_applies.iter().copied());
            !differs(
                &made_with("k", "/w", "b", reviewed, &variables),
                &made_with("k", "/w", "b", fresh, &variables),
            )
        };
    assert!(passes(
        &[],
        &[("TF_VAR_region", "south")],
        ["north", "south"]
    ));
    let read = [("ROLE", "read")];
    let write = [("ROLE", "write")];
    assert!(passes(
        &read,
        &write,
        ["arn:1:role/read", "arn:1:role/write"]
    ));
    assert!(!passes(
        &read,
        &write,
        ["arn:1:role/read", "arn:2:role/write"]
    ));
    assert!(!passes(&read, &write, ["reader", "writeer"]));
    assert!(passes(&[], &[("ROLE", "role/deploy")], ["", "role/deploy"]));
    assert!(!passes(
        &[],
        &[("ROLE", "role/deploy")],
        ["", "other, not role/deploy"]
    ));
    assert!(passes(&[("ROLE", "role/read")], &[], ["role/read", ""]));
    assert!(passes(
        &[("TF_VAR_region", "north")],
        &[],
        ["north", "south"]
    ));
    assert!(passes(
        &[("A", "read"), ("B", "read")],
        &[("A", "write-a"), ("B", "write-b")],
        ["read", "write-b"]
    ));
    assert!(!passes(
        &[("A", "read-a"), ("B", "read-b")],
        &[("A", "write-a"), ("B", "write-b")],
        ["read-a", "write-b"]
    ));
    assert!(!passes(&[], &[("DEBUG", "1")], ["us-west-1", "us-east-1"]));
}

/// Each difference as its kind and attributes.
fn named(reviewed: &Effects, fresh: &Effects) -> String {
    let Verdict::Differs(found) = compare(reviewed, fresh) else {
        return String::new();
    };
    let name = |difference: Value| {
        let attributes = difference["attributes"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        Vec::from_iter(difference["kind"].as_str().into_iter().chain(attributes)).join(" ")
    };
    Vec::from_iter(found.iter().map(|difference| name(json!(difference)))).join(", ")
}

/// Each side is `[before, after]`.
fn between(actions: &[&str], reviewed: Value, fresh: Value) -> String {
    let effects =
        |sides: Value| effects_of(&[change("a.x", actions, sides[0].clone(), sides[1].clone())]);
    named(&effects(reviewed), &effects(fresh))
}

#[test]
fn an_update_is_compared_only_where_it_changes_something() {
    let reviewed =
        json!([{"clock": 1, "size": 1, "tags": null}, {"clock": 1, "size": 1, "tags": {"a": "1"}}]);
    for (fresh, expected) in [
        (
            json!([{"clock": 2, "size": 1, "tags": null}, {"clock": 2, "size": 1, "tags": {"a": "1"}}]),
            "",
        ),
        (
            json!([{"size": 1, "tags": {"b": "2"}}, {"size": 1, "tags": {"a": "1", "b": "2"}}]),
            "",
        ),
        (
            json!([{"size": 2, "tags": null}, {"size": 1, "tags": {"a": "1"}}]),
            "before size",
        ),
        (
            json!([{"size": 1, "tags": {"a": "by hand"}}, {"size": 1, "tags": {"a": "1"}}]),
            "before tags.a",
        ),
        (
            json!([{"size": 1, "tags": {"my key": "x"}}, {"size": 1, "tags": {"a": "1"}}]),
            r#"before tags["my key"]"#,
        ),
        (
            json!([{"size": 1, "tags": null}, {"size": 3, "tags": {"a": "2"}}]),
            "after size tags.a",
        ),
    ] {
        assert_eq!(
            between(&["update"], reviewed.clone(), fresh.clone()),
            expected,
            "{fresh}"
        );
    }
}

#[test]
fn an_item_that_another_pull_has_added_to_a_list_does_not_hold_this_ones() {
    let lists = |before: &str, after: &str| {
        json!([before, after].map(|it| json!({"rules": Vec::from_iter(it.chars())})))
    };
    for (reviewed, fresh, is_covered) in [
        (("a", "ab"), ("ac", "abc"), true),
        (("ab", "a"), ("cab", "ca"), true),
        (("ab", "aB"), ("cab", "caB"), true),
        (("a", "ab"), ("ac", "ab"), false),
        (("a", "ab"), ("", "ab"), false),
        (("a", "ab"), ("ac", "bac"), false),
        (("ac", "acb"), ("ca", "acb"), false),
        (("a", "b"), ("", "b"), false),
        (("a", "ab"), ("ac", "abbc"), false),
        (("ab", "aB"), ("ab", "a"), false),
        (("ab", "aB"), ("abB", "aB"), true),
    ] {
        let found = between(
            &["update"],
            lists(reviewed.0, reviewed.1),
            lists(fresh.0, fresh.1),
        );
        assert_eq!(
            found.is_empty(),
            is_covered,
            "{reviewed:?} then {fresh:?}: {found}"
        );
    }
}

#[test]
fn what_is_destroyed_has_to_be_the_same_object_with_the_same_safeguards() {
    let object = json!({
        "id": "db", "resource_id": "1", "latest_restorable_time": 1, "last_backup_time": 1,
        "skip_final_snapshot": false, "disk": [{"used": 1, "delete_on_termination": false}],
        "backup": [{"is_on": true, "earliest_restore_date": 1}], "recovery_points": 1, "reclaim_policy": "Retain",
    });
    for (pointer, value, expected) in [
        ("/latest_restorable_time", json!(2), ""),
        ("/last_backup_time", json!(2), ""),
        ("/disk/0/used", json!(2), ""),
        ("/backup/0/earliest_restore_date", json!(2), ""),
        ("/recovery_points", json!(2), ""),
        (
            "/backup/0/is_on",
            json!(false),
            "safeguards backup[0].is_on",
        ),
        (
            "/reclaim_policy",
            json!("Delete"),
            "safeguards reclaim_policy",
        ),
        ("/id", json!("other"), "object id"),
        ("/resource_id", json!("2"), "object resource_id"),
        (
            "/skip_final_snapshot",
            json!(true),
            "safeguards skip_final_snapshot",
        ),
        (
            "/disk/0/delete_on_termination",
            json!(true),
            "safeguards disk[0].delete_on_termination",
        ),
    ] {
        let mut now = object.clone();
        *now.pointer_mut(pointer).unwrap() = value;
        assert_eq!(
            between(&["delete"], json!([object, null]), json!([now, null])),
            expected
        );
        assert_eq!(
            between(
                &["delete", "create"],
                json!([object, {"a": 1}]),
                json!([now, {"a": 1}])
            ),
            expected
        );
    }
    assert_eq!(
        between(
            &["create", "delete"],
            json!([object, {"a": 1}]),
            json!([object, {"a": 2}])
        ),
        "after a"
    );
    let nameless = |clock| json!([{"id": "none", "clock": clock}, null]);
    assert_eq!(
        between(&["delete"], nameless(1), nameless(2)),
        "before clock"
    );
    assert_eq!(
        between(
            &["delete"],
            json!([{"id": "a"}, null]),
            json!([{"id": "a", "region": "north"}, null])
        ),
        ""
    );
    assert_eq!(
        between(
            &["delete"],
            json!([{"id": "a"}, null]),
            json!([{"arn": "b"}, null])
        ),
        "before arn id"
    );
}

/// Those of a plan with one change, to the resource `a.x` that has this block in the code.
fn with_code(change: Value, mut block: Value, server_variables: &ServerVariables) -> Effects {
    block["address"] = json!("a.x");
    let mut plan = plan_of(
        json!({"resource_changes": [change], "configuration": {"root_module": {"resources": [block]}}}),
    );
    plan.checkout = Some(checkout_at("/work/2"));
    let setting = PlanContext {
        key: &PlanKey::new(b"k"),
        redactor: &Secrets::default().redactor(),
        backend: None,
        sources: &Sources::new(),
        server_variables,
        volatile: &[],
    };
    Effects::of(&plan, &setting)
}

#[test]
fn what_was_left_to_the_provider_does_not_cover_a_value_that_the_code_has_been_given_since() {
    let none = &ServerVariables::default();
    for (action, before) in [
        ("create", Value::Null),
        ("update", json!({"disk": [{"size": 1}]})),
    ] {
        let mut vague = change("a.x", &[action], before.clone(), json!({"disk": [{}]}));
        vague["change"]["after_unknown"] = json!({"ingress": true, "disk": [{"size": true}]});
        let code = json!({"expressions": {"disk": [{"kind": {}}]}});
        let reviewed = with_code(vague, code.clone(), none);
        let exact = change(
            "a.x",
            &[action],
            before,
            json!({"ingress": ["all"], "disk": [{"size": 2}]}),
        );
        assert_eq!(named(&reviewed, &with_code(exact.clone(), code, none)), "");
        let more = json!({"expressions": {"ingress": {}, "disk": [{"kind": {}, "size": {}}]}});
        assert_eq!(
            named(&reviewed, &with_code(exact, more, none)),
            "after disk[0].size ingress"
        );
    }
}

#[test]
fn a_provisioner_is_compared_even_if_it_has_a_value_of_the_servers() {
    let variables = ServerVariables::new([].into_iter(), [("AWS_REGION", "eu-west-1")].into_iter());
    let running = |command: &str| {
        let expressions =
            json!({"command": {"constant_value": command}, "in": {"constant_value": "eu-west-1"}});
        with_code(
            update("a.x", &json!(1)),
            json!({"provisioners": [{"expressions": expressions}]}),
            &variables,
        )
    };
    assert_eq!(named(&running("true"), &running("false")), "provisioners");
}

#[test]
fn a_harmless_change_that_only_the_checkout_causes_needs_no_review() {
    let none = &ServerVariables::default();
    let reviewed = with_code(update("a.y", &json!(1)), json!({}), none);
    let moved = |actions| {
        change(
            "a.x",
            actions,
            json!({"at": "/work/1/a"}),
            json!({"at": "/work/2/a"}),
        )
    };
    let found = |change, block| named(&reviewed, &with_code(change, block, none));
    assert_eq!(found(moved(&["update"]), json!({})), "");
    assert_eq!(
        found(moved(&["delete", "create"]), json!({})),
        "not_reviewed"
    );
    assert_eq!(
        found(moved(&["update"]), json!({"provisioners": [{}]})),
        "not_reviewed"
    );
    let mut vague = moved(&["update"]);
    vague["change"]["after_unknown"] = json!({"size": true});
    assert_eq!(found(vague.clone(), json!({})), "");
    assert_eq!(
        found(vague, json!({"expressions": {"size": {}}})),
        "not_reviewed"
    );
}

#[test]
fn an_unknown_may_have_moved_only_if_the_provider_computes_it() {
    let verdict = |expressions: Value| {
        let [reviewed, fresh] = [1, 2].map(|now| {
            let mut change = change("a.x", &["update"], json!({"disk": [{"size": now}]}), json!({"disk": [{}]}));
            change["change"]["after_unknown"] = json!({"disk": [{"size": true}]});
            let configuration = json!({"root_module": {"resources": [{"address": "a.x", "expressions": expressions}]}});
            let plan = plan_of(json!({"resource_changes": [change], "configuration": configuration}));
            Effects::unkeyed(&plan, &Secrets::default().redactor(), &[])
        });
        named(&reviewed, &fresh)
    };
    assert_eq!(
        verdict(json!({"disk": [{"kind": {"constant_value": "fast"}}]})),
        ""
    );
    assert_eq!(
        verdict(json!({"disk": [{"size": {"references": ["b.y.size"]}}]})),
        "before disk[0].size"
    );
    assert_eq!(
        verdict(json!({"disk": {"references": ["b.y.disks"]}})),
        "before disk[0].size"
    );
}

#[test]
fn an_unknown_that_is_passed_on_may_have_moved_with_its_source() {
    let effects = |version: u8, aliased: &str| {
        let changes =
            [("f.it", json!(version)), ("alias.it", json!(aliased))].map(|(name, version)| {
                let mut change = change(
                    &format!("module.m[0].{name}"),
                    &["update"],
                    json!({"version": version}),
                    json!({}),
                );
                change["change"]["after_unknown"] = json!({"version": true});
                change["module_address"] = json!("module.m[0]");
                change
            });
        let alias = json!({"address": "alias.it", "expressions": {"version": {"references": ["f.it.version", "f.it"]}}});
        let configuration =
            json!({"root_module": {"module_calls": {"m": {"module": {"resources": [alias]}}}}});
        let plan = plan_of(json!({"resource_changes": changes, "configuration": configuration}));
        Effects::unkeyed(&plan, &Secrets::default().redactor(), &[])
    };
    assert_eq!(named(&effects(5, "5"), &effects(6, "6")), "");
    assert_eq!(named(&effects(5, "5"), &effects(5, "4")), "before version");
}

#[test]
fn a_volatile_path_excuses_a_value_and_never_an_action_or_a_safeguard() {
    let volatile = ["tags.Commit", "force_destroy"].map(|path| path.parse().unwrap());
    let effects = |address, actions: &[&str], [before, after]: [Value; 2], volatile| {
        let plan = plan_of(json!({"resource_changes": [change(address, actions, before, after)]}));
        Effects::unkeyed(&plan, &Secrets::default().redactor(), volatile)
    };
    let tagged = |commit, size| json!({"id": "x", "size": size, "tags": {"Commit": commit}, "tags_all": {"Commit": commit}});
    let reviewed = effects("a.x", &["update"], [tagged("a", 1), tagged("b", 2)], &[]);
    let fresh = |address, actions, size, volatile| {
        named(
            &reviewed,
            &effects(
                address,
                actions,
                [tagged("c", 1), tagged("d", size)],
                volatile,
            ),
        )
    };
    assert_eq!(
        fresh("a.x", &["update"], 2, &[]),
        "before tags.Commit tags_all.Commit"
    );
    assert_eq!(fresh("a.x", &["update"], 2, &volatile), "");
    assert_eq!(fresh("a.x", &["update"], 3, &volatile), "after size");
    assert_eq!(fresh("a.x", &["delete", "create"], 2, &volatile), "action");
    assert_eq!(fresh("a.y", &["update"], 1, &volatile), "not_reviewed");

    let deleted = |force| {
        effects(
            "a.x",
            &["delete"],
            [json!({"id": "x", "force_destroy": force}), Value::Null],
            &volatile,
        )
    };
    assert_eq!(
        named(&deleted(false), &deleted(true)),
        "safeguards force_destroy"
    );
}

#[test]
fn a_sensitive_key_is_not_named() {
    let [reviewed, fresh] = ["1", "2"].map(|value| {
        let mut change = update("a.x", &json!({"hunter2": value}));
        change["change"]["after_sensitive"] = json!({"input": true});
        effects_of(&[change])
    });
    assert_eq!(named(&reviewed, &fresh), "after input");
}

#[test]
fn each_path_of_an_update_may_be_covered_by_another_of_the_reviewed_plans() {
    let to = |after: Value| {
        effects_of(&[change(
            "a.x",
            &["update"],
            json!({"a": 0, "b": 0, "c": 0}),
            after,
        )])
    };
    let reviewed = [
        json!({"a": 1, "b": 0, "c": 0}),
        json!({"a": 0, "b": 1, "c": 0}),
    ]
    .map(|after| Reviewed {
        effects: to(after),
        has_failed: false,
    });
    assert_eq!(
        uncovered(&reviewed, &to(json!({"a": 1, "b": 1, "c": 0}))),
        []
    );
    let beyond = Difference::After {
        address: "a.x".into(),
        attributes: vec!["c".into()],
    };
    assert_eq!(
        uncovered(&reviewed, &to(json!({"a": 1, "b": 1, "c": 1}))),
        [beyond]
    );
}

#[test]
fn an_action_is_compared_as_a_resource_is() {
    let invoked = |times, argument: Value, region| {
        let invocation = json!({
            "address": "action.a.say", "provider_name": "example/a",
            "config_values": {"arguments": [argument]}, "config_unknown": {"arguments": [argument.is_null()]},
        });
        let provider = json!({"a": {"full_name": "example/a", "expressions": {"region": {"constant_value": region}}}});
        let plan = plan_of(
            json!({"action_invocations": vec![invocation; times], "configuration": {"provider_config": provider}}),
        );
        Effects::unkeyed(&plan, &Secrets::default().redactor(), &[])
    };
    assert_eq!(
        compare(
            &invoked(1, Value::Null, "north"),
            &invoked(1, json!("id"), "north")
        ),
        Verdict::Covered
    );
    assert_eq!(
        named(
            &invoked(1, json!("a"), "north"),
            &invoked(1, json!("b"), "north")
        ),
        "after arguments[0]"
    );
    assert_eq!(
        named(
            &invoked(1, json!("a"), "north"),
            &invoked(1, json!("a"), "south")
        ),
        "provider region"
    );
    assert_eq!(
        named(
            &invoked(1, json!("a"), "north"),
            &invoked(2, json!("a"), "north")
        ),
        "not_reviewed"
    );
}

#[test]
fn a_replacement_that_only_an_unknown_forces_covers_an_update_in_a_look_ahead() {
    let before = || json!({"id": "1", "vpc": "a", "zone": "a", "size": 1});
    let reviewed = |is_look_ahead: bool, forcing: Value, zone: &str| {
        let after = json!({"zone": zone, "size": 2});
        let mut replace = change("a.x", &["delete", "create"], before(), after);
        replace["change"]["after_unknown"] = json!({"id": true, "vpc": true});
        replace["change"]["replace_paths"] = forcing;
        let mut plan = plan_of(json!({"resource_changes": [replace]}));
        plan.is_look_ahead = is_look_ahead;
        Effects::unkeyed(&plan, &Secrets::default().redactor(), &[])
    };
    let resized = |size: u32| {
        let after = json!({"id": "1", "vpc": "a", "zone": "a", "size": size});
        effects_of(&[change("a.x", &["update"], before(), after)])
    };
    let by_unknown = reviewed(true, json!([["vpc"]]), "a");
    assert_eq!(compare(&by_unknown, &resized(2)), Verdict::Covered);
    assert!(differs(&by_unknown, &resized(3)), "another value");
    assert!(differs(
        &reviewed(false, json!([["vpc"]]), "a"),
        &resized(2)
    ));
    assert!(differs(
        &reviewed(true, json!([["vpc"], ["zone"]]), "b"),
        &resized(2)
    ));
}
