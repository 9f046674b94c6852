//! Builds the HTTP router, and handles the route for forges' webhooks.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Extension, Router};

use super::body;
use super::inbox::Inbox;
use crate::app::App;
use crate::forge::Rejection;

/// The size of the largest webhook that GitHub sends.
const MAX_WEBHOOK_SIZE: usize = 25 << 20;
/// How long storing a webhook may take. Gitea waits five seconds for an answer, and the other
/// forges ten.
const TIMEOUT: Duration = Duration::from_secs(4);

pub fn router(app: Arc<App>) -> Router {
    Router::new()
        .route(
            "/webhooks/{forge}",
            post(webhook).layer(Extension(Inbox::open(app.clone()))),
        )
        .merge(super::slack::routes())
        .merge(super::probes::routes())
        .merge(super::run_page::routes())
        .merge(super::console::routes())
        .merge(super::api::routes())
        .merge(super::oidc::routes())
        .merge(super::runners::routes())
        .with_state(app)
}

/// Verifies and stores a forge's webhook. The text of each answer is for the person who reads the
/// forge's log of deliveries.
async fn webhook(
    State(app): State<Arc<App>>,
    Extension(inbox): Extension<Inbox>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> (StatusCode, String) {
    let answer = |status, text: &str| (status, format!("{text}\n"));
    let Some(forge) = app.forges.get(&name) else {
        return answer(StatusCode::NOT_FOUND, "no [[forge]] has this name");
    };
    let body = match body::receive(body, MAX_WEBHOOK_SIZE).await {
        Ok(body) => body,
        Err(refusal) => return refusal,
    };
    let delivery = match forge.read_webhook(&headers, &body.bytes) {
        Ok(Some(delivery)) if app.settings.repo(delivery.event.repo()).is_some() => delivery,
        Ok(Some(_)) => {
            return answer(
                StatusCode::OK,
                "ignored: no [[repo]] matches this repository",
            );
        }
        Ok(None) => {
            return answer(
                StatusCode::OK,
                "ignored: Planwire has no use for this event",
            );
        }
        Err(rejection) => {
            tracing::warn!(forge = name, "refused a webhook: {rejection}");
            let status = match rejection {
                Rejection::Closed => StatusCode::NOT_FOUND,
                Rejection::BadSignature | Rejection::Stale => StatusCode::UNAUTHORIZED,
                Rejection::Malformed(_) => StatusCode::BAD_REQUEST,
                Rejection::Unreadable(_) => StatusCode::OK,
            };
            return answer(status, &rejection.to_string());
        }
    };
    let stored = tokio::time::timeout(TIMEOUT, inbox.accept(delivery))
        .await
        .ok();
    match stored.unwrap_or_else(|| Err(anyhow!("the database gave no answer in time"))) {
        Ok(true) => answer(StatusCode::OK, "accepted"),
        Ok(false) => answer(StatusCode::OK, "ignored: this delivery was accepted before"),
        Err(error) => {
            tracing::error!(error = app.describe(&error), "cannot store a webhook");
            answer(
                StatusCode::SERVICE_UNAVAILABLE,
                "the event could not be stored; send it again",
            )
        }
    }
}
