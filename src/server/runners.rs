//! The routes that runners call. A body is read only once its sender is known.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Path, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde::de::DeserializeOwned;
use tokio_util::io::ReaderStream;

use crate::app::App;
use crate::domain::TaskId;
use crate::domain::runner_task::TaskStatus;
use crate::runner::protocol::INSTANCE_HEADER;
use crate::services::runners::calls::Caller;

const CHUNK: usize = 256 << 10;

/// A runner tries again after a 503, gives up after a 422, and ends quietly after a 410.
type Refusal = (StatusCode, String);

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/runner/next", post(next))
        .route("/runner/tasks/{task}/code", post(code))
        .route("/runner/tasks/{task}/token", post(token))
        .route("/runner/tasks/{task}/report", post(report))
}

async fn next(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let caller = identify(&app, &headers).await?;
    let order = caller.next(&read::<String>(&app, body).await?).await;
    Ok(Json(order.map_err(|error| fault(&app, &error))?).into_response())
}

async fn code(
    State(app): State<Arc<App>>,
    Path(task): Path<TaskId>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let (caller, _) = identify_for(&app, &headers, &task).await?;
    let archive = caller
        .code(&task)
        .await
        .map_err(|error| fault(&app, &error))?;
    let chunks = ReaderStream::with_capacity(tokio::fs::File::from_std(archive), CHUNK);
    Ok(Body::from_stream(chunks).into_response())
}

async fn token(
    State(app): State<Arc<App>>,
    Path(task): Path<TaskId>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let (caller, status) = identify_for(&app, &headers, &task).await?;
    let signed = caller.sign(&task, &status, &read(&app, body).await?).await;
    match signed.map_err(|error| fault(&app, &error))? {
        Some(token) => Ok(Json(token).into_response()),
        None => Err((
            StatusCode::UNPROCESSABLE_ENTITY,
            "this run may not have such a token".into(),
        )),
    }
}

async fn report(
    State(app): State<Arc<App>>,
    Path(task): Path<TaskId>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let (caller, status) = identify_for(&app, &headers, &task).await?;
    let instruction = caller.report(&task, &status, read(&app, body).await?).await;
    Ok(Json(instruction.map_err(|error| fault(&app, &error))?).into_response())
}

async fn identify<'a>(app: &'a App, headers: &HeaderMap) -> Result<Caller<'a>, Refusal> {
    if app.settings.runner_url.is_none() {
        return Err((
            StatusCode::NOT_FOUND,
            "`runner_url` is not set, so this route is closed".into(),
        ));
    }
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let token = header(AUTHORIZATION.as_str()).and_then(|it| it.strip_prefix("Bearer "));
    let Some((token, instance)) = token.zip(header(INSTANCE_HEADER)) else {
        return Err((
            StatusCode::UNAUTHORIZED,
            "only a runner can call this".into(),
        ));
    };
    let caller = Caller::identify(app, token, instance).await;
    let gone = || {
        (
            StatusCode::GONE,
            "this token's run is over, or another process has it".into(),
        )
    };
    // The cause is not for a caller that is still unknown.
    let unavailable = |error| (fault(app, &error).0, "try again".to_owned());
    caller.map_err(unavailable)?.ok_or_else(gone)
}

async fn identify_for<'a>(
    app: &'a App,
    headers: &HeaderMap,
    task: &TaskId,
) -> Result<(Caller<'a>, TaskStatus), Refusal> {
    let caller = identify(app, headers).await?;
    match caller
        .own_task(task)
        .await
        .map_err(|error| fault(app, &error))?
    {
        Some(status) => Ok((caller, status)),
        None => Err((StatusCode::GONE, "the task is no longer wanted".into())),
    }
}

/// Reads a body, which may hold a whole plan or state.
async fn read<T: DeserializeOwned>(app: &App, body: Body) -> Result<T, Refusal> {
    let most = app.settings.limits.engine_output_bytes().saturating_mul(2);
    let bytes = to_bytes(body, most.try_into().unwrap_or(usize::MAX)).await;
    let bytes = bytes.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
    let unreadable = |_| {
        (
            StatusCode::UNPROCESSABLE_ENTITY,
            "the body is not what a runner sends".into(),
        )
    };
    serde_json::from_slice(&bytes).map_err(unreadable)
}

fn fault(app: &App, error: &anyhow::Error) -> Refusal {
    let error = app.describe(error);
    tracing::warn!(error, "cannot answer a runner");
    (StatusCode::SERVICE_UNAVAILABLE, error)
}
