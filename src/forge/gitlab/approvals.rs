//! Reads a merge request's approvals and requests for changes.
//!
//! An approval on GitLab names no commit, and on the free tier it outlives a push. So each is tied
//! to the head that the merge request showed when it was given, going by GitLab's own record of
//! both. That holds even if Planwire was down between the approval and the push.

use chrono::{DateTime, TimeDelta, Utc};
use gitlab::api::projects::merge_requests::MergeRequestReviewers;
use gitlab::api::projects::merge_requests::approvals::MergeRequestApprovals;
use serde::Deserialize;

use super::client::{Client, below_merge_request, below_project, call};
use super::notes;
use super::notes::Note;
use super::wire::User;
use crate::domain::commit::CommitId;
use crate::domain::project::glob::matches_across_slashes;
use crate::domain::pull::RepoName;
use crate::domain::pull::review::Review;
use crate::domain::remote::{RemoteError, RemoteResult};

/// How much later than an approval its note may be written, by a job in the background.
const NOTE_LAG: TimeDelta = TimeDelta::minutes(2);

#[derive(Deserialize)]
pub struct Approvals {
    approved_by: Vec<Approval>,
    /// The number of approvals that are still needed. Only the paid tiers have rules that ask for
    /// any.
    #[serde(default)]
    pub approvals_left: u64,
}

#[derive(Deserialize)]
struct Approval {
    user: User,
    /// When the approval was given. Older versions of GitLab have the time only in a note.
    approved_at: Option<DateTime<Utc>>,
}

#[derive(Deserialize)]
struct Reviewer {
    user: User,
    state: String,
    created_at: DateTime<Utc>,
}

/// One version of a merge request's diff. GitLab makes one for each push, and for each new base.
#[derive(Deserialize)]
struct Version {
    head_commit_sha: Option<CommitId>,
    created_at: DateTime<Utc>,
}

#[derive(Deserialize)]
struct Rule {
    approvals_required: u64,
    /// The branches that the rule is for. If there are none, it is for every branch.
    #[serde(default)]
    protected_branches: Vec<ProtectedBranch>,
}

#[derive(Deserialize)]
struct ProtectedBranch {
    /// The branch's name, which may be a pattern.
    name: String,
}

/// Whether an approval rule requires an approval for merges into `branch`. The free tier has no
/// rules, so a refusal or a 404 counts as no.
pub async fn are_required(client: &Client, repo: &RepoName, branch: &str) -> RemoteResult<bool> {
    let rules: Vec<Rule> = match client
        .all(below_project(
            http::Method::GET,
            &repo.path,
            "approval_rules",
        ))
        .await
    {
        Err(RemoteError::NotFound(_) | RemoteError::Denied(_)) => Vec::new(),
        rules => rules?,
    };
    let is_it = |it: &ProtectedBranch| matches_across_slashes(&it.name, branch);
    let covers = |rule: &Rule| {
        rule.protected_branches.is_empty() || rule.protected_branches.iter().any(is_it)
    };
    Ok(rules
        .iter()
        .any(|rule| rule.approvals_required > 0 && covers(rule)))
}

impl Approvals {
    pub fn is_by(&self, login: &str) -> bool {
        self.approved_by
            .iter()
            .any(|approval| approval.user.is(login))
    }
}

pub async fn read(client: &Client, repo: &RepoName, number: u64) -> RemoteResult<Approvals> {
    client
        .one(call(
            MergeRequestApprovals::builder()
                .project(&repo.path)
                .merge_request(number)
                .build(),
        )?)
        .await
}

/// Lists the approvals and requests for changes, oldest first. Requests that are read from a
/// reviewer's current state come last, whatever their time.
pub async fn reviews(client: &Client, repo: &RepoName, number: u64) -> RemoteResult<Vec<Review>> {
    let notes = notes::list(client, repo, number).await?;
    let mut reviews = approvals(client, repo, number, &notes).await?;
    // Requests for changes are read from notes, which nobody can take away. The author can reset a
    // reviewer's state, or remove the reviewer.
    reviews.extend(
        notes::standing_objections(&notes).map(|note| objection(&note.author, note.created_at)),
    );
    reviews.sort_by_key(|review| review.at);

    // Older versions of GitLab have only the reviewer's state. An approval would have ended that
    // state, so it is the reviewer's last word.
    let endpoint = MergeRequestReviewers::builder()
        .project(&repo.path)
        .merge_request(number)
        .build();
    let reviewers: Vec<Reviewer> = client.all(call(endpoint)?).await?;
    let objectors = reviewers
        .iter()
        .filter(|reviewer| reviewer.state == "requested_changes");
    reviews.extend(objectors.map(|reviewer| objection(&reviewer.user, reviewer.created_at)));
    Ok(reviews)
}

fn objection(by: &User, at: DateTime<Utc>) -> Review {
    let reviewer = by.username.clone();
    let at = at.timestamp_millis();
    Review {
        reviewer,
        approves: false,
        objects: true,
        commit: None,
        at,
        by_writer: None,
    }
}

async fn approvals(
    client: &Client,
    repo: &RepoName,
    number: u64,
    notes: &[Note],
) -> RemoteResult<Vec<Review>> {
    let given = read(client, repo, number).await?.approved_by;
    if given.is_empty() {
        return Ok(Vec::new());
    }
    let versions: Vec<Version> = client
        .all(below_merge_request(
            http::Method::GET,
            &repo.path,
            number,
            "versions",
        ))
        .await?;
    let review = |Approval { user, approved_at }| {
        // Without `approved_at`, an approval does not count until its note is there.
        let noted = || {
            notes
                .iter()
                .rfind(|note| note.records(notes::APPROVED, &user))
                .map(|note| note.created_at)
        };
        let at = approved_at.or_else(noted)?;
        let head_at = |time: DateTime<Utc>| {
            let shown = versions
                .iter()
                .filter(|version| version.created_at < time)
                .max_by_key(|version| version.created_at);
            shown.map(|version| &version.head_commit_sha)
        };
        // If the head has changed in the time that the note may have taken, nobody can say which
        // one was approved.
        let earliest = if approved_at.is_some() {
            at
        } else {
            at - NOTE_LAG
        };
        let mut meanwhile = versions
            .iter()
            .filter(|version| (earliest..at).contains(&version.created_at));
        let is_certain = meanwhile.all(|version| {
            head_at(version.created_at).is_none_or(|before| *before == version.head_commit_sha)
        });
        Some(Review {
            reviewer: user.username,
            approves: true,
            objects: false,
            commit: head_at(at).cloned().flatten().filter(|_| is_certain),
            at: at.timestamp_millis(),
            by_writer: None,
        })
    };
    Ok(given.into_iter().filter_map(review).collect())
}
