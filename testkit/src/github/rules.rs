//! Branch protection, and GitHub's verdict on a pull.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::model::{Pull, Repo, now};
use super::shapes;

impl Repo {
    /// The first required check is in the branch's protection, and the others are in a ruleset.
    pub fn branch_json(&self) -> Value {
        let contexts: Vec<_> = self.protection.checks.iter().take(1).collect();
        let fields = json!({
            "name": "main",
            "protected": true,
            "protection": {"required_status_checks": {"contexts": contexts, "checks": []}},
            "commit": shapes::commit(&"0".repeat(40), &[], "", &now()),
            "_links": shapes::linked(json!({}), "self html"),
        });
        shapes::linked(fields, "protection_url")
    }

    pub fn rules_json(&self) -> Value {
        let checks: Vec<Value> = self
            .protection
            .checks
            .iter()
            .skip(1)
            .map(|name| json!({"context": name}))
            .collect();
        let parameters = json!({"required_status_checks": checks, "strict_required_status_checks_policy": false});
        let usual = [
            json!({"type": "deletion"}),
            json!({"type": "required_status_checks", "parameters": parameters}),
        ];
        usual
            .into_iter()
            .chain(self.protection.rules.iter().map(|(rule, _)| rule.clone()))
            .collect()
    }

    /// That of the latest status or check run of this name. Empty if there is none.
    pub fn check_state(&self, commit: &str, name: &str) -> &str {
        let status = self
            .statuses
            .iter()
            .find(|(of, status)| of == commit && status["context"] == name);
        let run = self
            .check_runs
            .iter()
            .rfind(|run| run["head_sha"] == commit && run["name"] == name);
        status
            .map(|(_, status)| &status["state"])
            .or(run.map(|run| &run["conclusion"]))
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    /// A pull as GraphQL has it.
    pub fn pull_node(&self, pull: &Pull) -> Value {
        let review =
            |it: &Value| json!({"state": it["state"], "author": {"login": it["user"]["login"]}});
        let reviews = Vec::from_iter(last_words(pull).into_iter().map(review));
        let threads = Vec::from_iter(pull.has_open_thread.then(|| json!({"isResolved": false})));
        json!({
            "reviewDecision": self.review_decision(pull),
            "latestOpinionatedReviews": {"nodes": reviews},
            "reviewThreads": {"nodes": threads, "pageInfo": {"hasNextPage": false}},
            "baseRef": {"refUpdateRule": {"requiresConversationResolution": false}},
        })
    }

    /// Null unless the branch's own protection requires a review.
    fn review_decision(&self, pull: &Pull) -> Option<&'static str> {
        let count = |state: &str| {
            last_words(pull)
                .into_iter()
                .filter(|last| last["state"] == state)
                .count()
        };
        (self.protection.approvals > 0).then(|| match () {
            () if count("CHANGES_REQUESTED") > 0 => "CHANGES_REQUESTED",
            () if count("APPROVED") < self.protection.approvals => "REVIEW_REQUIRED",
            () => "APPROVED",
        })
    }

    /// Like GitHub's, it says `blocked` without saying by what.
    pub async fn mergeable_state(&self, pull: &Pull) -> &'static str {
        let has_passed = |name: &String| self.check_state(&pull.head, name) == "success";
        let is_reviewed = matches!(self.review_decision(pull), None | Some("APPROVED"));
        match () {
            () if pull.is_closed => "unknown",
            () if !self.git.merges_cleanly(&pull.base, &pull.head).await => "dirty",
            () if pull.is_draft => "draft",
            () if !is_reviewed || !self.protection.checks.iter().all(has_passed) => "blocked",
            () if self.protection.rules.iter().any(|(_, is_met)| !is_met) => "blocked",
            () => "clean",
        }
    }
}

/// Each reviewer's last review that takes a side.
fn last_words(pull: &Pull) -> Vec<&Value> {
    let counts = |review: &&Value| review["state"] != "COMMENTED";
    let by_user = pull
        .reviews
        .iter()
        .filter(counts)
        .map(|review| (review["user"].to_string(), review));
    BTreeMap::from_iter(by_user).into_values().collect()
}
