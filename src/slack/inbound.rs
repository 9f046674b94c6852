//! Reads what Slack sends. HTTP and Socket Mode carry the same payloads.

use http::HeaderMap;
use serde_json::Value;
use slack_morphism::signature_verifier::SlackEventSignatureVerifier;

use crate::config::Secret;
use crate::domain::Timestamp;
use crate::domain::actor::CommandSource;
use crate::domain::command::button::{Action, Binding};
use crate::domain::command::request::{Request, Sender, SlackSender};
use crate::domain::pull::comment::ThreadReply;

/// The kind of payload that Slack sent: a slash command, a click or an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Command,
    Interaction,
    Event,
}

/// Something from Slack that Planwire acts on.
#[derive(Debug, PartialEq, Eq)]
pub enum Inbound {
    Request {
        /// The id by which a repeat is recognised. It stays the same when Slack sends the request
        /// again.
        delivery_id: String,
        request: Request,
    },
    Reply(ThreadReply),
    HomeOpened {
        user: String,
    },
}

/// Whether the request has Slack's signature. Also false if the request is over five minutes old.
pub fn is_signed(secret: &Secret, headers: &HeaderMap, body: &str) -> bool {
    let header = |name: &str| {
        headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    };
    let verifier = SlackEventSignatureVerifier::new(&secret.expose().to_owned().into());
    verifier
        .verify(
            header("x-slack-signature"),
            body,
            header("x-slack-request-timestamp"),
        )
        .is_ok()
}

impl Kind {
    /// Parses the body of an HTTP request into the payload that Socket Mode would have sent.
    pub fn payload(self, body: &str) -> Option<Value> {
        let mut form = url::form_urlencoded::parse(body.as_bytes());
        match self {
            Self::Command => Some(form.into_owned().collect()),
            Self::Interaction => {
                serde_json::from_str(&form.find(|(name, _)| name == "payload")?.1).ok()
            }
            Self::Event => serde_json::from_str(body).ok(),
        }
    }

    /// Reads a payload. Returns `None` for what Planwire has no use for, which is acknowledged all
    /// the same.
    pub fn read(self, payload: &Value, now: Timestamp) -> Option<Inbound> {
        let event = &payload["event"];
        match self {
            Self::Command => slash_command(payload, now),
            Self::Interaction => click(payload).filter(|_| payload["type"] == "block_actions"),
            Self::Event if event["type"] == "app_mention" => mention(event),
            Self::Event if event["type"] == "app_home_opened" && event["tab"] == "home" => {
                Some(Inbound::HomeOpened {
                    user: id(&event["user"])?,
                })
            }
            Self::Event => reply(event).filter(|_| event["type"] == "message"),
        }
    }
}

fn slash_command(payload: &Value, now: Timestamp) -> Option<Inbound> {
    let sender = SlackSender {
        user: id(&payload["user_id"])?,
        channel: id(&payload["channel_id"])?,
        thread_ts: None,
        response_url: text(&payload["response_url"]),
    };
    let text = text(&payload["text"]).unwrap_or_default();
    let request = new_request(CommandSource::Slash, sender, text, now);
    Some(Inbound::Request {
        delivery_id: format!("slash/{}", id(&payload["trigger_id"])?),
        request,
    })
}

fn click(payload: &Value) -> Option<Inbound> {
    let button = &payload["actions"][0];
    let container = &payload["container"];
    let action: Action = serde_json::from_value(button["action_id"].clone()).ok()?;
    let binding: Binding = serde_json::from_str(button["value"].as_str()?).ok()?;
    // A button on a thread's first message may have been clicked in the channel, where an answer in
    // its thread would go unseen.
    let thread_ts = id(&container["thread_ts"]).or_else(|| id(&payload["message"]["thread_ts"]));
    let sender = SlackSender {
        user: id(&payload["user"]["id"])?,
        channel: id(&container["channel_id"])?,
        thread_ts: thread_ts.filter(|thread| container["message_ts"] != *thread),
        response_url: None,
    };
    let delivery_id = format!("click/{}/{}", sender.user, id(&button["action_ts"])?);
    let text = action.command(&binding.stamp);
    let sent_at = microseconds(&button["action_ts"])? / 1000;
    let request = Request {
        binding: Some(binding),
        ..new_request(CommandSource::Button, sender, text, sent_at)
    };
    Some(Inbound::Request {
        delivery_id,
        request,
    })
}

fn mention(event: &Value) -> Option<Inbound> {
    if is_from_bot(event) || !event["edited"].is_null() {
        return None;
    }
    let sender = SlackSender {
        user: id(&event["user"])?,
        channel: id(&event["channel"])?,
        thread_ts: id(&event["thread_ts"]),
        response_url: None,
    };
    let delivery_id = format!("mention/{}/{}", sender.channel, id(&event["ts"])?);
    let text = text(&event["text"])?;
    let sent_at = microseconds(&event["ts"])? / 1000;
    let request = new_request(CommandSource::Mention, sender, text, sent_at);
    Some(Inbound::Request {
        delivery_id,
        request,
    })
}

fn reply(event: &Value) -> Option<Inbound> {
    let (message, is_deleted) = match event["subtype"].as_str() {
        None | Some("thread_broadcast" | "file_share") => (event, false),
        Some("message_changed") => (&event["message"], false),
        Some("message_deleted") => (&event["previous_message"], true),
        Some(_) => return None,
    };
    let reply = ThreadReply {
        channel: id(&event["channel"])?,
        thread_ts: id(&message["thread_ts"])?,
        ts: id(&message["ts"])?,
        version: microseconds(&event["ts"])?,
        user: id(&message["user"])?,
        text: text(&message["text"]).filter(|_| !is_deleted),
    };
    (!is_from_bot(message) && reply.ts != reply.thread_ts).then_some(Inbound::Reply(reply))
}

fn new_request(
    way: CommandSource,
    sender: SlackSender,
    text: String,
    sent_at: Timestamp,
) -> Request {
    Request {
        way,
        sealed_text: None,
        sender: Sender::Slack(sender),
        text,
        sent_at,
        binding: None,
        is_edited: false,
    }
}

fn is_from_bot(message: &Value) -> bool {
    !message["bot_id"].is_null() || message["subtype"] == "bot_message"
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

/// Reads an id or a timestamp. Only ASCII letters, digits and dots are accepted, as it goes into
/// keys and mentions.
fn id(value: &Value) -> Option<String> {
    text(value)
        .filter(|id| !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '.'))
}

fn microseconds(ts: &Value) -> Option<i64> {
    let (seconds, fraction) = ts.as_str()?.split_once('.')?;
    format!("{seconds}{fraction:0<6.6}").parse().ok()
}
