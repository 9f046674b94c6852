//! Implements `Forge` for GitLab.com and self-managed GitLab, in every tier.

mod approvals;
mod ci;
mod client;
mod members;
mod notes;
mod rules;
mod statuses;
mod webhook;
mod wire;

use std::collections::HashMap;

use async_trait::async_trait;
use gitlab::api::common::AccessLevel;
use gitlab::api::projects::merge_requests;
use gitlab::api::projects::merge_requests::MergeRequestState;
use gitlab::api::projects::repository::commits;
use gitlab::api::{projects, users};
use http::HeaderMap;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;

use self::client::{Client, below_project, call};
use self::wire::MergeRequest;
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
use crate::domain::remote::{RemoteError, RemoteResult, unless_gone};
use crate::domain::rights::{Access, RequiredPermissions};
use crate::domain::rollout::destruction::Push;
use crate::forge::api::Call;
use crate::util::redact::Secrets;

/// How old a merge request's `updated_at` must be before any further change is sure to move it. A
/// note or an approval moves it only if it is over a minute old.
const SETTLING_MS: i64 = 62_000;

pub struct GitLab {
    client: Client,
    name: String,
    url: String,
    token: Secret,
    webhook_secret: Option<Secret>,
    own_login: OnceCell<String>,
    /// A cache of whether each account is a bot, by its id.
    bots: Mutex<HashMap<u64, bool>>,
}

impl GitLab {
    pub fn connect(settings: &ForgeSettings) -> anyhow::Result<Self> {
        Ok(Self {
            client: Client::new(settings)?,
            name: settings.name.clone(),
            url: settings.url().to_owned(),
            token: settings.token()?.clone(),
            webhook_secret: settings.webhook_secret.clone(),
            own_login: OnceCell::new(),
            bots: Mutex::default(),
        })
    }

    /// Sends an approval or a merge. GitLab refuses those with the 401 that a bad token gets too,
    /// so the token is tried on its own before the error is put down to it.
    async fn send_if_allowed(&self, write: Call, refusal: &str) -> RemoteResult<()> {
        match self.client.send(write).await {
            Err(RemoteError::Denied(_)) => {
                self.fetch_own_login().await?;
                Err(RemoteError::Denied(refusal.to_owned()))
            }
            sent => sent,
        }
    }

    async fn fetch_own_login(&self) -> RemoteResult<String> {
        let endpoint = users::CurrentUser::builder().build();
        let account: wire::User = self.client.one(call(endpoint)?).await?;
        Ok(account.username)
    }

    async fn project(&self, repo: &RepoName) -> RemoteResult<wire::Project> {
        self.client
            .one(call(projects::Project::builder().project(&repo.path).build())?.polled())
            .await
    }

    async fn merge_request(&self, repo: &RepoName, number: u64) -> RemoteResult<MergeRequest> {
        let mut endpoint = merge_requests::MergeRequest::builder();
        self.client
            .one(call(
                endpoint.project(&repo.path).merge_request(number).build(),
            )?)
            .await
    }

    fn pull_url(&self, repo: &RepoName, number: u64) -> String {
        format!("{}/{}/-/merge_requests/{number}", self.url, repo.path)
    }
}

#[async_trait]
impl Forge for GitLab {
    fn read_webhook(
        &self,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Option<Delivery>, Rejection> {
        webhook::verify(
            self.webhook_secret.as_ref().ok_or(Rejection::Closed)?,
            headers,
            body,
            chrono::Utc::now().timestamp(),
        )?;
        webhook::read(&self.name, headers, body)
    }

    fn minted_secrets(&self) -> Secrets {
        Secrets::default()
    }

    async fn git_remote(&self, repo: &RepoName) -> RemoteResult<GitRemote> {
        let url = format!("{}/{}.git", self.url, repo.path);
        Ok(GitRemote {
            url,
            username: "oauth2".to_owned(),
            token: self.token.expose().into(),
        })
    }

    fn head_reference(&self, pull: u64) -> String {
        format!("refs/merge-requests/{pull}/head")
    }

    fn commit_url(&self, repo: &RepoName, commit: &CommitId) -> String {
        format!("{}/{}/-/commit/{commit}", self.url, repo.path)
    }

    /// Always false, because a merge train waits for no status of Planwire's.
    fn has_merge_queues(&self) -> bool {
        false
    }

    fn api_root(&self) -> &str {
        self.client.root()
    }

    fn calls_left(&self) -> Option<u64> {
        self.client.calls_left()
    }

    async fn repositories(&self) -> RemoteResult<Vec<RepoName>> {
        let mut endpoint = projects::Projects::builder();
        endpoint
            .min_access_level(AccessLevel::Developer)
            .archived(false)
            .simple(true);
        let mut all: Vec<wire::Project> = self.client.all(call(endpoint.build())?.polled()).await?;
        all.retain(|project| project.default_branch.is_some());
        Ok(all
            .iter()
            .filter_map(|project| RepoName::new(&self.name, &project.path_with_namespace))
            .collect())
    }

    async fn repository(&self, repo: &RepoName) -> RemoteResult<RepoDetails> {
        let wire::Project {
            id,
            path_with_namespace,
            default_branch,
            visibility,
            empty_repo,
            ..
        } = self.project(repo).await?;
        let default_branch = default_branch.filter(|_| !empty_repo);
        let is_public = !matches!(visibility.as_deref(), Some("private" | "internal"));
        Ok(RepoDetails {
            id,
            path: path_with_namespace,
            default_branch,
            is_public,
        })
    }

    async fn pull(&self, repo: &RepoName, number: u64) -> RemoteResult<Pull> {
        let found = self.merge_request(repo, number).await?;
        let headless = match found.is_being_prepared() {
            true => RemoteError::Declined(format!("GitLab is still preparing !{number}")),
            false => RemoteError::NotFound(format!("!{number} has no commit")),
        };
        found.into_pull().ok_or(headless)
    }

    async fn open_pulls(&self, repo: &RepoName) -> RemoteResult<Vec<OpenPull>> {
        let mut endpoint = merge_requests::MergeRequests::builder();
        endpoint
            .project(&repo.path)
            .state(MergeRequestState::Opened);
        let listing = self
            .client
            .listing::<MergeRequest>(call(endpoint.build())?.polled())
            .await?;
        let pipelines = if listing.items.is_empty() {
            Vec::new()
        } else {
            ci::latest_pipelines(self, repo).await?
        };
        let open = |found: MergeRequest| {
            let touched_at = found.touched_at(&pipelines).timestamp_millis();
            Some(OpenPull::new(
                found.into_pull()?,
                touched_at,
                listing.read_at - SETTLING_MS,
            ))
        };
        Ok(listing.items.into_iter().filter_map(open).collect())
    }

    async fn merged_pulls_of(&self, repo: &RepoName, commit: &CommitId) -> RemoteResult<Vec<Pull>> {
        let endpoint = commits::MergeRequests::builder()
            .project(&repo.path)
            .sha(commit.as_str())
            .build();
        let mut pulls = Vec::new();
        for mut found in self.client.all::<MergeRequest>(call(endpoint)?).await? {
            // A merge request does not show the commit at which a merge train or an automatic
            // rebase landed it, but GitLab does find it by that commit.
            if found.was_fast_forwarded()
                && found.sha.as_ref() != Some(commit)
                && self
                    .pull_commits(repo, found.iid)
                    .await?
                    .iter()
                    .all(|own| own.id != *commit)
            {
                found = found.landed_at(commit);
            }
            pulls.extend(found.into_pull().filter(|pull| pull.merge().is_some()));
        }
        Ok(pulls)
    }

    async fn merged_in_stack(&self, _: &RepoName, _: u64) -> RemoteResult<Vec<u64>> {
        Ok(Vec::new())
    }

    async fn pushes(&self, repo: &RepoName, branch: &str) -> RemoteResult<Vec<Push>> {
        let call = below_project(
            http::Method::GET,
            &repo.path,
            "events?action=pushed&per_page=100",
        );
        let push = |event: &Value| {
            let data = Some(&event["push_data"])
                .filter(|data| data["ref_type"] == "branch" && data["ref"] == branch)?;
            Push::new(
                data["commit_from"].as_str()?,
                data["commit_to"].as_str()?,
                event["author_username"].as_str()?,
            )
        };
        Ok(self
            .client
            .one::<Vec<Value>>(call)
            .await?
            .iter()
            .filter_map(push)
            .collect())
    }

    async fn requires_approval(&self, repo: &RepoName, branch: &str) -> RemoteResult<bool> {
        approvals::are_required(&self.client, repo, branch).await
    }

    async fn pull_commits(&self, repo: &RepoName, number: u64) -> RemoteResult<Vec<PullCommit>> {
        let endpoint = merge_requests::MergeRequestCommits::builder()
            .project(&repo.path)
            .merge_request(number)
            .build();
        Ok(self
            .client
            .all::<wire::Commit>(call(endpoint)?)
            .await?
            .into_iter()
            .map(PullCommit::from)
            .collect())
    }

    async fn reviews(&self, repo: &RepoName, pull: &Pull) -> RemoteResult<Vec<Review>> {
        let mut reviews = approvals::reviews(&self.client, repo, pull.number).await?;
        let own = self.own_login().await?;
        reviews.retain(|review| !review.reviewer.eq_ignore_ascii_case(&own));
        Ok(reviews)
    }

    async fn merge_blocker(
        &self,
        repo: &RepoName,
        pull: &Pull,
        own: &StatusNames,
    ) -> RemoteResult<Option<MergeBlocker>> {
        settled_merge_blocker(pull, || rules::merge_blocker(self, repo, pull, own)).await
    }

    async fn unpassed_checks(
        &self,
        repo: &RepoName,
        pull: &Pull,
        own: &StatusNames,
    ) -> RemoteResult<Vec<String>> {
        rules::unpassed_checks(
            self,
            repo,
            &self.merge_request(repo, pull.number).await?,
            &pull.head,
            own,
        )
        .await
    }

    async fn is_approving(&self, repo: &RepoName, pull: &Pull) -> RemoteResult<bool> {
        Ok(approvals::read(&self.client, repo, pull.number)
            .await?
            .is_by(&self.own_login().await?))
    }

    async fn approve(&self, repo: &RepoName, pull: &Pull) -> RemoteResult<()> {
        let mut endpoint = merge_requests::ApproveMergeRequest::builder();
        endpoint
            .project(&repo.path)
            .merge_request(pull.number)
            .sha(pull.head.as_str());
        let refusal = "GitLab does not let Planwire's account approve this; check the project's approval rules";
        self.send_if_allowed(call(endpoint.build())?, refusal).await
    }

    /// Withdraws Planwire's approval. GitLab answers 404 if there is none, which counts as a
    /// success.
    async fn withdraw_approval(&self, repo: &RepoName, pull: u64, _: &str) -> RemoteResult<()> {
        let endpoint = merge_requests::UnapproveMergeRequest::builder()
            .project(&repo.path)
            .merge_request(pull)
            .build();
        unless_gone(self.client.send(call(endpoint)?).await).map(drop)
    }

    async fn merge_methods(&self, repo: &RepoName, _: &str) -> RemoteResult<Vec<MergeMethod>> {
        Ok(match self.project(repo).await?.squash_option.as_deref() {
            Some("always") => vec![MergeMethod::Squash],
            Some("never") => vec![MergeMethod::Merge, MergeMethod::Rebase],
            _ => MergeMethod::ALL.to_vec(),
        })
    }

    /// Merges the merge request, or adds it to the merge train. `method` only decides whether to
    /// squash: the project's own setting decides between a merge commit and a fast-forward.
    async fn merge(
        &self,
        repo: &RepoName,
        pull: &Pull,
        method: MergeMethod,
    ) -> RemoteResult<Merging> {
        // A plain merge would skip the train, and start each pipeline on it anew.
        if self.project(repo).await?.merge_trains_enabled == Some(true) {
            let path = format!("merge_trains/merge_requests/{}", pull.number);
            let mut fields = serde_json::json!({"sha": pull.head});
            if method == MergeMethod::Squash {
                fields["squash"] = true.into();
            }
            let call = below_project(http::Method::POST, &repo.path, &path).json(&fields);
            return self.client.send(call).await.map(|()| Merging::Queued);
        }
        let mut endpoint = merge_requests::MergeMergeRequest::builder();
        endpoint
            .project(&repo.path)
            .merge_request(pull.number)
            .sha(pull.head.as_str());
        if method == MergeMethod::Squash {
            endpoint.squash(true);
        }
        let refusal = format!(
            "GitLab does not let Planwire's account merge into {}; allow it on that protected branch",
            pull.base_branch
        );
        self.send_if_allowed(call(endpoint.build())?, &refusal)
            .await?;
        Ok(Merging::Done)
    }

    async fn own_login(&self) -> RemoteResult<String> {
        self.own_login
            .get_or_try_init(|| self.fetch_own_login())
            .await
            .cloned()
    }

    async fn lacking_rights(
        &self,
        repo: &RepoName,
        _: RequiredPermissions,
    ) -> RemoteResult<Vec<String>> {
        members::lacking(self, repo, &self.own_login().await?).await
    }

    async fn lacking_optional_rights(
        &self,
        repo: &RepoName,
        _: &str,
        _: RequiredPermissions,
    ) -> RemoteResult<Vec<String>> {
        let hidden = members::hidden(&self.client, repo).await?;
        let lacking = format!(
            "the right to see the roles of {}, so they can give no command; add its account to the private group that the project is shared with",
            hidden.join(", ")
        );
        Ok(Vec::from_iter((!hidden.is_empty()).then_some(lacking)))
    }

    async fn has_access(&self, repo: &RepoName, login: &str, need: Access) -> RemoteResult<bool> {
        members::has_access(self, repo, login, need).await
    }

    async fn is_in_team(&self, org: &str, team: &str, login: &str) -> RemoteResult<bool> {
        members::is_in_group(&self.client, &format!("{org}/{team}"), login).await
    }

    async fn sees_team(&self, org: &str, team: &str) -> RemoteResult<bool> {
        members::sees_group(&self.client, &format!("{org}/{team}")).await
    }

    async fn login_by_email(&self, email: &str) -> RemoteResult<Option<String>> {
        members::login_by_email(&self.client, email).await
    }

    async fn comments(&self, repo: &RepoName, number: u64) -> RemoteResult<Vec<PullComment>> {
        let own = self.own_login().await?;
        let mut by_people = Vec::new();
        for note in notes::list(&self.client, repo, number).await? {
            if !note.author.is(&own) && !members::is_bot(self, &note.author).await? {
                by_people.push(note);
            }
        }
        Ok(notes::comments(
            &by_people,
            &own,
            &self.pull_url(repo, number),
        ))
    }

    async fn comments_since(
        &self,
        repo: &RepoName,
        since: Timestamp,
    ) -> RemoteResult<Vec<CommentVersion>> {
        let touched_after =
            chrono::DateTime::from_timestamp_millis(since - SETTLING_MS).unwrap_or_default();
        let endpoint = merge_requests::MergeRequests::builder()
            .project(&repo.path)
            .updated_after(touched_after)
            .build();
        let touched = self.client.all::<MergeRequest>(call(endpoint)?).await?;
        let own = self.own_login().await?;
        let mut versions = Vec::new();
        for ended in touched.iter().filter(|found| !found.is_open()) {
            let all = notes::list(&self.client, repo, ended.iid).await?;
            versions.extend(
                all.iter()
                    .filter_map(|note| note.version_since(since, ended.iid, &own)),
            );
        }
        Ok(versions)
    }

    async fn own_status(
        &self,
        repo: &RepoName,
        commit: &CommitId,
        context: &str,
    ) -> RemoteResult<Option<StatusState>> {
        statuses::own(self, repo, commit, context).await
    }

    async fn own_comments(&self, repo: &RepoName, pull: u64) -> RemoteResult<Vec<OwnComment>> {
        let all = notes::list(&self.client, repo, pull).await?;
        let own = self.own_login().await?;
        let notes = all.iter().filter(|note| note.author.is(&own));
        Ok(notes
            .filter_map(|note| {
                OwnComment::of(note.id, &note.body, note.created_at.timestamp_millis())
            })
            .collect())
    }

    async fn post_comment(
        &self,
        repo: &RepoName,
        pull: u64,
        body: &str,
    ) -> RemoteResult<PostedComment> {
        notes::post(&self.client, repo, pull, body).await
    }

    async fn edit_comment(
        &self,
        repo: &RepoName,
        pull: u64,
        id: &str,
        body: &str,
    ) -> RemoteResult<PostedComment> {
        notes::edit(&self.client, repo, pull, id, body).await
    }

    async fn delete_comment(&self, repo: &RepoName, pull: u64, id: &str) -> RemoteResult<()> {
        notes::delete(&self.client, repo, pull, id).await
    }

    /// Adds the label and removes Planwire's others in one call. GitLab itself creates a label that
    /// does not exist yet.
    async fn set_label(
        &self,
        repo: &RepoName,
        pull: u64,
        label: Option<Label>,
    ) -> RemoteResult<()> {
        let mut endpoint = merge_requests::EditMergeRequest::builder();
        endpoint.project(&repo.path).merge_request(pull);
        for each in Label::ALL {
            if Some(each) == label {
                endpoint.add_label(each.name())
            } else {
                endpoint.remove_label(each.name())
            };
        }
        self.client.send(call(endpoint.build())?).await
    }

    /// Sets a commit status. It ignores `may_be_set`, because on GitLab a status is always looked
    /// for first.
    async fn set_status(&self, repo: &RepoName, status: &Status, _: bool) -> RemoteResult<()> {
        statuses::set(self, repo, status).await
    }
}
