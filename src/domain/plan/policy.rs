//! What policies say of a plan, and the waivers that overrule them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Effects, Reviewed, uncovered};
use crate::domain::project::ProjectKey;
use crate::domain::project::glob::Glob;
use crate::domain::rights::Principal;

/// A `[[repo.policy]]`.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Policy {
    pub name: String,
    pub path: PathBuf,
    #[serde(default)]
    pub owners: Vec<Principal>,
    #[serde(default)]
    pub author_may_waive: bool,
    projects: Option<Vec<Glob>>,
    /// Empty for all.
    #[serde(default)]
    pub namespaces: Vec<String>,
    pub rego_version: Option<RegoVersion>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum RegoVersion {
    V0,
    V1,
}

/// What is needed in order to check a plan against a policy.
#[derive(Serialize, Deserialize)]
pub struct PolicyCheck {
    pub name: String,
    pub path: PathBuf,
    /// Empty for all.
    pub namespaces: Vec<String>,
    pub rego_version: Option<RegoVersion>,
}

/// What one policy found in one plan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PolicyFinding {
    pub policy: String,
    pub failures: Vec<String>,
    pub warnings: Vec<String>,
    /// Why the policy could not be checked. That counts as failing it.
    pub error: Option<String>,
    /// The login of whoever waived the finding. It is worked out from the waivers, and not stored
    /// with a pull's plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waived_by: Option<String>,
}

/// A policy owner's permission to apply a plan in spite of a finding.
pub struct Waiver {
    pub project: ProjectKey,
    pub finding: PolicyFinding,
    pub plan: Reviewed,
    pub login: String,
}

impl Policy {
    pub fn check(&self) -> PolicyCheck {
        PolicyCheck {
            name: self.name.clone(),
            path: self.path.clone(),
            namespaces: self.namespaces.clone(),
            rego_version: self.rego_version,
        }
    }

    /// Returns the policy's settings that affect a finding, for the fingerprint that decides
    /// whether a plan can be reused.
    pub fn identity(&self) -> impl std::fmt::Debug {
        let projects = self
            .projects
            .as_ref()
            .map(|globs| Vec::from_iter(globs.iter().map(Glob::as_str)));
        (&self.name, projects, &self.namespaces, self.rego_version)
    }

    pub fn covers(&self, project: &ProjectKey) -> bool {
        self.projects
            .as_ref()
            .is_none_or(|globs| globs.iter().any(|glob| glob.matches_project(project)))
    }
}

impl PolicyFinding {
    pub fn blocks(&self) -> bool {
        (self.error.is_some() || !self.failures.is_empty()) && self.waived_by.is_none()
    }
}

/// Sets `waived_by` on each blocking finding that a waiver covers. A waiver holds for a later plan
/// that does nothing more than the waived one, and fails the policy in no further way.
pub fn apply_waivers(
    findings: &mut [PolicyFinding],
    project: &ProjectKey,
    effects: &Effects,
    waivers: &[Waiver],
) {
    for finding in findings.iter_mut().filter(|finding| finding.blocks()) {
        let holds = |waiver: &&Waiver| {
            let waived = &waiver.finding;
            (&waiver.project, &waived.policy) == (project, &finding.policy)
                && finding.error.is_some() == waived.error.is_some()
                && finding
                    .failures
                    .iter()
                    .all(|failure| waived.failures.contains(failure))
                && uncovered(std::slice::from_ref(&waiver.plan), effects).is_empty()
        };
        finding.waived_by = waivers
            .iter()
            .find(holds)
            .map(|waiver| waiver.login.clone());
    }
}
