//! Reads HTTP headers.

use axum::http::HeaderMap;
use base64::Engine;

/// The value of a header, or an empty one if there is none.
pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

/// The user's name and the password.
pub fn basic_credentials(headers: &HeaderMap) -> Option<(String, String)> {
    let encoded = header(headers, "authorization").strip_prefix("Basic ")?;
    let decoded = String::from_utf8(
        base64::engine::general_purpose::STANDARD
            .decode(encoded)
            .ok()?,
    )
    .ok()?;
    decoded
        .split_once(':')
        .map(|(user, password)| (user.to_owned(), password.to_owned()))
}
