//! Lists the rights that Planwire's token or App lacks on GitHub.

use serde_json::Value;

use crate::domain::pull::RepoName;
use crate::domain::remote::RemoteResult;
use crate::domain::rights::RequiredPermissions;
use crate::forge::api::{Api, Call, encoded};
use crate::forge::rest::wire::Repository;

const CHECKS_FOR_TOKEN: &str =
    "the right to read checks, which only an App or a classic token can have";
const FOR_REQUIRED_CHECKS: &str = "to apply an open PR where a required check comes from an app";

/// Lists the required rights that an account's token lacks, as far as they can be seen. GitHub
/// names the scopes of a classic token, but not the permissions of a fine-grained one.
pub async fn lacking_in_token(
    api: &Api,
    repo: &RepoName,
    required: RequiredPermissions,
) -> RemoteResult<Vec<String>> {
    let reply = api.call(Call::get(format!("/repos/{}", repo.path))).await?;
    let details: Repository = reply.json()?;
    let will_do = |scope: &str| scope == "repo" || (scope == "public_repo" && !details.private);
    let lacks_scope = reply
        .header("x-oauth-scopes")
        .is_some_and(|scopes| !scopes.split([',', ' ']).any(will_do));
    let mut lacking = Vec::from_iter(details.lacking_access());
    lacking.extend(lacks_scope.then(|| "the scope repo".to_owned()));
    if required.reads_checks && !may_read_checks(api, repo, &details.default_branch).await? {
        lacking.push(CHECKS_FOR_TOKEN.to_owned());
    }
    Ok(lacking)
}

/// Lists the rights that an account's token lacks and that only some pulls need.
pub async fn optional_in_token(
    api: &Api,
    repo: &RepoName,
    branch: &str,
    required: RequiredPermissions,
) -> RemoteResult<Vec<String>> {
    let lacks_checks = required.applies_open_pulls && !may_read_checks(api, repo, branch).await?;
    Ok(Vec::from_iter(lacks_checks.then(|| {
        format!("{CHECKS_FOR_TOKEN}, {FOR_REQUIRED_CHECKS}")
    })))
}

async fn may_read_checks(api: &Api, repo: &RepoName, branch: &str) -> RemoteResult<bool> {
    let call = Call::get(format!(
        "/repos/{}/commits/{}/check-runs?per_page=1",
        repo.path,
        encoded(branch)
    ));
    Ok(api.exchange(&call).await?.status != http::StatusCode::FORBIDDEN)
}

pub fn lacking_in_app(permissions: &Value, required: RequiredPermissions) -> Vec<String> {
    // Only a writer's approval counts.
    let contents = if required.merges || required.approves {
        "write"
    } else {
        "read"
    };
    let needed = [
        ("contents", contents),
        ("pull_requests", "write"),
        ("statuses", "write"),
    ];
    let needed = needed
        .into_iter()
        .chain(required.reads_checks.then_some(("checks", "read")));
    let lacking = needed.filter(|(name, level)| !grants(permissions, name, level));
    lacking
        .map(|(name, level)| format!("the permission {name}={level}"))
        .collect()
}

/// Lists the permissions that the App lacks and that only some pulls need, each with its purpose.
pub fn optional_in_app(permissions: &Value, required: RequiredPermissions) -> Vec<String> {
    let wanted = [
        (
            required.applies_open_pulls,
            "checks",
            "read",
            FOR_REQUIRED_CHECKS,
        ),
        (
            required.applies_open_pulls || required.reads_checks,
            "actions",
            "read",
            "to see that a workflow was run again",
        ),
        (
            required.sets_labels,
            "issues",
            "write",
            "to make its labels",
        ),
    ];
    let lacking = wanted
        .into_iter()
        .filter(|(is_wanted, name, level, _)| *is_wanted && !grants(permissions, name, level));
    lacking
        .map(|(_, name, level, purpose)| format!("the permission {name}={level}, {purpose}"))
        .collect()
}

fn grants(permissions: &Value, name: &str, level: &str) -> bool {
    permissions[name] == level || permissions[name] == "write"
}
