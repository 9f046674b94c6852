use serde_json::{Value, json};

use super::*;
use crate::domain::plan::Report;
use crate::domain::plan::testing::{change, checkout_at, plan_of};
use crate::util::redact::Secrets;

fn edits_of(change: Value, secrets: &[&str]) -> Edits {
    let mut known = Secrets::default();
    secrets.iter().for_each(|secret| known.add(secret));
    let plan = plan_of(json!({"resource_changes": [change]}));
    Report::of(&plan, "", &known.redactor()).changes[0]
        .edits
        .clone()
}

fn update(before: Value, after: Value) -> Value {
    change("a.x", &["update"], before, after)
}

/// Writes each attribute as `path: before > after`.
fn lines(edits: &Edits) -> Vec<String> {
    fn text(value: &Shown) -> String {
        match value {
            Shown::Plain { text } | Shown::Text { text } => text.clone(),
            Shown::AnyAddress { text } | Shown::Wildcard { text } => format!("!{text}"),
            Shown::Block { fields } => {
                let field = |it: &Field| format!("{}={}", it.name, text(&it.value));
                format!("{{{}}}", Vec::from_iter(fields.iter().map(field)).join(" "))
            }
            other => format!("{other:?}"),
        }
    }
    let line = |it: &Attribute| {
        let [before, after] =
            [&it.before, &it.after].map(|it| it.as_ref().map_or("-".into(), text));
        let ports = if it.ports.is_empty() {
            String::new()
        } else {
            format!(" {:?}", it.ports)
        };
        let forces = if it.forces_replacement { " forces" } else { "" };
        format!("{}: {before} > {after}{ports}{forces}", it.path)
    };
    edits.attributes.iter().map(line).collect()
}

fn rule(port: u16, range: &str) -> Value {
    json!({"from_port": port, "to_port": port, "protocol": "tcp", "cidr_blocks": [range], "self": false})
}

#[test]
fn a_rule_that_opens_a_port_to_the_world_says_so_wherever_the_set_puts_it() {
    let private = "10.0.0.0/16";
    let rules = |before: Vec<Value>, after: Vec<Value>| {
        let change = update(json!({"ingress": before}), json!({"ingress": after}));
        lines(&edits_of(change, &[]))
    };
    assert_eq!(
        rules(
            vec![rule(22, private)],
            vec![rule(5432, "0.0.0.0/0"), rule(22, private)]
        ),
        ["ingress: - > {cidr_blocks=!0.0.0.0/0 from_port=5432 to_port=5432 protocol=tcp}"]
    );
    assert_eq!(
        rules(
            vec![rule(22, private), rule(5432, private)],
            vec![rule(5432, "0.0.0.0/0"), rule(22, private)]
        ),
        [
            "ingress[0].cidr_blocks: - > !0.0.0.0/0 [5432]",
            "ingress[0].cidr_blocks: 10.0.0.0/16 > - [5432]"
        ]
    );
}

#[test]
fn a_policy_is_read_as_the_json_that_it_holds() {
    let policy = |action: Value| {
        let statement =
            json!({"Effect": "Allow", "Action": action, "Resource": "arn:aws:logs:a:*"});
        json!({"policy": json!({"Statement": [statement]}).to_string()})
    };
    let change = update(policy(json!("s3:GetObject")), policy(json!("s3:*")));
    assert_eq!(
        lines(&edits_of(change, &[])),
        ["policy.Statement[0].Action: s3:GetObject > !s3:*"]
    );
}

#[test]
fn a_string_in_a_policy_is_a_list_of_one() {
    let actions = |before: Value, after: Value| {
        let policy = |action| json!({"policy": json!({"Action": action}).to_string()});
        lines(&edits_of(update(policy(before), policy(after)), &[]))
    };
    let one = json!("s3:GetObject");
    let two = json!(["s3:GetObject", "s3:PutObject"]);
    assert_eq!(
        actions(one.clone(), two.clone()),
        ["policy.Action: - > s3:PutObject"]
    );
    assert_eq!(actions(two, one), ["policy.Action: s3:PutObject > -"]);
}

#[test]
fn what_forces_a_replacement_comes_first() {
    let before = json!({"size": 1, "zone": "a", "tags": {"a b": "1"}, "tags_all": {"a b": "1"}});
    let after = json!({"size": 2, "zone": "b", "tags": {}, "tags_all": {}});
    let mut change = change("a.x", &["delete", "create"], before, after);
    change["change"]["after_unknown"] = json!({"id": true});
    change["change"]["replace_paths"] = json!([["zone"]]);
    assert_eq!(
        lines(&edits_of(change, &[])),
        ["zone: a > b forces", "size: 1 > 2", "tags[\"a b\"]: 1 > -"]
    );
}

#[test]
fn nothing_sensitive_is_kept_whether_it_is_marked_or_not() {
    let values = |age: &str, pin: u32| {
        json!({
            "password": format!("{age}-marked"),
            "keys": {format!("{age}-key"): true},
            "rules": [{"port": pin, "name": format!("{age}-inner")}],
            "url": format!("https://a:{age}-unmarked@b"),
            "document": json!({"pin": 12, "token": format!("{age}-unmarked")}).to_string(),
            "pin": pin,
        })
    };
    let marks = json!({"password": true, "keys": true, "rules": [{"name": true}]});
    let mut change = update(values("old", 4711), values("new", 4712));
    change["change"]["before_sensitive"] = marks.clone();
    change["change"]["after_sensitive"] = marks;
    let edits = edits_of(change, &["new-unmarked", "4712"]);
    let paths = "document keys password pin rules[0].name rules[0].port url";
    assert_eq!(
        lines(&edits),
        Vec::from_iter(
            paths
                .split(' ')
                .map(|path| format!("{path}: Sensitive > Sensitive"))
        )
    );
}

#[test]
fn a_rule_that_is_sensitive_as_a_whole_does_not_show_its_ports() {
    let rules = |port| json!({"ingress": [rule(port, "10.0.0.0/16")]});
    let mut change = update(rules(22), rules(23));
    change["change"]["before_sensitive"] = json!({"ingress": [true]});
    change["change"]["after_sensitive"] = json!({"ingress": [true]});
    assert_eq!(
        lines(&edits_of(change, &[])),
        ["ingress[0]: Sensitive > Sensitive"]
    );
}

#[test]
fn a_path_in_the_checkout_is_shown_without_the_runs_folder() {
    let file = |name| json!({"source": format!("/work/1/{name}.zip")});
    let mut plan = plan_of(json!({"resource_changes": [update(file("old"), file("new"))]}));
    plan.checkout = Some(checkout_at("/work/1"));
    let report = Report::of(&plan, "", &Secrets::default().redactor());
    assert_eq!(
        lines(&report.changes[0].edits),
        ["source: (checkout)/old.zip > (checkout)/new.zip"]
    );
}

#[test]
fn changes_have_the_same_digest_only_if_they_set_the_same_values() {
    let digest = |id: &str, script: &str| {
        let script = script.repeat(100);
        let after = json!({"id": id, "script": script});
        edits_of(update(json!({"id": id, "script": "old"}), after), &[]).digest
    };
    assert_eq!(digest("one", "a"), digest("two", "a"));
    assert_ne!(digest("one", "a"), digest("one", "b"));
}
