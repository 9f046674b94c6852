//! Finds out what the tokens may do, without posting anything.

use serde_json::Value;

use super::Slack;
use super::errors::refusal;
use crate::config::Secret;
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::util::text::causes;

/// The bot, the workspace and the scopes that the bot token belongs to.
pub struct Installation {
    pub bot: String,
    pub workspace: String,
    /// The bot token's scopes, or `None` if Slack does not say.
    pub scopes: Option<Vec<String>>,
}

impl Slack {
    pub async fn installation(&self) -> RemoteResult<Installation> {
        let request = self
            .responder
            .post(format!("{}/auth.test", self.api_url))
            .bearer_auth(&self.token.token_value.0);
        let unreachable = |error: reqwest::Error| {
            RemoteError::Unavailable(format!("cannot reach Slack: {}", causes(&error)))
        };
        let response = request.send().await.map_err(unreachable)?;
        let scopes = response
            .headers()
            .get("x-oauth-scopes")
            .and_then(|list| list.to_str().ok());
        let scopes = scopes.map(|list| {
            list.split(',')
                .map(|scope| scope.trim().to_owned())
                .collect()
        });
        let status = response.status();
        let answer: Value = response.json().await.unwrap_or_default();
        let name = |fields: [&str; 2]| {
            fields
                .iter()
                .find_map(|field| answer[field].as_str())
                .unwrap_or("?")
                .to_owned()
        };
        match answer["error"].as_str() {
            _ if answer["ok"] == true => Ok(Installation {
                bot: name(["user", "user_id"]),
                workspace: name(["team", "team_id"]),
                scopes,
            }),
            Some(code) => Err(refusal("auth.test", code, None)),
            None => Err(RemoteError::Unavailable(format!(
                "the answer ({status}) is not Slack's; is `slack.api_url` right?"
            ))),
        }
    }

    /// Fails unless the bot is in the channel. It tries to read a message, as a bot can read only
    /// the channels that it is in.
    pub async fn require_membership(&self, channel: &str) -> RemoteResult<()> {
        self.read(
            "conversations.history",
            &[("channel", channel), ("limit", "1")],
        )
        .await
        .map(drop)
    }

    /// Fails unless Slack gives a Socket Mode URL for the token. The socket is not opened, as it
    /// would be sent a share of a running server's events.
    pub async fn require_app_token(&self, app_token: &Secret) -> RemoteResult<()> {
        self.socket_url(app_token).await.map(drop)
    }
}
