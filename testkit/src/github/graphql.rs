//! The GraphQL that the stand-in understands. Each query has to be valid by GitHub's published
//! schema.

use std::sync::LazyLock;

use apollo_compiler::validation::Valid;
use apollo_compiler::{ExecutableDocument, Schema};
use serde_json::json;

use super::REPO;
use super::api::{Answer, NOT_FOUND, Request};
use super::model::Site;

static SCHEMA: LazyLock<Valid<Schema>> = LazyLock::new(|| {
    let text = std::fs::read_to_string(crate::tools::outside("github.graphql")).unwrap();
    // It defines a few fields twice.
    Valid::assume_valid(
        Schema::parse(text, "github.graphql").unwrap_or_else(|faulty| faulty.partial),
    )
});

fn check(query: &str) -> Result<(), String> {
    let document = ExecutableDocument::parse_and_validate(&SCHEMA, query, "query.graphql");
    document
        .map(drop)
        .map_err(|faulty| faulty.errors.to_string())
}

impl Site {
    pub async fn graphql(&mut self, request: &Request<'_>) -> Answer {
        let query = request.body["query"].as_str().unwrap_or_default();
        let variables = &request.body["variables"];
        if let Err(fault) = check(query) {
            self.traffic.complain(fault);
        }
        if query.contains("search(") {
            let found = self.search_users(variables["query"].as_str().unwrap_or_default());
            let nodes = Vec::from_iter(found.map(|login| json!({"login": login})));
            return Ok((
                200,
                json!({"data": {"search": {"nodes": nodes, "pageInfo": {"hasNextPage": false}}}}),
            ));
        }
        let repo = self.repos.get_mut(REPO).unwrap();
        let id_after = |prefix: &str| {
            variables["id"]
                .as_str()?
                .strip_prefix(prefix)?
                .parse::<usize>()
                .ok()
        };
        let data = if query.contains("lastEditedAt") {
            let comment = id_after("IC_")
                .and_then(|id| repo.comments.get(&(id as u64)))
                .ok_or(NOT_FOUND)?;
            json!({"node": {"lastEditedAt": comment.is_edited.then_some(&comment.updated_at)}})
        } else if query.contains("enqueuePullRequest") {
            let number = id_after("PR_").ok_or(NOT_FOUND)?;
            let pull = &repo.pulls[number - 1];
            let may_merge =
                request.account.is_permitted("contents=write") && variables["head"] == pull.head;
            if !may_merge || repo.is_queued(number) || repo.mergeable_state(pull).await != "clean" {
                let errors = json!([{"type": "UNPROCESSABLE", "message": "The pull request cannot be queued"}]);
                return Ok((
                    200,
                    json!({"data": {"enqueuePullRequest": null}, "errors": errors}),
                ));
            }
            repo.enqueue(number, &request.account.login).await;
            json!({"enqueuePullRequest": {"mergeQueueEntry": {"id": "MQE_1"}}})
        } else if query.contains("qualifiedName") {
            let approvals = repo.protection.approvals;
            let may_push = !repo.protection.restricts_pushes;
            let rule = json!({
                "requiredApprovingReviewCount": approvals, "requiresCodeOwnerReviews": false, "viewerCanPush": may_push,
            });
            let rule = ((approvals > 0 || !may_push) && variables["ref"] == "refs/heads/main")
                .then_some(rule);
            json!({"repository": {"ref": {"refUpdateRule": rule}}})
        } else {
            let number = variables["number"].as_u64().ok_or((422, "Unknown query"))? as usize;
            let mut pull = repo.pull_node(repo.pulls.get(number - 1).ok_or(NOT_FOUND)?);
            pull["id"] = json!(format!("PR_{number}"));
            pull["isInMergeQueue"] = json!(repo.is_queued(number));
            json!({"repository": {"pullRequest": pull}})
        };
        Ok((200, json!({"data": data})))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_github_does_not_describe_is_caught() {
        assert_eq!(check("{ viewer { login } }"), Ok(()));
        assert!(
            check("{ viewer { invented } }")
                .unwrap_err()
                .contains("invented")
        );
        assert!(check("query($id: Int!) { node(id: $id) { id } }").is_err());
    }
}
