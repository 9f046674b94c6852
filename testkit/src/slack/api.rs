//! The methods that the Slack stand-in answers.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::{Path, RawQuery, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{ALERTS, CHANNEL, Fault, Message, TOKEN, Workspace, rules};

/// Slack may send fewer messages than `limit` asks for. Sending very few shows whether a client follows the cursor.
const PAGE: usize = 2;

type Answer = Result<Value, &'static str>;

pub fn router(workspace: Arc<Mutex<Workspace>>) -> Router {
    Router::new().route("/api/{method}", any(call)).with_state(workspace)
}

async fn call(
    State(workspace): State<Arc<Mutex<Workspace>>>,
    Path(method): Path<String>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut workspace = workspace.lock().unwrap();
    if workspace.is_down {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let fault = if method == "chat.postMessage" { workspace.faults.pop() } else { None };
    if let Some(Fault::RateLimit) = fault {
        return (
            StatusCode::TOO_MANY_REQUESTS,
            [("retry-after", "1")],
            Json(json!({"ok": false, "error": "ratelimited"})),
        )
            .into_response();
    }
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    // Only the methods that write take JSON.
    let takes_json = ["chat.postMessage", "chat.update", "chat.delete"].contains(&method.as_str());
    let request = match takes_json && header("content-type").starts_with("application/json") {
        true => serde_json::from_slice(&body).unwrap_or_default(),
        false => url::form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect(),
    };
    let answer = if header("authorization") == format!("Bearer {TOKEN}") {
        workspace.answer(&method, &request)
    } else {
        Err("invalid_auth")
    };
    match (answer, fault) {
        (Ok(_), Some(Fault::LostAnswer)) => Json(json!({"ok": false, "error": "internal_error"})).into_response(),
        (Ok(mut fields), _) => {
            fields["ok"] = json!(true);
            Json(fields).into_response()
        }
        (Err(error), _) => {
            workspace.complaints.push(format!("{method}: {error}"));
            Json(json!({"ok": false, "error": error})).into_response()
        }
    }
}

impl Workspace {
    fn answer(&mut self, method: &str, request: &Value) -> Answer {
        let channel =
            request["channel"].as_str().filter(|id| [CHANNEL, ALERTS].contains(id)).ok_or("channel_not_found")?;
        match method {
            "chat.postMessage" => self.post(channel, request),
            "chat.update" => {
                let (at, text) = (self.find(channel, &request["ts"])?, self.content(request, false)?);
                (self.messages[at].text, self.messages[at].blocks) = (text, request["blocks"].clone());
                Ok(json!({"channel": channel, "ts": request["ts"]}))
            }
            "chat.delete" => {
                let deleted = self.messages.remove(self.find(channel, &request["ts"])?);
                Ok(json!({"channel": channel, "ts": deleted.ts}))
            }
            "chat.getPermalink" => {
                let ts = &self.messages[self.find(channel, &request["message_ts"])?].ts;
                Ok(json!({"permalink": format!("https://slack.example/archives/{channel}/p{}", ts.replace('.', ""))}))
            }
            "conversations.history" => self.list(channel, None, request),
            "conversations.replies" => {
                let root = self.find(channel, &request["ts"]).map_err(|_| "thread_not_found")?;
                self.list(channel, Some(&self.messages[root].ts), request)
            }
            _ => Err("unknown_method"),
        }
    }

    fn post(&mut self, channel: &str, request: &Value) -> Answer {
        let text = self.content(request, true)?;
        let thread_ts = match &request["thread_ts"] {
            Value::Null => None,
            ts => {
                let root = &self.messages[self.find(channel, ts).map_err(|_| "thread_not_found")?];
                Some(root.thread_ts.is_none().then(|| root.ts.clone()).ok_or("cannot_reply_to_message")?)
            }
        };
        self.posted += 1;
        let ts = format!("{}.{:06}", chrono::Utc::now().timestamp(), self.posted);
        self.messages.push(Message {
            channel: channel.to_owned(),
            ts: ts.clone(),
            thread_ts,
            is_broadcast: request["reply_broadcast"] == true,
            first_text: text.clone(),
            text,
            blocks: request["blocks"].clone(),
        });
        Ok(json!({"channel": channel, "ts": ts}))
    }

    fn content(&mut self, request: &Value, is_new: bool) -> Result<String, &'static str> {
        self.complaints.extend(rules::hazard(request, is_new).map(str::to_owned));
        rules::check(request)
    }

    fn find(&self, channel: &str, ts: &Value) -> Result<usize, &'static str> {
        self.messages
            .iter()
            .position(|message| message.channel == channel && *ts == message.ts)
            .ok_or("message_not_found")
    }

    fn list(&self, channel: &str, thread: Option<&String>, request: &Value) -> Answer {
        let number =
            |name: &str| request[name].as_str().map_or(Ok(0.0), str::parse::<f64>).map_err(|_| "invalid_arguments");
        let (oldest, skipped) = (number("oldest")?, number("cursor")? as usize);
        let mut found: Vec<Value> = self
            .messages
            .iter()
            .filter(|message| message.channel == channel && message.ts.parse::<f64>().is_ok_and(|ts| ts >= oldest))
            .filter(|message| message.thread_ts.as_ref() == thread || Some(&message.ts) == thread)
            .map(|message| json!({"type": "message", "ts": message.ts, "blocks": message.blocks}))
            .collect();
        if thread.is_none() {
            found.reverse();
        }
        let next = if skipped + PAGE < found.len() { (skipped + PAGE).to_string() } else { String::new() };
        let page: Vec<Value> = found.into_iter().skip(skipped).take(PAGE).collect();
        Ok(json!({"messages": page, "response_metadata": {"next_cursor": next}}))
    }
}
