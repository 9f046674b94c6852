//! Whether GitHub would merge a pull. It says `blocked` without saying by what, and that may be Planwire's own status.

use serde_json::{Value, json};

use crate::domain::approval::{Check, unmet_checks};
use crate::domain::message::StatusNames;
use crate::domain::pull::{Pull, RepoName};
use crate::domain::refusal::Obstacle;
use crate::domain::remote::{RemoteResult, unless_gone};
use crate::forge::api::{Api, Call, encoded};
use crate::forge::rest::wire::{Mergeable, latest_checks};

const REVIEW_DECISION: &str = "query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewDecision } }
}";

pub async fn obstacle(api: &Api, repo: &RepoName, pull: &Pull, own: &StatusNames) -> RemoteResult<Option<Obstacle>> {
    let verdict: Mergeable = api.get(&format!("/repos/{}/pulls/{}", repo.path, pull.number)).await?;
    Ok(match (verdict.mergeable, verdict.mergeable_state.as_str()) {
        (None, _) | (_, "unknown") => Some(Obstacle::Undecided),
        (Some(false), _) | (_, "dirty") => Some(Obstacle::Conflict),
        (_, "clean" | "unstable" | "has_hooks") => None,
        (_, "behind") => Some(Obstacle::Behind),
        (_, "blocked") => blocker(api, repo, pull, own).await?,
        _ => Some(Obstacle::Rule),
    })
}

/// `None` only if one of Planwire's own statuses explains the block, and nothing else that can be read does.
async fn blocker(api: &Api, repo: &RepoName, pull: &Pull, own: &StatusNames) -> RemoteResult<Option<Obstacle>> {
    let answer = review_decision(api, repo, pull.number).await?;
    match answer.pointer("/data/repository/pullRequest/reviewDecision") {
        // Null where no review is required.
        Some(decision) if decision.is_null() || decision == "APPROVED" => {}
        Some(_) => return Ok(Some(Obstacle::Reviews)),
        None => return Ok(Some(Obstacle::Rule)),
    }
    let required = required_checks(api, repo, &pull.base_branch).await?;
    let commit = format!("/repos/{}/commits/{}", repo.path, pull.head);
    let mut checks = latest_checks(api.list(&format!("{commit}/statuses")).await?);
    for name in unmet_checks(&required, &checks, own) {
        let call = Call::get(format!("{commit}/check-runs?check_name={}", encoded(&name)));
        checks.extend(check_runs(api, call).await?);
    }
    let names = unmet_checks(&required, &checks, own);
    let has_passed = |name: &str| checks.iter().any(|check| check.name.eq_ignore_ascii_case(name) && check.has_passed);
    let is_explained = required.iter().any(|name| own.include(name) && !has_passed(name));
    Ok(if names.is_empty() { (!is_explained).then_some(Obstacle::Rule) } else { Some(Obstacle::Checks { names }) })
}

pub async fn check_runs(api: &Api, call: Call) -> RemoteResult<Vec<Check>> {
    let check = |run: &Value| Check {
        name: run["name"].as_str().unwrap_or_default().to_owned(),
        has_passed: matches!(run["conclusion"].as_str(), Some("success" | "neutral" | "skipped")),
    };
    Ok(api.listing(call, |reply| reply.list_in::<Value>("check_runs")).await?.items.iter().map(check).collect())
}

async fn review_decision(api: &Api, repo: &RepoName, number: u64) -> RemoteResult<Value> {
    let (owner, name) = repo.path.split_once('/').unwrap_or_default();
    // On Enterprise Server, GraphQL is beside the REST API.
    let path = if api.root().ends_with("/v3") { "/../graphql" } else { "/graphql" };
    let query = json!({"query": REVIEW_DECISION, "variables": {"owner": owner, "name": name, "number": number}});
    let call = Call::new(http::Method::POST, path).json(&query).on_behalf_of(format!("/repos/{}", repo.path));
    api.call(call).await?.json()
}

/// Those of the branch's protection, and those of its rulesets.
async fn required_checks(api: &Api, repo: &RepoName, branch: &str) -> RemoteResult<Vec<String>> {
    let (path, branch) = (format!("/repos/{}", repo.path), encoded(branch));
    let protected: Value = api.get(&format!("{path}/branches/{branch}")).await?;
    let rules = unless_gone(api.list::<Value>(&format!("{path}/rules/branches/{branch}")).await)?.unwrap_or_default();
    let of_rules = rules
        .iter()
        .flat_map(|rule| items(&rule["parameters"]["required_status_checks"]))
        .map(|check| &check["context"]);
    let names = items(&protected["protection"]["required_status_checks"]["contexts"]).chain(of_rules);
    Ok(names.filter_map(Value::as_str).map(str::to_owned).collect())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
