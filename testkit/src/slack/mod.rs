//! A stand-in for Slack: its Web API, both ways in which it reaches an app, and the people who use
//! it.

mod api;
mod delivery;
mod mrkdwn;
mod page;
mod people;
mod rules;
mod socket;
mod types;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use serde_json::Value;

pub use self::delivery::{Envelope, Kind, sign};
pub use self::people::{BOT, Member};
use crate::tripwire::{Tripwire, guard};

pub const TOKEN: &str = "xoxb-0000-stand-in";
pub const APP_TOKEN: &str = "xapp-0000-stand-in";
pub const SIGNING_SECRET: &str = "signing-secret-for-tests";
pub const CHANNEL: &str = "C0PLANS";
pub const ALERTS: &str = "C0ALERTS";
/// More channels that the bot is in.
pub const OTHER_CHANNELS: [&str; 3] = ["C0PROD", "C0PRODALERTS", "C0OTHER"];
/// One that the bot has not been invited to.
pub const UNJOINED_CHANNEL: &str = "C0UNJOINED";
const SCOPES: [&str; 7] = [
    "app_mentions:read",
    "channels:history",
    "chat:write",
    "commands",
    "groups:history",
    "users:read",
    "users:read.email",
];
const TEAM: &str = "T0ACME";
const GRID: &str = "E0ACME";

#[derive(Clone, Default)]
pub struct Slack {
    /// The page that draws the workspace is here, and the API below it.
    pub url: String,
    socket_url: String,
    workspace: Arc<Mutex<Workspace>>,
    is_hanging: Arc<tokio::sync::watch::Sender<bool>>,
}

#[derive(Default)]
struct Workspace {
    messages: Vec<Message>,
    /// Ephemeral messages, each with the user who sees it.
    whispers: Vec<(String, Message)>,
    /// Each Home tab that has been published, with its user.
    homes: Vec<(String, String)>,
    withheld_scopes: Vec<&'static str>,
    /// The bot's token, once that is no longer `TOKEN`.
    rotated_token: Option<&'static str>,
    posted: u64,
    is_down: bool,
    is_installed_for_grid: bool,
    archived: Vec<&'static str>,
    /// The `ts` of each message that a person has deleted.
    deleted: Vec<String>,
    hands_out_tls_urls: bool,
    faults: Vec<Fault>,
    complaints: Vec<String>,
    /// Each method that the bot has called, with its arguments.
    calls: Vec<(String, Value)>,
    /// When each method was called. Posts are kept apart by channel.
    call_times: BTreeMap<String, Vec<Instant>>,
    /// Every edit is refused with a rate limit.
    limits_edits: bool,
    response_urls: Vec<people::ResponseUrl>,
    link: delivery::Link,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub channel: String,
    pub ts: String,
    pub thread_ts: Option<String>,
    pub is_broadcast: bool,
    /// `None` for the bot's own.
    pub author: Option<Member>,
    /// Its sections, one after another.
    pub text: String,
    /// The text when it was posted, which is all that anyone is notified of.
    pub first_text: String,
    blocks: Value,
}

/// Happens to one `chat.postMessage`.
#[derive(Clone, Copy)]
pub enum Fault {
    /// For this many seconds.
    RateLimit(u32),
    /// The message is posted, and the answer is an error all the same.
    LostAnswer,
}

impl Workspace {
    fn handed_out(&self, url: String) -> String {
        if self.hands_out_tls_urls {
            url.replacen("://", "s://", 1)
        } else {
            url
        }
    }

    fn token(&self) -> &'static str {
        self.rotated_token.unwrap_or(TOKEN)
    }

    /// Each is later than the last.
    fn next_ts(&mut self) -> String {
        self.posted = (self.posted + 1).max(chrono::Utc::now().timestamp_micros().unsigned_abs());
        format!("{}.{:06}", self.posted / 1_000_000, self.posted % 1_000_000)
    }
}

impl Message {
    /// What Slack asks before it sends the press of a button.
    pub fn dialog_of(&self, label: &str) -> Option<&str> {
        self.buttons()
            .find(|button| button["text"]["text"] == label)?["confirm"]["text"]["text"]
            .as_str()
    }

    pub fn button_labels(&self) -> Vec<&str> {
        self.buttons()
            .filter_map(|button| button["text"]["text"].as_str())
            .collect()
    }

    fn buttons(&self) -> impl Iterator<Item = &Value> {
        self.blocks
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|block| block["elements"].as_array())
            .flatten()
    }
}

impl Slack {
    pub(crate) async fn start(tripwire: &Tripwire) -> Self {
        let web = crate::server::bind().await;
        let sockets = crate::server::bind().await;
        let url = format!("http://{}", web.local_addr().unwrap());
        let socket_url = format!("ws://{}", sockets.local_addr().unwrap());
        let slack = Self {
            url,
            socket_url,
            ..Self::default()
        };
        let api = api::router().layer(axum::middleware::from_fn_with_state(
            tripwire.clone(),
            guard,
        ));
        crate::server::serve_on(web, api.merge(page::router()).with_state(slack.clone()));
        tokio::spawn(socket::accept(slack.clone(), sockets));
        slack
    }

    pub fn api_url(&self) -> String {
        format!("{}/api", self.url)
    }

    /// Its sockets and response URLs can then be reached only through a [`crate::proxy::Proxy`].
    pub fn hand_out_tls_urls(&self) {
        self.workspace().hands_out_tls_urls = true;
    }

    pub fn messages(&self) -> Vec<Message> {
        self.workspace().messages.clone()
    }

    /// The messages of a channel that are not replies.
    pub fn roots(&self, channel: &str) -> Vec<Message> {
        self.messages()
            .into_iter()
            .filter(|message| message.channel == channel && message.thread_ts.is_none())
            .collect()
    }

    pub fn replies(&self, root: &Message) -> Vec<Message> {
        self.messages()
            .into_iter()
            .filter(|message| message.thread_ts.as_ref() == Some(&root.ts))
            .collect()
    }

    /// What only this member has been shown.
    pub fn whispers(&self, member: Member) -> Vec<Message> {
        let workspace = self.workspace();
        workspace
            .whispers
            .iter()
            .filter(|(user, _)| user == member.id())
            .map(|(_, message)| message.clone())
            .collect()
    }

    /// The text of every version of a member's Home tab.
    pub fn homes(&self, member: Member) -> Vec<String> {
        self.workspace()
            .homes
            .iter()
            .filter(|(user, _)| user == member.id())
            .map(|(_, text)| text.clone())
            .collect()
    }

    pub fn token(&self) -> &'static str {
        self.workspace().token()
    }

    /// The bot's old token is revoked.
    pub fn rotate_token(&self, token: &'static str) {
        self.workspace().rotated_token = Some(token);
    }

    pub fn withhold_scopes(&self, scopes: &[&'static str]) {
        self.workspace().withheld_scopes = scopes.to_vec();
    }

    /// The app is installed for a whole Enterprise Grid, and not for one of its workspaces.
    pub fn install_for_grid(&self) {
        self.workspace().is_installed_for_grid = true;
    }

    pub fn set_down(&self, is_down: bool) {
        self.workspace().is_down = is_down;
    }

    /// While it is set, no call gets any answer.
    pub fn set_hanging(&self, is_hanging: bool) {
        self.is_hanging.send_replace(is_hanging);
    }

    pub fn set_archived(&self, channels: &[&'static str]) {
        self.workspace().archived = channels.to_vec();
    }

    /// As an administrator can.
    pub fn delete_thread(&self, root: &Message) {
        let mut workspace = self.workspace();
        let is_in_it =
            |message: &mut Message| *message.thread_ts.as_ref().unwrap_or(&message.ts) == root.ts;
        let deleted: Vec<String> = workspace
            .messages
            .extract_if(.., is_in_it)
            .map(|message| message.ts)
            .collect();
        workspace.deleted.extend(deleted);
    }

    /// Each fault meets one post, in this order.
    pub fn inject(&self, faults: &[Fault]) {
        self.workspace().faults = faults.iter().rev().copied().collect();
    }

    pub fn limit_edits(&self) {
        self.workspace().limits_edits = true;
    }

    /// How often the bot has called this method.
    pub fn calls_of(&self, method: &str) -> usize {
        self.workspace()
            .calls
            .iter()
            .filter(|(called, _)| called == method)
            .count()
    }

    /// The most posts in one channel, and the most edits, that any minute has had.
    pub fn busiest_minute(&self) -> (usize, usize) {
        let workspace = self.workspace();
        let most = |method: &str| {
            let series = workspace
                .call_times
                .iter()
                .filter(|(key, _)| key.starts_with(method))
                .map(|(_, times)| times);
            let in_minute_from = |times: &[Instant]| {
                times
                    .iter()
                    .filter(|it| (**it - times[0]).as_secs() < 60)
                    .count()
            };
            series
                .flat_map(|times| (0..times.len()).map(move |at| in_minute_from(&times[at..])))
                .max()
                .unwrap_or(0)
        };
        (most("chat.postMessage"), most("chat.update"))
    }

    /// Requests that Slack would have refused, or that would have done harm there.
    pub fn complaints(&self) -> Vec<String> {
        self.workspace().complaints.clone()
    }

    fn workspace(&self) -> MutexGuard<'_, Workspace> {
        self.workspace.lock().unwrap()
    }
}
