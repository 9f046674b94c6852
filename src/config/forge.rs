//! The settings of a `[[forge]]`.

use std::path::PathBuf;

use anyhow::Context;
use secrecy::{ExposeSecret, SecretString};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::values::{HttpUrl, Secret};
use crate::util::text;

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ForgeSettings {
    pub name: String,
    pub kind: ForgeKind,
    pub(super) url: Option<HttpUrl>,
    pub api_url: Option<HttpUrl>,
    pub(super) token: Option<Secret>,
    #[serde(default, deserialize_with = "app_id")]
    #[cfg_attr(test, schemars(extend("type" = ["integer", "string"])))]
    pub(super) app_id: Option<u64>,
    pub(super) private_key: Option<PrivateKey>,
    #[serde(default, deserialize_with = "key_in_file")]
    pub(super) private_key_file: Option<PrivateKey>,
    pub webhook_secret: Option<Secret>,
    pub(super) list_repositories: Option<bool>,
    #[serde(default)]
    pub link_by_email: bool,
    pub(super) oauth_client_id: Option<String>,
    pub(super) oauth_client_secret: Option<Secret>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ForgeKind {
    Github,
    Gitlab,
    #[serde(alias = "forgejo")]
    Gitea,
}

/// The private key of a GitHub App, in PEM as GitHub wrote it.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct PrivateKey {
    pem: SecretString,
    pub(super) file: Option<PathBuf>,
}

impl ForgeKind {
    pub const ALL: [Self; 3] = [Self::Github, Self::Gitlab, Self::Gitea];

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn usual_url(self) -> Option<&'static str> {
        match self {
            Self::Github => Some("https://github.com"),
            Self::Gitlab => Some("https://gitlab.com"),
            Self::Gitea => None,
        }
    }
}

impl ForgeSettings {
    pub fn url(&self) -> &str {
        self.url
            .as_ref()
            .map(HttpUrl::as_str)
            .or(self.kind.usual_url())
            .unwrap_or_default()
    }

    pub fn token(&self) -> anyhow::Result<&Secret> {
        self.token.as_ref().context("the forge has no `token`")
    }

    /// Returns the forge's token, or else the private key of its App.
    pub fn credential(&self) -> Option<&str> {
        self.token
            .as_ref()
            .map(Secret::expose)
            .or(self.key().map(PrivateKey::expose))
    }

    /// Returns the id and key of the GitHub App, if one is used in place of a token.
    pub fn app(&self) -> Option<(u64, &PrivateKey)> {
        self.app_id.zip(self.key())
    }

    /// Returns the id and the secret of the OAuth application that signs people in to the console.
    pub fn oauth_client(&self) -> Option<(&str, &Secret)> {
        let id = self.oauth_client_id.as_deref().map(str::trim);
        id.zip(self.oauth_client_secret.as_ref())
    }

    pub(super) fn key(&self) -> Option<&PrivateKey> {
        self.private_key.as_ref().or(self.private_key_file.as_ref())
    }

    /// Returns the secrets to mask: the token, the other secrets and each line of the App's key.
    /// The key's `BEGIN` and `END` lines are left out, as every key has them.
    pub(super) fn secrets(&self) -> impl Iterator<Item = &str> {
        let key = self
            .key()
            .into_iter()
            .flat_map(|key| key.expose().lines())
            .filter(|line| !line.starts_with('-'));
        self.token
            .iter()
            .chain(&self.webhook_secret)
            .chain(&self.oauth_client_secret)
            .map(Secret::expose)
            .chain(key)
    }
}

impl PrivateKey {
    pub fn expose(&self) -> &str {
        self.pem.expose_secret()
    }
}

impl TryFrom<String> for PrivateKey {
    type Error = &'static str;

    /// Reads a PEM key, and restores its line breaks. On the way through a variable they often turn
    /// into spaces, or into backslash escapes.
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.replace("\\r", " ").replace("\\n", " ");
        match text.split("-----").collect::<Vec<_>>()[..] {
            [
                _,
                begin @ ("BEGIN RSA PRIVATE KEY" | "BEGIN PRIVATE KEY"),
                body,
                end,
                _,
            ] => {
                let lines = body.split_whitespace().collect::<Vec<_>>().join("\n");
                Ok(Self {
                    pem: format!("-----{begin}-----\n{lines}\n-----{end}-----\n").into(),
                    file: None,
                })
            }
            _ => Err(
                "this is not the whole of the .pem file that GitHub gave you; a path goes in `private_key_file`",
            ),
        }
    }
}

fn key_in_file<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<PrivateKey>, D::Error> {
    let path = String::deserialize(deserializer)?;
    if path.contains("-----") {
        return Err(D::Error::custom(
            "write the path of the key's file; the key itself goes in `private_key`",
        ));
    }
    let bytes = std::fs::read(path.trim())
        .map_err(|error| D::Error::custom(format!("cannot read the file: {error}")))?;
    let key = text::decode(&bytes)
        .ok()
        .and_then(|text| text.try_into().ok());
    key.map(|key| Some(PrivateKey { file: Some(path.trim().into()), ..key })).ok_or_else(|| {
        D::Error::custom("the file holds no whole, unencrypted private key; use the .pem file that GitHub gave you")
    })
}

/// Reads `app_id` from a number or a string. It is a string when it comes from a variable.
fn app_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let value = serde_json::Value::deserialize(deserializer)?;
    let id = value
        .as_u64()
        .or_else(|| value.as_str()?.trim().parse().ok());
    id.filter(|id| *id > 0)
        .map(Some)
        .ok_or_else(|| D::Error::custom("use the number that the App's page shows as App ID"))
}
