//! Whose token a request to the API has, and what that can read.

use std::sync::Arc;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use super::error::ApiError;
use crate::app::App;
use crate::domain::pull::{Repo, RepoName};
use crate::domain::rights::Logins;
use crate::domain::signed_url::Detail;
use crate::services::readers::{may_see, readable_repos};

pub struct Caller {
    pub app: Arc<App>,
    /// The name of its `[[api_token]]`.
    pub name: String,
    logins: Logins,
}

pub fn require_open(app: &App) -> Result<(), ApiError> {
    match app.settings.api_tokens.is_empty() {
        true => Err(ApiError::not_found(
            "there is no [[api_token]], so the API is closed",
        )),
        false => Ok(()),
    }
}

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, ApiError> {
        require_open(app)?;
        let given = parts.headers.get(header::AUTHORIZATION);
        let given = given.and_then(|value| value.to_str().ok()?.split_once(' '));
        let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let token = given.and_then(|(_, given)| {
            app.settings
                .api_tokens
                .iter()
                .find(|it| it.is(given.trim()))
        });
        let advice = "send the `token` of an [[api_token]], as in `Authorization: Bearer TOKEN`";
        let token = token.ok_or_else(|| ApiError::new(StatusCode::UNAUTHORIZED, advice))?;
        Ok(Self {
            app: app.clone(),
            name: token.name.clone(),
            logins: token.logins.clone(),
        })
    }
}

impl Caller {
    /// Returns those of the `wanted` repositories that it can read. A program could not tell a list
    /// with some missing from a whole one, so that is an error.
    pub async fn repos(&self, wanted: impl Fn(&Repo) -> bool) -> Result<Vec<Repo>, ApiError> {
        let readable = readable_repos(&self.app, &self.logins, wanted).await?;
        // Where it can read none, the answer must not depend on whether the wanted ones exist.
        let is_partial = match readable.repos.is_empty() {
            true => {
                let all = readable_repos(&self.app, &self.logins, |_| true).await?;
                all.is_partial || readable.is_partial
            }
            false => readable.is_partial,
        };
        match is_partial {
            true => Err(forge_is_silent()),
            false => Ok(readable.repos),
        }
    }

    pub async fn may_read(&self, forge: &str, path: &str) -> Result<bool, ApiError> {
        let Some(repo) = RepoName::new(forge, path) else {
            return Ok(false);
        };
        may_see(&self.app, &self.logins, &repo, Detail::AsInSlack)
            .await
            .map_err(|_| forge_is_silent())
    }

    pub fn answer(&self, body: &impl Serialize) -> Response {
        let masked = self.app.renderer_for(None).json(body);
        ([(header::CACHE_CONTROL, "no-store")], Json(masked)).into_response()
    }
}

fn forge_is_silent() -> ApiError {
    let fault = "a forge gave no answer about what this token can read; try again";
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, fault)
}
