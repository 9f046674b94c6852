//! What discovery learns from the configuration files of one directory.

use std::collections::BTreeSet;

use serde_json::Value;

use super::path;
use crate::domain::text;

#[derive(Debug, Default)]
pub struct Module {
    pub has_backend: bool,
    /// The directories of the local modules that it calls.
    pub calls: BTreeSet<String>,
    /// Paths that its code spells out, which it may read.
    pub reads: BTreeSet<Read>,
    /// Its code names a Markdown file, so one may be more than documentation.
    pub names_markdown: bool,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Read {
    /// A file, or the directory of those that an expression chooses from.
    pub path: String,
    /// Otherwise it starts from the root module, where the engine runs.
    pub is_from_module: bool,
}

pub fn is_configuration(path: &str) -> bool {
    let name = path::file_name(path);
    // Engines skip hidden files.
    !name.starts_with('.') && [".tf", ".tofu", ".tf.json", ".tofu.json"].iter().any(|ending| name.ends_with(ending))
}

impl Module {
    pub fn read_file(&mut self, file: &str, bytes: &[u8]) {
        let text = text::decode(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes).into_owned());
        let parsed = if file.ends_with(".json") { read_json(&text) } else { read_hcl(&text) };
        let Facts { has_backend, sources } = parsed.unwrap_or_else(|| guess(&text));
        let is_local = |source: &&String| source.starts_with("./") || source.starts_with("../");
        self.has_backend |= has_backend;
        self.calls.extend(sources.iter().filter(is_local).filter_map(|source| path::join(path::parent(file), source)));
        self.reads.extend(paths_in(&text).filter(|read| !sources.contains(&read.path)));
        self.names_markdown |= text.contains(".md\"");
    }
}

/// Any path counts, not only one inside `file()`: it may get there through a local, or be read by a provider.
fn paths_in(text: &str) -> impl Iterator<Item = Read> {
    let starts = [("${path.module}/", "", true), ("${path.root}/", "", false), ("\"../", "../", false)];
    starts.into_iter().flat_map(move |(marker, prefix, is_from_module)| {
        text.split(marker).skip(1).map(move |rest| {
            let literal = rest.split(['"', '\n', ' ', '\\', '$', '%', '*']).next().unwrap_or_default();
            let is_whole = rest[literal.len()..].starts_with('"');
            let known = if is_whole { literal } else { literal.rsplit_once('/').map_or("", |(dir, _)| dir) };
            Read { path: format!("{prefix}{known}"), is_from_module }
        })
    })
}

struct Facts {
    has_backend: bool,
    sources: Vec<String>,
}

fn read_hcl(text: &str) -> Option<Facts> {
    let body = hcl::parse(text).ok()?;
    let blocks = |kind: &'static str| body.blocks().filter(move |block| block.identifier() == kind);
    let sources =
        blocks("module").flat_map(|call| call.body.attributes()).filter_map(|attribute| match attribute.expr() {
            hcl::Expression::String(source) if attribute.key() == "source" => Some(source.clone()),
            _ => None,
        });
    let mut settings = blocks("terraform").flat_map(|block| block.body.blocks());
    Some(Facts {
        has_backend: settings.any(|block| matches!(block.identifier(), "backend" | "cloud")),
        sources: sources.collect(),
    })
}

fn read_json(text: &str) -> Option<Facts> {
    /// In JSON syntax a block may be an object, or an array of them.
    fn blocks(value: &Value) -> &[Value] {
        value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
    }
    let body: Value = serde_json::from_str(text).ok()?;
    let calls =
        blocks(&body["module"]).iter().filter_map(Value::as_object).flat_map(|calls| calls.values()).flat_map(blocks);
    Some(Facts {
        has_backend: blocks(&body["terraform"])
            .iter()
            .any(|block| block.get("backend").or(block.get("cloud")).is_some()),
        sources: calls.filter_map(|call| Some(call["source"].as_str()?.to_owned())).collect(),
    })
}

/// A file that does not parse is the engine's to complain of. Until then any relative path in it may be a module.
fn guess(text: &str) -> Facts {
    let quoted = text.lines().flat_map(|line| line.split('"').skip(1).step_by(2));
    Facts {
        has_backend: text.lines().any(|line| line.trim_start().starts_with("backend \"")),
        sources: quoted.map(str::to_owned).collect(),
    }
}
