//! Reads from a checked-out module what a plan's JSON leaves out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use hcl::{Block, Body};
use serde_json::Value;

use super::syntax;
use crate::domain::plan::ModuleSource;
use crate::domain::redact::Secrets;
use crate::domain::text;

/// The providers, provisioners and module arguments of a module, without comments or layout.
pub fn module_source(dir: &Path) -> ModuleSource {
    let bodies =
        read_all(files_ending(dir, &[".tf", ".tofu"])).filter_map(|text| hcl::parse(&text).ok()).collect::<Vec<_>>();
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
    blocks("provider").for_each(|provider| append(&mut source.providers, provider, provider));
    for resource in blocks("resource") {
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

/// What a root module has to say to `init`: its `terraform` blocks, or the whole of a file that cannot be read as HCL.
pub fn init_settings(dir: &Path) -> String {
    let settings = |text: String| match hcl::parse(&text) {
        Ok(body) => {
            let blocks = body.blocks().filter(|block| block.identifier() == "terraform");
            blocks.map(|block| hcl::format::to_string(block).unwrap_or_default()).collect()
        }
        Err(_) => text,
    };
    let files = read_all(files_ending(dir, &[".tf", ".tofu", ".tf.json", ".tofu.json"]));
    files.filter(|text| text.contains("terraform")).map(settings).collect()
}

/// Each `required_version` of a module.
pub fn required_versions(dir: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for file in files_ending(dir, &[".tf", ".tofu", ".tf.json", ".tofu.json"]) {
        let texts = read_all([file.clone()]).filter(|text| text.contains("required_version"));
        for body in texts.filter_map(|text| syntax::parse(&file.to_string_lossy(), &text)) {
            let written =
                syntax::blocks(&body, "terraform").filter_map(|it| syntax::attribute(it.body(), "required_version"));
            found.extend(written.filter_map(|it| Some(hcl::Value::from(it.clone()).as_str()?.to_owned())));
        }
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
    for text in read_all(files_ending(dir, &[".tf", ".tofu"]))
        .filter(|text| text.contains("sensitive") || text.contains("ephemeral"))
    {
        let Ok(body) = hcl::parse(&text) else {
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
    let files =
        files_ending(dir, &[".tfvars", ".tfvars.json"]).into_iter().chain(var_files.iter().map(|file| dir.join(file)));
    for text in read_all(files).filter(|_| !sensitive.is_empty()) {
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

fn attributes(body: &Body) -> Value {
    let value = |attribute: &hcl::Attribute| serde_json::to_value(hcl::Value::from(attribute.expr().clone()));
    body.attributes().map(|attribute| (attribute.key(), value(attribute).unwrap_or_default())).collect()
}

fn labels(block: &Block) -> String {
    block.labels().iter().map(hcl::BlockLabel::as_str).collect::<Vec<_>>().join(".")
}

fn files_ending(dir: &Path, endings: &[&str]) -> BTreeSet<PathBuf> {
    let files = std::fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|file| endings.iter().any(|ending| file.to_string_lossy().ends_with(ending))).collect()
}

/// A file that cannot be read is left to the engine to report.
fn read_all(files: impl IntoIterator<Item = PathBuf>) -> impl Iterator<Item = String> {
    files.into_iter().filter(|file| file.is_file()).filter_map(|file| text::decode(&std::fs::read(file).ok()?).ok())
}
