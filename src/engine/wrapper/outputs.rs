//! The outputs of a unit's dependencies, as the shim saw Terragrunt read them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::util::redact::Secrets;

/// The start of the name of each record of an `output -json`.
pub const RECORD: &str = "outputs-";

#[derive(Deserialize, Serialize)]
struct Output {
    sensitive: bool,
    value: serde_json::Value,
}

/// The outputs that Terragrunt read, with one map for each time that it read a dependency.
pub struct Outputs(Vec<BTreeMap<String, Output>>);

impl Outputs {
    pub fn read(folder: &Path) -> Result<Self> {
        let mut all = Vec::new();
        for entry in std::fs::read_dir(folder)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if name.starts_with(RECORD) && name.ends_with(".out") {
                all.push(parse(&crate::engine::files::read_text(&folder.join(name))?));
            }
        }
        Ok(Self(all))
    }

    pub fn were_read(&self) -> bool {
        !self.0.is_empty()
    }

    /// Whether any dependency had no outputs. Terragrunt gets past such a dependency only by using
    /// mocks.
    pub fn lack_any(&self) -> bool {
        self.0.iter().any(BTreeMap::is_empty)
    }

    /// Returns the values of the sensitive outputs. They lose that mark when Terragrunt passes them
    /// on as inputs.
    pub fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        let sensitive = self
            .0
            .iter()
            .flat_map(BTreeMap::values)
            .filter(|output| output.sensitive);
        sensitive.for_each(|output| secrets.add_value(&output.value));
        secrets
    }

    /// Returns a SHA-256 for each dependency's outputs, by which an apply checks that they are
    /// those of its plan.
    pub fn digests(&self) -> Result<BTreeSet<String>> {
        self.0
            .iter()
            .map(|outputs| Ok(hex::encode(Sha256::digest(serde_json::to_vec(outputs)?))))
            .collect()
    }
}

/// Reads what `output -json` printed. Warnings may come before the JSON, and after it.
pub fn parse<T: DeserializeOwned + Default>(printed: &str) -> T {
    let json_at = |(at, _)| {
        serde_json::Deserializer::from_str(&printed[at..])
            .into_iter()
            .next()?
            .ok()
    };
    printed
        .match_indices('{')
        .find_map(json_at)
        .unwrap_or_default()
}
