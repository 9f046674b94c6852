//! Reads a root module's settings for the engine itself: its backend, its encryption and its
//! required versions.

use std::collections::BTreeSet;
use std::path::Path;

use hcl::{Block, Body, Structure};

use super::{attributes, code_in, labels, names_in, text_of};
use crate::domain::project::version::Distribution;
use crate::projects::syntax;

/// The type of a root module's backend, which is `cloud` for a `cloud` block.
pub fn backend_kind(dir: &Path) -> Option<String> {
    let settings = blocks_in(dir, "terraform", "terraform");
    let inner = settings.iter().flat_map(|settings| settings.body.blocks());
    let mut kinds = inner.filter_map(|block| match block.identifier() {
        "backend" => Some(labels(block)),
        "cloud" => Some("cloud".to_owned()),
        _ => None,
    });
    kinds.next_back()
}

/// Rewrites a root module's files so that they have only its backend and encryption, and the
/// variables and locals that those can refer to.
pub fn keep_only_backend(dir: &Path) -> anyhow::Result<()> {
    for (name, text) in code_in(dir).collect::<Vec<_>>() {
        let blocks = syntax::parse_leniently(&name, &text)
            .body
            .into_blocks()
            .filter_map(backend_part);
        std::fs::remove_file(dir.join(&name))?;
        // A JSON file is written back as HCL, under a name that keeps its ending and its place
        // among the override files.
        let name = name
            .strip_suffix(".json")
            .map_or(name.clone(), |stem| format!("json_{stem}"));
        std::fs::write(
            dir.join(name),
            hcl::format::to_string(&Body::from_iter(blocks))?,
        )?;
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
        // JSON gives a variable's type in quotes, which HCL refuses.
        Structure::Attribute(it)
            if it.key() == "type" && matches!(it.expr(), hcl::Expression::String(_)) =>
        {
            false
        }
        Structure::Attribute(it) => kept.contains(&it.key()),
        Structure::Block(it) => kept.contains(&it.identifier()),
    };
    Some(Block {
        body: block.body.into_iter().filter(is_kept).collect(),
        ..block
    })
}

/// Returns a piece of HCL for each method with which a root module decrypts remote states. A module
/// with that code in it decrypts its own state by that method.
pub fn remote_state_encryptions(dir: &Path) -> Vec<String> {
    let settings = blocks_in(dir, "terraform", "remote_state_data_sources");
    let Some(encryption) = settings
        .iter()
        .find_map(|it| syntax::blocks(&it.body, "encryption").next())
    else {
        return Vec::new();
    };
    let keys = encryption
        .body
        .blocks()
        .filter(|block| matches!(block.identifier(), "key_provider" | "method"));
    let named = ["variable", "locals"]
        .iter()
        .flat_map(|kind| blocks_in(dir, kind, kind))
        .filter_map(backend_part);
    let named = Vec::from_iter(named);
    let code = |source: &Block| {
        let state = Block::builder("state")
            .add_structures(source.body.clone())
            .build();
        let encryption = Block::builder("encryption")
            .add_blocks(keys.clone().cloned())
            .add_block(state)
            .build();
        let settings = Block::builder("terraform").add_block(encryption).build();
        hcl::format::to_string(&Body::from_iter(named.iter().cloned().chain([settings]))).ok()
    };
    syntax::blocks(&encryption.body, "remote_state_data_sources")
        .flat_map(|it| it.body.blocks())
        .filter_map(code)
        .collect()
}

pub fn has_encryption(dir: &Path) -> bool {
    let is_set = |body: &Body| {
        syntax::blocks(body, "encryption").next().is_some()
            || syntax::attribute(body, "encryption").is_some()
    };
    blocks_in(dir, "terraform", "encryption")
        .iter()
        .any(|settings| is_set(&settings.body))
}

pub fn has_ephemeral_variable(dir: &Path) -> bool {
    blocks_in(dir, "variable", "ephemeral")
        .iter()
        .any(|variable| attributes(&variable.body)["ephemeral"] == true)
}

/// Returns the code of a root module that bears on `init`: its `terraform` blocks, or the whole of
/// a file that cannot be read as HCL.
pub fn init_settings(dir: &Path) -> String {
    let settings = |text: String| match hcl::parse(&text) {
        Ok(body) => {
            let blocks = body
                .blocks()
                .filter(|block| block.identifier() == "terraform");
            blocks
                .map(|block| hcl::format::to_string(block).unwrap_or_default())
                .collect()
        }
        Err(_) => text,
    };
    code_in(dir)
        .map(|(_, text)| text)
        .filter(|text| text.contains("terraform"))
        .map(settings)
        .collect()
}

/// Whether this engine reads the file `name`, in a folder with the files `names`. Terraform reads
/// no `.tofu` file. For OpenTofu, one takes the place of the `.tf` file of the same name.
fn is_read_by(engine: Distribution, name: &str, names: &BTreeSet<String>) -> bool {
    let (stem, json) = name
        .strip_suffix(".json")
        .map_or((name, ""), |stem| (stem, ".json"));
    match (engine, stem.strip_suffix(".tf")) {
        (Distribution::Terraform, stem) => stem.is_some(),
        (Distribution::Opentofu, stem) => {
            stem.is_none_or(|stem| !names.contains(&format!("{stem}.tofu{json}")))
        }
    }
}

/// Returns each `required_version` that the engine would find in a module.
pub fn required_versions(dir: &Path, engine: Distribution) -> Vec<String> {
    let mut found = Vec::new();
    let names = names_in(dir);
    let telling = code_in(dir).filter(|(name, text)| {
        text.contains("required_version") && is_read_by(engine, name, &names)
    });
    for body in telling.filter_map(|(name, text)| syntax::parse(&name, &text)) {
        let written = syntax::blocks(&body, "terraform")
            .filter_map(|it| syntax::attribute(it.body(), "required_version"));
        found.extend(written.filter_map(text_of));
    }
    found
}

/// Returns a module's top-level blocks of one kind. Only the files that have `word` in them are
/// parsed.
fn blocks_in(dir: &Path, kind: &str, word: &str) -> Vec<Block> {
    let telling = code_in(dir).filter(|(_, text)| text.contains(word));
    let bodies = telling.map(|(name, text)| syntax::parse_leniently(&name, &text).body);
    bodies
        .flat_map(Body::into_blocks)
        .filter(|block| block.identifier() == kind)
        .collect()
}
