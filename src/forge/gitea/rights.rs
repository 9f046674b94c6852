//! Works out who may do what on Gitea. No single call tells a bot that, and what cannot be found
//! out is an error, never a yes.
//!
//! Someone else's permission is shown only to an administrator, and leaves out what comes through a
//! team. The members of a team are shown only to its members, and to the organisation's owners.

use std::collections::HashMap;

use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::domain::pull::RepoName;
use crate::domain::remote::{RemoteError, RemoteResult, unless_gone};
use crate::domain::rights::Access;
use crate::forge::api::{Api, Call, encoded};
use crate::forge::rest::wire::{Permission, Repository, User, grants};

const TEAM_ADVICE: &str =
    "add Planwire's account to it, and give its token the scope read:organization";

#[derive(Deserialize)]
pub struct Team {
    id: u64,
    name: String,
    permission: String,
    units_map: Option<HashMap<String, String>>,
}

pub async fn has_access(
    api: &Api,
    repo: &RepoName,
    login: &str,
    need: Access,
) -> RemoteResult<bool> {
    let path = format!("/repos/{}", repo.path);
    let mut unknown = Vec::new();
    match unless_gone(
        api.get::<Permission>(&format!(
            "{path}/collaborators/{}/permission",
            encoded(login)
        ))
        .await,
    ) {
        Ok(Some(direct)) if grants(&direct.permission, need) => return Ok(true),
        Err(RemoteError::Denied(_)) => unknown.push(
            "to see collaborators, make Planwire's account an administrator of the repository"
                .to_owned(),
        ),
        answer => drop(answer?),
    }
    let sees_permissions = unknown.is_empty();
    // A restricted user cannot read what is open only to those who are signed in.
    if need == Access::Read && !sees_permissions {
        let details: Value = api.get(&path).await?;
        if details["private"] == false && details["owner"]["visibility"] == "public" {
            return Ok(true);
        }
    }
    let teams: Vec<Team> = match api.get(&format!("{path}/teams")).await {
        // A person's repository has no teams, and there these lists are exact. An organisation's
        // assignees include readers.
        Err(RemoteError::Declined(_)) => {
            let list = if need == Access::Write {
                "assignees"
            } else {
                "reviewers"
            };
            let users: Vec<User> = api.get(&format!("{path}/{list}")).await?;
            return Ok(users.iter().any(|user| user.is(login)));
        }
        teams => teams?,
    };
    let gives_access = |team: &&Team| {
        team.units_map
            .iter()
            .filter_map(|units| units.get("repo.code"))
            .any(|code| grants(code, need))
    };
    // Unlike other teams, the owners do show in a collaborator's permission, so the first call has
    // ruled them out.
    let is_ruled_out = |team: &&Team| team.permission == "owner" && sees_permissions;
    for team in teams
        .iter()
        .filter(gives_access)
        .filter(|team| !is_ruled_out(team))
    {
        match is_member(api, team, login).await {
            Ok(true) => return Ok(true),
            Err(RemoteError::Denied(advice)) => unknown.push(advice),
            answer => drop(answer?),
        }
    }
    match unknown.is_empty() {
        true => Ok(false),
        false => Err(RemoteError::Denied(format!(
            "Gitea does not show what access {login} has; {}",
            unknown.join("; ")
        ))),
    }
}

/// Lists the access and the scopes that Planwire's token lacks.
///
/// A token cannot ask for its own scopes, so this tries to delete a review and a comment with the
/// id 0. Gitea checks the scope before it looks anything up, and nothing has that id.
pub async fn lacking(api: &Api, repo: &RepoName) -> RemoteResult<Vec<String>> {
    let path = format!("/repos/{}", repo.path);
    let mut lacking = Vec::from_iter(api.get::<Repository>(&path).await?.lacking_access());
    for (scope, nothing) in [
        ("write:repository", "pulls/0/reviews/0"),
        ("write:issue", "issues/comments/0"),
    ] {
        let reply = api
            .exchange(&Call::new(Method::DELETE, format!("{path}/{nothing}")))
            .await?;
        lacking.extend(
            reply
                .message()
                .contains(scope)
                .then(|| format!("the scope {scope}")),
        );
    }
    Ok(lacking)
}

pub async fn is_in_team(api: &Api, org: &str, name: &str, login: &str) -> RemoteResult<bool> {
    match team(api, org, name).await? {
        Some(team) => is_member(api, &team, login).await,
        None => Ok(false),
    }
}

pub async fn team(api: &Api, org: &str, name: &str) -> RemoteResult<Option<Team>> {
    let teams = match unless_gone(
        api.list::<Team>(&format!("/orgs/{}/teams", encoded(org)))
            .await,
    ) {
        Err(RemoteError::Denied(_)) => return Err(hidden(name)),
        teams => teams?.unwrap_or_default(),
    };
    Ok(teams
        .into_iter()
        .find(|team| team.name.eq_ignore_ascii_case(name)))
}

/// Whether `login` is in the team. The team itself is asked for first, because to an account
/// outside the organisation it would seem to have no members at all.
async fn is_member(api: &Api, team: &Team, login: &str) -> RemoteResult<bool> {
    let path = format!("/teams/{}", team.id);
    match api.get::<IgnoredAny>(&path).await {
        Err(RemoteError::Denied(_) | RemoteError::NotFound(_)) => return Err(hidden(&team.name)),
        seen => seen?,
    };
    Ok(unless_gone(
        api.get::<IgnoredAny>(&format!("{path}/members/{}", encoded(login)))
            .await,
    )?
    .is_some())
}

fn hidden(team: &str) -> RemoteError {
    RemoteError::Denied(format!("to see who is in the team {team}, {TEAM_ADVICE}"))
}
