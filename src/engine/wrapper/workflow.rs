//! Sets a wrapper up to run the steps of a workflow.

use std::collections::BTreeMap;

use anyhow::Result;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::Wrapper;
use super::shim::{RULES_VARIABLE, ShimRules, ShimTask, digest_of};
use super::steps::{ORDERS_VARIABLE, StepsArgs};
use crate::domain::plan::UncheckedApply;
use crate::domain::project::Project;
use crate::domain::project::version::{Distribution, Version};
use crate::domain::project::workflow::{Step, Workflow};
use crate::engine::files::PLAN_FILE;
use crate::engine::process::{Engine, own_executable};
use crate::engine::variable_args::{VariableArgs, backend_config_args};

/// A workflow, with all that the server adds to it for one run.
#[derive(Clone, Serialize, Deserialize)]
pub struct CustomWorkflow {
    pub workflow: Workflow,
    pub variables: BTreeMap<String, String>,
    pub allows_unchecked_apply: bool,
}

impl CustomWorkflow {
    /// Returns whether the server allows or refuses this workflow's apply, if that ignores the plan
    /// file. `None` if it uses the plan file.
    pub fn unchecked_apply(&self) -> Option<UncheckedApply> {
        let rule = if self.allows_unchecked_apply {
            UncheckedApply::Allowed
        } else {
            UncheckedApply::Refused
        };
        self.workflow.ignores_plan_file().then_some(rule)
    }
}

impl Wrapper {
    /// Returns a wrapper that runs the `plan` stage of a workflow. Every `plan` with which a step
    /// writes `$PLANFILE` gets `plan_args`, whatever else the step gives it.
    pub async fn of_workflow(
        mut engine: Engine,
        custom: &CustomWorkflow,
        project: &Project,
        identity: Option<(Distribution, Version)>,
        variables: &VariableArgs,
        plan_args: Vec<String>,
    ) -> Result<Self> {
        let (program, version) = identity
            .map(|(it, version)| (it.program(), version.to_string()))
            .unwrap_or_default();
        let in_scratch = |name: &str| engine.scratch.join(name).display().to_string();
        let own = [
            ("WORKSPACE", project.workspace()),
            ("DIR", &engine.dir.display().to_string()),
            ("REPO_REL_DIR", &project.key.dir),
            ("PROJECT_NAME", &project.name),
            ("PLANFILE", &in_scratch(PLAN_FILE)),
            ("SHOWFILE", &in_scratch("plan.json")),
            ("POLICYCHECKFILE", &in_scratch("policies.json")),
            ("ATLANTIS_TERRAFORM_VERSION", &version),
            ("ATLANTIS_TERRAFORM_DISTRIBUTION", program),
        ];
        let shared = custom
            .variables
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()));
        shared
            .chain(own)
            .for_each(|(name, value)| engine.environment.set(name, value));
        let mut wrapper = Self {
            custom: Some(custom.clone()),
            ..Self::around(engine, own_executable("self")?).await?
        };
        wrapper.order(
            project,
            variables,
            custom.workflow.plan_steps(),
            ShimTask::Plan { args: plan_args },
        )?;
        Ok(wrapper)
    }

    /// Switches a workflow to its `apply` stage, and ties that to the plan file's present contents
    /// by their digest. It does nothing for Terragrunt.
    pub(in crate::engine) fn turn_to_apply(
        &mut self,
        project: &Project,
        variables: &VariableArgs,
    ) -> Result<()> {
        let Some(custom) = &self.custom else {
            return Ok(());
        };
        let digest = digest_of(&self.engine.scratch.join(PLAN_FILE))?;
        let is_unchecked = custom.unchecked_apply() == Some(UncheckedApply::Allowed);
        self.order(
            project,
            variables,
            custom.workflow.apply_steps(),
            ShimTask::Apply {
                digest,
                is_unchecked,
            },
        )
    }

    /// Sets the steps that the wrapper runs, and the rules that the shim holds them to.
    ///
    /// Both go in the environment. The code of a plan could change a file before the apply reads
    /// it, and cannot change the environment.
    fn order(
        &mut self,
        project: &Project,
        variables: &VariableArgs,
        steps: Vec<Step>,
        task: ShimTask,
    ) -> Result<()> {
        let init_args = [backend_config_args(project), variables.init.clone()].concat();
        let orders = StepsArgs {
            steps,
            init_args,
            show_args: variables.read.clone(),
        };
        let is_unit =
            project.terragrunt.is_some() || self.engine.dir.join("terragrunt.hcl").exists();
        self.engine
            .environment
            .set(ORDERS_VARIABLE, &serde_json::to_string(&orders)?);
        self.engine.environment.set(
            RULES_VARIABLE,
            &serde_json::to_string(&ShimRules { task, is_unit })?,
        );
        Ok(())
    }
}

/// Returns `text` with each match of a workflow's `filter_regex` patterns masked. As in Atlantis,
/// the first two groups of a pattern are kept, before and after what is masked.
pub fn masked(text: &str, patterns: &[String]) -> String {
    let compiled = patterns
        .iter()
        .filter_map(|pattern| Regex::new(pattern).ok());
    compiled.fold(text.to_owned(), |text, pattern| {
        pattern.replace_all(&text, "${1}<redacted>$2").into_owned()
    })
}
