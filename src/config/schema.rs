//! Makes the files in `schemas/` from the types that read the settings, and from the manual's words
//! for each key.
//!
//! `UPDATE_SCHEMAS=1 scripts/test schema` writes them again.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::by_project::ByProject;
use super::values::Mention;
use super::{ChannelId, ForgeKind, HttpUrl, Interval, PrivateKey, Secret, Settings, SlackUserId};
use crate::domain::no_op::TimeOfDay;
use crate::domain::project::glob::Glob;
use crate::domain::project::volatile::VolatilePath;
use crate::domain::project::workflow::{Hook, Workflow};
use crate::domain::rights::Principal;
use crate::domain::rollout::stages::Stages;
use crate::projects::Manifest;

/// Each type, with the page of the manual and the heading under which its keys are.
const REFERENCE: [(&str, &str, &str); 22] = [
    ("Settings", "reference/configuration", "Server"),
    ("SlackSettings", "reference/configuration", "[slack]"),
    ("EngineSettings", "reference/configuration", "[engine]"),
    (
        "GitCredential",
        "reference/configuration",
        "[[engine.git_credential]]",
    ),
    ("Limits", "reference/configuration", "[limits]"),
    ("ForgeSettings", "reference/configuration", "[[forge]]"),
    ("RepoSettings", "reference/configuration", "[[repo]]"),
    ("Route", "reference/configuration", "[[repo]]"),
    ("WeeklyFreeze", "reference/configuration", "[[repo.freeze]]"),
    ("UserSettings", "reference/configuration", "[[user]]"),
    ("Policy", "guides/policies", "Settings"),
    ("OidcSettings", "guides/oidc", "[oidc]"),
    ("Roles", "guides/oidc", "[repo.roles.\"GLOB\"]"),
    ("AwsRoles", "guides/oidc", "The keys of each cloud"),
    ("GoogleRoles", "guides/oidc", "The keys of each cloud"),
    ("AzureRoles", "guides/oidc", "The keys of each cloud"),
    ("VaultRoles", "guides/oidc", "The keys of each cloud"),
    ("RunnerSettings", "guides/runners", "Settings"),
    ("NotifySettings", "guides/paging", "Settings"),
    ("ApiToken", "guides/api", "Settings"),
    ("NoOpRule", "guides/renovate", "Settings"),
    ("Manifest", "reference/planwire-yaml", "planwire.yaml"),
];

/// Implements `JsonSchema` with a given schema, for the types that have their own deserializers.
macro_rules! written_as {
    ($($kind:ty),+ => $schema:expr) => {$(
        impl JsonSchema for $kind {
            fn schema_name() -> Cow<'static, str> {
                stringify!($kind).replace(['<', '>', ' '], "").into()
            }

            fn inline_schema() -> bool {
                $schema == text()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                $schema.try_into().unwrap()
            }
        }
    )+};
}

written_as!(Secret, PrivateKey, Interval, HttpUrl, Glob, Principal, TimeOfDay, VolatilePath => text());
written_as!(ChannelId, SlackUserId, Mention => text());
written_as!(ForgeKind => json!({"enum": ["github", "gitlab", "gitea", "forgejo"]}));
written_as!(ByProject<Principal>, ByProject<VolatilePath> => json!({"anyOf": [list(text()), {"type": "object", "additionalProperties": list(text())}]}));
written_as!(Stages => list(json!({"anyOf": [text(), table(
    json!({"name": text(), "projects": one_or_more(text()), "confirm": {"type": "boolean"}}),
    &["projects"],
)]})));
written_as!(Hook => json!({"anyOf": [text(), with_script(json!({
    "run": scalar(), "description": scalar(), "commands": one_or_more(scalar()),
}), &["run"])]}));
written_as!(Workflow => workflow());

fn text() -> Value {
    json!({"type": "string"})
}

fn scalar() -> Value {
    json!({"type": ["string", "number", "boolean", "null"]})
}

fn list(item: Value) -> Value {
    json!({"type": "array", "items": item})
}

fn one_or_more(item: Value) -> Value {
    json!({"anyOf": [item, list(item.clone())]})
}

fn table(keys: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": keys, "required": required, "additionalProperties": false})
}

fn or_null(mut schema: Value) -> Value {
    schema["type"] = json!([schema["type"], "null"]);
    schema
}

fn with_script(mut keys: Value, required: &[&str]) -> Value {
    keys["shell"] = scalar();
    keys["shellArgs"] = one_or_more(scalar());
    table(keys, required)
}

fn workflow() -> Value {
    let output = json!({"anyOf": [
        {"enum": ["show", "hide", "strip_refreshing"]}, table(json!({"filter_regex": text()}), &["filter_regex"]),
    ]});
    let script = with_script(
        json!({"command": scalar(), "output": one_or_more(output)}),
        &["command"],
    );
    let script = json!({"anyOf": [scalar(), script]});
    let engine = or_null(table(json!({"extra_args": one_or_more(scalar())}), &[]));
    let env = with_script(
        json!({"name": scalar(), "value": scalar(), "command": scalar()}),
        &["name"],
    );
    let step = json!({"anyOf": [{"enum": ["init", "plan", "apply", "show"]}, {
        "type": "object", "minProperties": 1, "maxProperties": 1, "additionalProperties": false,
        "patternProperties": {"^(init|plan|apply|show)$": engine, "^(run|multienv)$": script, "^env$": env},
    }]});
    let stage = or_null(table(json!({"steps": or_null(list(step))}), &[]));
    json!({"type": "object", "patternProperties": {"^(plan|apply)$": stage}, "additionalProperties": false})
}

fn file(path: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Returns the description of each key in the manual, from the tables under `heading` that have the
/// key in their first column.
fn described(page: &str, heading: &str) -> BTreeMap<String, String> {
    let markdown = std::fs::read_to_string(file(&format!("docs/{page}.md"))).unwrap();
    let mut found = BTreeMap::new();
    let mut current = String::new();
    let mut cells = Vec::new();
    let mut text = String::new();
    for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Heading { .. } | Tag::TableCell) => text.clear(),
            Event::Start(Tag::TableRow) => cells.clear(),
            Event::Text(words) => text.push_str(&words),
            Event::Code(code) => text.push_str(&format!("`{code}`")),
            Event::End(TagEnd::Heading(_)) => current = text.replace('`', ""),
            Event::End(TagEnd::TableCell) => cells.push(text.clone()),
            Event::End(TagEnd::TableRow) if current == heading => {
                let [keys, default, meaning] = &cells[..] else {
                    continue;
                };
                let default = if default.starts_with("required") {
                    String::new()
                } else {
                    format!(" Default: {default}.")
                };
                for key in keys.split('`').skip(1).step_by(2) {
                    let key = key
                        .trim_matches(['[', ']'])
                        .trim_end_matches(".NAME")
                        .rsplit('.')
                        .next()
                        .unwrap();
                    found.insert(key.to_owned(), format!("{meaning}.{default}"));
                }
            }
            _ => {}
        }
    }
    found
}

/// Generates the schema of `T`, with the manual's descriptions. It is in draft 7, the latest that
/// the editors' plug-ins for both TOML and YAML know.
fn generated<T: JsonSchema>(title: &str) -> Value {
    let mut root = SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value();
    root["title"] = json!(title);
    let mut definitions = root["definitions"].take();
    let named = definitions
        .as_object_mut()
        .unwrap()
        .iter_mut()
        .map(|(name, schema)| (name.clone(), schema));
    for (name, schema) in named.chain([(T::schema_name().into_owned(), &mut root)]) {
        // Doc comments are for maintainers, so they are kept out of the schema.
        schema.as_object_mut().unwrap().remove("description");
        if let Some(variants) = schema.get("oneOf").and_then(Value::as_array) {
            let words = variants.iter().flat_map(|it| {
                it["enum"]
                    .as_array()
                    .cloned()
                    .unwrap_or(vec![it["const"].clone()])
            });
            *schema = json!({"enum": words.collect::<Vec<_>>()});
        }
        if schema.get("enum").is_some() {
            *schema = json!({"anyOf": [schema.take(), {"type": "string", "pattern": r"\$\{"}]});
        }
        let place = REFERENCE
            .iter()
            .find(|(kind, ..)| *kind == name || (name == "Declared" && *kind == "Manifest"));
        let words = place
            .map(|(_, page, heading)| described(page, heading))
            .unwrap_or_default();
        for (key, value) in schema
            .get_mut("properties")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten()
        {
            value["description"] = json!(
                words
                    .get(key)
                    .unwrap_or_else(|| panic!("the manual lacks {name}.{key}"))
            );
        }
    }
    root["definitions"] = definitions;
    root
}

fn published() -> [(&'static str, Value); 2] {
    [
        ("server", generated::<Settings>("planwire.toml")),
        ("repository", generated::<Manifest>("planwire.yaml")),
    ]
}

#[test]
fn the_published_schemas_follow_the_code_and_the_manual_has_every_key() {
    for (name, schema) in published() {
        let path = file(&format!("schemas/{name}.json"));
        let text = format!("{schema:#}\n");
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            std::fs::write(&path, &text).unwrap();
        }
        let stored: Value = serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
        assert!(
            stored == schema,
            "schemas/{name}.json is out of date; run `UPDATE_SCHEMAS=1 scripts/test schema`"
        );
    }
}

fn accepts(schema: &Value, instance: &Value) -> bool {
    let mut compiler = boon::Compiler::new();
    let mut schemas = boon::Schemas::new();
    compiler.add_resource("urn:schema", schema.clone()).unwrap();
    let compiled = compiler.compile("urn:schema", &mut schemas).unwrap();
    schemas.validate(instance, compiled).is_ok()
}

#[test]
fn the_servers_schema_agrees_with_its_parser_on_the_forms_written_by_hand() {
    let base = "[slack]\nbot_token = 't'\nchannel = 'C1'\n[[forge]]\nname = 'f'\nkind = '${KIND}'\ntoken = 't'\n\
                [[repo]]\nforge = 'f'\nname = 'a/b'\n";
    let cases = [
        (true, ""),
        (
            true,
            "stages = ['dev/**', { projects = ['prod/**'], confirm = true, name = 'prod' }]",
        ),
        (
            true,
            "allow_apply = ['acme/ops']\nallow_force_unlock.'prod/**' = ['root']",
        ),
        (
            true,
            "before = ['make', { run = 'make', commands = 'plan', shell = 'bash', shellArgs = ['-ec'] }]",
        ),
        (
            true,
            "mode = 'shadow'\nroute.'a' = { channel = 'C2' }\nplan_env.'**' = { A = 'b' }",
        ),
        (
            true,
            "[workflow.w]\nplan.steps = ['init', { plan = { extra_args = ['-x'] } }, { run = 'ls' }]",
        ),
        (
            true,
            "[workflow.w]\napply.steps = [{ env = { name = 'A', value = 1 } }, { multienv = 'ls' }]",
        ),
        (
            true,
            "[workflow.w]\nplan.steps = [{ run = { command = 'ls', output = ['hide', { filter_regex = 'a' }] } }]",
        ),
        (false, "apply_on_merg = true"),
        (false, "apply_on_merge = 'yes'"),
        (false, "mode = 'shadows'"),
        (false, "stages = [{ confirm = true }]"),
        (false, "allow_apply = 'root'"),
        (false, "before = [{ command = 'make' }]"),
        (false, "[workflow.w]\nplan.steps = ['lint']"),
        (
            false,
            "[workflow.w]\nplan.steps = [{ run = 'ls', init = {} }]",
        ),
        (false, "[workflow.w]\nimport.steps = ['init']"),
    ];
    let [(_, schema), _] = published();
    for (is_valid, more) in cases {
        let text = format!("{base}{more}");
        let parses =
            super::parse(&text, &[("KIND".to_owned(), "github".to_owned())].into()).is_ok();
        assert_eq!(
            [parses, accepts(&schema, &toml::from_str(&text).unwrap())],
            [is_valid; 2],
            "{more}"
        );
    }
}

#[test]
fn the_repositorys_schema_takes_the_manuals_example_and_no_unknown_key() {
    let page = std::fs::read_to_string(file("docs/reference/planwire-yaml.md")).unwrap();
    let example = page
        .split("```yaml")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let [_, (_, schema)] = published();
    let cases = [
        (true, example),
        (true, "projects:\nignore:\nversion: 1"),
        (true, "workflows: {w: {plan: {steps: [init, {plan: }]}}}"),
        (false, "projects: [{name: app}]"),
        (false, "projects: [{dir: app, depends: [db]}]"),
        (false, "version: 2"),
    ];
    for (is_valid, text) in cases {
        assert_eq!(
            accepts(&schema, &serde_saphyr::from_str(text).unwrap()),
            is_valid,
            "{text}"
        );
    }
}
