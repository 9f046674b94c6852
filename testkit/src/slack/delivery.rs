//! How the stand-in reaches the app: by signed HTTP, or over whichever socket the app has opened.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use super::socket::Socket;
use super::{BOT, Message, SIGNING_SECRET, Slack, TEAM};
use crate::forge::http;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Command,
    Interaction,
    Event,
}

/// Something for the app. Delivering it again is what Slack does when it misses the
/// acknowledgement.
#[derive(Clone)]
pub struct Envelope {
    pub kind: Kind,
    pub payload: Value,
}

#[derive(Default)]
pub(super) struct Link {
    /// Set while Socket Mode is off.
    app_url: Option<String>,
    /// The app has subscribed to the messages in its channels.
    pub hears_messages: bool,
    pub tickets: Vec<String>,
    pub sockets: Vec<Socket>,
}

pub fn sign(timestamp: i64, body: &str) -> String {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(SIGNING_SECRET.as_bytes()).unwrap();
    format!(
        "v0={}",
        hex::encode(
            mac.chain_update(format!("v0:{timestamp}:{body}"))
                .finalize()
                .into_bytes()
        )
    )
}

impl Envelope {
    pub(super) fn event(event: Value) -> Self {
        let id = format!(
            "Ev{}{}",
            event["type"].as_str().unwrap_or_default().len(),
            event["event_ts"].as_str().unwrap_or_default()
        );
        Self {
            kind: Kind::Event,
            payload: json!({"type": "event_callback", "team_id": TEAM, "event_id": id, "event": event}),
        }
    }

    /// The route, content type and body of its HTTP request.
    pub fn over_http(&self) -> (&'static str, &'static str, String) {
        const FORM: &str = "application/x-www-form-urlencoded";
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        match self.kind {
            Kind::Command => {
                let fields = self
                    .payload
                    .as_object()
                    .unwrap()
                    .iter()
                    .map(|(name, value)| (name, value.as_str().unwrap()));
                ("/slack/commands", FORM, form.extend_pairs(fields).finish())
            }
            Kind::Interaction => (
                "/slack/interactions",
                FORM,
                form.append_pair("payload", &self.payload.to_string())
                    .finish(),
            ),
            Kind::Event => (
                "/slack/events",
                "application/json",
                self.payload.to_string(),
            ),
        }
    }
}

impl Slack {
    /// Turns Socket Mode off, or with `None`, on.
    pub fn set_app_url(&self, url: Option<String>) {
        self.workspace().link.app_url = url;
    }

    pub fn subscribe_to_messages(&self) {
        self.workspace().link.hears_messages = true;
    }

    /// Returns whether the app acknowledged it.
    pub async fn deliver(&self, envelope: &Envelope) -> bool {
        let Some(url) = self.workspace().link.app_url.clone() else {
            return self.deliver_by_socket(envelope).await;
        };
        let (route, content_type, body) = envelope.over_http();
        let now = chrono::Utc::now().timestamp();
        let request = http()
            .post(format!("{url}{route}"))
            .header("content-type", content_type)
            .header("x-slack-request-timestamp", now)
            .header("x-slack-signature", sign(now, &body));
        request
            .body(body)
            .send()
            .await
            .is_ok_and(|response| response.status() == 200)
    }

    /// An app hears its own messages too.
    pub(super) fn echo(&self, posted: &Message, link: &Link) {
        let Message {
            channel,
            ts,
            thread_ts,
            text,
            ..
        } = posted;
        let event = json!({
            "type": "message", "user": BOT, "bot_id": "B0BOT",
            "channel": channel, "ts": ts, "event_ts": ts, "thread_ts": thread_ts, "text": text,
        });
        if link.hears_messages {
            let slack = self.clone();
            tokio::spawn(async move { slack.deliver(&Envelope::event(event)).await });
        }
    }
}
