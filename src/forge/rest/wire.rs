//! The JSON that GitHub and Gitea share. Only what Planwire needs is named, so that new fields and
//! values do no harm.

use chrono::{DateTime, Utc};
use serde::Deserialize;

use crate::domain::commit::{Authorship, CommitId, PullCommit};
use crate::domain::pull;
use crate::domain::pull::{Merge, MergeMethod, PullState, review};
use crate::domain::rights::Access;
use crate::forge::PostedComment;

/// What GitHub calls a deleted account.
const GHOST: &str = "ghost";

#[derive(Deserialize)]
pub struct User {
    id: i64,
    pub login: String,
    #[serde(rename = "type")]
    kind: Option<String>,
}

#[derive(Deserialize)]
pub struct Repository {
    pub id: i64,
    pub full_name: String,
    pub default_branch: String,
    #[serde(default)]
    pub private: bool,
    permissions: Option<RepositoryPermissions>,
    /// Whether merge commits are allowed. GitHub shows this setting and the next two only to those
    /// who may merge. The aliases are Gitea's names.
    #[serde(alias = "allow_merge_commits")]
    allow_merge_commit: Option<bool>,
    allow_squash_merge: Option<bool>,
    #[serde(alias = "allow_rebase")]
    allow_rebase_merge: Option<bool>,
}

impl Repository {
    pub fn allows(&self, method: MergeMethod) -> bool {
        let setting = match method {
            MergeMethod::Merge => self.allow_merge_commit,
            MergeMethod::Squash => self.allow_squash_merge,
            MergeMethod::Rebase => self.allow_rebase_merge,
        };
        setting != Some(false)
    }

    /// Names the access that Planwire's account lacks, if the forge shows that it may not push.
    pub fn lacking_access(&self) -> Option<String> {
        let is_reader = self
            .permissions
            .as_ref()
            .is_some_and(|permissions| !permissions.push);
        is_reader.then(|| "write access for its account".to_owned())
    }
}

#[derive(Deserialize)]
pub struct ListedRepository {
    pub full_name: String,
    #[serde(default)]
    archived: bool,
    /// Whether the repository has no commits. Only Gitea sends it.
    #[serde(default)]
    empty: bool,
    pub permissions: Option<RepositoryPermissions>,
}

#[derive(Deserialize)]
pub struct RepositoryPermissions {
    pub push: bool,
}

#[derive(Deserialize)]
pub struct Pull {
    number: u64,
    title: String,
    html_url: String,
    user: Option<User>,
    state: String,
    #[serde(default)]
    draft: bool,
    /// On Forgejo, 1 for a pull that was made by pushing to `refs/for/`. Such a pull counts as a
    /// fork's.
    #[serde(default)]
    flow: i64,
    head: Head,
    base: Base,
    stack: Option<Stack>,
    /// Gitea can have null in place of a list, and of an account that has been deleted.
    requested_reviewers: Option<Vec<Option<User>>>,
    #[serde(alias = "requested_reviewers_teams")]
    requested_teams: Option<Vec<Team>>,
    pub updated_at: DateTime<Utc>,
    merged_at: Option<DateTime<Utc>>,
    merged_by: Option<User>,
    /// The commit that the pull was merged as. Before the merge, GitHub puts a throwaway test merge
    /// here.
    merge_commit_sha: Option<String>,
}

#[derive(Deserialize)]
struct Team {
    name: String,
    /// What GitHub's API calls it. Gitea's goes by the name.
    slug: Option<String>,
}

#[derive(Deserialize)]
struct Head {
    sha: CommitId,
    #[serde(default, rename = "ref")]
    branch: String,
    /// The forge's display name for the head. Gitea leaves it empty for a pull made by pushing to
    /// `refs/for/`, which takes no more than read access.
    label: Option<String>,
    /// The repository that the head is in. It is absent once a fork is deleted.
    repo: Option<RepositoryId>,
}

#[derive(Deserialize)]
struct Base {
    #[serde(rename = "ref")]
    branch: String,
    repo: RepositoryId,
}

#[derive(Deserialize)]
struct Stack {
    #[serde(default)]
    number: u64,
    base: StackBase,
}

#[derive(Deserialize)]
struct StackBase {
    #[serde(rename = "ref")]
    branch: String,
}

#[derive(Deserialize)]
struct RepositoryId {
    id: i64,
    #[serde(default)]
    full_name: String,
}

#[derive(Deserialize)]
pub struct Review {
    pub id: u64,
    user: Option<User>,
    state: String,
    commit_id: Option<String>,
    submitted_at: Option<DateTime<Utc>>,
    /// Whether the review was dismissed, on Gitea, which leaves its `state` as it was.
    #[serde(default)]
    dismissed: bool,
    /// Whether the review counts, by Gitea's word. Planwire goes by that, as only administrators
    /// may ask about someone else's permissions.
    official: Option<bool>,
}

#[derive(Deserialize)]
pub struct Comment {
    pub id: u64,
    pub user: Option<User>,
    #[serde(default)]
    pub body: String,
    pub created_at: DateTime<Utc>,
    updated_at: DateTime<Utc>,
}

/// A label that exists on the forge.
#[derive(Deserialize)]
pub struct Label {
    pub id: u64,
    pub name: String,
}

#[derive(Deserialize)]
pub struct Commit {
    sha: CommitId,
    commit: CommitDetails,
}

#[derive(Deserialize)]
struct CommitDetails {
    message: String,
    author: Option<Signature>,
}

#[derive(Deserialize)]
struct Signature {
    date: DateTime<Utc>,
}

#[derive(Deserialize)]
pub struct Permission {
    pub permission: String,
}

#[derive(Deserialize)]
pub struct Mergeable {
    /// Whether the pull can be merged without conflicts. On GitHub, it is null while that is being
    /// worked out.
    pub mergeable: Option<bool>,
    #[serde(default)]
    pub mergeable_state: String,
}

impl ListedRepository {
    pub fn is_in_use(&self) -> bool {
        !self.archived && !self.empty
    }
}

impl User {
    pub fn is(&self, login: &str) -> bool {
        self.login.eq_ignore_ascii_case(login)
    }

    /// Whether the account is a bot. GitHub says so in its type, and Gitea gives its own accounts,
    /// such as that of Actions, ids below zero.
    pub fn is_bot(&self) -> bool {
        self.kind.as_deref() == Some("Bot") || self.id < 0
    }
}

pub fn grants(permission: &str, need: Access) -> bool {
    matches!(
        (permission, need),
        ("write" | "admin" | "owner", _) | ("read", Access::Read)
    )
}

fn login(user: Option<User>) -> String {
    user.map_or_else(|| GHOST.to_owned(), |user| user.login)
}

impl From<Pull> for pull::Pull {
    fn from(pull: Pull) -> Self {
        let state = match pull.merged_at {
            Some(at) => PullState::Merged(Merge {
                commit: pull.merge_commit_sha.and_then(|sha| sha.try_into().ok()),
                at: at.timestamp_millis(),
                by: pull.merged_by.map(|user| user.login),
            }),
            None if pull.state == "open" => PullState::Open,
            None => PullState::Closed,
        };
        let is_elsewhere = pull
            .head
            .repo
            .as_ref()
            .is_none_or(|repo| repo.id != pull.base.repo.id);
        let parent = pull.base.branch;
        let base_branch = pull
            .stack
            .as_ref()
            .map_or(&parent, |stack| &stack.base.branch)
            .clone();
        let branch_below = Some(parent).filter(|parent| *parent != base_branch);
        let reviewers = pull.requested_reviewers.into_iter().flatten().flatten();
        let teams = pull.requested_teams.into_iter().flatten();
        Self {
            number: pull.number,
            title: pull.title,
            url: pull.html_url,
            author: login(pull.user),
            head: pull.head.sha,
            base_branch,
            stack: pull.stack.map(|stack| pull::Stack {
                number: stack.number,
                branch_below,
            }),
            pipeline: None,
            reviewers: reviewers.map(|user| user.login).collect(),
            reviewing_teams: teams.map(|team| team.slug.unwrap_or(team.name)).collect(),
            is_draft: pull.draft,
            is_fork: is_elsewhere || pull.head.label.as_deref() == Some("") || pull.flow != 0,
            // Once a branch is deleted, Gitea has its name in the label alone.
            head_branch: pull
                .head
                .label
                .filter(|_| pull.head.branch.starts_with("refs/"))
                .unwrap_or(pull.head.branch),
            head_repo: pull
                .head
                .repo
                .map(|repo| repo.full_name)
                .unwrap_or_default(),
            state,
        }
    }
}

impl Review {
    /// Converts a review that approves, requests changes or was dismissed. Returns `None` for one
    /// that takes no side.
    pub fn decisive(self) -> Option<review::Review> {
        let approves = match self.state.as_str() {
            "APPROVED" => !self.dismissed,
            "CHANGES_REQUESTED" | "REQUEST_CHANGES" | "DISMISSED" => false,
            _ => return None,
        };
        Some(review::Review {
            reviewer: self.user?.login,
            approves,
            objects: !self.dismissed
                && matches!(self.state.as_str(), "CHANGES_REQUESTED" | "REQUEST_CHANGES"),
            commit: self.commit_id.and_then(|id| id.try_into().ok()),
            at: self.submitted_at?.timestamp_millis(),
            by_writer: self.official,
        })
    }
}

impl From<Comment> for PostedComment {
    fn from(comment: Comment) -> Self {
        Self {
            id: comment.id.to_string(),
            written_at: comment.updated_at.timestamp_millis(),
        }
    }
}

impl From<Commit> for PullCommit {
    fn from(Commit { sha, commit }: Commit) -> Self {
        let authored_at = commit.author.map_or(0, |author| author.date.timestamp());
        Self {
            id: sha,
            authorship: Authorship::new(authored_at, &commit.message),
        }
    }
}
