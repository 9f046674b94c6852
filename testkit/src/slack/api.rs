//! The methods that the Slack stand-in answers.

use axum::body::Bytes;
use axum::extract::{Path, RawQuery, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{
    ALERTS, APP_TOKEN, BOT, CHANNEL, Fault, GRID, Member, Message, OTHER_CHANNELS, SCOPES, Slack,
    TEAM, UNJOINED_CHANNEL, Workspace, rules,
};

/// Slack may send fewer messages than `limit` asks for. Sending very few shows whether a client
/// follows the cursor.
const PAGE: usize = 2;

type Answer = Result<Value, &'static str>;

pub fn router() -> Router<Slack> {
    Router::new()
        .route("/api/{method}", any(call))
        .route("/respond/{number}", post(respond))
}

/// A response URL takes five messages, and no token.
async fn respond(
    State(slack): State<Slack>,
    Path(number): Path<usize>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> StatusCode {
    let mut workspace = slack.workspace();
    let Some(url) = workspace.response_urls.get_mut(number) else {
        return StatusCode::NOT_FOUND;
    };
    url.uses += 1;
    let uses = url.uses;
    let user = url.user.clone();
    let channel = url.channel.clone();
    let is_private =
        request["response_type"] == "ephemeral" && request["replace_original"] == false;
    let answer = match () {
        () if uses > 5 => Err("used_url"),
        () if !is_private || headers.contains_key("authorization") => {
            Err("not a private answer, or sent with the token")
        }
        () => workspace.whisper(&channel, &user, &request),
    };
    workspace.complaints.extend(
        answer
            .as_ref()
            .err()
            .map(|error| format!("response_url: {error}")),
    );
    if answer.is_ok() {
        StatusCode::OK
    } else {
        StatusCode::BAD_REQUEST
    }
}

async fn call(
    State(slack): State<Slack>,
    Path(method): Path<String>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    slack
        .is_hanging
        .subscribe()
        .wait_for(|is_hanging| !is_hanging)
        .await
        .unwrap();
    let mut workspace = slack.workspace();
    if workspace.is_down {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let fault = match method.as_str() {
        "chat.postMessage" => workspace.faults.pop(),
        "chat.update" if workspace.limits_edits => Some(Fault::RateLimit(3000)),
        _ => None,
    };
    if let Some(Fault::RateLimit(seconds)) = fault {
        return (
            StatusCode::TOO_MANY_REQUESTS,
            [("retry-after", seconds.to_string())],
            Json(json!({"ok": false, "error": "ratelimited"})),
        )
            .into_response();
    }
    let header = |name| crate::headers::header(&headers, name);
    // Only the methods that write take JSON.
    let takes_json = [
        "chat.postMessage",
        "chat.postEphemeral",
        "chat.update",
        "chat.delete",
        "views.publish",
    ]
    .contains(&method.as_str());
    let form = |bytes: &[u8]| url::form_urlencoded::parse(bytes).into_owned().collect();
    let request = match takes_json && header("content-type").starts_with("application/json") {
        true => serde_json::from_slice(&body).unwrap_or_default(),
        false if header("content-type") == "application/x-www-form-urlencoded" => form(&body),
        false => form(query.unwrap_or_default().as_bytes()),
    };
    workspace
        .calls
        .push((method.clone(), Value::clone(&request)));
    let channel = request["channel"]
        .as_str()
        .filter(|_| method == "chat.postMessage")
        .unwrap_or_default();
    workspace
        .call_times
        .entry(format!("{method} {channel}"))
        .or_default()
        .push(std::time::Instant::now());
    let token = header("authorization").strip_prefix("Bearer ");
    let is_bot = token == Some(workspace.token());
    let answer = match (method.as_str(), token) {
        ("apps.connections.open", Some(APP_TOKEN)) => {
            Ok(json!({"url": slack.socket_url(&mut workspace)}))
        }
        ("apps.connections.open", _) if is_bot => Err("not_allowed_token_type"),
        (_, Some(APP_TOKEN)) => Err("not_allowed_token_type"),
        _ if is_bot => workspace.answer(&method, &request),
        _ => Err("invalid_auth"),
    };
    if let Some(posted) = workspace
        .messages
        .last()
        .filter(|_| method == "chat.postMessage" && answer.is_ok())
    {
        slack.echo(posted, &workspace.link);
    }
    match (answer, fault) {
        (Ok(_), Some(Fault::LostAnswer)) => {
            Json(json!({"ok": false, "error": "internal_error"})).into_response()
        }
        (Ok(mut fields), _) => {
            fields["ok"] = json!(true);
            let held: Vec<&str> = SCOPES
                .into_iter()
                .filter(|it| !workspace.withheld_scopes.contains(it))
                .collect();
            ([("x-oauth-scopes", held.join(","))], Json(fields)).into_response()
        }
        (Err(error), _) => {
            // No app can know of these beforehand.
            let names = |ts: &String| {
                ["ts", "thread_ts", "message_ts"]
                    .iter()
                    .any(|field| request[field] == *ts)
            };
            if !["is_archived", "is_inactive"].contains(&error)
                && !workspace.deleted.iter().any(names)
            {
                workspace.complaints.push(format!("{method}: {error}"));
            }
            Json(json!({"ok": false, "error": error})).into_response()
        }
    }
}

impl Workspace {
    fn answer(&mut self, method: &str, request: &Value) -> Answer {
        match method {
            "auth.test" if self.is_installed_for_grid => {
                return Ok(
                    json!({"user_id": BOT, "team_id": GRID, "enterprise_id": GRID, "is_enterprise_install": true}),
                );
            }
            "auth.test" => {
                return Ok(
                    json!({"user": "planwire", "user_id": BOT, "team": "Acme", "team_id": TEAM}),
                );
            }
            "users.info" => {
                let mut user = Member::with_id(&request["user"])
                    .ok_or("user_not_found")?
                    .profile();
                if self.is_installed_for_grid {
                    let grid = if user["team_id"] == TEAM {
                        GRID
                    } else {
                        "E0OTHER"
                    };
                    user["enterprise_user"] =
                        json!({"enterprise_id": grid, "teams": [user["team_id"]]});
                }
                return Ok(json!({"user": user}));
            }
            "views.publish" => {
                let user = Member::with_id(&request["user_id"])
                    .ok_or("user_not_found")?
                    .id()
                    .to_owned();
                self.complaints
                    .extend(rules::hazard_in_blocks(&request["view"]).map(str::to_owned));
                self.homes
                    .push((user, rules::check_home(&request["view"])?));
                return Ok(json!({"view": request["view"]}));
            }
            _ if request["channel"] == UNJOINED_CHANNEL => return Err("not_in_channel"),
            _ => {}
        }
        let channel = request["channel"]
            .as_str()
            .filter(|id| [CHANNEL, ALERTS].contains(id) || OTHER_CHANNELS.contains(id))
            .ok_or("channel_not_found")?;
        match method {
            "chat.postMessage" | "chat.delete" if self.archived.contains(&channel) => {
                Err("is_archived")
            }
            "chat.update" if self.archived.contains(&channel) => Err("is_inactive"),
            "chat.postMessage" => self.post(channel, request),
            "chat.postEphemeral" => self.whisper(
                channel,
                Member::with_id(&request["user"])
                    .ok_or("user_not_in_channel")?
                    .id(),
                request,
            ),
            "chat.update" => {
                let at = self.find(channel, &request["ts"])?;
                let text = self.content(request, false)?;
                self.messages[at].text = text;
                self.messages[at].blocks = request["blocks"].clone();
                Ok(json!({"channel": channel, "ts": request["ts"]}))
            }
            "chat.delete" => {
                let deleted = self.messages.remove(self.find(channel, &request["ts"])?);
                Ok(json!({"channel": channel, "ts": deleted.ts}))
            }
            "chat.getPermalink" => {
                let ts = &self.messages[self.find(channel, &request["message_ts"])?].ts;
                Ok(
                    json!({"permalink": format!("https://slack.example/archives/{channel}/p{}", ts.replace('.', ""))}),
                )
            }
            "conversations.history" => self.list(channel, None, request),
            "conversations.replies" => {
                let root = self
                    .find(channel, &request["ts"])
                    .map_err(|_| "thread_not_found")?;
                self.list(channel, Some(&self.messages[root].ts), request)
            }
            _ => Err("unknown_method"),
        }
    }

    fn post(&mut self, channel: &str, request: &Value) -> Answer {
        let text = self.content(request, true)?;
        // A reply to a message that is not there goes to the channel, with no error.
        let root = self
            .find(channel, &request["thread_ts"])
            .ok()
            .map(|at| &self.messages[at]);
        if root.is_some_and(|root| root.thread_ts.is_some()) {
            return Err("cannot_reply_to_message");
        }
        let thread_ts = root.map(|root| root.ts.clone());
        let mut posted = json!({"type": "message", "user": BOT, "blocks": request["blocks"]});
        thread_ts
            .iter()
            .for_each(|ts| posted["thread_ts"] = json!(ts));
        let ts = self.next_ts();
        self.messages.push(Message {
            channel: channel.to_owned(),
            ts: ts.clone(),
            thread_ts,
            is_broadcast: request["reply_broadcast"] == true,
            author: None,
            first_text: text.clone(),
            text,
            blocks: request["blocks"].clone(),
        });
        Ok(json!({"channel": channel, "ts": ts, "message": posted}))
    }

    fn whisper(&mut self, channel: &str, user: &str, request: &Value) -> Answer {
        let text = self.content(request, false)?;
        let ts = self.next_ts();
        let thread_ts = request["thread_ts"].as_str().map(str::to_owned);
        let message = Message {
            channel: channel.to_owned(),
            ts: ts.clone(),
            thread_ts,
            text,
            ..Message::default()
        };
        self.whispers.push((user.to_owned(), message));
        Ok(json!({"message_ts": ts}))
    }

    fn content(&mut self, request: &Value, is_new: bool) -> Result<String, &'static str> {
        self.complaints
            .extend(rules::hazard(request, is_new).map(str::to_owned));
        rules::check(request)
    }

    fn find(&self, channel: &str, ts: &Value) -> Result<usize, &'static str> {
        self.messages
            .iter()
            .position(|message| message.channel == channel && *ts == message.ts)
            .ok_or("message_not_found")
    }

    fn list(&self, channel: &str, thread: Option<&String>, request: &Value) -> Answer {
        let number = |name: &str| {
            request[name]
                .as_str()
                .map_or(Ok(0.0), str::parse::<f64>)
                .map_err(|_| "invalid_arguments")
        };
        let oldest = number("oldest")?;
        let skipped = number("cursor")? as usize;
        let mut found: Vec<Value> = self
            .messages
            .iter()
            .filter(|message| {
                message.channel == channel && message.ts.parse::<f64>().is_ok_and(|ts| ts >= oldest)
            })
            .filter(|message| message.thread_ts.as_ref() == thread || Some(&message.ts) == thread)
            .map(|message| json!({"type": "message", "ts": message.ts, "blocks": message.blocks}))
            .collect();
        if thread.is_none() {
            found.reverse();
        }
        let next = if skipped + PAGE < found.len() {
            (skipped + PAGE).to_string()
        } else {
            String::new()
        };
        let page: Vec<Value> = found.into_iter().skip(skipped).take(PAGE).collect();
        Ok(json!({"messages": page, "response_metadata": {"next_cursor": next}}))
    }
}
