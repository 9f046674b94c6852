//! The client for Slack's Web API, which is called through slack-morphism.

mod blocks;
mod dialer;
mod errors;
pub mod inbound;
pub mod manifest;
mod people;
mod probes;
pub mod socket;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use hyper_rustls::HttpsConnector;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use slack_morphism::errors::SlackClientError;
use slack_morphism::prelude::{SlackApiToken, SlackClient, SlackClientHyperConnector};
use tokio::sync::OnceCell;

use self::blocks::{block_id, content, home_view, plain_content};
use self::dialer::Dialer;
use self::errors::answer;
use self::people::OwnIdentity;
use crate::config::SlackSettings;
use crate::domain::Timestamp;
use crate::domain::actor::CommandSource;
use crate::domain::command::request::SlackSender;
use crate::domain::outbox::message::SlackMessage;
use crate::domain::remote::rate_limit::Pauses;
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::util::text::causes;

const TIMEOUT: Duration = Duration::from_secs(30);
/// The pause after a rate limit that names no time.
const DEFAULT_PAUSE: Duration = Duration::from_secs(30);
/// The one method that is called with the app-level token, and not the bot's.
const OPEN_SOCKET: &str = "apps.connections.open";
/// How far Slack's clock may be behind ours, when looking for a message by the time that it was
/// sent.
const MAX_CLOCK_SKEW_SECONDS: i64 = 300;

pub struct Slack {
    client: SlackClient<SlackClientHyperConnector<HttpsConnector<Dialer>>>,
    dialer: Dialer,
    api_url: String,
    token: SlackApiToken,
    pauses: Mutex<Pauses>,
    /// A plain HTTP client for what `client` cannot do: call a response URL without the token, and
    /// show the headers of an answer.
    responder: reqwest::Client,
    own_identity: OnceCell<OwnIdentity>,
}

/// Where a message is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Posted {
    pub channel: String,
    pub ts: String,
}

impl Posted {
    /// Returns the channel and `ts` as JSON, which is how the outbox records where a message is.
    pub fn remote_id(&self) -> String {
        format!(
            r#"{{"channel":{},"ts":{}}}"#,
            json!(self.channel),
            json!(self.ts)
        )
    }
}

impl Slack {
    pub fn new(settings: &SlackSettings) -> anyhow::Result<Self> {
        let dialer = Dialer::from_environment()?;
        let https = dialer.with_tls();
        let connector = SlackClientHyperConnector::with_connector(https)
            .with_slack_api_url(settings.api_url.as_str());
        Ok(Self {
            client: SlackClient::new(connector),
            dialer,
            api_url: settings.api_url.to_string(),
            pauses: Mutex::default(),
            token: SlackApiToken::new(settings.bot_token.expose().into()),
            responder: reqwest::Client::builder()
                .timeout(TIMEOUT)
                .redirect(reqwest::redirect::Policy::none())
                .build()?,
            own_identity: OnceCell::new(),
        })
    }

    /// Shows a message to one person alone, where they asked.
    pub async fn post_ephemeral(
        &self,
        way: CommandSource,
        to: &SlackSender,
        sections: &[String],
    ) -> RemoteResult<()> {
        let mut request = plain_content(sections);
        // A slash command can come from a channel that the bot is not in.
        let Some(url) = to
            .response_url
            .as_ref()
            .filter(|_| way == CommandSource::Slash)
        else {
            request["channel"] = json!(to.channel);
            request["user"] = json!(to.user);
            if let Some(thread) = &to.thread_ts {
                request["thread_ts"] = json!(thread);
            }
            return self.write("chat.postEphemeral", &request).await.map(drop);
        };
        request["response_type"] = json!("ephemeral");
        request["replace_original"] = json!(false);
        self.respond(url, &request).await
    }

    /// Posts to a slash command's response URL. The URL is a secret, so it stays out of errors.
    async fn respond(&self, url: &str, request: &Value) -> RemoteResult<()> {
        let sent = self.responder.post(url).json(request).send().await;
        let response = sent.map_err(|error| {
            let cause = causes(&error.without_url());
            RemoteError::Unavailable(format!("cannot reach Slack: {cause}"))
        })?;
        let status = response.status();
        let message = format!("Slack's response URL answered {status}");
        match status.as_u16() {
            200..300 => Ok(()),
            429 => Err(RemoteError::RateLimited(DEFAULT_PAUSE)),
            400..500 => Err(RemoteError::Invalid(message)),
            _ => Err(RemoteError::Unavailable(message)),
        }
    }

    /// Posts a message, as a reply if there is a `parent`. `key` marks the message, so that `find`
    /// can recognise it. If the parent has been deleted, it fails as `NotFound`.
    pub async fn post(
        &self,
        key: &str,
        message: &SlackMessage,
        parent: Option<&Posted>,
    ) -> RemoteResult<Posted> {
        let mut request = content(key, message);
        request["channel"] = json!(parent.map_or(&message.channel, |parent| &parent.channel));
        request["unfurl_links"] = json!(false);
        request["unfurl_media"] = json!(false);
        if let Some(parent) = parent {
            request["thread_ts"] = json!(parent.ts);
            request["reply_broadcast"] = json!(message.broadcast);
        }
        let answer = self.write("chat.postMessage", &request).await?;
        let is_loose = parent.is_some()
            && answer["message"].is_object()
            && answer["message"]["thread_ts"].is_null();
        let posted = serde_json::from_value(answer)
            .map_err(|_| RemoteError::Unavailable("Slack did not say where it posted".into()))?;
        // Slack puts a reply to a deleted message in the channel, and gives no error.
        if is_loose {
            // The message has been posted, so a retry must look for it. A rate limit would say that
            // nothing was sent, so it is reported as `Unavailable`.
            self.delete(&posted).await.map_err(|error| match error {
                RemoteError::RateLimited(_) => RemoteError::Unavailable(error.to_string()),
                error => error,
            })?;
            return Err(RemoteError::NotFound("the thread has been deleted".into()));
        }
        Ok(posted)
    }

    pub async fn update(
        &self,
        key: &str,
        message: &SlackMessage,
        posted: &Posted,
    ) -> RemoteResult<()> {
        let mut request = content(key, message);
        request["channel"] = json!(posted.channel);
        request["ts"] = json!(posted.ts);
        self.write("chat.update", &request).await.map(drop)
    }

    pub async fn delete(&self, posted: &Posted) -> RemoteResult<()> {
        self.write("chat.delete", &json!(posted)).await.map(drop)
    }

    pub async fn publish_home(&self, user: &str, sections: &[String]) -> RemoteResult<()> {
        self.write(
            "views.publish",
            &json!({"user_id": user, "view": home_view(sections)}),
        )
        .await
        .map(drop)
    }

    pub async fn permalink(&self, posted: &Posted) -> RemoteResult<Option<String>> {
        let answer = self
            .read(
                "chat.getPermalink",
                &[("channel", &posted.channel), ("message_ts", &posted.ts)],
            )
            .await?;
        Ok(answer["permalink"].as_str().map(str::to_owned))
    }

    /// Looks for the message marked `key`, which may have been posted at `since` although no answer
    /// said so.
    pub async fn find(
        &self,
        key: &str,
        channel: &str,
        parent: Option<&Posted>,
        since: Timestamp,
    ) -> RemoteResult<Option<Posted>> {
        let channel = parent.map_or(channel, |parent| &parent.channel);
        let method = if parent.is_some() {
            "conversations.replies"
        } else {
            "conversations.history"
        };
        let oldest = (since / 1000 - MAX_CLOCK_SKEW_SECONDS).to_string();
        let mut cursor = String::new();
        loop {
            let thread = parent.map_or("", |parent| &parent.ts);
            let query = [
                ("channel", channel),
                ("ts", thread),
                ("oldest", &oldest),
                ("limit", "200"),
                ("cursor", &cursor),
            ];
            let page = self.read(method, &query).await?;
            let mut messages = page["messages"].as_array().into_iter().flatten();
            if let Some(found) =
                messages.find(|message| message["blocks"][0]["block_id"] == block_id(key, 0))
            {
                return Ok(found["ts"].as_str().map(|ts| Posted {
                    channel: channel.to_owned(),
                    ts: ts.to_owned(),
                }));
            }
            cursor = page["response_metadata"]["next_cursor"]
                .as_str()
                .unwrap_or_default()
                .to_owned();
            if cursor.is_empty() {
                return Ok(None);
            }
        }
    }

    async fn write(&self, method: &str, request: &Value) -> RemoteResult<Value> {
        // Slack counts posts by channel, and everything else by method.
        let channel = request["channel"]
            .as_str()
            .filter(|_| method == "chat.postMessage")
            .unwrap_or_default();
        let session = self.client.open_session(&self.token);
        self.unless_paused(
            method,
            channel,
            session.http_session_api.http_post(method, request, None),
        )
        .await
    }

    /// Calls a method that reads, with its parameters as a form. These methods take no JSON, but
    /// every method takes a form. Empty parameters are left out.
    async fn read(&self, method: &str, query: &[(&str, &str)]) -> RemoteResult<Value> {
        let filled = query.iter().filter(|(_, value)| !value.is_empty());
        let form = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(filled)
            .finish();
        let url = format!("{}/{method}", self.api_url)
            .parse()
            .map_err(|_| RemoteError::Invalid(method.to_owned()))?;
        let session = self.client.open_session(&self.token);
        let kind = "application/x-www-form-urlencoded".to_owned();
        self.unless_paused(
            method,
            "",
            session
                .http_session_api
                .http_post_uri_binary(url, kind, form.as_bytes(), None),
        )
        .await
    }

    async fn unless_paused(
        &self,
        method: &str,
        channel: &str,
        call: impl Future<Output = Result<Value, SlackClientError>>,
    ) -> RemoteResult<Value> {
        let quota = format!("{method} {channel}");
        self.pauses.lock().check(&quota, Instant::now())?;
        answer(method, call).await.map_err(|error| match error {
            RemoteError::RateLimited(asked) => RemoteError::RateLimited(self.pauses.lock().begin(
                &quota,
                Some(asked),
                Instant::now(),
            )),
            error => error,
        })
    }
}
