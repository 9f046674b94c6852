//! What Planwire's token or App lacks.

use serde_json::Value;

use crate::domain::pull::RepoName;
use crate::domain::remote::RemoteResult;
use crate::domain::rights::Duties;
use crate::forge::api::{Api, Call};
use crate::forge::rest::wire::Repository;

/// GitHub names the scopes of a classic token, and not the permissions of a fine-grained one.
pub async fn lacking_in_token(api: &Api, repo: &RepoName) -> RemoteResult<Vec<String>> {
    let reply = api.call(Call::get(format!("/repos/{}", repo.path))).await?;
    let details: Repository = reply.json()?;
    let will_do = |scope: &str| scope == "repo" || (scope == "public_repo" && !details.private);
    let lacks_scope = reply.header("x-oauth-scopes").is_some_and(|scopes| !scopes.split([',', ' ']).any(will_do));
    Ok(details.lacking_access().into_iter().chain(lacks_scope.then(|| "the scope repo".to_owned())).collect())
}

pub fn lacking_in_app(permissions: &Value, duties: Duties) -> Vec<String> {
    let needed =
        [("contents", if duties.merges { "write" } else { "read" }), ("pull_requests", "write"), ("statuses", "write")];
    let needed = needed.into_iter().chain(duties.reads_checks.then_some(("checks", "read")));
    let lacking = needed.filter(|(name, level)| permissions[name] != *level && permissions[name] != "write");
    lacking.map(|(name, level)| format!("the permission {name}={level}")).collect()
}
