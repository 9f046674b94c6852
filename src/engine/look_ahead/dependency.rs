//! Lays planned outputs over what Terragrunt reads from a dependency. Terragrunt has no unknown
//! values, so it gets a placeholder for each, which `variables` turns into an unknown again.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use super::expression::field_names;
use crate::domain::plan::look_ahead::{PLACEHOLDER, Upstream};
use crate::domain::plan::outputs::PlannedOutput;
use crate::domain::project::reads::Reference;
use crate::engine::files;
use crate::engine::process::Engine;

/// The variable that tells the shim where the planned outputs are.
const FILE_VARIABLE: &str = "PLANWIRE_SHIM_LOOK_AHEAD";
const FILE: &str = "look-ahead.json";

/// Leaves the planned outputs where the shim finds them.
pub fn offer(engine: &mut Engine, upstream: &[Upstream]) -> Result<()> {
    let file = engine.scratch.join(FILE);
    std::fs::write(&file, serde_json::to_vec(upstream)?)?;
    engine
        .environment
        .set(FILE_VARIABLE, &file.to_string_lossy());
    Ok(())
}

/// Whether this process is the shim of a look-ahead.
pub fn is_offered() -> bool {
    std::env::var_os(FILE_VARIABLE).is_some()
}

/// Changes what `output -json` gave for `state` to what it will give after the apply.
pub fn overlay(state: &str, outputs: &mut Map<String, Value>) -> Result<()> {
    let file = std::path::PathBuf::from(std::env::var(FILE_VARIABLE)?);
    let upstream: Vec<Upstream> = serde_json::from_slice(&files::read(&file)?)?;
    let Some(project) = upstream.iter().find(|project| project.state == state) else {
        return Ok(());
    };
    for (name, output) in &project.outputs.changed {
        match output.is_removed() {
            true => outputs.remove(name),
            false => outputs.insert(name.clone(), as_printed(output)),
        };
    }
    Ok(std::fs::write(file.with_file_name(state), "")?)
}

/// Fails unless Terragrunt has taken the planned outputs of each dependency that was offered in
/// `scratch`.
pub fn ensure_taken(scratch: &Path, upstream: &[Upstream]) -> Result<()> {
    for project in upstream {
        ensure!(
            !project.references.contains(&Reference::Dependency)
                || scratch.join(&project.state).exists(),
            "Terragrunt did not read the state of {}",
            project.name
        );
    }
    Ok(())
}

fn as_printed(output: &PlannedOutput) -> Value {
    let value = with_placeholders(&output.value, &output.unknown);
    let kind = match &output.kind {
        Value::Null => type_of(&value),
        kind => kind.clone(),
    };
    json!({"sensitive": output.is_sensitive, "type": kind, "value": value})
}

fn with_placeholders(value: &Value, unknown: &Value) -> Value {
    match value {
        _ if *unknown == true => PLACEHOLDER.into(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(at, item)| with_placeholders(item, &unknown[at]))
            .collect(),
        Value::Object(_) => field_names(value, unknown)
            .into_iter()
            .map(|name| (name, with_placeholders(&value[name], &unknown[name])))
            .collect(),
        plain => plain.clone(),
    }
}

fn type_of(value: &Value) -> Value {
    match value {
        Value::Null | Value::String(_) => json!("string"),
        Value::Bool(_) => json!("bool"),
        Value::Number(_) => json!("number"),
        Value::Array(items) => json!(["tuple", Value::from_iter(items.iter().map(type_of))]),
        Value::Object(fields) => {
            let types = fields.iter().map(|(name, field)| (name, type_of(field)));
            json!(["object", Value::from_iter(types)])
        }
    }
}
