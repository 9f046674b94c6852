//! A stand-in for Slack's Web API.

mod api;
mod rules;

use std::sync::{Arc, Mutex};

use serde_json::Value;

pub const TOKEN: &str = "xoxb-0000-stand-in";
pub const CHANNEL: &str = "C0PLANS";
pub const ALERTS: &str = "C0ALERTS";

#[derive(Clone)]
pub struct Slack {
    pub api_url: String,
    workspace: Arc<Mutex<Workspace>>,
}

#[derive(Default)]
struct Workspace {
    messages: Vec<Message>,
    posted: u64,
    is_down: bool,
    faults: Vec<Fault>,
    complaints: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub channel: String,
    pub ts: String,
    pub thread_ts: Option<String>,
    pub is_broadcast: bool,
    /// Its sections, one after another.
    pub text: String,
    /// The text when it was posted, which is all that anyone is notified of.
    pub first_text: String,
    blocks: Value,
}

/// Happens to one `chat.postMessage`.
#[derive(Clone, Copy)]
pub enum Fault {
    RateLimit,
    /// The message is posted, and the answer is an error all the same.
    LostAnswer,
}

impl Slack {
    pub async fn start() -> Self {
        let workspace = Arc::default();
        Self { api_url: format!("{}/api", crate::serve(api::router(Arc::clone(&workspace))).await), workspace }
    }

    pub fn messages(&self) -> Vec<Message> {
        self.workspace.lock().unwrap().messages.clone()
    }

    /// The messages of a channel that are not replies.
    pub fn roots(&self, channel: &str) -> Vec<Message> {
        self.messages()
            .into_iter()
            .filter(|message| message.channel == channel && message.thread_ts.is_none())
            .collect()
    }

    pub fn replies(&self, root: &Message) -> Vec<Message> {
        self.messages().into_iter().filter(|message| message.thread_ts.as_ref() == Some(&root.ts)).collect()
    }

    pub fn set_down(&self, is_down: bool) {
        self.workspace.lock().unwrap().is_down = is_down;
    }

    /// Each fault meets one post, in this order.
    pub fn inject(&self, faults: &[Fault]) {
        self.workspace.lock().unwrap().faults = faults.iter().rev().copied().collect();
    }

    /// Requests that Slack would have refused, or that would have done harm there.
    pub fn complaints(&self) -> Vec<String> {
        self.workspace.lock().unwrap().complaints.clone()
    }
}
