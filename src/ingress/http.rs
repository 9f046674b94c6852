//! The HTTP routes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};

use super::body;
use crate::domain::event::Event;
use crate::domain::job::Job;
use crate::forge::{Delivery, Rejection};
use crate::workflows::App;

/// The most that GitHub sends.
const LARGEST_WEBHOOK: usize = 25 << 20;
/// Forges wait ten seconds for an answer, and Gitea five.
const PATIENCE: Duration = Duration::from_secs(4);

pub fn router(app: Arc<App>) -> Router {
    Router::new()
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/webhooks/{forge}", post(webhook))
        .merge(super::slack::routes())
        .with_state(app)
}

/// The text of each answer is for the person who reads the forge's log of deliveries.
async fn webhook(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> (StatusCode, String) {
    let answer = |status, text: &str| (status, format!("{text}\n"));
    let Some(forge) = app.forges.get(&name) else { return answer(StatusCode::NOT_FOUND, "no [[forge]] has this name") };
    let body = match body::receive(body, LARGEST_WEBHOOK).await {
        Ok(body) => body,
        Err(refusal) => return refusal,
    };
    let delivery = match forge.read_webhook(&headers, &body.bytes) {
        Ok(Some(delivery)) if app.settings.repo(delivery.event.repo()).is_some() => delivery,
        Ok(Some(_)) => return answer(StatusCode::OK, "ignored: no [[repo]] matches this repository"),
        Ok(None) => return answer(StatusCode::OK, "ignored: Planwire has no use for this event"),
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
    // A task of its own, so that an event that is only slow to be stored is acted on all the same.
    let storing = tokio::spawn(accept(app.clone(), delivery));
    let stored = tokio::time::timeout(PATIENCE, storing).await.ok().and_then(Result::ok);
    match stored.unwrap_or_else(|| Err(anyhow!("the database gave no answer in time"))) {
        Ok(true) => answer(StatusCode::OK, "accepted"),
        Ok(false) => answer(StatusCode::OK, "ignored: this delivery was accepted before"),
        Err(error) => {
            tracing::error!(error = app.describe(&error), "cannot store a webhook");
            answer(StatusCode::SERVICE_UNAVAILABLE, "the event could not be stored; send it again")
        }
    }
}

/// Stores an event together with the job that it calls for. Returns false for a repeat.
async fn accept(app: Arc<App>, Delivery { id, event }: Delivery) -> Result<bool> {
    let mut tx = app.store.write().await?;
    if !tx.record_event(&id, &event).await? {
        return Ok(false);
    }
    match event {
        Event::PullChanged { repo, number } => tx.enqueue(&Job::SyncPull { repo, number }).await?,
        Event::Reviewed { repo, number } => {
            tx.enqueue(&Job::SyncPull { repo: repo.clone(), number }).await?;
            tx.enqueue(&Job::SyncRemarks { repo, number }).await?;
        }
        Event::Commented { repo, number } => tx.enqueue(&Job::SyncRemarks { repo, number }).await?,
        Event::QueueChanged { repo } => tx.enqueue(&Job::SyncQueue { repo }).await?,
        Event::Pushed { repo, branch } => {
            if tx.repo(&repo).await?.is_none_or(|known| known.apply_branch == branch) {
                tx.enqueue(&Job::Reconcile { repo }).await?;
            }
        }
    }
    tx.commit().await.map(|()| true)
}
