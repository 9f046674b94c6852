//! The keys of `atlantis.yaml`. As in Atlantis, an unknown one is a mistake.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::Spanned;

use crate::domain::project::config::Requirement;
use crate::domain::project::glob::Glob;
use crate::domain::project::version::Distribution;
use crate::domain::project::workflow::Workflow;
use crate::projects::yaml::or_default;

/// A key that Planwire does not honour. It is read only so that a note can name it.
pub type Foreign = Option<Spanned<Value>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub version: Spanned<u32>,
    #[serde(default, deserialize_with = "or_default")]
    pub projects: Vec<Project>,
    #[serde(default, deserialize_with = "or_default")]
    pub workflows: BTreeMap<String, Option<Workflow>>,
    #[serde(default, deserialize_with = "or_default")]
    pub autodiscover: Autodiscover,
    pub automerge: Option<bool>,
    pub parallel_plan: Option<bool>,
    pub parallel_apply: Option<bool>,
    pub abort_on_execution_order_fail: Option<Spanned<bool>>,
    pub repo_locks: Option<RepoLocks>,
    pub delete_source_branch_on_merge: Foreign,
    pub allowed_regexp_prefixes: Foreign,
    pub silence_pr_comments: Foreign,
    pub emoji_reaction: Foreign,
    pub policies: Foreign,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Project {
    pub dir: Spanned<String>,
    pub name: Option<Spanned<String>>,
    pub workspace: Option<Spanned<String>>,
    pub branch: Option<Spanned<String>>,
    pub terraform_version: Option<Spanned<String>>,
    pub terraform_distribution: Option<Distribution>,
    #[serde(default, deserialize_with = "or_default")]
    pub autoplan: Autoplan,
    pub execution_order_group: Option<i64>,
    #[serde(default, deserialize_with = "or_default")]
    pub depends_on: Vec<Spanned<String>>,
    pub workflow: Option<String>,
    pub plan_requirements: Option<Vec<Requirement>>,
    pub apply_requirements: Option<Vec<Requirement>>,
    pub repo_locks: Option<RepoLocks>,
    pub repo_locking: Option<Spanned<bool>>,
    pub import_requirements: Foreign,
    pub delete_source_branch_on_merge: Foreign,
    pub policy_check: Foreign,
    pub custom_policy_check: Foreign,
    pub silence_pr_comments: Foreign,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Autoplan {
    pub enabled: Option<bool>,
    pub when_modified: Option<Vec<Spanned<String>>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Autodiscover {
    pub mode: Option<Discovery>,
    #[serde(default, deserialize_with = "or_default")]
    pub ignore_paths: Vec<Glob>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Discovery {
    Auto,
    Enabled,
    Disabled,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RepoLocks {
    pub mode: Option<Spanned<LockMode>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LockMode {
    OnPlan,
    OnApply,
    Disabled,
}
