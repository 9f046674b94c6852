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

/// As much of a branch's protection as GitHub shows to those who do not administer it.
const BRANCH_RULE: &str = "query($owner: String!, $name: String!, $ref: String!) {
  repository(owner: $owner, name: $name) {
    ref(qualifiedName: $ref) { refUpdateRule { requiredApprovingReviewCount requiresCodeOwnerReviews } }
  }
}";

pub async fn requires_approval(api: &Api, repo: &RepoName, branch: &str) -> RemoteResult<bool> {
    let asks = |rule: &Value, count: &str, owners: &str| rule[count].as_u64() > Some(0) || rule[owners] == true;
    let in_ruleset =
        |rule: &Value| asks(&rule["parameters"], "required_approving_review_count", "require_code_owner_review");
    if rulesets(api, repo, branch).await?.iter().any(in_ruleset) {
        return Ok(true);
    }
    let answer = graphql(api, repo, BRANCH_RULE, json!({"ref": format!("refs/heads/{branch}")})).await?;
    let rule = &answer["data"]["repository"]["ref"]["refUpdateRule"];
    Ok(asks(rule, "requiredApprovingReviewCount", "requiresCodeOwnerReviews"))
}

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
    let answer = graphql(api, repo, REVIEW_DECISION, json!({"number": pull.number})).await?;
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

async fn graphql(api: &Api, repo: &RepoName, query: &str, mut variables: Value) -> RemoteResult<Value> {
    let (owner, name) = repo.path.split_once('/').unwrap_or_default();
    // On Enterprise Server, GraphQL is beside the REST API.
    let path = if api.root().ends_with("/v3") { "/../graphql" } else { "/graphql" };
    (variables["owner"], variables["name"]) = (owner.into(), name.into());
    let query = json!({"query": query, "variables": variables});
    let call = Call::new(http::Method::POST, path).json(&query).on_behalf_of(format!("/repos/{}", repo.path));
    api.call(call).await?.json()
}

/// Those of the branch's protection, and those of its rulesets.
async fn required_checks(api: &Api, repo: &RepoName, branch: &str) -> RemoteResult<Vec<String>> {
    let protected: Value = api.get(&format!("/repos/{}/branches/{}", repo.path, encoded(branch))).await?;
    let rules = rulesets(api, repo, branch).await?;
    let of_rules = rules
        .iter()
        .flat_map(|rule| items(&rule["parameters"]["required_status_checks"]))
        .map(|check| &check["context"]);
    let names = items(&protected["protection"]["required_status_checks"]["contexts"]).chain(of_rules);
    Ok(names.filter_map(Value::as_str).map(str::to_owned).collect())
}

/// The rules that they have for the branch.
async fn rulesets(api: &Api, repo: &RepoName, branch: &str) -> RemoteResult<Vec<Value>> {
    let rules = api.list(&format!("/repos/{}/rules/branches/{}", repo.path, encoded(branch))).await;
    Ok(unless_gone(rules)?.unwrap_or_default())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
