//! Reads from a checked-out module what a plan's JSON leaves out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use hcl::{Block, Body, Structure};
use serde_json::Value;

use super::files;
use crate::domain::plan::ModuleSource;
use crate::domain::redact::Secrets;
use crate::domain::text;
use crate::domain::version::Distribution;
use crate::projects::{is_configuration, syntax};

/// The providers, provisioners and module arguments of a module, without comments or layout.
pub fn module_source(dir: &Path) -> ModuleSource {
    let bodies: Vec<Body> = code_in(dir).filter_map(|(name, text)| syntax::parse(&name, &text)).collect();
    let blocks =
        |kind: &'static str| bodies.iter().flat_map(Body::blocks).filter(move |block| block.identifier() == kind);
    let locals: BTreeMap<String, String> = blocks("locals")
        .flat_map(|block| block.body.attributes())
        .map(|local| (local.key().to_owned(), local.expr().to_string()))
        .collect();

    let mut source = ModuleSource::default();
    let append = |texts: &mut BTreeMap<String, String>, owner: &Block, block: &Block| {
        let text = ModuleSource::with_locals(hcl::format::to_string(block).unwrap_or_default(), &locals);
        texts.entry(labels(owner)).or_default().push_str(&text);
    };
    for provider in blocks("provider") {
        append(&mut source.providers, provider, provider);
        let alias = syntax::attribute(&provider.body, "alias").and_then(text_of);
        let key = alias.map_or(labels(provider), |alias| format!("{}.{alias}", labels(provider)));
        let settings = source.provider_settings.entry(key).or_default();
        for (name, text) in settings_of(provider) {
            settings.entry(name).or_default().push_str(&ModuleSource::with_locals(text, &locals));
        }
    }
    for resource in blocks("resource") {
        source.dynamic_blocks.entry(labels(resource)).or_default().extend(dynamic_blocks(&resource.body));
        let inner = resource.body.blocks().filter(|block| matches!(block.identifier(), "provisioner" | "connection"));
        inner.for_each(|block| append(&mut source.provisioners, resource, block));
    }
    for call in blocks("module") {
        for argument in call.body.attributes() {
            let text = ModuleSource::with_locals(argument.expr().to_string(), &locals);
            source.arguments.insert(format!("{}.{}", labels(call), argument.key()), text);
        }
    }
    source
}

/// Each argument and block of a provider, with its name.
fn settings_of(provider: &Block) -> impl Iterator<Item = (String, String)> {
    let arguments = provider.body.attributes().map(|argument| (argument.key().to_owned(), argument.expr().to_string()));
    arguments.chain(provider.body.blocks().map(|block| {
        let name = if block.identifier() == "dynamic" { labels(block) } else { block.identifier().to_owned() };
        (name, hcl::format::to_string(block).unwrap_or_default())
    }))
}

/// Their labels, however deep they are.
fn dynamic_blocks(body: &Body) -> Vec<String> {
    let own = syntax::blocks(body, "dynamic").map(labels);
    own.chain(body.blocks().flat_map(|block| dynamic_blocks(&block.body))).collect()
}

/// The type of a root module's backend, which is `cloud` for a `cloud` block.
pub fn backend_kind(dir: &Path) -> Option<String> {
    let settings = blocks_in(dir, "terraform", "terraform");
    let inner = settings.iter().flat_map(|settings| settings.body.blocks());
    let kinds = inner.filter_map(|block| match block.identifier() {
        "backend" => Some(labels(block)),
        "cloud" => Some("cloud".to_owned()),
        _ => None,
    });
    kinds.last()
}

/// Rewrites a root module with nothing in it but its backend, and what that can refer to.
pub fn keep_only_backend(dir: &Path) -> anyhow::Result<()> {
    for (name, text) in code_in(dir).collect::<Vec<_>>() {
        let blocks = syntax::parse_leniently(&name, &text).body.into_blocks().filter_map(backend_part);
        std::fs::remove_file(dir.join(&name))?;
        // In HCL's own syntax, under a name that keeps its ending and its place among the override files.
        let name = name.strip_suffix(".json").map_or(name.clone(), |stem| format!("json_{stem}"));
        std::fs::write(dir.join(name), hcl::format::to_string(&Body::from_iter(blocks))?)?;
    }
    Ok(())
}

fn backend_part(block: Block) -> Option<Block> {
    let kept: &[&str] = match block.identifier() {
        "locals" => return Some(block),
        "terraform" => &["backend", "cloud", "encryption"],
        "variable" => &["const", "default", "ephemeral", "sensitive", "type"],
        _ => return None,
    };
    let is_kept = |part: &Structure| match part {
        // JSON has a type in quotes, which HCL refuses.
        Structure::Attribute(it) if it.key() == "type" && matches!(it.expr(), hcl::Expression::String(_)) => false,
        Structure::Attribute(it) => kept.contains(&it.key()),
        Structure::Block(it) => kept.contains(&it.identifier()),
    };
    Some(Block { body: block.body.into_iter().filter(is_kept).collect(), ..block })
}

pub fn has_encryption(dir: &Path) -> bool {
    let is_set = |body: &Body| {
        syntax::blocks(body, "encryption").next().is_some() || syntax::attribute(body, "encryption").is_some()
    };
    blocks_in(dir, "terraform", "encryption").iter().any(|settings| is_set(&settings.body))
}

pub fn has_ephemeral_variable(dir: &Path) -> bool {
    blocks_in(dir, "variable", "ephemeral").iter().any(|variable| attributes(&variable.body)["ephemeral"] == true)
}

/// What a root module has to say to `init`: its `terraform` blocks, or the whole of a file that cannot be read as HCL.
pub fn init_settings(dir: &Path) -> String {
    let settings = |text: String| match hcl::parse(&text) {
        Ok(body) => {
            let blocks = body.blocks().filter(|block| block.identifier() == "terraform");
            blocks.map(|block| hcl::format::to_string(block).unwrap_or_default()).collect()
        }
        Err(_) => text,
    };
    code_in(dir).map(|(_, text)| text).filter(|text| text.contains("terraform")).map(settings).collect()
}

/// Terraform reads no `.tofu` file. For OpenTofu, one takes the place of the `.tf` file of the same name.
fn is_read_by(engine: Distribution, name: &str, names: &BTreeSet<String>) -> bool {
    let (stem, json) = name.strip_suffix(".json").map_or((name, ""), |stem| (stem, ".json"));
    match (engine, stem.strip_suffix(".tf")) {
        (Distribution::Terraform, stem) => stem.is_some(),
        (Distribution::Opentofu, stem) => stem.is_none_or(|stem| !names.contains(&format!("{stem}.tofu{json}"))),
    }
}

/// Each `required_version` that the engine would find in a module.
pub fn required_versions(dir: &Path, engine: Distribution) -> Vec<String> {
    let mut found = Vec::new();
    let names = names_in(dir);
    let telling =
        code_in(dir).filter(|(name, text)| text.contains("required_version") && is_read_by(engine, name, &names));
    for body in telling.filter_map(|(name, text)| syntax::parse(&name, &text)) {
        let written =
            syntax::blocks(&body, "terraform").filter_map(|it| syntax::attribute(it.body(), "required_version"));
        found.extend(written.filter_map(text_of));
    }
    found
}

/// The values that a root module's files and the environment give to its sensitive variables.
///
/// A plan that fails early has no JSON to take these from, and its errors quote source lines.
pub fn declared_secrets(
    dir: &Path,
    var_files: &[String],
    from_environment: impl Fn(&str) -> Option<String>,
) -> Secrets {
    let (mut secrets, mut sensitive) = (Secrets::default(), BTreeSet::new());
    for (name, text) in code_in(dir).filter(|(_, text)| text.contains("sensitive") || text.contains("ephemeral")) {
        let Some(body) = syntax::parse(&name, &text) else {
            add_assigned(
                text.lines().filter(|line| line.contains("default") || line.contains("sensitive(")),
                &mut secrets,
            );
            continue;
        };
        for variable in body.blocks().filter(|block| block.identifier() == "variable") {
            let settings = attributes(&variable.body);
            if ["sensitive", "ephemeral"].iter().any(|mark| settings[mark] == true) {
                secrets.add_value(&settings["default"]);
                sensitive.insert(labels(variable));
            }
        }
    }
    let nearby = names_in(dir).into_iter().filter(|name| name.ends_with(".tfvars") || name.ends_with(".tfvars.json"));
    let names = nearby.chain(var_files.iter().cloned()).filter(|_| !sensitive.is_empty());
    for text in names.filter_map(|name| read(dir, &name)) {
        match hcl::parse(&text).map(|body| attributes(&body)).or_else(|_| serde_json::from_str(&text)) {
            Ok(values) => sensitive.iter().for_each(|name| secrets.add_value(&values[name])),
            Err(_) => add_assigned(text.lines(), &mut secrets),
        }
    }
    sensitive.iter().filter_map(|name| from_environment(name)).for_each(|value| secrets.add(&value));
    secrets
}

/// In a file that does not parse there is no telling which values are the sensitive ones.
fn add_assigned<'a>(lines: impl Iterator<Item = &'a str>, secrets: &mut Secrets) {
    for line in lines {
        let value = line.split_once(['=', ':']).map_or(line, |(_, value)| value);
        secrets.add(value.trim().trim_matches(['"', ',']));
    }
}

/// The blocks of one kind. Only the files that have `word` in them are parsed.
fn blocks_in(dir: &Path, kind: &str, word: &str) -> Vec<Block> {
    let telling = code_in(dir).filter(|(_, text)| text.contains(word));
    let bodies = telling.map(|(name, text)| syntax::parse_leniently(&name, &text).body);
    bodies.flat_map(Body::into_blocks).filter(|block| block.identifier() == kind).collect()
}

fn text_of(expression: &hcl::Expression) -> Option<String> {
    hcl::Value::from(expression.clone()).as_str().map(str::to_owned)
}

fn attributes(body: &Body) -> Value {
    let value = |attribute: &hcl::Attribute| serde_json::to_value(hcl::Value::from(attribute.expr().clone()));
    body.attributes().map(|attribute| (attribute.key(), value(attribute).unwrap_or_default())).collect()
}

fn labels(block: &Block) -> String {
    block.labels().iter().map(hcl::BlockLabel::as_str).collect::<Vec<_>>().join(".")
}

fn names_in(dir: &Path) -> BTreeSet<String> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

/// Each file's name and text, in either syntax.
fn code_in(dir: &Path) -> impl Iterator<Item = (String, String)> {
    let names = names_in(dir).into_iter().filter(|name| is_configuration(name));
    names.filter_map(|name| read(dir, &name).map(|text| (name, text)))
}

/// A file that cannot be read is left to the engine to report.
fn read(dir: &Path, name: &str) -> Option<String> {
    text::decode(&files::read(&dir.join(name)).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn module_with(code: Value) -> tempfile::TempDir {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("main.tf.json"), code.to_string()).unwrap();
        dir
    }

    #[test]
    fn the_command_of_a_provisioner_written_in_json_is_part_of_the_source() {
        let provisioners = |command: &str| {
            let resource = json!({"provisioner": [{"local-exec": {"command": command}}]});
            let dir = module_with(json!({"resource": {"terraform_data": {"a": resource}}}));
            module_source(dir.path()).provisioners.remove("terraform_data.a").unwrap()
        };
        assert_ne!(provisioners("echo ${var.x}"), provisioners("rm ${var.x}"));
    }

    #[test]
    fn a_sensitive_variable_declared_in_json_is_a_secret() {
        let dir = module_with(json!({"variable": {"password": {"sensitive": true, "default": "correct-horse"}}}));
        assert!(declared_secrets(dir.path(), &[], |_| None).redactor().finds_secret_in("is correct-horse"));
    }
}
