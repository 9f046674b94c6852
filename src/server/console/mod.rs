//! The console: read-only pages, behind sign-in with a forge.

mod pages;
mod sign_in;

use std::sync::Arc;

use axum::Router;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};

use super::headers;
use crate::app::App;
use crate::config::HttpUrl;
use crate::render::Template;

pub fn routes() -> Router<Arc<App>> {
    let to_estate = get(async |console: Console| console.redirect("/console"));
    Router::new()
        .route("/", to_estate.clone())
        .route("/console/", to_estate)
        .route("/console", get(pages::estate))
        .route("/console/attention", get(pages::attention))
        .route("/console/history", get(pages::history))
        .route("/console/style.css", get(stylesheet))
        .route("/console/sign-in", get(sign_in::choose))
        .route("/console/sign-in/{forge}", get(sign_in::begin))
        .route("/console/callback/{forge}", get(sign_in::finish))
        .route("/console/sign-out", post(sign_in::sign_out))
}

/// Returns where to sign in, and then go on to the path `next`.
pub fn sign_in_url(base: &HttpUrl, next: &str) -> String {
    let next = String::from_iter(url::form_urlencoded::byte_serialize(next.as_bytes()));
    format!("{base}/console/sign-in?next={next}")
}

/// The app of a server that has a console. On any other, a route that takes it is closed.
struct Console {
    app: Arc<App>,
    base: HttpUrl,
}

impl FromRequestParts<Arc<App>> for Console {
    type Rejection = (StatusCode, &'static str);

    async fn from_request_parts(_: &mut Parts, app: &Arc<App>) -> Result<Self, Self::Rejection> {
        let closed = "no [[forge]] has an `oauth_client_id`, so there is no console\n";
        let base = app
            .settings
            .console_base()
            .ok_or((StatusCode::NOT_FOUND, closed))?;
        Ok(Self {
            app: app.clone(),
            base: base.clone(),
        })
    }
}

impl Console {
    fn page(&self, status: StatusCode, page: Template) -> Response {
        let html = Html(self.app.renderer_for(None).html(page));
        (status, headers::of_page(headers::CONSOLE_POLICY), html).into_response()
    }

    fn redirect(&self, path: &str) -> Redirect {
        Redirect::to(&format!("{}{path}", self.base))
    }

    fn unavailable(&self, error: &anyhow::Error) -> Response {
        tracing::warn!(
            error = self.app.describe(error),
            "cannot draw a page of the console"
        );
        let base = self.base.as_str();
        self.page(
            StatusCode::SERVICE_UNAVAILABLE,
            Template::Unavailable { base },
        )
    }
}

async fn stylesheet(console: Console) -> impl IntoResponse {
    let headers = [
        (header::CONTENT_TYPE, "text/css; charset=utf-8"),
        (header::CACHE_CONTROL, "max-age=300"),
    ];
    (
        headers,
        console.app.renderer_for(None).html(Template::Stylesheet {}),
    )
}
