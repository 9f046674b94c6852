//! The keys of Atlantis's `repos.yaml`. Those with no equivalent in Planwire are collected by name,
//! so that they can be reported.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::domain::project::config::Requirement;
use crate::domain::project::workflow::{Hook, Workflow};
use crate::projects::or_default;

type Others = BTreeMap<String, Value>;

#[derive(Default, Deserialize)]
pub struct File {
    /// The entries as written. They are read as a `Repo` only after all that match a repository
    /// have been merged.
    #[serde(default, deserialize_with = "or_default")]
    pub repos: Vec<Map<String, Value>>,
    #[serde(default, deserialize_with = "or_default")]
    pub workflows: BTreeMap<String, Option<Workflow>>,
    #[serde(default, deserialize_with = "or_default")]
    pub policies: Policies,
    #[serde(flatten)]
    pub others: Others,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Repo {
    pub repo_config_file: Option<String>,
    pub workflow: Option<String>,
    pub allowed_workflows: Vec<String>,
    pub allow_custom_workflows: bool,
    pub plan_requirements: Vec<Requirement>,
    pub apply_requirements: Vec<Requirement>,
    pub import_requirements: Vec<Requirement>,
    pub branch: Option<String>,
    pub allowed_overrides: Vec<String>,
    pub pre_workflow_hooks: Vec<Hook>,
    pub post_workflow_hooks: Vec<Hook>,
    pub repo_locks: BTreeMap<String, String>,
    pub repo_locking: Option<bool>,
    pub policy_check: Option<bool>,
    #[serde(flatten)]
    pub others: Others,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Policies {
    pub conftest_version: Option<Value>,
    pub owners: Owners,
    pub policy_sets: Vec<PolicySet>,
    #[serde(flatten)]
    pub others: Others,
}

#[derive(Deserialize)]
pub struct PolicySet {
    pub name: String,
    pub path: String,
    #[serde(default)]
    pub owners: Owners,
    #[serde(default)]
    pub prevent_self_approve: bool,
    #[serde(flatten)]
    pub others: Others,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Owners {
    pub users: Vec<String>,
    pub teams: Vec<String>,
}
