//! Works out whether GitHub would merge a pull. GitHub says `blocked` without saying by what, and
//! the cause may be Planwire's own status.

use serde_json::Value;

use super::rulesets::Rules;
use super::{checks, graphql, required_reviewers};
use crate::domain::commit_status::StatusNames;
use crate::domain::pull::merge_blocker::{MergeBlocker, unmet_checks};
use crate::domain::pull::{Pull, RepoName};
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::forge::api::{Api, encoded};
use crate::forge::rest::statuses;
use crate::forge::rest::wire::Mergeable;

pub async fn requires_approval(api: &Api, repo: &RepoName, branch: &str) -> RemoteResult<bool> {
    Ok(Rules::of(api, repo, branch).await?.require_approval()
        || graphql::protection_requires_approval(api, repo, branch).await?)
}

pub async fn merge_blocker(
    api: &Api,
    repo: &RepoName,
    pull: &Pull,
    own: &StatusNames,
) -> RemoteResult<Option<MergeBlocker>> {
    let verdict: Mergeable = api
        .get(&format!("/repos/{}/pulls/{}", repo.path, pull.number))
        .await?;
    Ok(
        match (verdict.mergeable, verdict.mergeable_state.as_str()) {
            (None, _) | (_, "unknown") => Some(MergeBlocker::Undecided),
            (Some(false), _) | (_, "dirty") => Some(MergeBlocker::Conflict),
            (_, "clean" | "unstable" | "has_hooks") => None,
            (_, "behind") => Some(MergeBlocker::Behind),
            (_, "blocked") => why_blocked(api, repo, pull, own).await?,
            _ => Some(MergeBlocker::Rule),
        },
    )
}

/// Works out why GitHub calls a pull `blocked`. Returns `None` only if one of Planwire's own
/// statuses explains the block, and no other rule may be behind it too.
async fn why_blocked(
    api: &Api,
    repo: &RepoName,
    pull: &Pull,
    own: &StatusNames,
) -> RemoteResult<Option<MergeBlocker>> {
    let Some(reviews) = graphql::reviews(api, repo, pull.number).await? else {
        return Ok(Some(MergeBlocker::Rule));
    };
    let rules = Rules::of(api, repo, &pull.base_branch).await?;
    if let Some(blocker) = rules.unmet_by(&reviews) {
        return Ok(Some(blocker));
    }

    let mut unjudged = rules.unjudged(&reviews);
    let teams = async {
        required_reviewers::unmet(
            api,
            repo,
            pull,
            rules.required_reviewers()?,
            &reviews.approvers,
        )
        .await
    };
    let teams = unless_hidden(teams.await, "required_reviewers", &mut unjudged)?;
    if !teams.is_empty() {
        return Ok(Some(MergeBlocker::Teams { names: teams }));
    }
    let workflows =
        checks::unpassed_workflows(api, repo, &pull.head, &rules.required_workflows()).await;
    let workflows = unless_hidden(workflows, "workflows", &mut unjudged)?;

    let mut required = checks_of_protection(api, repo, &pull.base_branch).await?;
    required.extend(rules.required_checks().map(str::to_owned));
    let mut checks = statuses::latest_checks(statuses::list(api, repo, &pull.head).await?);
    for name in unmet_checks(&required, &checks, own) {
        checks.extend(checks::latest(api, repo, &pull.head, Some(&name)).await?);
    }
    let unmet = [unmet_checks(&required, &checks, own), workflows].concat();
    let has_passed = |name: &str| {
        checks
            .iter()
            .any(|check| check.name.eq_ignore_ascii_case(name) && check.has_passed)
    };
    let is_explained = required
        .iter()
        .any(|name| own.include(name) && !has_passed(name));
    Ok(match () {
        () if !unmet.is_empty() => Some(MergeBlocker::Checks { names: unmet }),
        () if !is_explained => Some(MergeBlocker::Rule),
        () if !unjudged.is_empty() => Some(MergeBlocker::Unjudged { names: unjudged }),
        () => None,
    })
}

/// Passes `unmet` on, unless Planwire was not able to read what the rule needs. Then it adds `rule`
/// to `unjudged`, and returns an empty list.
fn unless_hidden(
    unmet: RemoteResult<Vec<String>>,
    rule: &str,
    unjudged: &mut Vec<String>,
) -> RemoteResult<Vec<String>> {
    match unmet {
        Err(
            error @ (RemoteError::Denied(_) | RemoteError::NotFound(_) | RemoteError::Invalid(_)),
        ) => {
            tracing::warn!(%error, rule, "cannot tell whether a ruleset's rule is met");
            unjudged.push(rule.to_owned());
            Ok(Vec::new())
        }
        unmet => unmet,
    }
}

async fn checks_of_protection(
    api: &Api,
    repo: &RepoName,
    branch: &str,
) -> RemoteResult<Vec<String>> {
    let branch: Value = api
        .get(&format!(
            "/repos/{}/branches/{}",
            repo.path,
            encoded(branch)
        ))
        .await?;
    let names = branch["protection"]["required_status_checks"]["contexts"]
        .as_array()
        .into_iter()
        .flatten();
    Ok(names.filter_map(Value::as_str).map(str::to_owned).collect())
}
