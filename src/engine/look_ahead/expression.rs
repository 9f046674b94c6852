//! Writes a value as an HCL expression, with its type and its unknowns.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// An expression that is unknown in every plan, and has no fixed type.
const UNKNOWN: &str = "jsondecode(uuid())";

/// Returns an expression for `value`. `unknown` is `true` wherever the value is not known yet.
/// `kind` is its type as an engine writes it in JSON, or null.
pub fn of_value(value: &Value, unknown: &Value, kind: &Value) -> String {
    let literal = match value {
        _ if *unknown == true => return UNKNOWN.to_owned(),
        Value::String(text) => return of_text(text),
        Value::Array(items) => {
            let item = |(at, item)| of_value(item, &unknown[at], type_within(kind, at));
            let items: Vec<String> = items.iter().enumerate().map(item).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(_) => of_object(field_names(value, unknown).into_iter().map(|name| {
            let field = of_value(&value[name], &unknown[name], type_within(kind, name));
            (name, field)
        })),
        plain => return plain.to_string(),
    };
    match kind[0].as_str() {
        Some(collection @ ("list" | "set" | "map")) => format!("to{collection}({literal})"),
        _ => literal,
    }
}

/// Returns an expression for an object, given the expression of each field.
pub fn of_object<'a>(fields: impl Iterator<Item = (&'a str, String)>) -> String {
    let fields: Vec<String> = fields
        .map(|(name, field)| format!("({}) = {field}", of_text(name)))
        .collect();
    format!("{{ {} }}", fields.join(", "))
}

/// Returns an expression for a string. It is encoded, so nothing in it can be taken for code.
pub fn of_text(text: &str) -> String {
    format!("base64decode(\"{}\")", BASE64_STANDARD.encode(text))
}

/// Returns the names of an object's fields. A plan leaves an unknown one out of the value.
pub fn field_names<'a>(value: &'a Value, unknown: &'a Value) -> BTreeSet<&'a str> {
    [value, unknown]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(|fields| fields.keys().map(String::as_str))
        .collect()
}

fn type_within(kind: &Value, part: impl serde_json::value::Index) -> &Value {
    match kind[0].as_str() {
        Some("object" | "tuple") => &kind[1][part],
        _ => &kind[1],
    }
}
