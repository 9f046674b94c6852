//! Reads and writes notes: what people say on a merge request, what GitLab records there, and
//! Planwire's own comments.

use chrono::{DateTime, Utc};
use gitlab::api::common::SortOrder;
use gitlab::api::projects::merge_requests::notes::{
    CreateMergeRequestNote, EditMergeRequestNote, MergeRequestNotes,
};
use serde::Deserialize;

use super::client::{Client, below_merge_request, call};
use super::wire::User;
use crate::domain::Timestamp;
use crate::domain::outbox::message::COMMENT_MARKER;
use crate::domain::pull::RepoName;
use crate::domain::pull::comment::{CommentKind, PullComment};
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::forge::{CommentVersion, PostedComment};

/// The text of the system note for an approval. The next two are system notes as well.
pub const APPROVED: &str = "approved this merge request";
const UNAPPROVED: &str = "unapproved this merge request";
const CHANGES_REQUESTED: &str = "requested changes";

/// How far apart a note's creation and update times can be with no edit. GitLab saves a new note
/// more than once.
const CREATION_MS: i64 = 1_000;

#[derive(Deserialize)]
pub struct Note {
    pub id: u64,
    pub author: User,
    pub body: String,
    pub created_at: DateTime<Utc>,
    updated_at: DateTime<Utc>,
    /// Whether GitLab wrote the note, to record what its author did. Nobody can forge such a note.
    system: bool,
    internal: Option<bool>,
    /// The older name of `internal`.
    confidential: Option<bool>,
    position: Option<Position>,
}

#[derive(Deserialize)]
struct Position {
    new_path: Option<String>,
}

impl Note {
    /// Whether this is the system note with the text `text`, for something that `by` did.
    pub fn records(&self, text: &str, by: &User) -> bool {
        self.system && self.author.id == by.id && self.body.trim() == text
    }

    /// Identifies this version of the note, if it is a person's public comment that was written or
    /// edited since `since`.
    pub fn version_since(&self, since: Timestamp, pull: u64, own: &str) -> Option<CommentVersion> {
        let edited_at = self.updated_at.timestamp_millis();
        (!self.system && self.is_public_and_by_person(own) && edited_at >= since).then(|| {
            CommentVersion {
                pull,
                id: format!("comment/{}/{edited_at}", self.id),
            }
        })
    }

    /// Whether the note is not internal, and a person wrote it. The marker is checked too, because
    /// another Planwire may be running under a person's token.
    fn is_public_and_by_person(&self, own: &str) -> bool {
        let is_internal = self.internal == Some(true) || self.confidential == Some(true);
        !is_internal
            && !self.author.is_bot()
            && !self.author.is(own)
            && !self.body.starts_with(COMMENT_MARKER)
    }
}

/// Lists all notes of a merge request, oldest first.
pub async fn list(client: &Client, repo: &RepoName, number: u64) -> RemoteResult<Vec<Note>> {
    let mut endpoint = MergeRequestNotes::builder();
    client
        .all(call(
            endpoint
                .project(&repo.path)
                .merge_request(number)
                .sort(SortOrder::Ascending)
                .build(),
        )?)
        .await
}

/// The requests for changes whose authors have not approved since.
pub fn standing_objections(notes: &[Note]) -> impl Iterator<Item = &Note> {
    let stands = |(at, note): &(usize, &Note)| {
        note.records(CHANGES_REQUESTED, &note.author)
            && !notes[*at..]
                .iter()
                .any(|later| later.records(APPROVED, &note.author))
    };
    notes
        .iter()
        .enumerate()
        .filter(stands)
        .map(|(_, note)| note)
}

/// Converts people's public comments, approvals and requests for changes to `PullComment`s.
pub fn comments(notes: &[Note], own: &str, pull_url: &str) -> Vec<PullComment> {
    let comment = |(at, note): (usize, &Note)| {
        let is_withdrawn = || {
            notes[at..]
                .iter()
                .any(|later| later.records(UNAPPROVED, &note.author))
        };
        let kind = match (note.system, note.body.trim(), &note.position) {
            (true, APPROVED, _) if is_withdrawn() => CommentKind::Dismissed,
            (true, APPROVED, _) => CommentKind::Approval,
            (true, CHANGES_REQUESTED, _) => CommentKind::ChangesRequested,
            (true, ..) => return None,
            (false, _, Some(_)) => CommentKind::OnCode,
            (false, _, None) => CommentKind::Comment,
        };
        let written_at = note.created_at.timestamp_millis();
        note.is_public_and_by_person(own).then(|| PullComment {
            kind,
            id: format!("note-{}", note.id),
            author: note.author.username.clone(),
            body: if note.system {
                String::new()
            } else {
                note.body.clone()
            },
            url: format!("{pull_url}#note_{}", note.id),
            path: note
                .position
                .as_ref()
                .and_then(|position| position.new_path.clone()),
            written_at,
            is_edited: note.updated_at.timestamp_millis() > written_at + CREATION_MS,
        })
    };
    notes.iter().enumerate().filter_map(comment).collect()
}

pub async fn post(
    client: &Client,
    repo: &RepoName,
    number: u64,
    body: &str,
) -> RemoteResult<PostedComment> {
    let mut endpoint = CreateMergeRequestNote::builder();
    endpoint
        .project(&repo.path)
        .merge_request(number)
        .body(without_quick_actions(body));
    client
        .one::<Note>(call(endpoint.build())?)
        .await
        .map(PostedComment::from)
}

pub async fn edit(
    client: &Client,
    repo: &RepoName,
    number: u64,
    id: &str,
    body: &str,
) -> RemoteResult<PostedComment> {
    let mut endpoint = EditMergeRequestNote::builder();
    endpoint
        .project(&repo.path)
        .merge_request(number)
        .note(note_id(id)?)
        .body(without_quick_actions(body));
    client
        .one::<Note>(call(endpoint.build())?)
        .await
        .map(PostedComment::from)
}

pub async fn delete(client: &Client, repo: &RepoName, number: u64, id: &str) -> RemoteResult<()> {
    client
        .send(below_merge_request(
            http::Method::DELETE,
            &repo.path,
            number,
            &format!("notes/{}", note_id(id)?),
        ))
        .await
}

fn note_id(id: &str) -> RemoteResult<u64> {
    id.parse()
        .map_err(|_| RemoteError::NotFound(format!("{id} is not the id of a note")))
}

/// Puts a zero-width space before the `/` that starts any line. GitLab would run a line such as
/// `/merge` with Planwire's rights. Templates escape outside text already, but they can be
/// overridden, so this is the last guard.
fn without_quick_actions(body: &str) -> String {
    let disarm = |line: &str| match line.trim_start().starts_with('/') {
        true => line.replacen('/', "\u{200b}/", 1),
        false => line.to_owned(),
    };
    body.replace('\r', "")
        .split('\n')
        .map(disarm)
        .collect::<Vec<_>>()
        .join("\n")
}

impl From<Note> for PostedComment {
    fn from(note: Note) -> Self {
        Self {
            id: note.id.to_string(),
            written_at: note.updated_at.timestamp_millis(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_line_is_left_that_could_be_a_quick_action() {
        let disarmed = without_quick_actions("/merge\na/b\n\r/approve\r\n  /close /x\n```\n/label");
        assert_eq!(
            disarmed.replace('\u{200b}', "_"),
            "_/merge\na/b\n_/approve\n  _/close /x\n```\n_/label"
        );
    }
}
