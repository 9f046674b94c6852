//! Text or a click that may be a command, as it arrived, and the person behind it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::button::Binding;
use crate::domain::Timestamp;
use crate::domain::actor::CommandSource;
use crate::domain::pull::RepoName;

/// How late a command may be. A command that has been under way for longer than this may no longer
/// be what its sender wants.
pub const MAX_DELAY: Duration = Duration::from_secs(30 * 60);
const DOUBLE_CLICK_MS: i64 = 3_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub way: CommandSource,
    pub sender: Sender,
    /// The command as it was typed. A button brings the command that it stands for.
    pub text: String,
    /// If `text` had a secret in it, that is masked there, and this is the whole of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed_text: Option<String>,
    /// When it was sent, on the clock of Slack or the forge.
    pub sent_at: Timestamp,
    pub binding: Option<Binding>,
    /// It is a comment that had been changed by the time that it was first read.
    #[serde(default)]
    pub is_edited: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "on", rename_all = "snake_case")]
pub enum Sender {
    Slack(SlackSender),
    Forge {
        repo: RepoName,
        pull: u64,
        login: String,
    },
    Api {
        /// The name of the `[[api_token]]`.
        token: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SlackSender {
    pub user: String,
    pub channel: String,
    pub thread_ts: Option<String>,
    /// Where Slack takes the answer. Anyone who has it can post as the bot for a while, so it is
    /// forgotten once it has been used.
    pub response_url: Option<String>,
}

/// What Slack says of one of its users.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub name: String,
    /// A guest, a bot, a deactivated account, or someone from another workspace.
    pub is_outsider: bool,
    pub verified_email: Option<String>,
}

impl Request {
    /// Returns the key of whoever asked. The requests of one asker are carried out one at a time,
    /// in order.
    pub fn asker(&self) -> String {
        match &self.sender {
            Sender::Slack(sender) => format!("slack/{}", sender.user),
            Sender::Forge { repo, login, .. } => format!("{}:{}", repo.forge, login.to_lowercase()),
            Sender::Api { token } => format!("api/{token}"),
        }
    }

    /// Returns whether this only repeats the last request, as Slack sends a double click as two
    /// clicks.
    pub fn repeats(&self, last: &Self) -> bool {
        self.way == CommandSource::Button
            && (&self.text, &self.binding) == (&last.text, &last.binding)
            && self.sent_at.abs_diff(last.sent_at) < DOUBLE_CLICK_MS.unsigned_abs()
    }

    pub fn slack_sender(&self) -> Option<&SlackSender> {
        match &self.sender {
            Sender::Slack(sender) => Some(sender),
            Sender::Forge { .. } | Sender::Api { .. } => None,
        }
    }
}
