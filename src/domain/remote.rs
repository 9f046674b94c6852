//! What it takes to reach Slack or a forge, and the ways in which a call to one fails.

use std::time::Duration;

use base64::Engine;
use secrecy::{ExposeSecret, SecretString};

#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    #[error("{0}")]
    NotFound(String),
    /// The service will never take this request as it is.
    #[error("{0}")]
    Invalid(String),
    /// The token lacks something that an administrator can give it.
    #[error("{0}")]
    Denied(String),
    /// The thing is not in a state to allow it.
    #[error("{0}")]
    Declined(String),
    #[error("rate limited for {} s", .0.as_secs_f64().ceil())]
    RateLimited(Duration),
    /// The service may or may not have acted.
    #[error("{0}")]
    Unavailable(String),
}

pub type RemoteResult<T> = Result<T, RemoteError>;

/// `None` for what does not exist, or no longer does.
pub fn unless_gone<T>(result: RemoteResult<T>) -> RemoteResult<Option<T>> {
    match result {
        Err(RemoteError::NotFound(_)) => Ok(None),
        result => result.map(Some),
    }
}

/// The first line of each cause. Some errors append a backtrace, and many repeat their cause.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    let mut lines: Vec<String> =
        causes.filter_map(|cause| cause.to_string().lines().next().map(str::to_owned)).collect();
    lines.dedup_by(|later, earlier| earlier.contains(later.as_str()));
    lines.join(": ")
}

/// A place that git reads from over HTTP.
pub struct GitRemote {
    pub url: String,
    pub username: String,
    pub token: SecretString,
}

impl GitRemote {
    /// GitHub asks for this name beside a token, and Gitea takes any.
    pub const TOKEN_USER: &str = "x-access-token";

    pub fn basic_credential(&self) -> String {
        Self::basic(&self.username, self.token.expose_secret())
    }

    pub fn basic(username: &str, token: &str) -> String {
        base64::engine::general_purpose::STANDARD.encode(format!("{username}:{token}"))
    }

    /// The git setting that sends the token to this URL and those below it, and nowhere else.
    pub fn authorization(&self) -> (String, String) {
        (format!("http.{}.extraHeader", self.url), format!("Authorization: Basic {}", self.basic_credential()))
    }
}

/// Git settings as environment variables, which keeps credentials out of argument lists and files.
pub fn git_settings_env(settings: Vec<(String, String)>) -> Vec<(String, String)> {
    let count = ("GIT_CONFIG_COUNT".to_owned(), settings.len().to_string());
    let pair = |(index, (key, value))| {
        [(format!("GIT_CONFIG_KEY_{index}"), key), (format!("GIT_CONFIG_VALUE_{index}"), value)]
    };
    settings.into_iter().enumerate().flat_map(pair).chain([count]).collect()
}
