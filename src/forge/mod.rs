//! The `Forge` trait, through which Planwire talks to GitHub, GitLab and Gitea. Their wire formats
//! and quirks stay in this module.

mod api;
mod delivery;
mod gitea;
mod github;
mod gitlab;
pub mod oauth;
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
use crate::domain::pull::comment::PullComment;
use crate::domain::pull::label::Label;
use crate::domain::pull::merge_blocker::MergeBlocker;
use crate::domain::pull::polling::OpenPull;
use crate::domain::pull::review::Review;
use crate::domain::pull::{MergeMethod, Pull, RepoName};
use crate::domain::remote::RemoteResult;
use crate::domain::remote::git_remote::GitRemote;
use crate::domain::rights::{Access, RequiredPermissions};
use crate::domain::rollout::destruction::Push;
use crate::util::redact::Secrets;

/// How many times to ask whether a pull can be merged. After a push to either branch, a forge takes
/// a moment to work that out.
const MERGEABLE_CHECKS: u32 = 4;
const MERGEABLE_PAUSE: Duration = Duration::from_millis(600);

/// Everything that Planwire reads from a forge or writes to it.
#[async_trait]
pub trait Forge: Send + Sync {
    /// Verifies a webhook's signature, and then reads its event. Returns `None` for an event that
    /// does not matter to Planwire.
    fn read_webhook(
        &self,
        headers: &http::HeaderMap,
        body: &[u8],
    ) -> Result<Option<Delivery>, Rejection>;
    /// Returns the tokens that the forge has handed out, as opposed to those in the configuration,
    /// so that they can be masked.
    fn minted_secrets(&self) -> Secrets;

    /// Returns the URL and the credentials with which git can fetch the repository.
    async fn git_remote(&self, repo: &RepoName) -> RemoteResult<GitRemote>;
    /// The git reference that holds a pull's head, even after its branch is deleted.
    fn head_reference(&self, pull: u64) -> String;
    fn commit_url(&self, repo: &RepoName, commit: &CommitId) -> String;
    fn api_root(&self) -> &str;

    fn has_merge_queues(&self) -> bool;
    /// The fewest calls left in any of the forge's rate limits. `None` if the forge has reported no
    /// limit that is still current.
    fn calls_left(&self) -> Option<u64>;

    /// Lists the repositories that Planwire may write to, except those that are archived or known
    /// to be empty.
    async fn repositories(&self) -> RemoteResult<Vec<RepoName>>;
    async fn repository(&self, repo: &RepoName) -> RemoteResult<RepoDetails>;
    async fn pull(&self, repo: &RepoName, number: u64) -> RemoteResult<Pull>;
    async fn open_pulls(&self, repo: &RepoName) -> RemoteResult<Vec<OpenPull>>;
    /// The merged pulls that may have landed at `commit`.
    async fn merged_pulls_of(&self, repo: &RepoName, commit: &CommitId) -> RemoteResult<Vec<Pull>>;
    /// The numbers of the merged pulls in a stack.
    async fn merged_in_stack(&self, repo: &RepoName, stack: u64) -> RemoteResult<Vec<u64>>;
    /// Lists the latest pushes to a branch, with who made each.
    async fn pushes(&self, repo: &RepoName, branch: &str) -> RemoteResult<Vec<Push>>;
    /// Whether a pull into the branch needs someone's approval.
    async fn requires_approval(&self, repo: &RepoName, branch: &str) -> RemoteResult<bool>;
    /// Lists the merge methods that are allowed for the branch, in order of preference.
    async fn merge_methods(&self, repo: &RepoName, branch: &str) -> RemoteResult<Vec<MergeMethod>>;
    async fn pull_commits(&self, repo: &RepoName, number: u64) -> RemoteResult<Vec<PullCommit>>;
    /// Lists the pull's approvals and requests for changes, oldest first.
    async fn reviews(&self, repo: &RepoName, pull: &Pull) -> RemoteResult<Vec<Review>>;
    /// Returns why the forge would not merge the pull now, leaving Planwire's own statuses aside.
    /// `None` means that nothing else blocks it.
    async fn merge_blocker(
        &self,
        repo: &RepoName,
        pull: &Pull,
        own: &StatusNames,
    ) -> RemoteResult<Option<MergeBlocker>>;
    /// Lists the checks on the head that have not passed, whether they are required or not.
    /// Planwire's own are left out.
    async fn unpassed_checks(
        &self,
        repo: &RepoName,
        pull: &Pull,
        own: &StatusNames,
    ) -> RemoteResult<Vec<String>>;
    /// Whether Planwire's own approval of the pull stands.
    async fn is_approving(&self, repo: &RepoName, pull: &Pull) -> RemoteResult<bool>;
    async fn approve(&self, repo: &RepoName, pull: &Pull) -> RemoteResult<()>;
    /// Withdraws Planwire's own approval of the pull. It does nothing if there is none.
    async fn withdraw_approval(&self, repo: &RepoName, pull: u64, why: &str) -> RemoteResult<()>;
    /// Merges the pull, or puts it in a merge queue. The forge declines if the head is not
    /// `pull.head` any more.
    async fn merge(
        &self,
        repo: &RepoName,
        pull: &Pull,
        method: MergeMethod,
    ) -> RemoteResult<Merging>;

    async fn own_login(&self) -> RemoteResult<String>;
    /// Lists the rights that Planwire's own account or token needs and lacks, as far as the forge
    /// shows them. It changes nothing on the forge.
    async fn lacking_rights(
        &self,
        repo: &RepoName,
        required: RequiredPermissions,
    ) -> RemoteResult<Vec<String>>;
    /// Like `lacking_rights`, but for rights that only some pulls need. Each entry says what the
    /// right is needed for.
    async fn lacking_optional_rights(
        &self,
        repo: &RepoName,
        branch: &str,
        required: RequiredPermissions,
    ) -> RemoteResult<Vec<String>>;
    async fn has_access(&self, repo: &RepoName, login: &str, need: Access) -> RemoteResult<bool>;
    async fn is_in_team(&self, org: &str, team: &str, login: &str) -> RemoteResult<bool>;
    /// Whether Planwire can see the team. To `is_in_team`, a team that is hidden from Planwire or
    /// misspelt may just look empty.
    async fn sees_team(&self, org: &str, team: &str) -> RemoteResult<bool>;
    /// Returns the login of the account that has verified this address, if exactly one is found.
    async fn login_by_email(&self, email: &str) -> RemoteResult<Option<String>>;

    /// Lists the comments and reviews that people have written on a pull, oldest first. Bots,
    /// Planwire among them, are left out.
    async fn comments(&self, repo: &RepoName, number: u64) -> RemoteResult<Vec<PullComment>>;
    /// Lists the comments that people have written or edited since `since` on closed and merged
    /// pulls. A forge may return more, such as older comments or those on open pulls.
    async fn comments_since(
        &self,
        repo: &RepoName,
        since: Timestamp,
    ) -> RemoteResult<Vec<CommentVersion>>;

    /// Returns the state of the latest status named `context` that Planwire's own account has set.
    /// Other accounts' statuses are ignored, because any writer can set one of that name.
    async fn own_status(
        &self,
        repo: &RepoName,
        commit: &CommitId,
        context: &str,
    ) -> RemoteResult<Option<StatusState>>;
    /// Lists the comments that Planwire has posted on a pull, oldest first.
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
    /// Puts `label` on the pull, if there is one, and takes Planwire's other labels off. Nobody
    /// else's labels are touched.
    async fn set_label(&self, repo: &RepoName, pull: u64, label: Option<Label>)
    -> RemoteResult<()>;
    /// Sets a commit status. `may_be_set` says that an earlier try may have got through, so the
    /// status is looked for first.
    async fn set_status(
        &self,
        repo: &RepoName,
        status: &Status,
        may_be_set: bool,
    ) -> RemoteResult<()>;
}

pub struct RepoDetails {
    /// The forge's id for the repository, which stays the same when it is renamed or moved.
    pub id: i64,
    /// The repository's current path. After a rename, it differs from the one that was asked for.
    pub path: String,
    pub default_branch: Option<String>,
    /// Whether the repository is public. Also true if the forge does not say.
    pub is_public: bool,
}

/// The outcome of a request to merge that the forge accepted.
pub enum Merging {
    Done,
    /// The pull is in a merge queue.
    Queued,
}

pub struct PostedComment {
    pub id: String,
    /// When the comment was last written, by the forge's clock, which also times approvals and
    /// merges.
    pub written_at: Timestamp,
}

/// One version of a person's comment, by which a poll notices new and edited comments.
pub struct CommentVersion {
    pub pull: u64,
    /// An id for this version of the comment. It changes with each edit.
    pub id: String,
}

/// Builds the client for a forge. It makes no call, so a forge that is down cannot stop the server
/// from starting.
pub fn connect(settings: &ForgeSettings) -> Result<Box<dyn Forge>> {
    Ok(match settings.kind {
        ForgeKind::Github => Box::new(github::connect(settings)?),
        ForgeKind::Gitlab => Box::new(gitlab::GitLab::connect(settings)?),
        ForgeKind::Gitea => Box::new(gitea::connect(settings)?),
    })
}

/// Returns what blocks a merge, calling `ask` up to `MERGEABLE_CHECKS` times. It asks again after
/// `Undecided`, `Conflict` or `Rule`, because a forge can give those while it is still working the
/// answer out.
async fn settled_merge_blocker<Asking>(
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
