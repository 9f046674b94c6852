//! The `Dialect` for Gitea, and for Forgejo, which has the same API.

mod rights;
mod rules;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::Method;
use serde_json::{Value, json};

use super::Merging;
use super::api::{Api, ApiOptions, Bearer, Call, ErrorHints};
use super::rest::{Dialect, RestForge, comments, webhook, wire};
use crate::config::{ForgeSettings, Secret};
use crate::domain::commit::CommitId;
use crate::domain::commit_status::StatusNames;
use crate::domain::pull::merge_blocker::MergeBlocker;
use crate::domain::pull::{MergeMethod, Pull, RepoName};
use crate::domain::remote::rate_limit::Throttle;
use crate::domain::remote::{RemoteResult, unless_gone};
use crate::domain::rights::{Access, RequiredPermissions};
use crate::domain::rollout::destruction::Push;

const API_OPTIONS: ApiOptions = ApiOptions {
    page_size: ("limit", 50),
    writes: Throttle::new(1, Duration::ZERO),
    advice: ErrorHints::of_token(
        "give its account write access, and the `token` the scopes write:repository, write:issue and read:user",
    ),
};

pub struct Gitea {
    token: Secret,
}

pub fn connect(settings: &ForgeSettings) -> anyhow::Result<RestForge<Gitea>> {
    let root = settings
        .api_url
        .as_ref()
        .map_or_else(|| format!("{}/api/v1", settings.url()), ToString::to_string);
    let token = settings.token()?.clone();
    Ok(RestForge::new(
        settings,
        Api::new(&root, Arc::new(Bearer::new(&token)?), API_OPTIONS),
        Gitea { token },
    ))
}

#[async_trait]
impl Dialect for Gitea {
    const WEBHOOKS: webhook::Format = webhook::Format {
        signature_headers: &["x-gitea-signature", "x-forgejo-signature"],
        signature_prefix: "",
        event_headers: &["x-gitea-event", "x-forgejo-event"],
        delivery_headers: &["x-gitea-delivery", "x-forgejo-delivery"],
        pull_events: &[(
            "pull_request",
            &[
                "opened",
                "reopened",
                "synchronized",
                "edited",
                "closed",
                "review_requested",
                "review_request_removed",
            ],
        )],
        review_events: &[
            ("pull_request_approved", &["reviewed"]),
            ("pull_request_rejected", &["reviewed"]),
        ],
        comment_events: &[
            ("issue_comment", &["created", "edited", "deleted"]),
            (
                "pull_request_comment",
                &["reviewed", "created", "edited", "deleted"],
            ),
        ],
    };
    const APPROVE: &str = "APPROVED";

    fn label_key(label: &wire::Label) -> Value {
        label.id.into()
    }

    /// Deletes the review. Only an administrator may dismiss a review, but its author may delete
    /// it.
    fn withdrawal(review_path: String, _: &str) -> Call {
        Call::new(Method::DELETE, review_path)
    }

    async fn git_token(&self, _: &Api, _: &RepoName) -> RemoteResult<Secret> {
        Ok(self.token.clone())
    }

    async fn merge(
        api: &Api,
        repo: &RepoName,
        pull: &Pull,
        method: MergeMethod,
    ) -> RemoteResult<Merging> {
        let call = Call::new(
            Method::POST,
            format!("/repos/{}/pulls/{}/merge", repo.path, pull.number),
        );
        api.call(call.json(&json!({"Do": method, "head_commit_id": pull.head})))
            .await
            .map(|_| Merging::Done)
    }

    async fn pulls_of_commit(api: &Api, commit_path: &str) -> RemoteResult<Vec<wire::Pull>> {
        Ok(unless_gone(api.get(&format!("{commit_path}/pull")).await)?
            .into_iter()
            .collect())
    }

    /// Reads pushes from the activity feed. The feed has a push's commits as JSON text, and the
    /// commits before and after it only in a link.
    async fn pushes(api: &Api, repo: &RepoName, branch: &str) -> RemoteResult<Vec<Push>> {
        let feed: Vec<Value> = api
            .get(&format!("/repos/{}/activities/feeds?limit=50", repo.path))
            .await?;
        let reference = format!("refs/heads/{branch}");
        let push = |activity: &Value| {
            let content: Value = serde_json::from_str(activity["content"].as_str()?).ok()?;
            let (before, after) = content["CompareURL"]
                .as_str()?
                .rsplit_once('/')?
                .1
                .split_once("...")?;
            Push::new(before, after, activity["act_user"]["login"].as_str()?)
        };
        let to_branch = feed
            .iter()
            .filter(|it| it["op_type"] == "commit_repo" && it["ref_name"] == reference);
        Ok(to_branch.filter_map(push).collect())
    }

    async fn requires_approval(api: &Api, repo: &RepoName, branch: &str) -> RemoteResult<bool> {
        Ok(rules::protection(api, repo, branch)
            .await?
            .required_approvals
            > 0)
    }

    async fn has_access(
        api: &Api,
        repo: &RepoName,
        login: &str,
        need: Access,
    ) -> RemoteResult<bool> {
        rights::has_access(api, repo, login, need).await
    }

    async fn lacking_rights(
        &self,
        api: &Api,
        repo: &RepoName,
        _: RequiredPermissions,
    ) -> RemoteResult<Vec<String>> {
        rights::lacking(api, repo).await
    }

    async fn sees_team(api: &Api, org: &str, team: &str) -> RemoteResult<bool> {
        Ok(rights::team(api, org, team).await?.is_some())
    }

    async fn is_in_team(api: &Api, org: &str, team: &str, login: &str) -> RemoteResult<bool> {
        rights::is_in_team(api, org, team, login).await
    }

    async fn merge_blocker(
        forge: &RestForge<Self>,
        repo: &RepoName,
        pull: &Pull,
        own: &StatusNames,
    ) -> RemoteResult<Option<MergeBlocker>> {
        rules::merge_blocker(forge, repo, pull, own).await
    }

    fn code_comment_paths(pull_path: &str, reviews: &[comments::Review]) -> Vec<String> {
        let with_comments = reviews.iter().filter(|review| review.has_public_comments());
        with_comments
            .map(|review| format!("{pull_path}/reviews/{}/comments", review.id))
            .collect()
    }

    /// Reads the head from the pull's git reference. In the pull itself, Gitea gives the branch's
    /// tip as the head, even when the branch has moved on since the merge.
    async fn merged_head(
        api: &Api,
        repo: &RepoName,
        number: u64,
    ) -> RemoteResult<Option<CommitId>> {
        let found = unless_gone(
            api.get::<Value>(&format!("/repos/{}/git/refs/pull/{number}/head", repo.path))
                .await,
        )?;
        // The answer is one reference or a list of them.
        Ok(found.and_then(|found| {
            serde_json::from_value(found.get(0).unwrap_or(&found)["object"]["sha"].clone()).ok()
        }))
    }
}
