//! Workflows and hooks: commands in place of, and around, the engine's own. They are written as for
//! Atlantis, in YAML or TOML, and stored in that same form.

mod syntax;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const DEFAULT_WORKFLOW: &str = "default";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workflow {
    #[serde(skip_serializing_if = "Option::is_none")]
    plan: Option<WorkflowStage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    apply: Option<WorkflowStage>,
    #[serde(skip_serializing)]
    policy_check: Option<Value>,
    #[serde(skip_serializing)]
    import: Option<Value>,
    #[serde(skip_serializing)]
    state_rm: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct WorkflowStage {
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<Vec<Step>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub enum Step {
    Engine {
        verb: EngineVerb,
        extra_args: Vec<String>,
    },
    Run {
        script: Script,
        is_hidden: bool,
        masks: Vec<String>,
    },
    Set {
        name: String,
        value: String,
    },
    SetFrom {
        name: String,
        script: Script,
    },
    /// Its script prints `NAME=VALUE` pairs, with commas between.
    SetMany(Script),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EngineVerb {
    Init,
    Plan,
    Apply,
    Show,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    pub command: String,
    pub shell: String,
    pub shell_args: Vec<String>,
}

/// A command that runs in the root of a checkout, before or after a plan or an apply.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct Hook {
    pub script: Script,
    description: Option<String>,
    /// The commands that it runs for. Empty for all.
    commands: Vec<String>,
}

impl Workflow {
    pub fn plan_steps(&self) -> Vec<Step> {
        steps_or(&self.plan, &[EngineVerb::Init, EngineVerb::Plan])
    }

    pub fn apply_steps(&self) -> Vec<Step> {
        steps_or(&self.apply, &[EngineVerb::Apply])
    }

    /// Returns whether its apply is free to do other things than were planned.
    pub fn ignores_plan_file(&self) -> bool {
        !self.apply_steps().iter().any(|step| match step {
            Step::Engine { verb, .. } => *verb == EngineVerb::Apply,
            Step::Run { script, .. } => script.command.contains("PLANFILE"),
            _ => false,
        })
    }

    /// Returns the patterns of its `filter_regex`. Each holds for all that is shown of the project.
    pub fn masks(&self) -> Vec<String> {
        let of_step = |step| {
            if let Step::Run { masks, .. } = step {
                masks
            } else {
                Vec::new()
            }
        };
        self.plan_steps()
            .into_iter()
            .chain(self.apply_steps())
            .flat_map(of_step)
            .collect()
    }

    /// Drops the stages that only Atlantis has, and names those that it had.
    pub fn take_foreign_stages(&mut self) -> Vec<&'static str> {
        let stages = [
            ("policy_check", &mut self.policy_check),
            ("import", &mut self.import),
            ("state_rm", &mut self.state_rm),
        ];
        stages
            .into_iter()
            .filter_map(|(name, stage)| stage.take().map(|_| name))
            .collect()
    }
}

fn steps_or(stage: &Option<WorkflowStage>, usual: &[EngineVerb]) -> Vec<Step> {
    let built_in = || {
        usual
            .iter()
            .map(|&verb| Step::Engine {
                verb,
                extra_args: Vec::new(),
            })
            .collect()
    };
    stage
        .as_ref()
        .and_then(|stage| stage.steps.clone())
        .unwrap_or_else(built_in)
}

impl Hook {
    pub fn is_for(&self, command: &str) -> bool {
        self.commands.is_empty() || self.commands.iter().any(|own| own == command)
    }

    /// Returns what messages call it. Its command is the server's business, and may have a secret
    /// in it.
    pub fn name(&self, number: usize) -> String {
        self.description
            .clone()
            .unwrap_or_else(|| format!("hook {number}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_step_that_names_the_plan_file_counts_as_applying_it() {
        let ignores = |apply| {
            serde_json::from_value::<Workflow>(json!({"apply": apply}))
                .unwrap()
                .ignores_plan_file()
        };
        let stages = [
            json!(null),
            json!({"steps": [{"run": "terragrunt apply ${PLANFILE}"}]}),
            json!({"steps": [{"run": "terraform apply -auto-approve"}]}),
            json!({"steps": []}),
        ];
        assert_eq!(stages.map(ignores), [false, false, true, true]);
    }
}
