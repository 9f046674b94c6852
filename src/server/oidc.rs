//! Serves what a cloud needs in order to check Planwire's OIDC tokens.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::Value;

use crate::app::App;
use crate::app::issuer::{DISCOVERY_PATH, KEYS_PATH};

type Answer = Result<Json<Value>, (StatusCode, &'static str)>;

const CLOSED: (StatusCode, &str) = (
    StatusCode::NOT_FOUND,
    "there is no [oidc] table, so this route is closed\n",
);

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route(DISCOVERY_PATH, get(discovery))
        .route(KEYS_PATH, get(keys))
}

async fn discovery(State(app): State<Arc<App>>) -> Answer {
    Ok(Json(app.issuer().ok_or(CLOSED)?.discovery()))
}

async fn keys(State(app): State<Arc<App>>) -> Answer {
    let keys = app.issuer().ok_or(CLOSED)?.key_set().await;
    keys.map(Json).map_err(|error| {
        tracing::error!(error = app.describe(&error), "cannot read the signing keys");
        (StatusCode::SERVICE_UNAVAILABLE, "the keys cannot be read\n")
    })
}
