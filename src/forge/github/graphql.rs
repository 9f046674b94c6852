//! What only GitHub's GraphQL API can tell or do.

use serde_json::{Value, json};

use crate::domain::pull::{Pull, RepoName};
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::forge::api::{Api, Call};

const REVIEWS: &str = "query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewDecision
      latestOpinionatedReviews(first: 100, writersOnly: true) { nodes { state } }
      reviewThreads(first: 100) { nodes { isResolved } pageInfo { hasNextPage } }
      baseRef { refUpdateRule { requiresConversationResolution } }
    }
  }
}";

const BRANCH_RULE: &str = "query($owner: String!, $name: String!, $ref: String!) {
  repository(owner: $owner, name: $name) {
    ref(qualifiedName: $ref) { refUpdateRule { requiredApprovingReviewCount requiresCodeOwnerReviews } }
  }
}";

const LAST_EDIT: &str = "query($id: ID!) { node(id: $id) { ... on IssueComment { lastEditedAt } } }";

const PLACE_IN_QUEUE: &str = "query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { id isInMergeQueue } }
}";

const ENQUEUE: &str = "mutation($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { mergeQueueEntry { id } }
}";

/// How the reviews of a pull stand.
pub struct Reviews {
    /// `None` where no review is required, but also where only a ruleset requires one.
    pub decision: Option<String>,
    /// By writers.
    pub approvals: u64,
    pub may_have_open_thread: bool,
    /// The branch's own protection asks for that, as opposed to a ruleset.
    pub must_resolve_threads: bool,
}

/// `None` if GitHub does not say.
pub async fn reviews(api: &Api, repo: &RepoName, number: u64) -> RemoteResult<Option<Reviews>> {
    let answer = ask_of_repository(api, repo, REVIEWS, json!({"number": number})).await?;
    let pull = &answer["pullRequest"];
    let nodes = |list: &str| pull[list]["nodes"].as_array().into_iter().flatten();
    Ok(pull.get("reviewDecision").map(|decision| Reviews {
        decision: decision.as_str().map(str::to_owned),
        approvals: nodes("latestOpinionatedReviews").filter(|review| review["state"] == "APPROVED").count() as u64,
        may_have_open_thread: nodes("reviewThreads").any(|thread| thread["isResolved"] != true)
            || pull["reviewThreads"]["pageInfo"]["hasNextPage"] != false,
        must_resolve_threads: pull["baseRef"]["refUpdateRule"]["requiresConversationResolution"] == true,
    }))
}

/// This is as much of a branch's protection as GitHub shows to those who do not administer it.
pub async fn protection_requires_approval(api: &Api, repo: &RepoName, branch: &str) -> RemoteResult<bool> {
    let answer = ask_of_repository(api, repo, BRANCH_RULE, json!({"ref": format!("refs/heads/{branch}")})).await?;
    let rule = &answer["ref"]["refUpdateRule"];
    Ok(rule["requiredApprovingReviewCount"].as_u64() > Some(0) || rule["requiresCodeOwnerReviews"] == true)
}

/// Also true if GitHub does not say.
pub async fn was_edited(api: &Api, repo: &RepoName, comment: &str) -> RemoteResult<bool> {
    let answer = ask(api, repo, LAST_EDIT, json!({"id": comment})).await?;
    Ok(answer["data"]["node"].get("lastEditedAt") != Some(&Value::Null))
}

/// Asking twice is safe.
pub async fn enqueue(api: &Api, repo: &RepoName, pull: &Pull) -> RemoteResult<()> {
    let found = ask_of_repository(api, repo, PLACE_IN_QUEUE, json!({"number": pull.number})).await?;
    if found["pullRequest"]["isInMergeQueue"] == true {
        return Ok(());
    }
    let answer = ask(api, repo, ENQUEUE, json!({"id": found["pullRequest"]["id"], "head": pull.head})).await?;
    if answer["data"]["enqueuePullRequest"]["mergeQueueEntry"].is_null() {
        let why = answer["errors"][0]["message"].as_str().unwrap_or_default();
        return Err(RemoteError::Declined(format!("the merge queue has not taken it: {why}")));
    }
    Ok(())
}

async fn ask_of_repository(api: &Api, repo: &RepoName, query: &str, mut variables: Value) -> RemoteResult<Value> {
    let (owner, name) = repo.path.split_once('/').unwrap_or_default();
    (variables["owner"], variables["name"]) = (owner.into(), name.into());
    Ok(ask(api, repo, query, variables).await?["data"]["repository"].clone())
}

async fn ask(api: &Api, repo: &RepoName, query: &str, variables: Value) -> RemoteResult<Value> {
    // On Enterprise Server, GraphQL is beside the REST API.
    let path = if api.root().ends_with("/v3") { "/../graphql" } else { "/graphql" };
    let query = json!({"query": query, "variables": variables});
    let call = Call::new(http::Method::POST, path).json(&query).on_behalf_of(format!("/repos/{}", repo.path));
    api.call(call).await?.json()
}
