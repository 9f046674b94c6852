//! Signing in and out. What a sign-in needs on its way back is sealed in a cookie, so any replica can
//! finish what another began.

use anyhow::{Context, Result};
use axum::extract::{Path, Query};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::Console;
use crate::data_dir::random_text;
use crate::domain::{Timestamp, later};
use crate::forge::oauth::OAuth;
use crate::render::Template;
use crate::render::view::{self, SignInProblem};
use crate::server::session::{SESSION, SIGN_IN};

/// The longest path to go on to. It has to fit in a cookie.
const MAX_NEXT: usize = 1_000;

#[derive(Deserialize)]
pub struct Next {
    next: Option<String>,
}

#[derive(Deserialize)]
pub struct Callback {
    code: Option<String>,
    #[serde(default)]
    state: String,
}

#[derive(Serialize, Deserialize)]
struct Begun {
    forge: String,
    state: String,
    verifier: String,
    next: String,
    expires_at: Timestamp,
}

pub async fn choose(console: Console, Query(next): Query<Next>) -> Response {
    console.sign_in_page(next.path(), None)
}

pub async fn begin(
    console: Console,
    Path(forge): Path<String>,
    Query(next): Query<Next>,
) -> Response {
    let app = &console.app;
    let Ok(oauth) = console.oauth(&forge) else {
        return console.redirect("/console/sign-in").into_response();
    };
    let authorization = oauth.begin();
    let begun = Begun {
        forge,
        state: authorization.state,
        verifier: authorization.verifier,
        next: next.path(),
        expires_at: later(now(), SIGN_IN.lifetime),
    };
    match app.shared.seal(&begun) {
        Ok(sealed) => {
            let headers = [
                SIGN_IN.set(app, &sealed),
                (header::CACHE_CONTROL, "no-store".to_owned()),
            ];
            (headers, Redirect::to(&authorization.url)).into_response()
        }
        Err(error) => console.unavailable(&error),
    }
}

pub async fn finish(
    console: Console,
    Path(forge): Path<String>,
    Query(callback): Query<Callback>,
    headers: HeaderMap,
) -> Response {
    let app = &console.app;
    let is_for_this = |begun: &Begun| {
        let has_state = begun.state.as_bytes().ct_eq(callback.state.as_bytes());
        bool::from(has_state) && begun.forge == forge && now() < begun.expires_at
    };
    let begun = SIGN_IN
        .read(app, &headers)
        .and_then(|sealed| app.shared.open(&sealed).ok());
    let Some(begun) = begun.filter(is_for_this) else {
        return console.sign_in_page(Next { next: None }.path(), Some(SignInProblem::Expired));
    };
    let Some(code) = callback.code else {
        return console.sign_in_page(begun.next, Some(SignInProblem::Declined));
    };
    match console
        .open_session(&begun, code, SESSION.read(app, &headers))
        .await
    {
        Ok(token) => {
            let cookies = AppendHeaders([SESSION.set(app, &token), SIGN_IN.clear(app)]);
            (cookies, console.redirect(&begun.next)).into_response()
        }
        Err(error) => {
            tracing::warn!(
                forge,
                error = app.describe(&error),
                "cannot sign someone in"
            );
            console.sign_in_page(begun.next, Some(SignInProblem::Fault))
        }
    }
}

/// A form on another site cannot do this, as its request comes without the cookie.
pub async fn sign_out(console: Console, headers: HeaderMap) -> Response {
    let app = &console.app;
    let to_sign_in = console.redirect("/console/sign-in");
    let Some(token) = SESSION.read(app, &headers) else {
        return to_sign_in.into_response();
    };
    let signing_out = async {
        let mut tx = app.store.write().await?;
        tx.sign_out(&token).await?;
        tx.commit().await
    };
    match signing_out.await {
        Ok(()) => ([SESSION.clear(app)], to_sign_in).into_response(),
        Err(error) => console.unavailable(&error),
    }
}

impl Console {
    fn oauth(&self, name: &str) -> Result<OAuth> {
        let both = self.app.settings.forge(name).zip(self.app.forges.get(name));
        let (settings, forge) = both.context("no [[forge]] has this name")?;
        OAuth::new(
            settings,
            forge.as_ref(),
            format!("{}/console/callback/{name}", self.base),
        )
    }

    /// Returns the token of a new session, which takes over any other forges of the `earlier` one.
    async fn open_session(
        &self,
        begun: &Begun,
        code: String,
        earlier: Option<String>,
    ) -> Result<String> {
        let login = self
            .oauth(&begun.forge)?
            .login(code, begun.verifier.clone())
            .await?;
        let token = random_text()?;
        let mut tx = self.app.store.write().await?;
        if let Some(earlier) = earlier {
            tx.replace_session_token(&earlier, &token).await?;
        }
        let until = later(tx.now, SESSION.lifetime);
        tx.sign_in(&token, &begun.forge, &login, until).await?;
        tx.commit().await?;
        tracing::info!(forge = begun.forge, login, "signed in to the console");
        Ok(token)
    }

    fn sign_in_page(&self, next: String, problem: Option<SignInProblem>) -> Response {
        let forges = self
            .app
            .settings
            .forges
            .iter()
            .filter(|it| it.oauth_client().is_some());
        let view = view::SignIn {
            base: self.base.to_string(),
            forges: forges.map(|forge| forge.name.clone()).collect(),
            next,
            problem,
        };
        let status = match problem {
            None => StatusCode::OK,
            Some(SignInProblem::Expired | SignInProblem::Declined) => StatusCode::FORBIDDEN,
            Some(SignInProblem::Fault) => StatusCode::BAD_GATEWAY,
        };
        self.page(status, Template::SignIn(&view))
    }
}

impl Next {
    /// Returns a path that can only lead to one of this server's own pages.
    fn path(self) -> String {
        let is_own = |path: &String| {
            ["/console", "/runs/"]
                .iter()
                .any(|start| path.starts_with(start))
                && path.len() <= MAX_NEXT
                && path.bytes().all(|byte| byte.is_ascii_graphic())
        };
        self.next
            .filter(is_own)
            .unwrap_or_else(|| "/console".to_owned())
    }
}

fn now() -> Timestamp {
    chrono::Utc::now().timestamp_millis()
}
