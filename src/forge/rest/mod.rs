//! Implements `Forge` for the REST API that GitHub defined and Gitea follows. A `Dialect` supplies
//! what differs between them.

pub mod comments;
mod dialect;
mod labels;
pub mod statuses;
pub mod webhook;
pub mod wire;

use async_trait::async_trait;
use http::{HeaderMap, Method};
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};

pub use self::dialect::{Dialect, account_login, account_repositories};
use super::api::{Api, Call, Reply};
use super::{
    CommentVersion, Delivery, Forge, Merging, PostedComment, Rejection, RepoDetails,
    settled_merge_blocker,
};
use crate::config::{ForgeSettings, Secret};
use crate::domain::Timestamp;
use crate::domain::commit::{CommitId, PullCommit};
use crate::domain::commit_status::{Status, StatusNames, StatusState};
use crate::domain::outbox::message::OwnComment;
use crate::domain::pull::comment::PullComment;
use crate::domain::pull::label::Label;
use crate::domain::pull::merge_blocker::MergeBlocker;
use crate::domain::pull::polling::OpenPull;
use crate::domain::pull::review::Review;
use crate::domain::pull::{MergeMethod, Pull, RepoName};
use crate::domain::remote::git_remote::GitRemote;
use crate::domain::remote::{RemoteResult, unless_gone};
use crate::domain::rights::{Access, RequiredPermissions};
use crate::domain::rollout::destruction::Push;
use crate::util::redact::Secrets;

/// How old a pull's `updated_at` must be before any further change is sure to move it. These forges
/// count whole seconds, so a pull can change again with no change in its time.
const SETTLING_MS: i64 = 2_000;
/// An hour. The time from which comments are asked for is rounded down to it, as only a repeated
/// request can be answered with "not modified".
const HOUR_MS: i64 = 3_600_000;

pub struct RestForge<D> {
    pub api: Api,
    dialect: D,
    name: String,
    url: String,
    webhook_secret: Option<Secret>,
    own_login: OnceCell<String>,
    /// Held while a label is set, as Gitea would let two pulls create the same label twice.
    labelling: Mutex<()>,
}

impl<D: Dialect> RestForge<D> {
    pub fn new(settings: &ForgeSettings, api: Api, dialect: D) -> Self {
        Self {
            api,
            dialect,
            name: settings.name.clone(),
            url: settings.url().to_owned(),
            webhook_secret: settings.webhook_secret.clone(),
            own_login: OnceCell::new(),
            labelling: Mutex::new(()),
        }
    }

    /// Lists Planwire's own approvals of a pull that have not been dismissed, each with its id.
    async fn own_approvals(
        &self,
        repo: &RepoName,
        number: u64,
    ) -> RemoteResult<Vec<(u64, Review)>> {
        let reviews = self
            .api
            .list::<wire::Review>(&format!("/repos/{}/pulls/{number}/reviews", repo.path))
            .await?;
        let own = self.own_login().await?;
        let reviews = reviews
            .into_iter()
            .filter_map(|it| Some((it.id, it.decisive()?)));
        Ok(reviews
            .filter(|(_, review)| review.approves && review.reviewer.eq_ignore_ascii_case(&own))
            .collect())
    }

    /// Reads the repository's own record, which rarely changes.
    async fn repository_record(&self, repo: &RepoName) -> RemoteResult<wire::Repository> {
        let call = Call::get(format!("/repos/{}", repo.path)).polled();
        self.api.call(call).await?.json()
    }

    async fn write_comment(
        &self,
        method: Method,
        path: String,
        body: &str,
    ) -> RemoteResult<PostedComment> {
        Ok(self
            .api
            .call(Call::new(method, path).json(&json!({"body": body})))
            .await?
            .json::<wire::Comment>()?
            .into())
    }
}

#[async_trait]
impl<D: Dialect> Forge for RestForge<D> {
    fn read_webhook(
        &self,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Option<Delivery>, Rejection> {
        D::WEBHOOKS.read(&self.name, self.webhook_secret.as_ref(), headers, body)
    }

    fn minted_secrets(&self) -> Secrets {
        self.dialect.minted_secrets()
    }

    async fn git_remote(&self, repo: &RepoName) -> RemoteResult<GitRemote> {
        let url = format!("{}/{}.git", self.url, repo.path);
        let token = self.dialect.git_token(&self.api, repo).await?;
        Ok(GitRemote {
            url,
            username: GitRemote::TOKEN_USER.to_owned(),
            token: token.expose().into(),
        })
    }

    fn head_reference(&self, pull: u64) -> String {
        format!("refs/pull/{pull}/head")
    }

    fn commit_url(&self, repo: &RepoName, commit: &CommitId) -> String {
        format!("{}/{}/commit/{commit}", self.url, repo.path)
    }

    fn has_merge_queues(&self) -> bool {
        D::HAS_MERGE_QUEUES
    }

    fn api_root(&self) -> &str {
        self.api.root()
    }

    fn calls_left(&self) -> Option<u64> {
        self.api.calls_left()
    }

    async fn repositories(&self) -> RemoteResult<Vec<RepoName>> {
        let listed = self.dialect.repositories(&self.api).await?;
        Ok(listed
            .iter()
            .filter(|repo| repo.is_in_use())
            .filter_map(|repo| RepoName::new(&self.name, &repo.full_name))
            .collect())
    }

    async fn repository(&self, repo: &RepoName) -> RemoteResult<RepoDetails> {
        let found = self.repository_record(repo).await?;
        Ok(RepoDetails {
            id: found.id,
            path: found.full_name,
            default_branch: Some(found.default_branch),
            is_public: !found.private,
        })
    }

    async fn pull(&self, repo: &RepoName, number: u64) -> RemoteResult<Pull> {
        let pull = Pull::from(
            self.api
                .get::<wire::Pull>(&format!("/repos/{}/pulls/{number}", repo.path))
                .await?,
        );
        let merged_head = if pull.merge().is_some() {
            D::merged_head(&self.api, repo, number).await?
        } else {
            None
        };
        Ok(Pull {
            head: merged_head.unwrap_or(pull.head),
            ..pull
        })
    }

    async fn open_pulls(&self, repo: &RepoName) -> RemoteResult<Vec<OpenPull>> {
        let call = Call::get(format!("/repos/{}/pulls?state=open", repo.path)).polled();
        let listing = self.api.listing(call, Reply::each::<wire::Pull>).await?;
        let open = |pull: wire::Pull| {
            let touched_at = pull.updated_at.timestamp_millis();
            OpenPull::new(pull.into(), touched_at, listing.read_at - SETTLING_MS)
        };
        Ok(listing.items.into_iter().flatten().map(open).collect())
    }

    async fn merged_pulls_of(&self, repo: &RepoName, commit: &CommitId) -> RemoteResult<Vec<Pull>> {
        let pulls =
            D::pulls_of_commit(&self.api, &format!("/repos/{}/commits/{commit}", repo.path))
                .await?;
        Ok(pulls
            .into_iter()
            .map(Pull::from)
            .filter(|pull| pull.merge().is_some())
            .collect())
    }

    async fn merged_in_stack(&self, repo: &RepoName, stack: u64) -> RemoteResult<Vec<u64>> {
        let stack = unless_gone(
            self.api
                .get::<Value>(&format!("/repos/{}/stacks/{stack}", repo.path))
                .await,
        )?;
        let pulls = stack
            .iter()
            .filter_map(|stack| stack["pull_requests"].as_array())
            .flatten();
        Ok(pulls
            .filter(|pull| pull["merged_at"].is_string())
            .filter_map(|pull| pull["number"].as_u64())
            .collect())
    }

    async fn pushes(&self, repo: &RepoName, branch: &str) -> RemoteResult<Vec<Push>> {
        D::pushes(&self.api, repo, branch).await
    }

    async fn requires_approval(&self, repo: &RepoName, branch: &str) -> RemoteResult<bool> {
        D::requires_approval(&self.api, repo, branch).await
    }

    async fn pull_commits(&self, repo: &RepoName, number: u64) -> RemoteResult<Vec<PullCommit>> {
        let commits = self
            .api
            .list::<wire::Commit>(&format!("/repos/{}/pulls/{number}/commits", repo.path))
            .await?;
        Ok(commits.into_iter().map(PullCommit::from).collect())
    }

    async fn reviews(&self, repo: &RepoName, pull: &Pull) -> RemoteResult<Vec<Review>> {
        let listed = self
            .api
            .list::<wire::Review>(&format!(
                "/repos/{}/pulls/{}/reviews",
                repo.path, pull.number
            ))
            .await?;
        let mut reviews = Vec::from_iter(listed.into_iter().filter_map(wire::Review::decisive));
        let approves_head =
            |review: &Review| review.approves && review.commit.as_ref() == Some(&pull.head);
        if reviews.iter().any(approves_head)
            && let Some(pushed_at) = D::pushed_at(&self.api, repo, pull).await?
        {
            let moved = reviews
                .iter_mut()
                .filter(|review| approves_head(review) && review.at < pushed_at);
            moved.for_each(|review| review.commit = None);
        }
        Ok(reviews)
    }

    async fn merge_blocker(
        &self,
        repo: &RepoName,
        pull: &Pull,
        own: &StatusNames,
    ) -> RemoteResult<Option<MergeBlocker>> {
        settled_merge_blocker(pull, || D::merge_blocker(self, repo, pull, own)).await
    }

    async fn unpassed_checks(
        &self,
        repo: &RepoName,
        pull: &Pull,
        own: &StatusNames,
    ) -> RemoteResult<Vec<String>> {
        let path = statuses::path(repo, &pull.head);
        let mut checks = statuses::latest_checks(self.api.list_polled(&path).await?);
        checks.extend(D::other_checks(&self.api, repo, &pull.head).await?);
        Ok(checks
            .into_iter()
            .filter(|check| !check.has_passed && !own.include(&check.name))
            .map(|check| check.name)
            .collect())
    }

    async fn is_approving(&self, repo: &RepoName, pull: &Pull) -> RemoteResult<bool> {
        let approvals = self.own_approvals(repo, pull.number).await?;
        Ok(approvals
            .iter()
            .any(|(_, review)| review.commit.as_ref() == Some(&pull.head)))
    }

    async fn approve(&self, repo: &RepoName, pull: &Pull) -> RemoteResult<()> {
        let call = Call::new(
            Method::POST,
            format!("/repos/{}/pulls/{}/reviews", repo.path, pull.number),
        );
        let body = json!({"event": D::APPROVE, "commit_id": pull.head});
        self.api.send(call.json(&body)).await
    }

    async fn withdraw_approval(&self, repo: &RepoName, pull: u64, why: &str) -> RemoteResult<()> {
        for (id, _) in self.own_approvals(repo, pull).await? {
            let path = format!("/repos/{}/pulls/{pull}/reviews/{id}", repo.path);
            self.api.send(D::withdrawal(path, why)).await?;
        }
        Ok(())
    }

    async fn merge_methods(&self, repo: &RepoName, branch: &str) -> RemoteResult<Vec<MergeMethod>> {
        let settings = self.repository_record(repo).await?;
        let mut methods = D::allowed_by_rules(&self.api, repo, branch).await?;
        methods.retain(|method| settings.allows(*method));
        Ok(methods)
    }

    async fn merge(
        &self,
        repo: &RepoName,
        pull: &Pull,
        method: MergeMethod,
    ) -> RemoteResult<Merging> {
        D::merge(&self.api, repo, pull, method).await
    }

    async fn own_login(&self) -> RemoteResult<String> {
        self.own_login
            .get_or_try_init(|| self.dialect.own_login(&self.api))
            .await
            .cloned()
    }

    async fn lacking_rights(
        &self,
        repo: &RepoName,
        required: RequiredPermissions,
    ) -> RemoteResult<Vec<String>> {
        self.dialect.lacking_rights(&self.api, repo, required).await
    }

    async fn lacking_optional_rights(
        &self,
        repo: &RepoName,
        branch: &str,
        required: RequiredPermissions,
    ) -> RemoteResult<Vec<String>> {
        self.dialect
            .lacking_optional_rights(&self.api, repo, branch, required)
            .await
    }

    async fn has_access(&self, repo: &RepoName, login: &str, need: Access) -> RemoteResult<bool> {
        D::has_access(&self.api, repo, login, need).await
    }

    async fn is_in_team(&self, org: &str, team: &str, login: &str) -> RemoteResult<bool> {
        D::is_in_team(&self.api, org, team, login).await
    }

    async fn sees_team(&self, org: &str, team: &str) -> RemoteResult<bool> {
        D::sees_team(&self.api, org, team).await
    }

    async fn login_by_email(&self, email: &str) -> RemoteResult<Option<String>> {
        D::login_by_email(&self.api, email).await
    }

    async fn comments(&self, repo: &RepoName, number: u64) -> RemoteResult<Vec<PullComment>> {
        let pull_path = format!("/repos/{}/pulls/{number}", repo.path);
        let mut comments: Vec<comments::Comment> = self
            .api
            .list(&format!("/repos/{}/issues/{number}/comments", repo.path))
            .await?;
        let own = self.own_login().await?;
        for comment in comments
            .iter_mut()
            .filter(|comment| comment.may_only_look_edited(&own))
        {
            if !D::was_edited(&self.api, repo, &comment.node_id).await? {
                comment.updated_at = comment.created_at;
            }
        }
        let reviews = self.api.list(&format!("{pull_path}/reviews")).await?;
        let mut on_code = Vec::new();
        for path in D::code_comment_paths(&pull_path, &reviews) {
            on_code.extend(self.api.list(&path).await?);
        }
        Ok(comments::by_people(&own, comments, reviews, on_code))
    }

    async fn comments_since(
        &self,
        repo: &RepoName,
        since: Timestamp,
    ) -> RemoteResult<Vec<CommentVersion>> {
        let hour =
            chrono::DateTime::from_timestamp_millis(since - since % HOUR_MS).unwrap_or_default();
        let path = format!(
            "/repos/{}/issues/comments?since={}",
            repo.path,
            hour.format("%Y-%m-%dT%H:%M:%SZ")
        );
        let comments: Vec<comments::Comment> = self.api.list_polled(&path).await?;
        let own = self.own_login().await?;
        Ok(comments
            .iter()
            .filter_map(|comment| comment.version(&own))
            .collect())
    }

    async fn own_status(
        &self,
        repo: &RepoName,
        commit: &CommitId,
        context: &str,
    ) -> RemoteResult<Option<StatusState>> {
        let all = statuses::list(&self.api, repo, commit).await?;
        let own = self.own_login().await?;
        let own = all.iter().filter(|status| status.is_by(&own));
        Ok(statuses::latest(own, context).and_then(statuses::Status::state))
    }

    async fn own_comments(&self, repo: &RepoName, pull: u64) -> RemoteResult<Vec<OwnComment>> {
        let comments = self
            .api
            .list::<wire::Comment>(&format!("/repos/{}/issues/{pull}/comments", repo.path))
            .await?;
        let own = self.own_login().await?;
        let comments = comments
            .iter()
            .filter(|comment| comment.user.as_ref().is_some_and(|user| user.is(&own)));
        Ok(comments
            .filter_map(|it| OwnComment::of(it.id, &it.body, it.created_at.timestamp_millis()))
            .collect())
    }

    async fn post_comment(
        &self,
        repo: &RepoName,
        pull: u64,
        body: &str,
    ) -> RemoteResult<PostedComment> {
        self.write_comment(
            Method::POST,
            format!("/repos/{}/issues/{pull}/comments", repo.path),
            body,
        )
        .await
    }

    async fn edit_comment(
        &self,
        repo: &RepoName,
        _: u64,
        id: &str,
        body: &str,
    ) -> RemoteResult<PostedComment> {
        self.write_comment(
            Method::PATCH,
            format!("/repos/{}/issues/comments/{id}", repo.path),
            body,
        )
        .await
    }

    async fn delete_comment(&self, repo: &RepoName, _: u64, id: &str) -> RemoteResult<()> {
        let path = format!("/repos/{}/issues/comments/{id}", repo.path);
        self.api.send(Call::new(Method::DELETE, path)).await
    }

    async fn set_label(
        &self,
        repo: &RepoName,
        pull: u64,
        label: Option<Label>,
    ) -> RemoteResult<()> {
        let _alone = self.labelling.lock().await;
        labels::set::<D>(&self.api, repo, pull, label).await
    }

    async fn set_status(
        &self,
        repo: &RepoName,
        status: &Status,
        may_be_set: bool,
    ) -> RemoteResult<()> {
        if may_be_set {
            let all = statuses::list(&self.api, repo, &status.commit).await?;
            if statuses::shows(&all, status, &self.own_login().await?) {
                return Ok(());
            }
        }
        let path = format!("/repos/{}/statuses/{}", repo.path, status.commit);
        let body = json!({
            "state": status.state,
            "context": status.context,
            "description": status.description,
            "target_url": status.url,
        });
        self.api
            .send(Call::new(Method::POST, path).json(&body))
            .await
    }
}
