//! The forges, behind one trait. Their wire formats and quirks stay in this module.

mod api;
mod delivery;
mod gitea;
mod github;
mod gitlab;
mod rest;

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

pub use self::delivery::{Delivery, Rejection};
use crate::config::{ForgeKind, ForgeSettings};
use crate::domain::Timestamp;
use crate::domain::commit::{CommitId, PullCommit};
use crate::domain::commit_status::{Status, StatusNames, StatusState};
use crate::domain::outbox::message::OwnComment;
use crate::domain::pull::approval::MergeBlocker;
use crate::domain::pull::comment::PullComment;
use crate::domain::pull::label::Label;
use crate::domain::pull::polling::OpenPull;
use crate::domain::pull::review::Review;
use crate::domain::pull::{MergeMethod, Pull, RepoName};
use crate::domain::remote::RemoteResult;
use crate::domain::remote::git_remote::GitRemote;
use crate::domain::rights::{Access, RequiredPermissions};
use crate::domain::rollout::destruction::Push;
use crate::util::redact::Secrets;

/// After a push to either branch, a forge takes a moment to work out whether a pull can be merged.
const MERGEABLE_CHECKS: u32 = 4;
const MERGEABLE_PAUSE: Duration = Duration::from_millis(600);

#[async_trait]
pub trait Forge: Send + Sync {
    /// Checks a webhook's signature before reading it. `None` is an event that does not matter to Planwire.
    fn read_webhook(
        &self,
        headers: &http::HeaderMap,
        body: &[u8],
    ) -> Result<Option<Delivery>, Rejection>;
    /// The tokens that the forge has handed out, as opposed to those in the configuration.
    fn minted_secrets(&self) -> Secrets;

    async fn git_remote(&self, repo: &RepoName) -> RemoteResult<GitRemote>;
    /// The git reference that holds a pull's head, even after its branch is deleted.
    fn head_reference(&self, pull: u64) -> String;
    fn commit_url(&self, repo: &RepoName, commit: &CommitId) -> String;
    fn has_merge_queues(&self) -> bool;
    /// The fewest calls that any of its quotas has left, if it has said so.
    fn calls_left(&self) -> Option<u64>;

    /// Those that Planwire may write to, and that are neither archived nor known to be empty.
    async fn repositories(&self) -> RemoteResult<Vec<RepoName>>;
    async fn repository(&self, repo: &RepoName) -> RemoteResult<RepoDetails>;
    async fn pull(&self, repo: &RepoName, number: u64) -> RemoteResult<Pull>;
    async fn open_pulls(&self, repo: &RepoName) -> RemoteResult<Vec<OpenPull>>;
    /// The merged pulls that may have landed at `commit`.
    async fn merged_pulls_of(&self, repo: &RepoName, commit: &CommitId) -> RemoteResult<Vec<Pull>>;
    /// The numbers of the merged pulls in a stack.
    async fn merged_in_stack(&self, repo: &RepoName, stack: u64) -> RemoteResult<Vec<u64>>;
    /// The latest of those to a branch.
    async fn pushes(&self, repo: &RepoName, branch: &str) -> RemoteResult<Vec<Push>>;
    /// Whether a pull into the branch needs someone's approval.
    async fn requires_approval(&self, repo: &RepoName, branch: &str) -> RemoteResult<bool>;
    /// Those that are allowed for the branch, in the order of preference.
    async fn merge_methods(&self, repo: &RepoName, branch: &str) -> RemoteResult<Vec<MergeMethod>>;
    async fn pull_commits(&self, repo: &RepoName, number: u64) -> RemoteResult<Vec<PullCommit>>;
    /// Oldest first.
    async fn reviews(&self, repo: &RepoName, pull: &Pull) -> RemoteResult<Vec<Review>>;
    /// Why the forge would not merge the pull now, Planwire's own statuses aside.
    async fn obstacle(
        &self,
        repo: &RepoName,
        pull: &Pull,
        own: &StatusNames,
    ) -> RemoteResult<Option<MergeBlocker>>;
    /// The checks on the head that have not passed, whether they are required or not. Planwire's own are left out.
    async fn unpassed_checks(
        &self,
        repo: &RepoName,
        pull: &Pull,
        own: &StatusNames,
    ) -> RemoteResult<Vec<String>>;
    /// Whether Planwire's own approval of the pull stands.
    async fn is_approving(&self, repo: &RepoName, pull: &Pull) -> RemoteResult<bool>;
    async fn approve(&self, repo: &RepoName, pull: &Pull) -> RemoteResult<()>;
    /// It does nothing if there is none.
    async fn withdraw_approval(&self, repo: &RepoName, pull: u64, why: &str) -> RemoteResult<()>;
    /// The forge declines if the pull has another head by now.
    async fn merge(
        &self,
        repo: &RepoName,
        pull: &Pull,
        method: MergeMethod,
    ) -> RemoteResult<Merging>;

    async fn own_login(&self) -> RemoteResult<String>;
    /// What Planwire's own account or token is still to be given, as far as the forge shows. It changes nothing.
    async fn lacking_rights(
        &self,
        repo: &RepoName,
        duties: RequiredPermissions,
    ) -> RemoteResult<Vec<String>>;
    /// The same for rights that only some pulls will call for, each with what it is needed for.
    async fn lacking_optional_rights(
        &self,
        repo: &RepoName,
        branch: &str,
        duties: RequiredPermissions,
    ) -> RemoteResult<Vec<String>>;
    async fn has_access(&self, repo: &RepoName, login: &str, need: Access) -> RemoteResult<bool>;
    async fn is_in_team(&self, org: &str, team: &str, login: &str) -> RemoteResult<bool>;
    /// A team that is hidden from Planwire, or misspelt, seems to have nobody in it.
    async fn sees_team(&self, org: &str, team: &str) -> RemoteResult<bool>;
    /// The one account that has verified this address.
    async fn login_by_email(&self, email: &str) -> RemoteResult<Option<String>>;

    /// What people have said on a pull, oldest first. Bots, Planwire among them, are left out.
    async fn remarks(&self, repo: &RepoName, number: u64) -> RemoteResult<Vec<PullComment>>;
    /// At least the comments that people have written or edited since a time on pulls that are no longer open.
    async fn comments_since(
        &self,
        repo: &RepoName,
        since: Timestamp,
    ) -> RemoteResult<Vec<CommentVersion>>;

    /// The latest status of this name that Planwire's own account has set. Any writer can set one.
    async fn own_status(
        &self,
        repo: &RepoName,
        commit: &CommitId,
        context: &str,
    ) -> RemoteResult<Option<StatusState>>;
    /// Oldest first.
    async fn own_comments(&self, repo: &RepoName, pull: u64) -> RemoteResult<Vec<OwnComment>>;
    async fn post_comment(
        &self,
        repo: &RepoName,
        pull: u64,
        body: &str,
    ) -> RemoteResult<PostedComment>;
    async fn edit_comment(
        &self,
        repo: &RepoName,
        pull: u64,
        id: &str,
        body: &str,
    ) -> RemoteResult<PostedComment>;
    async fn delete_comment(&self, repo: &RepoName, pull: u64, id: &str) -> RemoteResult<()>;
    /// Planwire's other labels are taken off, and nobody else's are touched.
    async fn set_label(&self, repo: &RepoName, pull: u64, label: Option<Label>)
    -> RemoteResult<()>;
    /// With `may_be_set`, an earlier try may have got through, so the status is looked for first.
    async fn set_status(
        &self,
        repo: &RepoName,
        status: &Status,
        may_be_set: bool,
    ) -> RemoteResult<()>;
}

pub struct RepoDetails {
    /// It stays the same when the repository is renamed or moved.
    pub id: i64,
    /// What it is called now, which need not be what was asked for.
    pub path: String,
    pub default_branch: Option<String>,
    /// Also if the forge does not say.
    pub is_public: bool,
}

pub enum Merging {
    Done,
    /// The pull is in a merge queue.
    Queued,
}

pub struct PostedComment {
    pub id: String,
    /// On the forge's clock, which also times approvals and merges.
    pub written_at: Timestamp,
}

pub struct CommentVersion {
    pub pull: u64,
    /// Changes with each edit.
    pub id: String,
}

/// Makes no call, so a forge that is down cannot stop the server from starting.
pub fn connect(settings: &ForgeSettings) -> Result<Box<dyn Forge>> {
    Ok(match settings.kind {
        ForgeKind::Github => Box::new(github::connect(settings)?),
        ForgeKind::Gitlab => Box::new(gitlab::GitLab::connect(settings)?),
        ForgeKind::Gitea => Box::new(gitea::connect(settings)?),
    })
}

/// Asks again while the answer may be one that the forge gives until it has made up its mind.
async fn settled_obstacle<Asking>(
    pull: &Pull,
    ask: impl Fn() -> Asking,
) -> RemoteResult<Option<MergeBlocker>>
where
    Asking: Future<Output = RemoteResult<Option<MergeBlocker>>>,
{
    if pull.is_draft {
        return Ok(Some(MergeBlocker::Draft));
    }
    for _ in 1..MERGEABLE_CHECKS {
        match ask().await? {
            Some(MergeBlocker::Undecided | MergeBlocker::Conflict | MergeBlocker::Rule) => {
                tokio::time::sleep(MERGEABLE_PAUSE).await
            }
            settled => return Ok(settled),
        }
    }
    ask().await
}
