//! Makes a module's variables unknown where Terragrunt has given them a placeholder.
//!
//! No variable of a root module can be unknown. So each such value goes through a variable of the
//! same type in a small module, which also fills in the defaults of its optional attributes.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use hcl::edit::Span;
use hcl::edit::structure::Block;
use serde_json::Value;

use super::{LOCALS_FILE, VARIABLES, add_locals, code_files, edit_code, expression, replace_file};
use crate::domain::plan::look_ahead::PLACEHOLDER;
use crate::engine::files;

/// The name of that module, and of its folder.
const MODULE: &str = "planwire_look_ahead";

/// A `variable` block, with the code of its arguments.
struct Declaration {
    name: String,
    kind: String,
    sensitive: String,
}

/// Rewrites the module in `dir` for those of `inputs` that have a placeholder. Returns whether it
/// now calls a module that has yet to be installed.
pub fn rewrite(dir: &Path, mut inputs: BTreeMap<String, String>) -> Result<bool> {
    for file in code_files(dir)? {
        ensure!(
            !files::read_text(&file)?.contains(PLACEHOLDER),
            "Terragrunt generates {} from an output that is unknown until the apply",
            file.file_name().unwrap_or_default().display()
        );
    }
    inputs.retain(|_, value| value.contains(PLACEHOLDER));
    let is_rewritten = dir.join(MODULE).exists() && dir.join(LOCALS_FILE).exists();
    if inputs.is_empty() || is_rewritten {
        return Ok(false);
    }
    let mut declared = Vec::new();
    edit_code(dir, |code| take_declarations(code, &inputs, &mut declared))?;
    declared.sort_by(|a, b| a.name.cmp(&b.name));
    declared.dedup_by(|a, b| a.name == b.name);
    let names: Vec<&str> = declared.iter().map(|it| it.name.as_str()).collect();
    VARIABLES.rewrite(dir, &names)?;

    let mut root = String::new();
    let mut arguments = String::new();
    let mut module = String::new();
    for Declaration {
        name,
        kind,
        sensitive,
    } in &declared
    {
        let sensitive = format!("  sensitive = {sensitive}\n");
        // It still gets the placeholder, by which a provider's setting is seen to be unknown.
        root += &format!("variable \"{name}\" {{\n{sensitive}}}\n");
        root += &VARIABLES.define(name, &format!("module.{MODULE}.{name}"));
        arguments += &format!("  {name} = {}\n", with_unknowns(&inputs[name], kind));
        module += &format!("variable \"{name}\" {{\n  type = {kind}\n{sensitive}}}\n");
        module += &format!("output \"{name}\" {{\n  value = var.{name}\n{sensitive}}}\n");
    }
    root += &format!("module \"{MODULE}\" {{\n  source = \"./{MODULE}\"\n{arguments}}}\n");
    add_locals(dir, &root)?;
    std::fs::create_dir_all(dir.join(MODULE))?;
    replace_file(&dir.join(MODULE).join("main.tf"), &module)?;
    Ok(true)
}

/// Returns `code` without the blocks that declare one of `inputs`, and adds those to `declared`.
/// No line moves, so errors still point to the right lines.
fn take_declarations(
    code: &str,
    inputs: &BTreeMap<String, String>,
    declared: &mut Vec<Declaration>,
) -> String {
    let code = code.trim_start_matches('\u{feff}');
    let Ok(body) = hcl::edit::parser::parse_body(code) else {
        return code.to_owned();
    };
    let argument = |block: &Block, key: &str, default: &str| {
        let span = block.body.get_attribute(key).and_then(|it| it.value.span());
        span.map_or(default, |span| &code[span]).to_owned()
    };
    let mut rest = code.to_owned();
    let blocks: Vec<&Block> = body.get_blocks("variable").collect();
    for block in blocks.into_iter().rev() {
        if let (Some(name), Some(span)) = (block.labels.first(), block.span())
            && inputs.contains_key(name.as_str())
        {
            declared.push(Declaration {
                name: name.as_str().to_owned(),
                kind: argument(block, "type", "string"),
                sensitive: argument(block, "sensitive", "false"),
            });
            let line_breaks = "\n".repeat(code[span.clone()].matches('\n').count());
            rest.replace_range(span, &line_breaks);
        }
    }
    rest
}

/// Returns an expression for an input, which Terragrunt writes as JSON unless it is a string.
fn with_unknowns(input: &str, kind: &str) -> String {
    // The engine reads that JSON as HCL, so Terragrunt escapes what would start an interpolation.
    let value = serde_json::from_str(&input.replace("$${", "${"))
        .ok()
        .filter(|_| kind != "string")
        .unwrap_or_else(|| Value::from(input));
    expression::of_value(&value, &placeholders_in(&value), &Value::Null)
}

/// Returns a tree that is `true` wherever `value` is made from a placeholder.
fn placeholders_in(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(placeholders_in).collect(),
        Value::Object(fields) if fields.keys().all(|name| !name.contains(PLACEHOLDER)) => fields
            .iter()
            .map(|(name, field)| (name, placeholders_in(field)))
            .collect(),
        other => other.to_string().contains(PLACEHOLDER).into(),
    }
}
