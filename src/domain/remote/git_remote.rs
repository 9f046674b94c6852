//! What git needs in order to read from a forge.

use base64::Engine;
use secrecy::{ExposeSecret, SecretString};

/// A place that git reads from over HTTP.
pub struct GitRemote {
    pub url: String,
    pub username: String,
    pub token: SecretString,
}

impl GitRemote {
    /// The user name that goes with a token. GitHub asks for this one, and Gitea takes any.
    pub const TOKEN_USER: &str = "x-access-token";

    pub fn basic_credential(&self) -> String {
        Self::basic(&self.username, self.token.expose_secret())
    }

    pub fn basic(username: &str, token: &str) -> String {
        base64::engine::general_purpose::STANDARD.encode(format!("{username}:{token}"))
    }

    /// Returns the git setting that sends the token to this URL and those below it, and nowhere
    /// else.
    pub fn authorization(&self) -> (String, String) {
        (
            format!("http.{}.extraHeader", self.url),
            format!("Authorization: Basic {}", self.basic_credential()),
        )
    }
}

/// Turns git settings into environment variables, which keeps credentials out of argument lists and
/// files.
pub fn git_settings_env(settings: Vec<(String, String)>) -> Vec<(String, String)> {
    let count = ("GIT_CONFIG_COUNT".to_owned(), settings.len().to_string());
    let pair = |(index, (key, value))| {
        [
            (format!("GIT_CONFIG_KEY_{index}"), key),
            (format!("GIT_CONFIG_VALUE_{index}"), value),
        ]
    };
    settings
        .into_iter()
        .enumerate()
        .flat_map(pair)
        .chain([count])
        .collect()
}
