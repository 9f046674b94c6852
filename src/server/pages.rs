//! The routes that only show something: probes, metrics, and the page of a run.

use std::sync::Arc;

use axum::Router;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;

use super::{metrics, run_page};
use crate::app::App;
use crate::domain::signed_url::{PageError, RunRef, SignedQuery};

/// The headers of a run's page. Its URL is all that it takes to see it, so that must not be passed
/// on, cached or indexed. The page needs nothing but its own styles.
static PAGE_HEADERS: [(HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (HeaderName::from_static("x-robots-tag"), "noindex"),
];
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .route("/runs/{kind}/{id}", get(run_page))
}

async fn readiness(State(app): State<Arc<App>>) -> (StatusCode, String) {
    match metrics::unready(&app).await {
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
        None => (StatusCode::OK, "ok\n".to_owned()),
    }
}

async fn metrics(State(app): State<Arc<App>>) -> Result<impl IntoResponse, StatusCode> {
    let text = metrics::metrics(&app)
        .await
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text))
}

async fn run_page(
    State(app): State<Arc<App>>,
    Path((kind, id)): Path<(String, String)>,
    pass: Result<Query<SignedQuery>, QueryRejection>,
) -> Response {
    let drawn = match (RunRef::of(&kind, id), pass) {
        (Some(run), Ok(Query(pass))) => run_page::run_page(&app, &run, &pass).await,
        _ => Err(PageError::Invalid),
    };
    let status = match drawn {
        Ok(_) => StatusCode::OK,
        Err(PageError::Invalid) => StatusCode::FORBIDDEN,
        Err(PageError::Expired) => StatusCode::GONE,
        Err(PageError::Gone) => StatusCode::NOT_FOUND,
        Err(PageError::Fault) => StatusCode::SERVICE_UNAVAILABLE,
    };
    (
        status,
        PAGE_HEADERS.clone(),
        Html(drawn.unwrap_or_else(|reason| run_page::closed_page(&app, reason))),
    )
        .into_response()
}
