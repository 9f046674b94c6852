//! The `Dialect` trait, which GitHub and Gitea each implement, and its defaults.

use async_trait::async_trait;
use serde_json::Value;

use super::{RestForge, comments, webhook, wire};
use crate::config::Secret;
use crate::domain::Timestamp;
use crate::domain::commit::CommitId;
use crate::domain::commit_status::StatusNames;
use crate::domain::pull::merge_blocker::{Check, MergeBlocker};
use crate::domain::pull::{MergeMethod, Pull, RepoName};
use crate::domain::remote::RemoteResult;
use crate::domain::rights::{Access, RequiredPermissions};
use crate::domain::rollout::destruction::Push;
use crate::forge::Merging;
use crate::forge::api::{Api, Call};
use crate::util::redact::Secrets;

/// What differs between GitHub's REST API and Gitea's. Where `Forge` has a method of the same
/// name, it is described there.
#[async_trait]
pub trait Dialect: Send + Sync + Sized {
    const WEBHOOKS: webhook::Format;
    const HAS_MERGE_QUEUES: bool = false;
    /// The `event` of a review that approves.
    const APPROVE: &str;

    /// Returns what identifies a label in calls: its name on GitHub, and its id on Gitea.
    fn label_key(label: &wire::Label) -> Value;
    /// Builds the call that withdraws the approval at `review_path`.
    fn withdrawal(review_path: String, why: &str) -> Call;
    async fn git_token(&self, api: &Api, repo: &RepoName) -> RemoteResult<Secret>;
    async fn merge(
        api: &Api,
        repo: &RepoName,
        pull: &Pull,
        method: MergeMethod,
    ) -> RemoteResult<Merging>;
    async fn pulls_of_commit(api: &Api, commit_path: &str) -> RemoteResult<Vec<wire::Pull>>;
    async fn pushes(api: &Api, repo: &RepoName, branch: &str) -> RemoteResult<Vec<Push>>;
    async fn requires_approval(api: &Api, repo: &RepoName, branch: &str) -> RemoteResult<bool>;
    async fn has_access(
        api: &Api,
        repo: &RepoName,
        login: &str,
        need: Access,
    ) -> RemoteResult<bool>;
    async fn lacking_rights(
        &self,
        api: &Api,
        repo: &RepoName,
        required: RequiredPermissions,
    ) -> RemoteResult<Vec<String>>;
    async fn is_in_team(api: &Api, org: &str, team: &str, login: &str) -> RemoteResult<bool>;
    async fn sees_team(api: &Api, org: &str, team: &str) -> RemoteResult<bool>;
    async fn merge_blocker(
        forge: &RestForge<Self>,
        repo: &RepoName,
        pull: &Pull,
        own: &StatusNames,
    ) -> RemoteResult<Option<MergeBlocker>>;
    /// The paths that list a pull's comments on its code.
    fn code_comment_paths(pull_path: &str, reviews: &[comments::Review]) -> Vec<String>;

    fn minted_secrets(&self) -> Secrets {
        Secrets::default()
    }

    async fn own_login(&self, api: &Api) -> RemoteResult<String> {
        account_login(api).await
    }

    async fn repositories(&self, api: &Api) -> RemoteResult<Vec<wire::ListedRepository>> {
        account_repositories(api).await
    }

    async fn lacking_optional_rights(
        &self,
        _: &Api,
        _: &RepoName,
        _branch: &str,
        _: RequiredPermissions,
    ) -> RemoteResult<Vec<String>> {
        Ok(Vec::new())
    }

    async fn login_by_email(_: &Api, _email: &str) -> RemoteResult<Option<String>> {
        Ok(None)
    }

    /// Lists the checks on a commit that are not commit statuses, such as GitHub's check runs.
    async fn other_checks(_: &Api, _: &RepoName, _: &CommitId) -> RemoteResult<Vec<Check>> {
        Ok(Vec::new())
    }

    /// Whether a comment was really edited. It is asked only when the comment's creation and update
    /// times are a second or two apart.
    async fn was_edited(_: &Api, _: &RepoName, _node_id: &str) -> RemoteResult<bool> {
        Ok(true)
    }

    /// Returns when the head first came to its branch, on a forge that moves approvals on to a new
    /// head. An approval from before then was not given for this head.
    async fn pushed_at(_: &Api, _: &RepoName, _: &Pull) -> RemoteResult<Option<Timestamp>> {
        Ok(None)
    }

    /// Lists the merge methods that the branch's rules allow. The repository's own settings may
    /// rule out some of them.
    async fn allowed_by_rules(
        _: &Api,
        _: &RepoName,
        _branch: &str,
    ) -> RemoteResult<Vec<MergeMethod>> {
        Ok(MergeMethod::ALL.to_vec())
    }

    /// Returns the head at which a pull was merged, on a forge where the pull itself does not say.
    async fn merged_head(_: &Api, _: &RepoName, _number: u64) -> RemoteResult<Option<CommitId>> {
        Ok(None)
    }
}

pub async fn account_login(api: &Api) -> RemoteResult<String> {
    Ok(api.get::<wire::User>("/user").await?.login)
}

/// Lists the repositories that the token's account may write to.
pub async fn account_repositories(api: &Api) -> RemoteResult<Vec<wire::ListedRepository>> {
    let mut all: Vec<wire::ListedRepository> = api.list_polled("/user/repos").await?;
    all.retain(|repo| {
        repo.permissions
            .as_ref()
            .is_none_or(|permissions| permissions.push)
    });
    Ok(all)
}
