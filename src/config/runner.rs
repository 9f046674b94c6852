//! The settings of a `[[runner]]`.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::Deserialize;

use super::values::{Interval, Secret, count};
use crate::domain::project::ProjectKey;
use crate::domain::project::glob::Glob;
use crate::domain::pull::RepoName;

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct RunnerSettings {
    pub name: String,
    pub kind: RunnerKind,
    pub(super) projects: Vec<Glob>,
    #[serde(default, deserialize_with = "super::values::lowercase_globs")]
    pub(super) repos: Option<Vec<Glob>>,
    #[serde(default = "count::<20>")]
    pub parallelism: NonZeroUsize,
    #[serde(default = "count::<1>")]
    pub projects_per_runner: NonZeroUsize,
    #[serde(default = "Interval::seconds::<300>")]
    pub start_timeout: Interval,
    #[serde(default)]
    pub command: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, Secret>,
    pub pod_template: Option<PathBuf>,
    pub namespace: Option<String>,
    pub plan_service_account: Option<String>,
    pub apply_service_account: Option<String>,
    pub kubeconfig: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum RunnerKind {
    Command,
    Kubernetes,
}

impl RunnerSettings {
    pub(super) fn covers(&self, repo: &RepoName, project: &ProjectKey) -> bool {
        let has_repo = |globs: &Vec<Glob>| globs.iter().any(|glob| glob.matches(&repo.path));
        self.repos.as_ref().is_none_or(has_repo)
            && self
                .projects
                .iter()
                .any(|glob| glob.matches_project(project))
    }
}
