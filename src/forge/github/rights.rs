//! What Planwire's token or App lacks.

use serde_json::Value;

use crate::domain::pull::RepoName;
use crate::domain::remote::RemoteResult;
use crate::domain::rights::Duties;
use crate::forge::api::{Api, Call, encoded};
use crate::forge::rest::wire::Repository;

/// GitHub names the scopes of a classic token, and not the permissions of a fine-grained one.
pub async fn lacking_in_token(api: &Api, repo: &RepoName, duties: Duties) -> RemoteResult<Vec<String>> {
    let reply = api.call(Call::get(format!("/repos/{}", repo.path))).await?;
    let details: Repository = reply.json()?;
    let will_do = |scope: &str| scope == "repo" || (scope == "public_repo" && !details.private);
    let lacks_scope = reply.header("x-oauth-scopes").is_some_and(|scopes| !scopes.split([',', ' ']).any(will_do));
    let mut lacking = Vec::from_iter(details.lacking_access());
    lacking.extend(lacks_scope.then(|| "the scope repo".to_owned()));
    if duties.reads_checks && !may_read_checks(api, repo, &details.default_branch).await? {
        lacking.push("the right to read checks, which only an App or a classic token can have".to_owned());
    }
    Ok(lacking)
}

async fn may_read_checks(api: &Api, repo: &RepoName, branch: &str) -> RemoteResult<bool> {
    let call = Call::get(format!("/repos/{}/commits/{}/check-runs?per_page=1", repo.path, encoded(branch)));
    Ok(api.exchange(&call).await?.status != http::StatusCode::FORBIDDEN)
}

pub fn lacking_in_app(permissions: &Value, duties: Duties) -> Vec<String> {
    // Only a writer's approval counts.
    let contents = if duties.merges || duties.approves { "write" } else { "read" };
    let needed = [("contents", contents), ("pull_requests", "write"), ("statuses", "write")];
    let needed = needed.into_iter().chain(duties.reads_checks.then_some(("checks", "read")));
    let lacking = needed.filter(|(name, level)| permissions[name] != *level && permissions[name] != "write");
    lacking.map(|(name, level)| format!("the permission {name}={level}")).collect()
}
