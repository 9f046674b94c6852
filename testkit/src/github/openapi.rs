//! Holds each of Planwire's requests, and the stand-in's reply to it, against GitHub's published
//! OpenAPI description. The oldest Enterprise Server that is supported has to know the request too.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

use boon::{Compiler, SchemaIndex, Schemas};
use serde_json::{Value, json};

use super::api::Request;

/// Any call can get these, whether or not its description says so.
const COMMON_ERRORS: [u16; 3] = [401, 403, 404];

static DESCRIPTION: LazyLock<Value> = LazyLock::new(|| read("github-openapi.json"));
static OLDEST_SERVER: LazyLock<Value> = LazyLock::new(|| read("ghes-openapi.json"));

fn read(file: &str) -> Value {
    serde_json::from_slice(&std::fs::read(crate::tools::outside(file)).unwrap()).unwrap()
}

/// `path` is below the root of the API.
pub fn check(request: &Request, path: &str, status: u16, reply: &Value) -> Result<(), String> {
    let (template, operation) =
        operation(request.method, path).ok_or("GitHub has no such operation")?;
    // The stand-in answers these only for a pull that is in a stack, and Enterprise Server has
    // none.
    let is_on_stack =
        status != 404 && (template.contains("/stacks") || template.contains("/merge-async"));
    if !is_on_stack {
        check_on_oldest_server(request, template)?;
    }
    let name = format!("{} {template}", request.method);
    let parameters: Vec<&Value> = operation["parameters"]
        .as_array()
        .into_iter()
        .flatten()
        .map(resolved)
        .collect();
    for (key, text) in request.query {
        let declared = parameters
            .iter()
            .find(|parameter| parameter["in"] == "query" && parameter["name"] == *key);
        let schema = &declared.ok_or(format!("there is no parameter {key}"))?["schema"];
        let value = if schema["type"] == "integer" {
            text.parse().unwrap_or_default()
        } else {
            json!(text)
        };
        validate(&format!("{name} ?{key}"), schema, &value)?;
    }
    let body = resolved(&operation["requestBody"]);
    if !request.body.is_null() || body["required"] == true {
        validate(
            &format!("{name} request"),
            &body["content"]["application/json"]["schema"],
            &request.body,
        )?;
    }
    if COMMON_ERRORS.contains(&status) {
        return Ok(());
    }
    let response = operation["responses"]
        .get(status.to_string())
        .ok_or(format!("it never answers {status}"))?;
    match &resolved(response)["content"]["application/json"]["schema"] {
        schema if schema.is_null() || status >= 400 => Ok(()),
        schema => validate(&format!("{name} {status}"), schema, reply),
    }
}

fn check_on_oldest_server(request: &Request, template: &str) -> Result<(), String> {
    let resolved = |value: &'static Value| {
        value["$ref"]
            .as_str()
            .map_or(value, |to| OLDEST_SERVER.pointer(&to[1..]).unwrap())
    };
    let operation = OLDEST_SERVER["paths"][template].get(request.method.to_lowercase());
    let operation = operation.ok_or("Enterprise Server has no such operation")?;
    let parameters = Vec::from_iter(
        operation["parameters"]
            .as_array()
            .into_iter()
            .flatten()
            .map(resolved),
    );
    let fields = &resolved(
        &resolved(&operation["requestBody"])["content"]["application/json"]["schema"],
    )["properties"];
    let in_query = request.query.keys().filter(|key| {
        parameters
            .iter()
            .all(|parameter| parameter["name"] != **key)
    });
    let in_body = request
        .body
        .as_object()
        .into_iter()
        .flat_map(|body| body.keys());
    match in_query
        .chain(in_body.filter(|key| fields.is_object() && fields.get(key).is_none()))
        .next()
    {
        Some(unknown) => Err(format!("Enterprise Server does not know {unknown}")),
        None => Ok(()),
    }
}

/// Of the templates that fit, the one with the fewest blanks.
fn operation(method: &str, path: &str) -> Option<(&'static str, &'static Value)> {
    let fits = |template: &str| {
        template.split('/').count() == path.split('/').count()
            && template
                .split('/')
                .zip(path.split('/'))
                .all(|(part, given)| part == given || part.starts_with('{'))
    };
    let fitting = DESCRIPTION["paths"]
        .as_object()?
        .iter()
        .filter(|(template, _)| fits(template));
    let (template, operations) =
        fitting.min_by_key(|(template, _)| template.matches('{').count())?;
    Some((template, operations.get(method.to_lowercase())?))
}

fn resolved(value: &'static Value) -> &'static Value {
    value["$ref"].as_str().map_or(value, |target| {
        resolved(DESCRIPTION.pointer(&target[1..]).unwrap())
    })
}

fn validate(name: &str, schema: &'static Value, value: &Value) -> Result<(), String> {
    static COMPILED: LazyLock<Mutex<HashMap<String, (Schemas, SchemaIndex)>>> =
        LazyLock::new(Mutex::default);
    if schema.is_null() {
        return Err(format!("{name} takes no body"));
    }
    let mut compiled = COMPILED.lock().unwrap();
    let (schemas, index) = compiled.entry(name.to_owned()).or_insert_with(|| {
        let mut compiler = Compiler::new();
        let mut schemas = Schemas::new();
        compiler.enable_format_assertions();
        compiler
            .add_resource("urn:schema", json_schema(schema, true))
            .unwrap();
        let index = compiler.compile("urn:schema", &mut schemas).unwrap();
        (schemas, index)
    });
    schemas
        .validate(value, *index)
        .map_err(|error| format!("{name}: {error:#}"))
}

/// OpenAPI's dialect as plain JSON Schema. Where `is_closed`, a field that GitHub does not describe
/// is an error too.
fn json_schema(schema: &'static Value, is_closed: bool) -> Value {
    let schema = resolved(schema);
    let mut plain = json!({});
    for (key, value) in schema.as_object().unwrap() {
        plain[key] = match key.as_str() {
            "properties" => value
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, field)| (name, json_schema(field, true)))
                .collect(),
            "items" => json_schema(value, true),
            "allOf" | "anyOf" | "oneOf" => value
                .as_array()
                .unwrap()
                .iter()
                .map(|part| json_schema(part, false))
                .collect(),
            "type" | "required" | "enum" | "format" | "minimum" | "maximum" | "maxLength" => {
                value.clone()
            }
            _ => continue,
        };
    }
    if let Some(stated) = schema["additionalProperties"]
        .as_bool()
        .or((is_closed && schema["properties"].is_object()).then_some(false))
    {
        plain["additionalProperties"] = json!(stated);
    }
    if schema["nullable"] == true {
        json!({"anyOf": [{"type": "null"}, plain]})
    } else {
        plain
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::github::shapes::{filled, profile};

    #[test]
    fn what_github_does_not_describe_is_caught() {
        let fault = |method, path, query: &[(&str, &str)], body: Value, status, reply: Value| {
            let query = query
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_string()))
                .collect();
            let request = Request {
                method,
                query: &query,
                body,
                account: Default::default(),
                site_url: String::new(),
            };
            check(&request, path, status, &reply)
                .err()
                .unwrap_or_default()
        };
        let none = || Value::Null;
        let pulls = "/repos/a/b/pulls";
        let statuses = "/repos/a/b/statuses/c";
        assert_eq!(fault("GET", "/users/a", &[], none(), 200, profile("a")), "");
        let cases = [
            (
                fault("GET", "/repos/a/b/pullz", &[], none(), 200, json!([])),
                "no such operation",
            ),
            (
                fault(
                    "PUT",
                    "/repos/a/b/pulls/1/merge-async",
                    &[],
                    json!({}),
                    404,
                    none(),
                ),
                "Enterprise Server has no",
            ),
            (
                fault("GET", pulls, &[("limit", "50")], none(), 200, json!([])),
                "limit",
            ),
            (
                fault("GET", pulls, &[("state", "opened")], none(), 200, json!([])),
                "?state",
            ),
            (
                fault("GET", pulls, &[], none(), 200, json!([{"number": 1}])),
                "missing properties",
            ),
            (
                fault("GET", pulls, &[], none(), 202, json!([])),
                "never answers 202",
            ),
            (
                fault(
                    "GET",
                    "/users/a",
                    &[],
                    none(),
                    200,
                    filled(profile("a"), &[("invented", none())]),
                ),
                "invented",
            ),
            (
                fault(
                    "POST",
                    statuses,
                    &[],
                    json!({"state": "failed"}),
                    404,
                    none(),
                ),
                "request",
            ),
            (
                fault(
                    "POST",
                    statuses,
                    &[],
                    json!({"state": "error", "name": "a"}),
                    404,
                    none(),
                ),
                "name",
            ),
        ];
        for (fault, expected) in cases {
            assert!(fault.contains(expected), "{fault:?} lacks {expected:?}");
        }
    }
}
