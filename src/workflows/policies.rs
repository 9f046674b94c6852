//! Has plans checked against the server's policies.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::scope::Scope;
use crate::domain::project::ProjectKey;
use crate::engine::{self, Planned};

pub async fn check(
    scope: Scope<'_>,
    project: &ProjectKey,
    Planned { report, saved }: &mut Planned,
    cancel: &CancellationToken,
) -> Result<()> {
    let Some(saved) = saved else { return Ok(()) };
    for policy in scope.config.policies_for(project).collect::<Vec<_>>() {
        let folder = scope.app.data_dir.new_plan_folder()?;
        let (site, conftest) = (scope.policy_site(folder.path()), scope.app.conftest.clone());
        report.findings.push(engine::check_policy(site, conftest, policy, saved, cancel.clone()).await);
    }
    saved.forget_json();
    Ok(())
}

/// Changes when any of the repository's policies does.
pub fn stamp(scope: Scope<'_>) -> String {
    scope
        .config
        .policies
        .iter()
        .map(|policy| format!("{:?}{}", policy.identity(), engine::stamp_of_policy(&policy.path)))
        .collect()
}
