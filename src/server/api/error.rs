//! The API's answer to a request that it cannot serve.

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::server::filters::BadParameter;
use crate::util::text::in_full;

#[derive(Serialize, ToSchema)]
#[schema(as = Error)]
pub struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    /// What is wrong, and what to do about it.
    error: String,
}

impl ApiError {
    pub fn new(status: StatusCode, error: impl Into<String>) -> Self {
        Self {
            status,
            error: error.into(),
        }
    }

    pub fn not_found(error: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, error)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED)
            .then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, Json(self)).into_response()
    }
}

/// The cause goes only to the log, as it may name a repository that the caller cannot read.
impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        tracing::warn!(
            error = in_full(&error),
            "cannot answer a request to the API"
        );
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the server cannot answer just now; its log says why",
        )
    }
}

impl From<BadParameter> for ApiError {
    fn from(BadParameter { name, advice }: BadParameter) -> Self {
        Self::new(StatusCode::BAD_REQUEST, format!("`{name}`: {advice}"))
    }
}

impl From<QueryRejection> for ApiError {
    fn from(rejection: QueryRejection) -> Self {
        Self::new(StatusCode::BAD_REQUEST, rejection.body_text())
    }
}
