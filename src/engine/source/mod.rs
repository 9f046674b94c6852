//! Reads from a checked-out module what a plan's JSON leaves out.

mod literals;
mod secrets;
mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use hcl::{Block, Body};
use serde_json::Value;

pub use self::secrets::{declared_secrets, secrets_in_code};
pub use self::settings::{
    backend_kind, has_encryption, has_ephemeral_variable, init_settings, keep_only_backend,
    remote_state_encryptions, required_versions,
};
use super::files;
use crate::domain::plan::ModuleSource;
use crate::projects::{is_configuration, syntax};

/// Reads the code of a module's providers, provisioners and module arguments, without comments or
/// layout. It also collects each resource's string literals and dynamic blocks.
pub fn module_source(dir: &Path) -> ModuleSource {
    let bodies: Vec<Body> = code_in(dir)
        .filter_map(|(name, text)| syntax::parse(&name, &text))
        .collect();
    let blocks = |kind: &'static str| {
        bodies
            .iter()
            .flat_map(Body::blocks)
            .filter(move |block| block.identifier() == kind)
    };
    let locals: BTreeMap<String, String> = blocks("locals")
        .flat_map(|block| block.body.attributes())
        .map(|local| (local.key().to_owned(), local.expr().to_string()))
        .collect();

    let mut source = ModuleSource::default();
    let append = |texts: &mut BTreeMap<String, String>, owner: &Block, block: &Block| {
        let text =
            ModuleSource::with_locals(hcl::format::to_string(block).unwrap_or_default(), &locals);
        texts.entry(labels(owner)).or_default().push_str(&text);
    };
    for provider in blocks("provider") {
        append(&mut source.providers, provider, provider);
        let alias = syntax::attribute(&provider.body, "alias").and_then(text_of);
        let key = alias.map_or(labels(provider), |alias| {
            format!("{}.{alias}", labels(provider))
        });
        let settings = source.provider_settings.entry(key).or_default();
        for (name, text) in settings_of(provider) {
            settings
                .entry(name)
                .or_default()
                .push_str(&ModuleSource::with_locals(text, &locals));
        }
    }
    for resource in blocks("resource") {
        source
            .dynamic_blocks
            .entry(labels(resource))
            .or_default()
            .extend(dynamic_blocks(&resource.body));
        source
            .literals
            .entry(labels(resource))
            .or_default()
            .extend(literals::literals(&resource.body));
        let inner = resource
            .body
            .blocks()
            .filter(|block| matches!(block.identifier(), "provisioner" | "connection"));
        inner.for_each(|block| append(&mut source.provisioners, resource, block));
    }
    for call in blocks("module") {
        for argument in call.body.attributes() {
            let text = ModuleSource::with_locals(argument.expr().to_string(), &locals);
            source
                .arguments
                .insert(format!("{}.{}", labels(call), argument.key()), text);
        }
    }
    source
}

/// Returns the name and the code of each argument and block of a provider.
fn settings_of(provider: &Block) -> impl Iterator<Item = (String, String)> {
    let arguments = provider
        .body
        .attributes()
        .map(|argument| (argument.key().to_owned(), argument.expr().to_string()));
    arguments.chain(provider.body.blocks().map(|block| {
        let name = if block.identifier() == "dynamic" {
            labels(block)
        } else {
            block.identifier().to_owned()
        };
        (name, hcl::format::to_string(block).unwrap_or_default())
    }))
}

/// Returns the labels of the `dynamic` blocks in `body`, however deep they are.
fn dynamic_blocks(body: &Body) -> Vec<String> {
    let own = syntax::blocks(body, "dynamic").map(labels);
    own.chain(body.blocks().flat_map(|block| dynamic_blocks(&block.body)))
        .collect()
}

fn text_of(expression: &hcl::Expression) -> Option<String> {
    hcl::Value::from(expression.clone())
        .as_str()
        .map(str::to_owned)
}

fn attributes(body: &Body) -> Value {
    let value = |attribute: &hcl::Attribute| {
        serde_json::to_value(hcl::Value::from(attribute.expr().clone()))
    };
    body.attributes()
        .map(|attribute| (attribute.key(), value(attribute).unwrap_or_default()))
        .collect()
}

fn labels(block: &Block) -> String {
    block
        .labels()
        .iter()
        .map(hcl::BlockLabel::as_str)
        .collect::<Vec<_>>()
        .join(".")
}

fn names_in(dir: &Path) -> BTreeSet<String> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect()
}

/// Returns the name and the text of each configuration file in `dir`, in HCL or in JSON.
fn code_in(dir: &Path) -> impl Iterator<Item = (String, String)> {
    let names = names_in(dir)
        .into_iter()
        .filter(|name| is_configuration(name));
    names.filter_map(|name| read(dir, &name).map(|text| (name, text)))
}

/// Returns a file's text. `None` if it cannot be read, which is left to the engine to report.
fn read(dir: &Path, name: &str) -> Option<String> {
    files::read_decoded(&dir.join(name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    pub(super) fn module_with(code: Value) -> tempfile::TempDir {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("main.tf.json"), code.to_string()).unwrap();
        dir
    }

    #[test]
    fn the_command_of_a_provisioner_written_in_json_is_part_of_the_source() {
        let provisioners = |command: &str| {
            let resource = json!({"provisioner": [{"local-exec": {"command": command}}]});
            let dir = module_with(json!({"resource": {"terraform_data": {"a": resource}}}));
            module_source(dir.path())
                .provisioners
                .remove("terraform_data.a")
                .unwrap()
        };
        assert_ne!(provisioners("echo ${var.x}"), provisioners("rm ${var.x}"));
    }
}
