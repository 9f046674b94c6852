//! Stores what Slack sends, over either transport, in time for its acknowledgement.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use serde_json::Value;

use super::body;
use crate::app::App;
use crate::commands::{enqueue, reply_busy};
use crate::slack::inbound::{Inbound, Kind, is_signed};

/// How long storing may take. Slack allows three seconds for an acknowledgement, the network
/// included.
const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REQUEST_SIZE: usize = 1 << 20;

pub fn routes() -> Router<Arc<App>> {
    let route = |kind| post(move |State(app), headers, body| answer(app, kind, headers, body));
    Router::new()
        .route("/slack/commands", route(Kind::Command))
        .route("/slack/interactions", route(Kind::Interaction))
        .route("/slack/events", route(Kind::Event))
}

async fn answer(app: Arc<App>, kind: Kind, headers: HeaderMap, body: Body) -> (StatusCode, String) {
    let Some(secret) = &app.settings.slack.signing_secret else {
        return (
            StatusCode::NOT_FOUND,
            "`slack.signing_secret` is not set, so this route is closed\n".into(),
        );
    };
    let body = match body::receive(body, MAX_REQUEST_SIZE).await {
        Ok(body) => body,
        Err(refusal) => return refusal,
    };
    let Some(body) = str::from_utf8(&body.bytes)
        .ok()
        .filter(|body| is_signed(secret, &headers, body))
    else {
        tracing::warn!(
            "refused a request from Slack; check `slack.signing_secret`, and this machine's clock"
        );
        return (
            StatusCode::UNAUTHORIZED,
            "the signature is missing, wrong, or over five minutes old\n".into(),
        );
    };
    let Some(payload) = kind.payload(body) else {
        return (
            StatusCode::BAD_REQUEST,
            "the body is not what Slack sends to this route\n".into(),
        );
    };
    if payload["type"] == "url_verification" {
        return (
            StatusCode::OK,
            payload["challenge"].as_str().unwrap_or_default().to_owned(),
        );
    }
    let status = if accept(app, kind, &payload).await {
        StatusCode::OK
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    };
    // Slack would show any text in the answer to a command.
    (status, String::new())
}

/// Stores what Slack sent, and returns whether to acknowledge it.
///
/// An event that is not stored in time is left for Slack to send again. A command or a click is
/// never sent again, so it is acknowledged anyway, and its sender is told that it is not stored
/// yet.
pub async fn accept(app: Arc<App>, kind: Kind, payload: &Value) -> bool {
    let Some(inbound) = kind.read(payload, chrono::Utc::now().timestamp_millis()) else {
        return true;
    };
    let request = match &inbound {
        Inbound::Request { request, .. } if kind != Kind::Event => Some(request.clone()),
        _ => None,
    };
    let storing = tokio::spawn(store(app.clone(), inbound));
    let is_stored = matches!(tokio::time::timeout(TIMEOUT, storing).await, Ok(Ok(Ok(()))));
    if !is_stored && let Some(request) = request {
        tokio::spawn(reply_busy(app, request));
        return true;
    }
    is_stored
}

async fn store(app: Arc<App>, inbound: Inbound) -> Result<()> {
    let stored = enqueue(&app, inbound).await;
    stored.inspect_err(|error| {
        tracing::error!(error = app.describe(error), "cannot store what Slack sent")
    })
}
