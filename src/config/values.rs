//! Types of setting that are validated as they are deserialized, so that an error has their line.

use std::fmt;
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::time::Duration;

use base64::Engine;
use secrecy::{ExposeSecret, SecretString};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::domain::project::glob::Glob;
use crate::util::text;

const SIGNING_TOKEN: &str = "whsec_";

/// A secret setting. It is never empty, and is trimmed, as one that is read from a file tends to
/// end in a line break.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Secret(SecretString);

impl Secret {
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    pub fn is_signing_token(&self) -> bool {
        self.expose().starts_with(SIGNING_TOKEN)
    }

    /// Returns the key inside a Standard Webhooks secret, such as one of GitLab's signing tokens.
    /// `None` if this is not a valid one.
    pub fn signing_key(&self) -> Option<Vec<u8>> {
        let key = base64::engine::general_purpose::STANDARD
            .decode(self.expose().strip_prefix(SIGNING_TOKEN)?)
            .ok();
        key.filter(|key| !key.is_empty())
    }
}

impl TryFrom<String> for Secret {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.trim() {
            "" => Err("the value is empty; give one, or leave the key out if it is optional"),
            secret if secret.contains(char::is_control) => {
                Err("the value has a line break or control character in it")
            }
            secret => Ok(Self(secret.into())),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Interval(pub Duration);

impl Interval {
    pub fn seconds<const N: u64>() -> Self {
        Self(Duration::from_secs(N))
    }
}

impl<'de> Deserialize<'de> for Interval {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parsed = String::deserialize(deserializer)
            .ok()
            .and_then(|text| text::duration(&text));
        let advice =
            r#"write a time of up to a year, in quotes and with its unit, such as "30s" or "5m""#;
        parsed.map(Self).ok_or_else(|| D::Error::custom(advice))
    }
}

/// Returns `N`, as the default of a setting that must be above zero.
pub fn count<const N: usize>() -> NonZeroUsize {
    NonZeroUsize::new(N).unwrap_or(NonZeroUsize::MIN)
}

/// An HTTP or HTTPS URL, with no credentials, query, fragment or trailing slash.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct HttpUrl(String);

impl HttpUrl {
    /// Whether a token may be sent there: it is HTTPS, or stays on this machine or in its cluster.
    pub fn is_private(&self) -> bool {
        let endings = [".svc", ".svc.cluster.local"];
        let is_in_cluster =
            |name: &str| !name.contains('.') || endings.iter().any(|end| name.ends_with(end));
        is_https_or_loopback(&self.0)
            || url::Url::parse(&self.0).is_ok_and(|url| url.domain().is_some_and(is_in_cluster))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for HttpUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = url::Url::parse(&text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("write a URL that starts with https:// or http://")?;
        if !url.username().is_empty()
            || url.password().is_some()
            || url.query().is_some()
            || url.fragment().is_some()
        {
            return Err("leave credentials, queries and fragments out of the URL");
        }
        Ok(Self(url.as_str().trim_end_matches('/').to_owned()))
    }
}

impl fmt::Display for HttpUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct ChannelId(pub String);

impl TryFrom<String> for ChannelId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let advice = "use the channel's id, such as C0123456789; it is at the bottom of the channel's details in Slack";
        if slack_id(&text, ['D']).is_some() {
            return Err(
                "this is a direct message, where the app cannot post or read; use a channel, which may be private",
            );
        }
        slack_id(&text, ['C', 'G']).map(Self).ok_or(advice)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct SlackUserId(pub String);

impl TryFrom<String> for SlackUserId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let advice =
            "use the member id, such as U0123456789; Slack's profile menu has \"Copy member ID\"";
        slack_id(&text, ['U', 'W']).map(Self).ok_or(advice)
    }
}

/// A mention in Slack's own markup, such as `<@U0123456789>` or `<!here>`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Mention(pub String);

impl TryFrom<String> for Mention {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let inner = text
            .trim()
            .trim_start_matches(['<', '!', '@'])
            .split(['|', '>'])
            .next()
            .unwrap_or_default();
        let name = inner.strip_prefix("subteam^").unwrap_or(inner);
        let everyone = matches!(name, "here" | "channel").then(|| format!("<!{name}>"));
        everyone
            .or_else(|| slack_id(name, ['S']).map(|group| format!("<!subteam^{group}>")))
            .or_else(|| slack_id(name, ['U', 'W']).map(|user| format!("<@{user}>")))
            .map(Self)
            .ok_or("use a user group's id (S…), a member id (U…), \"here\" or \"channel\"")
    }
}

fn slack_id<const N: usize>(text: &str, initials: [char; N]) -> Option<String> {
    let id = text.trim();
    let is_id = id.len() > 1
        && id.starts_with(initials)
        && id
            .chars()
            .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit());
    is_id.then(|| id.to_owned())
}

pub fn listen_address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let address = String::deserialize(deserializer)
        .ok()
        .and_then(|text| text.trim().to_socket_addrs().ok()?.next());
    address.ok_or_else(|| {
        D::Error::custom(
            r#"write an address and a port, such as "127.0.0.1:4141" or "0.0.0.0:4141""#,
        )
    })
}

pub fn lowercase_glob<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Glob, D::Error> {
    Glob::try_from(String::deserialize(deserializer)?.trim().to_lowercase())
        .map_err(D::Error::custom)
}

/// Reads globs of repositories, whose paths are kept in lower case.
pub fn lowercase_globs<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<Glob>>, D::Error> {
    #[derive(Deserialize)]
    struct Lowercase(#[serde(deserialize_with = "lowercase_glob")] Glob);
    let globs = Vec::<Lowercase>::deserialize(deserializer)?;
    Ok(Some(globs.into_iter().map(|glob| glob.0).collect()))
}

/// Whether a URL is HTTPS, or else HTTP that stays on this machine.
pub fn is_https_or_loopback(url: &str) -> bool {
    url::Url::parse(url).is_ok_and(|url| match (url.scheme(), url.host()) {
        ("https", _) => true,
        ("http", Some(url::Host::Ipv4(address))) => address.is_loopback(),
        ("http", Some(url::Host::Ipv6(address))) => address.is_loopback(),
        ("http", Some(url::Host::Domain(name))) => name == "localhost",
        _ => false,
    })
}
