//! Views of the incidents that are not about a rollout.

use serde::Serialize;

use super::Project;

/// A project that has drifted, or whose check for drift has failed.
#[derive(Serialize)]
pub struct Drift {
    pub repo: String,
    pub branch: String,
    pub project: Project,
    pub is_resolved: bool,
    pub alerts_mention: Option<String>,
}

/// An apply branch that cannot be followed.
#[derive(Serialize)]
pub struct Branch {
    pub repo: String,
    pub branch: String,
    pub last_commit: String,
    pub is_resolved: bool,
    pub error: Option<String>,
    pub alerts_mention: Option<String>,
}
