//! Parses HCL's JSON syntax.

use std::fmt;

use hcl::expr::FuncCall;
use hcl::{Attribute, Block, Body, Expression, Identifier, ObjectKey, Structure, TemplateExpr};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Parsed, SyntaxError};

/// The keys that are read as blocks, since JSON does not say what is one. These are the ones that
/// matter, each as (parent, name, number of labels).
const BLOCKS: &[(&str, &str, usize)] = &[
    ("", "data", 2),
    ("", "dependencies", 0),
    ("", "dependency", 1),
    ("", "exclude", 0),
    ("", "feature", 1),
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

/// A JSON value that keeps repeated keys. `serde_json::Value` keeps only the last, whereas the
/// engines take each for a block.
#[derive(Deserialize)]
#[serde(untagged)]
enum Json {
    Null,
    Bool(bool),
    Number(serde_json::Number),
    String(String),
    Array(Vec<Json>),
    Object(#[serde(deserialize_with = "all_fields")] Vec<(String, Json)>),
}

struct Converter {
    largest_map: usize,
}

pub fn parse(file: &str, text: &str, largest_map: usize) -> Parsed {
    match serde_json::from_str(text) {
        Ok(json) => {
            // A file of variables has no blocks, whatever its keys are called.
            let parent = if file.contains(".tfvars") { "-" } else { "" };
            Parsed {
                body: Converter { largest_map }.body(parent, &json),
                error: None,
            }
        }
        Err(cause) => {
            let error = SyntaxError {
                line: cause.line(),
                message: "invalid JSON".to_owned(),
                lost: text.to_owned(),
            };
            Parsed {
                body: Body::default(),
                error: Some(error),
            }
        }
    }
}

impl Converter {
    fn body(&self, parent: &str, json: &Json) -> Body {
        let mut structures = Vec::new();
        for (key, value) in json.one_or_many().iter().flat_map(Json::fields) {
            let has_path = || {
                value
                    .fields()
                    .iter()
                    .any(|(key, path)| key == "path" && matches!(path, Json::String(_)))
            };
            match BLOCKS
                .iter()
                .find(|(outer, kind, _)| *outer == parent && kind == key)
            {
                // An `include` need not have a label.
                Some((_, "include", _)) if has_path() => {
                    self.add_blocks(key, &[], 0, value, &mut structures)
                }
                Some((_, _, labels)) => self.add_blocks(key, &[], *labels, value, &mut structures),
                None => {
                    structures.push(
                        Attribute::new(Identifier::unchecked(key.as_str()), self.expression(value))
                            .into(),
                    );
                }
            }
        }
        structures.into()
    }

    fn add_blocks(
        &self,
        kind: &str,
        labels: &[&str],
        more_labels: usize,
        json: &Json,
        found: &mut Vec<Structure>,
    ) {
        for item in json.one_or_many() {
            if more_labels == 0 {
                let labels = labels.iter().map(|label| (*label).into()).collect();
                let body = self.body(kind, item);
                found.push(
                    Block {
                        identifier: Identifier::unchecked(kind),
                        labels,
                        body,
                    }
                    .into(),
                );
                continue;
            }
            for (label, inner) in item.fields() {
                self.add_blocks(
                    kind,
                    &[labels, &[label.as_str()]].concat(),
                    more_labels - 1,
                    inner,
                    found,
                );
            }
        }
    }

    fn expression(&self, json: &Json) -> Expression {
        match json {
            Json::Null => Expression::Null,
            Json::Bool(flag) => Expression::Bool(*flag),
            Json::Number(number) => Expression::String(number.to_string()),
            Json::String(text) if text.contains("${") || text.contains("%{") => {
                TemplateExpr::QuotedString(text.clone()).into()
            }
            Json::String(text) => Expression::String(text.clone()),
            Json::Array(items) => {
                Expression::Array(items.iter().map(|item| self.expression(item)).collect())
            }
            Json::Object(fields) if fields.len() <= self.largest_map => self.object(fields),
            Json::Object(fields) => {
                let parts = fields
                    .chunks(self.largest_map)
                    .map(|part| self.object(part));
                parts
                    .fold(FuncCall::builder("merge"), |call, part| call.arg(part))
                    .build()
                    .into()
            }
        }
    }

    fn object(&self, fields: &[(String, Json)]) -> Expression {
        let field =
            |(key, value): &(String, Json)| (ObjectKey::from(key.as_str()), self.expression(value));
        Expression::Object(fields.iter().map(field).collect())
    }
}

impl Json {
    fn one_or_many(&self) -> &[Self] {
        if let Self::Array(items) = self {
            items
        } else {
            std::slice::from_ref(self)
        }
    }

    fn fields(&self) -> &[(String, Self)] {
        if let Self::Object(fields) = self {
            fields
        } else {
            &[]
        }
    }
}

/// Reads all the fields of an object, repeated ones included. They are sorted by key, so that the
/// order in the file makes no difference to what is compared with a review.
fn all_fields<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<(String, Json)>, D::Error> {
    struct Fields;

    impl<'de> Visitor<'de> for Fields {
        type Value = Vec<(String, Json)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut fields = Self::Value::new();
            while let Some(field) = map.next_entry()? {
                fields.push(field);
            }
            fields.sort_by(|(a, _), (b, _)| a.cmp(b));
            Ok(fields)
        }
    }

    deserializer.deserialize_map(Fields)
}
