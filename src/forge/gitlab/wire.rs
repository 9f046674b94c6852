//! GitLab's JSON. Only what Planwire needs is named, so that new fields and values do no harm.

use chrono::{DateTime, Utc};
use serde::Deserialize;

use crate::domain::commit::{Authorship, CommitId, PullCommit};
use crate::domain::pull::{Merge, Pull, PullState};

/// What GitLab calls a deleted account.
const GHOST: &str = "ghost";

#[derive(Clone, Deserialize)]
pub struct User {
    pub id: u64,
    pub username: String,
}

#[derive(Deserialize)]
pub struct Project {
    pub id: i64,
    pub path_with_namespace: String,
    /// The default branch. It is absent if Planwire may not read the code. An empty repository has
    /// one too.
    pub default_branch: Option<String>,
    /// Whether the repository has no commits. Lists of projects leave it out.
    #[serde(default)]
    pub empty_repo: bool,
    pub automatic_rebase_enabled: Option<bool>,
    pub visibility: Option<String>,
    pub repository_access_level: Option<String>,
    pub merge_requests_access_level: Option<String>,
    pub merge_method: Option<String>,
    pub merge_trains_enabled: Option<bool>,
    pub squash_option: Option<String>,
    pub only_allow_merge_if_pipeline_succeeds: Option<bool>,
    pub builds_access_level: Option<String>,
    pub ci_config_path: Option<String>,
}

#[derive(Clone, Deserialize)]
pub struct MergeRequest {
    pub iid: u64,
    title: String,
    web_url: String,
    author: Option<User>,
    state: String,
    #[serde(default)]
    draft: bool,
    /// The head commit. It is absent until GitLab has prepared the merge request, and for ever if
    /// its branch does not exist.
    pub sha: Option<CommitId>,
    pub source_branch: String,
    pub target_branch: String,
    /// The project that the head is in. It is absent once a fork is deleted.
    source_project_id: Option<u64>,
    pub target_project_id: u64,
    pub updated_at: DateTime<Utc>,
    merged_at: Option<DateTime<Utc>>,
    merge_user: Option<User>,
    reviewers: Option<Vec<User>>,
    merge_commit_sha: Option<CommitId>,
    squash_commit_sha: Option<CommitId>,
    #[serde(default)]
    pub detailed_merge_status: String,
    #[serde(default)]
    pub has_conflicts: bool,
    pub blocking_discussions_resolved: Option<bool>,
    /// The pipeline that the merge request shows. Lists leave out this field and the next.
    pub head_pipeline: Option<Pipeline>,
    pub diverged_commits_count: Option<u64>,
}

#[derive(Clone, Deserialize)]
pub struct Pipeline {
    pub id: u64,
    pub project_id: u64,
    pub sha: CommitId,
    #[serde(rename = "ref")]
    pub reference: String,
    #[serde(default)]
    pub source: String,
    #[serde(default)]
    pub status: String,
    pub created_at: Option<DateTime<Utc>>,
}

/// A commit status, or a job of GitLab's own CI.
#[derive(Deserialize)]
pub struct Job {
    pub id: u64,
    pub name: String,
    pub status: String,
    pub description: Option<String>,
    pub pipeline_id: Option<u64>,
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    pub author: Option<User>,
    #[serde(default)]
    pub allow_failure: bool,
}

#[derive(Deserialize)]
pub struct Commit {
    pub id: CommitId,
    #[serde(default)]
    pub parent_ids: Vec<CommitId>,
    message: String,
    authored_date: DateTime<Utc>,
}

impl User {
    pub fn is(&self, login: &str) -> bool {
        self.username.eq_ignore_ascii_case(login)
    }

    /// Whether the username is a bot's. GitLab gives such names to the accounts of access tokens,
    /// and to service accounts unless they are given another.
    pub fn is_bot(&self) -> bool {
        match self.username.split('_').collect::<Vec<_>>()[..] {
            ["project" | "group", id, bot, ..] => {
                id.parse::<u64>().is_ok() && bot.starts_with("bot")
            }
            ["service", "account", _, ..] => true,
            _ => false,
        }
    }
}

impl MergeRequest {
    /// Whether the merge request is open. That includes `locked`, its state for the moment that a
    /// merge takes.
    pub fn is_open(&self) -> bool {
        matches!(self.state.as_str(), "opened" | "locked")
    }

    pub fn is_fork(&self) -> bool {
        self.source_project_id != Some(self.target_project_id)
    }

    /// Returns when the merge request last changed or got a pipeline. A new pipeline does not move
    /// `updated_at`.
    pub fn touched_at(&self, pipelines: &[Pipeline]) -> DateTime<Utc> {
        let own_references = format!("refs/merge-requests/{}/", self.iid);
        let is_own = |it: &&Pipeline| {
            it.reference == self.source_branch || it.reference.starts_with(&own_references)
        };
        pipelines
            .iter()
            .filter(is_own)
            .filter_map(|it| it.created_at)
            .fold(self.updated_at, DateTime::max)
    }

    pub fn is_being_prepared(&self) -> bool {
        self.detailed_merge_status == "preparing"
    }

    /// Whether it was merged with no merge commit and no squash commit, as far as GitLab says.
    pub fn was_fast_forwarded(&self) -> bool {
        self.state == "merged"
            && self.merge_commit_sha.is_none()
            && self.squash_commit_sha.is_none()
    }

    pub fn landed_at(self, commit: &CommitId) -> Self {
        Self {
            merge_commit_sha: Some(commit.clone()),
            ..self
        }
    }

    /// Converts the merge request to a `Pull`. Returns `None` while it has no head.
    pub fn into_pull(self) -> Option<Pull> {
        let is_fork = self.is_fork();
        let head = self.sha.clone()?;
        let state = match self.state.as_str() {
            _ if self.is_open() => PullState::Open,
            "merged" => PullState::Merged(Merge {
                commit: self
                    .merge_commit_sha
                    .or(self.squash_commit_sha)
                    .or(self.sha),
                at: self.merged_at.unwrap_or(self.updated_at).timestamp_millis(),
                by: self.merge_user.map(|user| user.username),
            }),
            _ => PullState::Closed,
        };
        Some(Pull {
            number: self.iid,
            title: self.title,
            url: self.web_url,
            author: self
                .author
                .map_or_else(|| GHOST.to_owned(), |user| user.username),
            head,
            head_branch: self.source_branch,
            head_repo: String::new(),
            reviewers: self
                .reviewers
                .into_iter()
                .flatten()
                .map(|user| user.username)
                .collect(),
            reviewing_teams: Vec::new(),
            base_branch: self.target_branch,
            stack: None,
            pipeline: self
                .head_pipeline
                .filter(|it| it.source != "external")
                .map(|it| it.id),
            is_draft: self.draft,
            is_fork,
            state,
        })
    }
}

impl Job {
    pub fn is_by(&self, login: &str) -> bool {
        self.author.as_ref().is_some_and(|author| author.is(login))
    }
}

impl From<Commit> for PullCommit {
    fn from(commit: Commit) -> Self {
        Self {
            id: commit.id,
            authorship: Authorship::new(commit.authored_date.timestamp(), &commit.message),
        }
    }
}
