//! What Planwire says to Slack, forges and endpoints, rendered and ready to send.

use serde::{Deserialize, Serialize};

use crate::domain::command::button::{Action, Binding};
use crate::domain::commit_status::Status;
use crate::domain::pull::label::Label;
use crate::domain::{RunId, Timestamp};

/// Every comment of Planwire's starts with this.
pub const COMMENT_MARKER: &str = "<!-- planwire:";

/// Stands in an alert for the link to a thread, which is known only once the thread has been
/// posted.
pub const THREAD_LINK: &str = "planwire:thread";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Message {
    Slack(SlackMessage),
    Comment(Comment),
    Status(Status),
    /// The one of Planwire's labels that a pull has, if any.
    Label {
        pull: u64,
        label: Option<Label>,
    },
    Event(Event),
}

impl Message {
    /// Returns the pull's number and the run, if this is a comment with a plan in it.
    pub fn shown_run(&self) -> Option<(u64, &Shown)> {
        let Self::Comment(comment) = self else {
            return None;
        };
        Some((comment.pull, comment.shows.as_ref()?))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SlackMessage {
    pub channel: String,
    /// The key of the message that this one replies to.
    pub parent: Option<String>,
    /// Shows a reply in the channel too.
    pub broadcast: bool,
    /// Escaped `mrkdwn`, one block each.
    pub sections: Vec<String>,
    pub thread_link: Option<ThreadLink>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub buttons: Vec<Button>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Button {
    pub action: Action,
    pub binding: Binding,
    pub label: String,
    /// What Slack asks before it sends the click.
    pub question: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadLink {
    /// The key of the thread's root message.
    pub root: String,
    /// Linked in its place if the thread could not be posted.
    pub fallback_url: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Comment {
    pub pull: u64,
    pub body: String,
    pub shows: Option<Shown>,
}

/// An event for a `[[notify]]`. It is never edited.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// The id of the `[[notify]]`.
    pub endpoint: String,
    /// Its own id, by which a receiver knows a repeat.
    pub id: String,
    /// What is posted, without any key or signature.
    pub body: serde_json::Value,
}

/// A comment that Planwire has posted, as the forge has it.
pub struct OwnComment {
    /// Its id on the forge. A later comment has a greater one.
    pub id: u64,
    /// The key of its message in the outbox.
    pub key: String,
    pub written_at: Timestamp,
}

impl OwnComment {
    /// Recognises one of Planwire's comments. `None` unless the body has the marker.
    pub fn of(id: u64, body: &str, written_at: Timestamp) -> Option<Self> {
        let key = body
            .strip_prefix(COMMENT_MARKER)?
            .split(' ')
            .next()?
            .to_owned();
        Some(Self {
            id,
            key,
            written_at,
        })
    }
}

/// Returns which part of a pull's plan comment a key stands for, from 1.
pub fn plan_part(key: &str) -> Option<usize> {
    key.rsplit_once(":plan:")?.1.parse().ok()
}

/// The run that a comment is one part of. The run is visible once all its parts are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shown {
    pub run: RunId,
    pub parts: usize,
}
