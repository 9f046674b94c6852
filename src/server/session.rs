//! The console's cookies, and who they say is asking. Both are good on every replica.

use anyhow::Result;
use axum::http::{HeaderMap, HeaderName, header};
use cookie::{Cookie, SameSite};
use std::time::Duration;

use crate::app::App;
use crate::domain::rights::Logins;

#[derive(Clone, Copy)]
pub struct ConsoleCookie {
    name: &'static str,
    pub lifetime: Duration,
}

/// Holds the token of a session.
pub const SESSION: ConsoleCookie = ConsoleCookie {
    name: "planwire_session",
    lifetime: Duration::from_secs(12 * 3600),
};

/// Holds a sign-in that has begun, while the browser is at the forge.
pub const SIGN_IN: ConsoleCookie = ConsoleCookie {
    name: "planwire_sign_in",
    lifetime: Duration::from_secs(10 * 60),
};

/// Returns the accounts that the browser is signed in with. Empty if there are none.
pub async fn logins(app: &App, headers: &HeaderMap) -> Result<Logins> {
    let Some(token) = SESSION.read(app, headers) else {
        return Ok(Logins::new());
    };
    let mut logins = app.store.read().await?.session(&token).await?;
    let can_sign_in = |forge: &str| {
        app.settings
            .forge(forge)
            .is_some_and(|it| it.oauth_client().is_some())
    };
    logins.retain(|forge, _| can_sign_in(forge));
    Ok(logins)
}

impl ConsoleCookie {
    pub fn read(self, app: &App, headers: &HeaderMap) -> Option<String> {
        let name = self.name(app);
        let lines = headers.get_all(header::COOKIE).into_iter();
        let lines = lines.map(|line| String::from_utf8_lossy(line.as_bytes()));
        let mut cookies = lines.flat_map(Cookie::split_parse).flatten();
        cookies
            .find(|it| it.name() == name)
            .map(|it| it.value().to_owned())
    }

    pub fn set(self, app: &App, value: &str) -> (HeaderName, String) {
        // `Strict` would leave the cookie out when someone follows a link from Slack, or comes back from the forge.
        let cookie = Cookie::build((self.name(app), value))
            .path("/")
            .http_only(true)
            .secure(is_https(app))
            .same_site(SameSite::Lax)
            .max_age(self.lifetime.try_into().unwrap_or_default());
        (header::SET_COOKIE, cookie.to_string())
    }

    pub fn clear(self, app: &App) -> (HeaderName, String) {
        Self {
            lifetime: Duration::ZERO,
            ..self
        }
        .set(app, "")
    }

    /// With this prefix, a browser lets no other host of the same domain set the cookie.
    fn name(self, app: &App) -> String {
        let prefix = if is_https(app) { "__Host-" } else { "" };
        format!("{prefix}{}", self.name)
    }
}

fn is_https(app: &App) -> bool {
    let base = app.settings.console_base();
    base.is_some_and(|url| url.as_str().starts_with("https:"))
}
