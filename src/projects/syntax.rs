//! Reads a file in HCL's own syntax or in its JSON one, into the same tree.

use hcl::{Attribute, Block, BlockLabel, Body, Expression, Identifier, ObjectKey, Structure, TemplateExpr};
use serde_json::Value;

/// JSON does not say what is a block. These are the ones that matter, each with its parent and its number of labels.
const BLOCKS: &[(&str, &str, usize)] = &[
    ("", "data", 2),
    ("", "dependencies", 0),
    ("", "dependency", 1),
    ("", "exclude", 0),
    ("", "generate", 1),
    ("", "include", 1),
    ("", "locals", 0),
    ("", "module", 1),
    ("", "output", 1),
    ("", "provider", 1),
    ("", "remote_state", 0),
    ("", "resource", 2),
    ("", "terraform", 0),
    ("", "variable", 1),
    ("resource", "connection", 0),
    ("resource", "provisioner", 1),
    ("terraform", "backend", 1),
    ("terraform", "cloud", 0),
];

/// `None` for a file that does not parse, which is the engine's to complain of.
pub fn parse(file: &str, text: &str) -> Option<Body> {
    match file.ends_with(".json") {
        true => {
            serde_json::from_str(text).ok().map(|json| body(if file.contains(".tfvars") { "-" } else { "" }, &json))
        }
        false => hcl::parse(text).ok(),
    }
}

pub fn blocks<'a>(body: &'a Body, kind: &'a str) -> impl Iterator<Item = &'a Block> {
    body.blocks().filter(move |block| block.identifier() == kind)
}

pub fn label(block: &Block) -> &str {
    block.labels().first().map_or("", BlockLabel::as_str)
}

pub fn attribute<'a>(body: &'a Body, key: &str) -> Option<&'a Expression> {
    body.attributes().find(|attribute| attribute.key() == key).map(Attribute::expr)
}

fn body(parent: &str, json: &Value) -> Body {
    let mut structures = Vec::new();
    for (key, value) in one_or_many(json).iter().filter_map(Value::as_object).flatten() {
        match BLOCKS.iter().find(|(outer, kind, _)| *outer == parent && kind == key) {
            // An `include` need not have a label.
            Some((_, "include", _)) if value["path"].is_string() => add_blocks(key, &[], 0, value, &mut structures),
            Some((_, _, labels)) => add_blocks(key, &[], *labels, value, &mut structures),
            None => structures.push(Attribute::new(Identifier::unchecked(key.as_str()), expression(value)).into()),
        }
    }
    structures.into()
}

fn add_blocks(kind: &str, labels: &[&str], more_labels: usize, json: &Value, found: &mut Vec<Structure>) {
    for item in one_or_many(json) {
        if more_labels == 0 {
            let (labels, body) = (labels.iter().map(|label| (*label).into()).collect(), body(kind, item));
            found.push(Block { identifier: Identifier::unchecked(kind), labels, body }.into());
            continue;
        }
        for (label, inner) in item.as_object().into_iter().flatten() {
            add_blocks(kind, &[labels, &[label.as_str()]].concat(), more_labels - 1, inner, found);
        }
    }
}

fn one_or_many(json: &Value) -> &[Value] {
    json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice)
}

fn expression(json: &Value) -> Expression {
    match json {
        Value::Null => Expression::Null,
        Value::Bool(flag) => Expression::Bool(*flag),
        Value::Number(number) => Expression::String(number.to_string()),
        Value::String(text) if text.contains("${") => TemplateExpr::QuotedString(text.clone()).into(),
        Value::String(text) => Expression::String(text.clone()),
        Value::Array(items) => Expression::Array(items.iter().map(expression).collect()),
        Value::Object(fields) => Expression::Object(
            fields.iter().map(|(key, value)| (ObjectKey::from(key.as_str()), expression(value))).collect(),
        ),
    }
}

/// What stands in quotes in a file that does not parse.
pub fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('"').skip(1).step_by(2))
}
