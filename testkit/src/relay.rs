//! Carries webhooks from a forge to Planwire, byte for byte. A test can hold them back, reorder,
//! repeat or lose them.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::HeaderMap;
use serde_json::Value;

use crate::until;

#[derive(Clone)]
pub struct Relay {
    pub url: String,
    state: Arc<Mutex<Log>>,
}

#[derive(Default)]
struct Log {
    /// `None` while webhooks are being held back.
    target: Option<String>,
    webhooks: Vec<Webhook>,
}

#[derive(Clone)]
pub struct Webhook {
    pub headers: HeaderMap,
    pub body: Bytes,
    /// When it left the forge.
    pub at: SystemTime,
}

impl Relay {
    pub async fn start() -> Self {
        let state = Arc::new(Mutex::default());
        Self {
            url: crate::serve(
                axum::Router::new()
                    .fallback(receive)
                    .with_state(state.clone()),
            )
            .await,
            state,
        }
    }

    pub fn forward_to(&self, target: Option<String>) {
        self.state.lock().unwrap().target = target;
    }

    /// Every webhook so far. One that was forwarded appears here once it has been answered.
    pub fn webhooks(&self) -> Vec<Webhook> {
        self.state.lock().unwrap().webhooks.clone()
    }

    /// `action` is GitHub's word.
    pub async fn wait_for(&self, action: &str, pull: u64) -> Webhook {
        let is_it = |webhook: &Webhook| {
            let payload = webhook.payload();
            let on_gitlab = match payload["object_attributes"]["action"].as_str() {
                Some("open") => "opened",
                Some("close" | "merge") => "closed",
                _ => "edited",
            };
            (payload["action"] == action && payload["pull_request"]["number"] == pull)
                || (on_gitlab == action && payload["object_attributes"]["iid"] == pull)
        };
        until(&format!("the webhook for {action} #{pull}"), async || {
            self.webhooks().into_iter().find(is_it)
        })
        .await
    }
}

impl Webhook {
    pub fn payload(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// The status and text of the answer, or `None` if nothing is listening.
    pub async fn send(&self, url: &str) -> Option<(u16, String)> {
        let response = crate::forge::http()
            .post(url)
            .headers(self.headers.clone())
            .body(self.body.clone())
            .send()
            .await
            .ok()?;
        Some((response.status().as_u16(), response.text().await.ok()?))
    }
}

async fn receive(State(state): State<Arc<Mutex<Log>>>, mut headers: HeaderMap, body: Bytes) {
    for name in ["host", "content-length"] {
        headers.remove(name);
    }
    let webhook = Webhook {
        headers,
        body,
        at: SystemTime::now(),
    };
    let target = state.lock().unwrap().target.clone();
    // A task of its own, as a forge that has waited long enough hangs up, and that would cancel
    // this handler.
    let forward = async move {
        if let Some(target) = target {
            webhook.send(&target).await;
        }
        state.lock().unwrap().webhooks.push(webhook);
    };
    tokio::spawn(forward).await.ok();
}
