//! Reads the locals from which terragrunt-atlantis-config writes a unit's entry in `atlantis.yaml`.

use super::exclude::flag;
use crate::domain::project::config::{ProjectConfig, Toolchain};
use crate::domain::project::version;
use crate::projects::eval::Value;
use crate::projects::manifest::Manifest;

/// The `locals` of a unit, and then those of the files that it includes, from the last to the
/// first.
#[derive(Debug, Default)]
pub struct AtlantisLocals(Vec<Value>);

impl AtlantisLocals {
    pub fn new(locals: Vec<Value>) -> Self {
        Self(locals)
    }

    pub fn skip(&self) -> Value {
        self.get("atlantis_skip")
    }

    /// Returns the globs of `extra_atlantis_dependencies`, which start from the unit's directory.
    /// Unlike the other locals, those of all files add up.
    pub fn extra_dependencies(&self) -> Vec<String> {
        let lists = self
            .files()
            .flat_map(|locals| locals.get("extra_atlantis_dependencies").entries());
        lists.flat_map(|(_, glob)| glob.patterns()).collect()
    }

    /// Returns `config` with what the locals ask for. The error says which of them cannot be used.
    pub fn project_config(
        &self,
        mut config: ProjectConfig,
        manifest: &Manifest,
    ) -> Result<ProjectConfig, String> {
        if let Some(workflow) = self
            .text("atlantis_workflow")?
            .filter(|_| config.tools.workflow.is_none())
        {
            config.tools = Toolchain {
                version: config.tools.version,
                ..manifest.tools(Some(&workflow))
            };
        }
        if let Some(version) = self.text("atlantis_terraform_version")? {
            if version::parse(&version).is_none() {
                return Err(
                    "atlantis_terraform_version: write one version, such as v1.9.8".to_owned(),
                );
            }
            config.tools.version = Some(version);
        }
        let autoplan = self.get("atlantis_autoplan");
        config.waits_to_be_asked |= autoplan.is_set() && flag(&autoplan) == Some(false);

        let requirements = self.get("atlantis_apply_requirements");
        if requirements.is_set() {
            let may_be_approved =
                |(_, name): &(Value, Value)| name.text().is_none_or(|name| name == "approved");
            config.rules.apply_needs_approval =
                Some(requirements.entries().iter().any(may_be_approved)).into();
        }
        Ok(config)
    }

    /// Returns the locals of each file. A file that cannot be read is skipped here, and is reported
    /// on its own.
    fn files(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(|locals| **locals != Value::Unknown)
    }

    fn get(&self, name: &str) -> Value {
        self.files()
            .map(|locals| locals.get(name))
            .find(Value::is_set)
            .unwrap_or(Value::Absent)
    }

    fn text(&self, name: &str) -> Result<Option<String>, String> {
        let value = self.get(name);
        match value.text() {
            None if value.is_set() => Err(format!(
                "{name} cannot be worked out without running anything; write it out"
            )),
            text => Ok(text.filter(|text| !text.is_empty()).map(str::to_owned)),
        }
    }
}
