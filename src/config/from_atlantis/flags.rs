//! The flags of an Atlantis server, from its configuration file and its `ATLANTIS_*` variables.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use serde_json::Value;

use crate::config::Variables;
use crate::projects::read_yaml;

/// What Atlantis allows unless it is told otherwise. `import` and `state` are not among them.
const DEFAULT_COMMANDS: &str = "version,plan,apply,unlock,approve_policies,cancel";

/// Each flag's value as text, by its name. A list has commas between its items.
#[derive(Default)]
pub struct Flags(BTreeMap<String, String>);

impl Flags {
    /// Reads the file that Atlantis's `--config` names.
    pub fn of_file(path: &Path, bytes: &[u8]) -> Result<Self> {
        let written = read_yaml::<BTreeMap<String, Value>>(bytes)
            .map_err(|(line, message)| anyhow!("{}:{line}: {message}", path.display()))?;
        let flags = written.unwrap_or_default().into_iter();
        Ok(Self(
            flags
                .map(|(name, value)| (name.to_lowercase(), as_text(&value)))
                .collect(),
        ))
    }

    /// Adds the variables, which win over the file as they do in Atlantis.
    pub fn with_variables(mut self, variables: &Variables) -> Self {
        for (name, value) in variables.iter().filter(|(_, value)| !value.is_empty()) {
            if let Some(flag) = name.strip_prefix("ATLANTIS_") {
                self.0
                    .insert(flag.to_lowercase().replace('_', "-"), value.clone());
            }
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0
            .get(name)
            .map(|it| it.trim())
            .filter(|it| !it.is_empty())
    }

    pub fn list(&self, name: &str) -> Vec<&str> {
        items(self.text(name).unwrap_or_default())
    }

    pub fn is_on(&self, name: &str) -> Result<bool> {
        match self.text(name).map(str::to_lowercase).as_deref() {
            Some("true" | "t" | "1" | "yes" | "on") => Ok(true),
            None | Some("false" | "f" | "0" | "no" | "off") => Ok(false),
            Some(other) => bail!("{name}: `{other}` is neither true nor false"),
        }
    }

    /// Whether `allow-commands` has this command.
    pub fn allows(&self, command: &str) -> bool {
        let allowed = items(self.text("allow-commands").unwrap_or(DEFAULT_COMMANDS));
        allowed.contains(&command) || allowed.contains(&"all")
    }
}

fn items(list: &str) -> Vec<&str> {
    list.split(',')
        .map(str::trim)
        .filter(|it| !it.is_empty())
        .collect()
}

fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(as_text)).join(","),
        other => other.to_string(),
    }
}
