//! Stand-ins for what `[[notify]]` posts to: PagerDuty's Events API v2, and a receiver of Standard
//! Webhooks. Each takes and refuses what its own documents say.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use tokio::sync::watch;

use crate::headers::header;

pub const ROUTING_KEY: &str = "0123456789abcdef0123456789abcdef";
pub const OTHER_ROUTING_KEY: &str = "fedcba9876543210fedcba9876543210";
pub const SIGNING_SECRET: &str = "whsec_c2lnbmluZy1zZWNyZXQtb2YtdGhlLXJlY2VpdmVyLTE=";
const TOLERANCE_SECONDS: u64 = 300;

#[derive(Clone)]
pub struct Endpoints {
    url: String,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    log: Mutex<Log>,
    is_hanging: watch::Sender<bool>,
}

#[derive(Default)]
struct Log {
    alerts: Vec<Alert>,
    webhooks: Vec<(String, Value)>,
    /// The `webhook-id` of each try, whatever it was answered.
    tries: Vec<String>,
    failures: VecDeque<u16>,
    complaints: Vec<String>,
}

/// An alert in PagerDuty.
#[derive(Clone, Debug)]
pub struct Alert {
    pub routing_key: String,
    /// The event that opened it.
    pub trigger: Value,
    /// The action of each event that was applied to it.
    pub actions: Vec<String>,
}

impl Endpoints {
    pub async fn start() -> Self {
        let shared = Arc::new(Shared::default());
        let router = Router::new()
            .route("/v2/enqueue", post(enqueue))
            .route("/hooks/", post(receive))
            .with_state(shared.clone());
        Self {
            url: crate::serve(router).await,
            shared,
        }
    }

    /// A `[[notify]]` table for PagerDuty, with `more` keys.
    pub fn pagerduty(&self, routing_key: &str, more: &str) -> String {
        let url = &self.url;
        format!(
            "[[notify]]\nkind = 'pagerduty'\nurl = '{url}/v2/enqueue'\nrouting_key = '{routing_key}'\n{more}\n"
        )
    }

    /// A `[[notify]]` table for the receiver, whose address ends in a slash and has a query.
    pub fn webhook(&self, more: &str) -> String {
        let url = &self.url;
        format!(
            "[[notify]]\nkind = 'webhook'\nurl = '{url}/hooks/?team=a'\nsecret = '{SIGNING_SECRET}'\n{more}\n"
        )
    }

    /// The receiver answers its next requests with these statuses.
    pub fn fail_with(&self, statuses: &[u16]) {
        self.log().failures.extend(statuses);
    }

    /// While it is set, the receiver answers nothing.
    pub fn set_hanging(&self, is_hanging: bool) {
        self.shared.is_hanging.send_replace(is_hanging);
    }

    pub fn alerts(&self) -> Vec<Alert> {
        self.log().alerts.clone()
    }

    /// The payloads that the receiver has taken, each once.
    pub fn webhooks(&self) -> Vec<Value> {
        self.log()
            .webhooks
            .iter()
            .map(|(_, payload)| payload.clone())
            .collect()
    }

    pub fn tries(&self) -> Vec<String> {
        self.log().tries.clone()
    }

    /// What either has refused or dropped.
    pub fn complaints(&self) -> Vec<String> {
        self.log().complaints.clone()
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.shared.log.lock().unwrap()
    }
}

async fn enqueue(State(shared): State<Arc<Shared>>, body: Bytes) -> StatusCode {
    let log = &mut *shared.log.lock().unwrap();
    let event: Value = serde_json::from_slice(&body).unwrap_or_default();
    if let Some(fault) = fault_in(&event, body.len()) {
        log.complaints.push(format!("{fault}: {event}"));
        return StatusCode::BAD_REQUEST;
    }
    let [routing_key, action] =
        ["routing_key", "event_action"].map(|key| event[key].as_str().unwrap().to_owned());
    let open = log.alerts.iter_mut().find(|alert| {
        alert.routing_key == routing_key
            && alert.trigger["dedup_key"] == event["dedup_key"]
            && alert.actions.last().unwrap() != "resolve"
    });
    match open {
        Some(alert) => alert.actions.push(action),
        None if action == "trigger" => log.alerts.push(Alert {
            routing_key,
            trigger: event,
            actions: vec![action],
        }),
        None => log
            .complaints
            .push(format!("dropped, as no alert is open: {event}")),
    }
    StatusCode::ACCEPTED
}

fn fault_in(event: &Value, size: usize) -> Option<&'static str> {
    let length = |value: &Value| value.as_str().map_or(0, |text| text.chars().count());
    let is_among = |value: &Value, words: &[&str]| words.iter().any(|word| value == word);
    let payload = &event["payload"];
    let is_follow_up = event["event_action"] != "trigger";
    let mut links = event["links"].as_array().into_iter().flatten();
    let rules = [
        (size <= 512_000, "the body is too large"),
        (length(&event["routing_key"]) == 32, "routing_key"),
        (
            is_among(
                &event["event_action"],
                &["trigger", "acknowledge", "resolve"],
            ),
            "event_action",
        ),
        (
            (usize::from(is_follow_up)..=255).contains(&length(&event["dedup_key"])),
            "dedup_key",
        ),
        (
            is_follow_up || (1..=1024).contains(&length(&payload["summary"])),
            "summary",
        ),
        (is_follow_up || length(&payload["source"]) > 0, "source"),
        (
            is_follow_up
                || is_among(
                    &payload["severity"],
                    &["critical", "error", "warning", "info"],
                ),
            "severity",
        ),
        (payload.get("timestamp").is_none_or(is_time), "timestamp"),
        (
            payload.get("custom_details").is_none_or(Value::is_object),
            "custom_details",
        ),
        (links.all(|link| length(&link["href"]) > 0), "links"),
    ];
    rules
        .into_iter()
        .find(|(holds, _)| !holds)
        .map(|(_, fault)| fault)
}

fn is_time(value: &Value) -> bool {
    value
        .as_str()
        .is_some_and(|text| chrono::DateTime::parse_from_rfc3339(text).is_ok())
}

async fn receive(State(shared): State<Arc<Shared>>, headers: HeaderMap, body: Bytes) -> Response {
    let id = header(&headers, "webhook-id").to_owned();
    shared.log.lock().unwrap().tries.push(id.clone());
    shared
        .is_hanging
        .subscribe()
        .wait_for(|is_hanging| !is_hanging)
        .await
        .unwrap();

    let mut log = shared.log.lock().unwrap();
    let payload: Value = serde_json::from_slice(&body).unwrap_or_default();
    let is_type = |text: &str| {
        text.chars()
            .all(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
    };
    let has_form = payload["type"].as_str().is_some_and(is_type)
        && is_time(&payload["timestamp"])
        && payload["data"].is_object();
    if !has_form || !is_verified(&headers, &body) {
        log.complaints.push(format!(
            "not a signed Standard Webhook: {headers:?} {payload}"
        ));
        return StatusCode::BAD_REQUEST.into_response();
    }
    if let Some(status) = log.failures.pop_front() {
        return (
            StatusCode::from_u16(status).unwrap(),
            [("retry-after", "1"), ("location", "/v2/enqueue")],
        )
            .into_response();
    }
    if log.webhooks.iter().all(|(seen, _)| *seen != id) {
        log.webhooks.push((id, payload));
    }
    StatusCode::NO_CONTENT.into_response()
}

fn is_verified(headers: &HeaderMap, body: &[u8]) -> bool {
    let [id, timestamp, signatures] =
        ["webhook-id", "webhook-timestamp", "webhook-signature"].map(|name| header(headers, name));
    let key = STANDARD
        .decode(SIGNING_SECRET.strip_prefix("whsec_").unwrap())
        .unwrap();
    let mut mac = Hmac::<sha2::Sha256>::new_from_slice(&key).unwrap();
    mac.update(&[id.as_bytes(), timestamp.as_bytes(), body].join(&b'.'));
    let expected = format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes()));
    let is_fresh = |sent: i64| sent.abs_diff(chrono::Utc::now().timestamp()) <= TOLERANCE_SECONDS;
    !id.is_empty()
        && !id.contains('.')
        && timestamp.parse().is_ok_and(is_fresh)
        && signatures.split(' ').any(|signature| signature == expected)
}
