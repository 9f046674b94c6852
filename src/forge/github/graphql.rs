//! The queries and mutations for what only GitHub's GraphQL API can tell or do.

use serde_json::{Value, json};

use crate::domain::pull::{Pull, RepoName};
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::forge::api::{Api, Call};

const REVIEWS: &str = "query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewDecision
      latestOpinionatedReviews(first: 100, writersOnly: true) { nodes { state author { login } } }
      reviewThreads(first: 100) { nodes { isResolved } pageInfo { hasNextPage } }
      baseRef { refUpdateRule { requiresConversationResolution } }
    }
  }
}";

const BRANCH_RULE: &str = "query($owner: String!, $name: String!, $ref: String!) {
  repository(owner: $owner, name: $name) {
    ref(qualifiedName: $ref) { refUpdateRule { requiredApprovingReviewCount requiresCodeOwnerReviews viewerCanPush } }
  }
}";

const USERS: &str = "query($query: String!) {
  search(query: $query, type: USER, first: 100) { nodes { ... on User { login } } pageInfo { hasNextPage } }
}";

const LAST_EDIT: &str =
    "query($id: ID!) { node(id: $id) { ... on IssueComment { lastEditedAt } } }";

const PLACE_IN_QUEUE: &str = "query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { id isInMergeQueue } }
}";

const ENQUEUE: &str = "mutation($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { mergeQueueEntry { id } }
}";

/// How the reviews of a pull stand.
pub struct Reviews {
    /// GitHub's `reviewDecision`. It is `None` where no review is required, but also where only a
    /// ruleset requires one.
    pub decision: Option<String>,
    /// The logins of the writers whose approvals stand.
    pub approvers: Vec<String>,
    pub may_have_open_thread: bool,
    /// Whether the branch's own protection, as opposed to a ruleset, requires threads to be
    /// resolved.
    pub must_resolve_threads: bool,
}

/// Returns how the reviews of a pull stand, or `None` if GitHub does not say.
pub async fn reviews(api: &Api, repo: &RepoName, number: u64) -> RemoteResult<Option<Reviews>> {
    let answer = ask_of_repository(api, repo, REVIEWS, json!({"number": number})).await?;
    let pull = &answer["pullRequest"];
    let nodes = |list: &str| pull[list]["nodes"].as_array().into_iter().flatten();
    Ok(pull.get("reviewDecision").map(|decision| Reviews {
        decision: decision.as_str().map(str::to_owned),
        approvers: nodes("latestOpinionatedReviews")
            .filter(|review| review["state"] == "APPROVED")
            .filter_map(|review| review["author"]["login"].as_str().map(str::to_owned))
            .collect(),
        may_have_open_thread: nodes("reviewThreads").any(|thread| thread["isResolved"] != true)
            || pull["reviewThreads"]["pageInfo"]["hasNextPage"] != false,
        must_resolve_threads: pull["baseRef"]["refUpdateRule"]["requiresConversationResolution"]
            == true,
    }))
}

pub async fn protection_requires_approval(
    api: &Api,
    repo: &RepoName,
    branch: &str,
) -> RemoteResult<bool> {
    let rule = protection(api, repo, branch).await?;
    Ok(rule["requiredApprovingReviewCount"].as_u64() > Some(0)
        || rule["requiresCodeOwnerReviews"] == true)
}

pub async fn may_push(api: &Api, repo: &RepoName, branch: &str) -> RemoteResult<bool> {
    Ok(protection(api, repo, branch).await?["viewerCanPush"] != false)
}

/// Returns as much of a branch's protection as GitHub shows to those who do not administer it.
async fn protection(api: &Api, repo: &RepoName, branch: &str) -> RemoteResult<Value> {
    let answer = ask_of_repository(
        api,
        repo,
        BRANCH_RULE,
        json!({"ref": format!("refs/heads/{branch}")}),
    )
    .await?;
    Ok(answer["ref"]["refUpdateRule"].clone())
}

/// Returns the logins that a search finds, or none if they do not fit on one page. The REST search
/// would leave out managed users.
pub async fn search_users(api: &Api, query: &str) -> RemoteResult<Vec<String>> {
    let answer: Value = api
        .call(call(api, USERS, json!({"query": query})))
        .await?
        .json()?;
    let found = &answer["data"]["search"];
    let users = found["nodes"]
        .as_array()
        .filter(|_| found["pageInfo"]["hasNextPage"] == false)
        .into_iter()
        .flatten();
    Ok(users
        .filter_map(|user| user["login"].as_str().map(str::to_owned))
        .collect())
}

/// Whether the comment with this node id has been edited. Also true if GitHub does not say.
pub async fn was_edited(api: &Api, repo: &RepoName, comment: &str) -> RemoteResult<bool> {
    let answer = ask(api, repo, LAST_EDIT, json!({"id": comment})).await?;
    Ok(answer["data"]["node"].get("lastEditedAt") != Some(&Value::Null))
}

/// Puts the pull in the merge queue, unless it is there already. So asking twice is safe.
pub async fn enqueue(api: &Api, repo: &RepoName, pull: &Pull) -> RemoteResult<()> {
    let found =
        ask_of_repository(api, repo, PLACE_IN_QUEUE, json!({"number": pull.number})).await?;
    if found["pullRequest"]["isInMergeQueue"] == true {
        return Ok(());
    }
    let answer = ask(
        api,
        repo,
        ENQUEUE,
        json!({"id": found["pullRequest"]["id"], "head": pull.head}),
    )
    .await?;
    if answer["data"]["enqueuePullRequest"]["mergeQueueEntry"].is_null() {
        let why = answer["errors"][0]["message"].as_str().unwrap_or_default();
        return Err(RemoteError::Declined(format!(
            "the merge queue has not taken it: {why}"
        )));
    }
    Ok(())
}

async fn ask_of_repository(
    api: &Api,
    repo: &RepoName,
    query: &str,
    mut variables: Value,
) -> RemoteResult<Value> {
    let (owner, name) = repo.path.split_once('/').unwrap_or_default();
    variables["owner"] = owner.into();
    variables["name"] = name.into();
    Ok(ask(api, repo, query, variables).await?["data"]["repository"].clone())
}

async fn ask(api: &Api, repo: &RepoName, query: &str, variables: Value) -> RemoteResult<Value> {
    api.call(call(api, query, variables).on_behalf_of(format!("/repos/{}", repo.path)))
        .await?
        .json()
}

fn call(api: &Api, query: &str, variables: Value) -> Call {
    // On Enterprise Server, GraphQL is beside the REST API.
    let path = if api.root().ends_with("/v3") {
        "/../graphql"
    } else {
        "/graphql"
    };
    let call =
        Call::new(http::Method::POST, path).json(&json!({"query": query, "variables": variables}));
    if query.starts_with("query") {
        call.read_only()
    } else {
        call
    }
}
