//! Works out which features the Slack app needs for the settings.

use std::path::Path;

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::load::expand::{Expansion, Variables};
use super::{HttpUrl, MirrorMode, Settings, load};
use crate::domain::command::DEFAULT_NAME;

/// The features of the Slack app, from which `planwire manifest` describes it.
pub struct SlackApp {
    pub command_name: String,
    pub public_url: Option<HttpUrl>,
    pub uses_socket: bool,
    /// Whether commands reach Planwire at all.
    pub listens: bool,
    pub hears_replies: bool,
    pub reads_emails: bool,
}

/// The keys of the settings that bear on the Slack app. The rest of the file cannot be checked yet,
/// as the tokens only exist once the app does.
#[derive(Deserialize)]
struct Outline {
    command_name: Option<String>,
    public_url: Option<String>,
    slack: SlackOutline,
    #[serde(default)]
    forge: Vec<ForgeOutline>,
    #[serde(default)]
    repo: Vec<RepoOutline>,
}

#[derive(Deserialize)]
struct SlackOutline {
    app_token: Option<IgnoredAny>,
    signing_secret: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct ForgeOutline {
    #[serde(default)]
    link_by_email: bool,
}

#[derive(Deserialize)]
struct RepoOutline {
    #[serde(default)]
    mirror: MirrorMode,
}

impl SlackApp {
    pub fn of(settings: &Settings) -> Self {
        Self {
            command_name: settings.command_name.clone(),
            public_url: settings.public_url.clone(),
            uses_socket: settings.slack.app_token.is_some(),
            listens: settings.slack.listens(),
            hears_replies: settings
                .repos
                .iter()
                .any(|repo| repo.mirror == MirrorMode::Both),
            reads_emails: settings.forges.iter().any(|forge| forge.link_by_email),
        }
    }

    /// Reads the app's features from the settings file. With no file, it returns those of a new
    /// set-up.
    pub fn load(file: Option<&Path>, variables: &Variables) -> Result<Self> {
        let Some(file) = load::chosen(file) else {
            return Ok(Self::default());
        };
        let Outline {
            command_name,
            public_url,
            slack,
            forge,
            repo,
        } = load::outline(file)?;
        let mistake = |key: &str, message: &str| anyhow!("{}: {key}: {message}", file.display());
        let expand = |key, text: String| {
            Expansion::of(variables)
                .expand(&text, false)
                .map_err(|it| mistake(key, &it))
        };
        let url = |text| {
            HttpUrl::try_from(expand("public_url", text)?).map_err(|it| mistake("public_url", it))
        };
        Ok(Self {
            command_name: expand(
                "command_name",
                command_name.unwrap_or_else(|| DEFAULT_NAME.to_owned()),
            )?,
            public_url: public_url.map(url).transpose()?,
            uses_socket: slack.app_token.is_some(),
            listens: slack.app_token.or(slack.signing_secret).is_some(),
            hears_replies: repo.iter().any(|repo| repo.mirror == MirrorMode::Both),
            reads_emails: forge.iter().any(|forge| forge.link_by_email),
        })
    }
}

impl Default for SlackApp {
    fn default() -> Self {
        Self {
            command_name: DEFAULT_NAME.to_owned(),
            public_url: None,
            uses_socket: true,
            listens: true,
            hears_replies: false,
            reads_emails: false,
        }
    }
}
