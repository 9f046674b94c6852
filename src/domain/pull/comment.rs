//! What people say on a pull and in its thread.

use serde::{Deserialize, Serialize};

use crate::domain::Timestamp;

/// A comment or a review, by a person.
#[derive(Clone, Debug)]
pub struct PullComment {
    pub kind: CommentKind,
    /// An id that is unique among the repository's comments and reviews of all kinds.
    pub id: String,
    pub author: String,
    pub body: String,
    pub url: String,
    /// The file that the comment is about.
    pub path: Option<String>,
    pub written_at: Timestamp,
    pub is_edited: bool,
}

impl PullComment {
    /// Returns the comment as it is to be told, given those that came `later`. Gitea marks a review
    /// as dismissed when its author only gives another.
    pub fn as_told_before(&self, later: &[Self]) -> Self {
        let is_replaced = || {
            let mut own = later.iter().filter(|it| it.author == self.author);
            own.any(|it| {
                matches!(
                    it.kind,
                    CommentKind::Approval | CommentKind::ChangesRequested
                )
            })
        };
        let mut told = self.clone();
        if self.kind == CommentKind::Dismissed && is_replaced() {
            told.kind = CommentKind::Review;
        }
        told
    }

    /// Returns the forge's own id for the comment, which is the last part of `id`.
    pub fn number(&self) -> Option<u64> {
        self.id.rsplit('-').next()?.parse().ok()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CommentKind {
    /// A comment in the pull's conversation. Only these can be commands.
    Comment,
    OnCode,
    Review,
    Approval,
    ChangesRequested,
    Dismissed,
}

/// One version of what a person wrote in a Slack thread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadReply {
    pub channel: String,
    pub thread_ts: String,
    pub ts: String,
    /// Slack's time for this version, in microseconds. It orders the edits, which can arrive in any
    /// order.
    pub version: i64,
    pub user: String,
    /// The reply's text, or `None` once it is deleted.
    pub text: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_review_is_told_as_dismissed_unless_its_author_has_only_given_another() {
        let review = |kind, author: &str| PullComment {
            kind,
            id: String::new(),
            author: author.into(),
            body: String::new(),
            url: String::new(),
            path: None,
            written_at: 0,
            is_edited: false,
        };
        let told = |later: PullComment| {
            review(CommentKind::Dismissed, "a")
                .as_told_before(&[later])
                .kind
        };
        assert_eq!(
            told(review(CommentKind::Approval, "a")),
            CommentKind::Review
        );
        assert_eq!(
            told(review(CommentKind::Approval, "b")),
            CommentKind::Dismissed
        );
        assert_eq!(
            told(review(CommentKind::Comment, "a")),
            CommentKind::Dismissed
        );
    }
}
