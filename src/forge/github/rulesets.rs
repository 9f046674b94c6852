//! Reads the rules that GitHub's rulesets set for a branch.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::graphql::Reviews;
use super::required_reviewers::RequiredReviewer;
use crate::domain::pull::merge_blocker::MergeBlocker;
use crate::domain::pull::{MergeMethod, RepoName};
use crate::domain::remote::{RemoteError, RemoteResult, unless_gone};
use crate::forge::api::{Api, encoded};

/// The kinds of rule that hold no pull back, as they are about how the branch may move, or about
/// pushes.
const NO_OBSTACLES: [&str; 12] = [
    "branch_name_pattern",
    "copilot_code_review",
    "creation",
    "deletion",
    "file_extension_restriction",
    "file_path_restriction",
    "max_file_path_length",
    "max_file_size",
    "merge_queue",
    "non_fast_forward",
    "required_linear_history",
    "tag_name_pattern",
];

pub struct Rules(Vec<Value>);

impl Rules {
    pub async fn of(api: &Api, repo: &RepoName, branch: &str) -> RemoteResult<Self> {
        let rules = api
            .list(&format!(
                "/repos/{}/rules/branches/{}",
                repo.path,
                encoded(branch)
            ))
            .await;
        Ok(Self(unless_gone(rules)?.unwrap_or_default()))
    }

    pub fn required_checks(&self) -> impl Iterator<Item = &str> {
        let checks = self
            .parameters("required_status_checks")
            .flat_map(|it| items(&it["required_status_checks"]));
        checks.filter_map(|check| check["context"].as_str())
    }

    /// Lists the path of each required workflow, once for each repository that it is taken from.
    pub fn required_workflows(&self) -> Vec<&str> {
        let workflows = self
            .parameters("workflows")
            .flat_map(|it| items(&it["workflows"]));
        let sources = workflows.map(|it| {
            (
                it["path"].as_str().unwrap_or_default(),
                it["repository_id"].as_u64(),
            )
        });
        BTreeSet::from_iter(sources)
            .into_iter()
            .map(|(path, _)| path)
            .collect()
    }

    pub fn required_reviewers(&self) -> RemoteResult<Vec<RequiredReviewer>> {
        let read = self
            .teams()
            .map(RequiredReviewer::deserialize)
            .collect::<Result<_, _>>();
        read.map_err(|error| {
            RemoteError::Invalid(format!(
                "cannot read a ruleset's `required_reviewers`: {error}"
            ))
        })
    }

    pub fn require_approval(&self) -> bool {
        self.approvals() > 0
            || self.ask_for("require_code_owner_review")
            || self.teams().next().is_some()
    }

    pub fn allow(&self, method: MergeMethod) -> bool {
        let is_listed =
            |list: &Value| list.is_null() || items(list).any(|it| *it == method.to_string());
        let is_linear = self.parameters("required_linear_history").next().is_some();
        !(is_linear && method == MergeMethod::Merge)
            && self
                .parameters("pull_request")
                .all(|it| is_listed(&it["allowed_merge_methods"]))
    }

    /// Returns what blocks a merge as far as reviews go: missing approvals, or unresolved threads.
    pub fn unmet_by(&self, reviews: &Reviews) -> Option<MergeBlocker> {
        let must_resolve =
            reviews.must_resolve_threads || self.ask_for("required_review_thread_resolution");
        match reviews.decision.as_deref() {
            Some(decision) if decision != "APPROVED" => Some(MergeBlocker::Reviews),
            _ if (reviews.approvers.len() as u64) < self.approvals() => Some(MergeBlocker::Reviews),
            _ => (must_resolve && reviews.may_have_open_thread)
                .then_some(MergeBlocker::Conversations),
        }
    }

    /// Names the rules of which Planwire cannot tell whether they are met. Any kind of rule that it
    /// does not know is among them.
    pub fn unjudged(&self, reviews: &Reviews) -> Vec<String> {
        let is_judged = |kind: &&str| {
            NO_OBSTACLES.contains(kind)
                || ["pull_request", "required_status_checks", "workflows"].contains(kind)
        };
        let kinds = self
            .0
            .iter()
            .filter_map(|rule| rule["type"].as_str())
            .filter(|kind| !is_judged(kind));
        let left_to_decision = ["require_code_owner_review", "require_last_push_approval"];
        let undecided = left_to_decision
            .into_iter()
            .filter(|setting| reviews.decision.is_none() && self.ask_for(setting));
        let names = kinds.chain(undecided);
        Vec::from_iter(BTreeSet::from_iter(names.map(str::to_owned)))
    }

    fn approvals(&self) -> u64 {
        let counts = self
            .parameters("pull_request")
            .filter_map(|it| it["required_approving_review_count"].as_u64());
        counts.max().unwrap_or(0)
    }

    fn teams(&self) -> impl Iterator<Item = &Value> {
        let teams = self
            .parameters("pull_request")
            .flat_map(|it| items(&it["required_reviewers"]));
        teams.filter(|team| team["minimum_approvals"].as_u64() > Some(0))
    }

    fn ask_for(&self, setting: &str) -> bool {
        self.parameters("pull_request")
            .any(|it| it[setting] == true)
    }

    fn parameters(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.0
            .iter()
            .filter(move |rule| rule["type"] == kind)
            .map(|rule| &rule["parameters"])
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
