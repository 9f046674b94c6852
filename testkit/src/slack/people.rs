//! The people in the workspace, and what they do there. Each action returns what Slack would tell
//! the app of it.

use serde_json::{Value, json};

use super::{CHANNEL, Envelope, Kind, Message, Slack, TEAM};

pub const BOT: &str = "U0BOT";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Member {
    Author,
    Reviewer,
    /// On the forge, may read the repository and no more.
    Stranger,
    /// Has the reviewer's name, and an address that is not confirmed.
    Namesake,
    Guest,
    /// From another workspace.
    Outsider,
}

pub(super) struct ResponseUrl {
    pub user: String,
    pub channel: String,
    pub uses: usize,
}

impl Member {
    pub const ALL: [Self; 6] = [
        Self::Author,
        Self::Reviewer,
        Self::Stranger,
        Self::Namesake,
        Self::Guest,
        Self::Outsider,
    ];

    pub fn id(self) -> &'static str {
        [
            "U0AUTHOR",
            "U0REVIEWER",
            "U0STRANGER",
            "U0NAMESAKE",
            "U0GUEST",
            "U0OUTSIDER",
        ][self as usize]
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub(super) fn with_id(id: &Value) -> Option<Self> {
        Self::ALL.into_iter().find(|member| id == member.id())
    }

    pub(super) fn profile(self) -> Value {
        let name = if self == Self::Namesake {
            Self::Reviewer
        } else {
            self
        }
        .name();
        json!({
            "id": self.id(),
            "team_id": if self == Self::Outsider { "T0OTHER" } else { TEAM },
            "name": name,
            "real_name": name,
            "is_restricted": self == Self::Guest,
            "is_email_confirmed": self != Self::Namesake,
            "profile": {"email": format!("{name}@example.com"), "display_name": name},
        })
    }
}

impl Slack {
    pub fn response_url(&self, member: Member) -> String {
        let mut workspace = self.workspace();
        workspace.response_urls.push(ResponseUrl {
            user: member.id().to_owned(),
            channel: CHANNEL.to_owned(),
            uses: 0,
        });
        workspace.handed_out(format!(
            "{}/respond/{}",
            self.url,
            workspace.response_urls.len() - 1
        ))
    }

    pub fn slash(&self, member: Member, text: &str) -> Envelope {
        let payload = json!({
            "command": "/planwire", "text": as_sent(text), "user_id": member.id(), "team_id": TEAM, "channel_id": CHANNEL,
            "response_url": self.response_url(member), "trigger_id": self.workspace().next_ts(),
        });
        Envelope {
            kind: Kind::Command,
            payload,
        }
    }

    pub fn open_home(&self, member: Member) -> Envelope {
        let ts = self.workspace().next_ts();
        Envelope::event(
            json!({"type": "app_home_opened", "user": member.id(), "channel": "D0APP", "tab": "home", "event_ts": ts}),
        )
    }

    /// Posts in a thread, or with no root, in the channel. A mention of `@planwire` is an event of
    /// its own.
    pub fn say(
        &self,
        member: Member,
        root: Option<&Message>,
        text: &str,
    ) -> (Message, Vec<Envelope>) {
        let mut workspace = self.workspace();
        let text = as_sent(text);
        let message = Message {
            channel: root.map_or(CHANNEL, |root| &root.channel).to_owned(),
            ts: workspace.next_ts(),
            thread_ts: root.map(|root| root.ts.clone()),
            author: Some(member),
            first_text: text.clone(),
            text,
            ..Message::default()
        };
        workspace.messages.push(message.clone());
        let kinds = [
            ("app_mention", message.text.contains(BOT)),
            ("message", workspace.link.hears_messages),
        ];
        let events = kinds
            .into_iter()
            .filter(|(_, is_sent)| *is_sent)
            .map(|(kind, _)| Envelope::event(as_event(&message, kind)));
        (message.clone(), events.collect())
    }

    /// Edits a person's message, or with no text, deletes it.
    pub fn amend(&self, message: &Message, text: Option<&str>) -> Vec<Envelope> {
        let mut workspace = self.workspace();
        let ts = workspace.next_ts();
        let at = workspace
            .messages
            .iter()
            .position(|other| other.ts == message.ts)
            .unwrap();
        let mut event = json!({
            "type": "message", "subtype": "message_deleted", "channel": message.channel, "ts": ts, "event_ts": ts,
            "previous_message": as_event(&workspace.messages[at], "message"),
        });
        let mut events = Vec::new();
        match text {
            Some(text) => {
                workspace.messages[at].text = as_sent(text);
                let [mut edited, mut mention] =
                    ["message", "app_mention"].map(|kind| as_event(&workspace.messages[at], kind));
                edited["edited"] = json!({"ts": ts});
                mention["edited"] = json!({"ts": ts});
                event["subtype"] = json!("message_changed");
                event["message"] = edited;
                events.extend(text.contains("@planwire").then_some(mention));
            }
            None => drop(workspace.messages.remove(at)),
        }
        events.extend(workspace.link.hears_messages.then_some(event));
        events.into_iter().map(Envelope::event).collect()
    }

    /// The message may be an old copy, as on a phone that has not caught up. `None` if it has no
    /// such button.
    pub fn click(&self, member: Member, message: &Message, label: &str) -> Option<Envelope> {
        let mut action = message
            .buttons()
            .find(|button| button["text"]["text"] == label)?
            .clone();
        action["action_ts"] = json!(self.workspace().next_ts());
        let Message {
            channel,
            ts,
            thread_ts,
            blocks,
            ..
        } = message;
        let payload = json!({
            "type": "block_actions",
            "user": {"id": member.id(), "team_id": member.profile()["team_id"]},
            "team": null,
            "container": {"type": "message", "message_ts": ts, "channel_id": channel, "thread_ts": thread_ts},
            "message": {"ts": ts, "thread_ts": thread_ts.as_ref().unwrap_or(ts), "blocks": blocks},
            "response_url": self.response_url(member),
            "trigger_id": action["action_ts"],
            "actions": [action],
        });
        Some(Envelope {
            kind: Kind::Interaction,
            payload,
        })
    }
}

fn as_event(message: &Message, kind: &str) -> Value {
    let Message {
        channel,
        ts,
        thread_ts,
        text,
        author,
        ..
    } = message;
    json!({"type": kind, "user": author.map(Member::id), "channel": channel, "ts": ts, "event_ts": ts, "thread_ts": thread_ts, "text": text})
}

/// What Slack makes of typed text: entities, a mention, and links.
fn as_sent(text: &str) -> String {
    let escaped = text
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace("@planwire", &format!("<@{BOT}>"));
    let linked = |word: &str| {
        if word.starts_with("http") && word.contains("://") {
            format!("<{word}>")
        } else {
            word.to_owned()
        }
    };
    escaped.split(' ').map(linked).collect::<Vec<_>>().join(" ")
}
