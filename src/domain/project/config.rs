//! What a repository's own file asks for a project. The server has the last word on each.

use serde::{Deserialize, Serialize};

use super::version::Distribution;
use super::volatile::VolatilePath;
use super::workflow::Workflow;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProjectConfig {
    pub tools: Toolchain,
    pub rules: ProjectRules,
    /// The workspace that the engine runs in, where `key.workspace` only tells the project from
    /// others.
    pub workspace: Option<String>,
    /// A pull plans it only when someone asks.
    pub waits_to_be_asked: bool,
    /// Nothing else of its run is planned beside it.
    pub plans_alone: bool,
    pub applies_alone: bool,
    /// The `volatile` paths as the base had them, so that no pull excuses its own values.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub volatile: Vec<VolatilePath>,
}

/// What a project is run with. A change to these is a change to the project.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Toolchain {
    pub distribution: Option<Distribution>,
    pub version: Option<String>,
    pub workflow: Option<String>,
    /// That workflow, if the repository defines it.
    pub own_workflow: Option<Workflow>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProjectRules {
    pub apply_needs_approval: Toggle,
    pub plan_needs_approval: Toggle,
    pub plan_needs_mergeable: Toggle,
    pub locks_on_plan: Toggle,
    pub is_merged_by_hand: Toggle,
}

/// A setting that is on, off or left unsaid. The variants go from loosest to strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Toggle {
    Off,
    #[default]
    AsOnServer,
    On,
}

/// What a server can let a repository loosen, or choose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Override {
    Workflow,
    ApplyRequirements,
    PlanRequirements,
    RepoLocks,
    Automerge,
    Volatile,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Requirement {
    Approved,
    Mergeable,
    /// It is always met, as every plan is of the head merged into a fresh base.
    Undiverged,
}

impl ProjectConfig {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

impl ProjectRules {
    /// Keeps the stricter of each rule. A pull can tighten the rules that it is held to, but has to
    /// be merged to loosen one.
    pub fn no_looser_than(self, base: Self) -> Self {
        Self {
            apply_needs_approval: self.apply_needs_approval.max(base.apply_needs_approval),
            plan_needs_approval: self.plan_needs_approval.max(base.plan_needs_approval),
            plan_needs_mergeable: self.plan_needs_mergeable.max(base.plan_needs_mergeable),
            locks_on_plan: self.locks_on_plan.max(base.locks_on_plan),
            is_merged_by_hand: self.is_merged_by_hand.max(base.is_merged_by_hand),
        }
    }
}

impl Toggle {
    pub fn holds(self, on_server: bool, may_loosen: bool) -> bool {
        match self {
            Self::Off => on_server && !may_loosen,
            Self::AsOnServer => on_server,
            Self::On => true,
        }
    }
}

impl From<Option<bool>> for Toggle {
    fn from(written: Option<bool>) -> Self {
        written.map_or(
            Self::AsOnServer,
            |is_on| if is_on { Self::On } else { Self::Off },
        )
    }
}
