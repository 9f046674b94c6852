//! Reads what people wrote on a pull from the JSON for comments and reviews that GitHub and Gitea
//! share.

use chrono::{DateTime, Utc};
use serde::Deserialize;

use super::wire::User;
use crate::domain::outbox::message::COMMENT_MARKER;
use crate::domain::pull::comment::{CommentKind, PullComment};
use crate::forge::CommentVersion;

#[derive(Deserialize)]
pub struct Comment {
    id: u64,
    /// The comment's id in GraphQL. Only GitHub has one.
    #[serde(default)]
    pub node_id: String,
    user: Option<User>,
    body: Option<String>,
    html_url: String,
    path: Option<String>,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
}

#[derive(Deserialize)]
pub struct Review {
    pub id: u64,
    user: Option<User>,
    state: String,
    body: Option<String>,
    #[serde(default)]
    html_url: String,
    submitted_at: Option<DateTime<Utc>>,
    #[serde(default)]
    dismissed: bool,
    /// The number of the review's comments on the code. Only Gitea sends it.
    #[serde(default)]
    comments_count: u64,
}

/// Joins a pull's comments, reviews and comments on code into one list, oldest first. Those of bots
/// and of the account `own` are left out.
pub fn by_people(
    own: &str,
    comments: Vec<Comment>,
    reviews: Vec<Review>,
    on_code: Vec<Comment>,
) -> Vec<PullComment> {
    let comments = comments
        .iter()
        .filter_map(|comment| comment.to_pull_comment(own, CommentKind::Comment, "comment"));
    let on_code = on_code
        .iter()
        .filter_map(|comment| comment.to_pull_comment(own, CommentKind::OnCode, "code"));
    let mut all: Vec<PullComment> = comments
        .chain(
            reviews
                .iter()
                .filter_map(|review| review.to_pull_comment(own)),
        )
        .chain(on_code)
        .collect();
    all.sort_by_key(|comment| comment.written_at);
    all
}

fn person<'a>(user: Option<&'a User>, own: &str) -> Option<&'a User> {
    user.filter(|user| !user.is_bot() && !user.is(own))
}

impl Comment {
    /// Whether this is a person's comment that was updated only a second or two after it was
    /// created. The two times of a new comment can be that far apart with no edit.
    pub fn may_only_look_edited(&self, own: &str) -> bool {
        person(self.user.as_ref(), own).is_some()
            && (1..=2).contains(&(self.updated_at - self.created_at).num_seconds())
    }

    /// Identifies this version of the comment. `None` if it is on an issue, or not by a person.
    pub fn version(&self, own: &str) -> Option<CommentVersion> {
        person(self.user.as_ref(), own)?;
        let (page, number) = self.html_url.split('#').next()?.rsplit_once('/')?;
        let pull = number
            .parse()
            .ok()
            .filter(|_| page.ends_with("/pull") || page.ends_with("/pulls"))?;
        Some(CommentVersion {
            pull,
            id: format!("comment/{}/{}", self.id, self.updated_at.timestamp()),
        })
    }

    fn to_pull_comment(&self, own: &str, kind: CommentKind, series: &str) -> Option<PullComment> {
        Some(PullComment {
            kind,
            id: format!("{series}-{}", self.id),
            author: person(self.user.as_ref(), own)?.login.clone(),
            // Another Planwire may be running under a person's token.
            body: self
                .body
                .clone()
                .filter(|body| !body.starts_with(COMMENT_MARKER))?,
            url: self.html_url.clone(),
            path: self.path.clone(),
            written_at: self.created_at.timestamp_millis(),
            is_edited: self.updated_at > self.created_at,
        })
    }
}

impl Review {
    pub fn has_public_comments(&self) -> bool {
        self.comments_count > 0 && self.state != "PENDING"
    }

    fn to_pull_comment(&self, own: &str) -> Option<PullComment> {
        let body = self.body.clone().unwrap_or_default();
        let kind = match self.state.as_str() {
            state if self.dismissed || state == "DISMISSED" => CommentKind::Dismissed,
            "APPROVED" => CommentKind::Approval,
            "CHANGES_REQUESTED" | "REQUEST_CHANGES" => CommentKind::ChangesRequested,
            // A lone comment on the code comes wrapped in an empty review.
            "COMMENTED" | "COMMENT" if !body.trim().is_empty() => CommentKind::Review,
            _ => return None,
        };
        Some(PullComment {
            kind,
            id: format!("review-{}", self.id),
            author: person(self.user.as_ref(), own)?.login.clone(),
            body,
            url: self.html_url.clone(),
            path: None,
            written_at: self.submitted_at?.timestamp_millis(),
            is_edited: false,
        })
    }
}
