//! Makes the commented settings file that `planwire init` writes.

use anyhow::{Result, anyhow};
use toml::Value;

use super::load::parse;
use super::{ChannelId, ForgeKind, HttpUrl};

pub struct ConfigTemplate {
    pub forge: ForgeKind,
    pub forge_url: HttpUrl,
    pub repo: String,
    pub channel: ChannelId,
    pub alerts_channel: Option<ChannelId>,
    pub engine: Option<String>,
    pub pass_env: Vec<String>,
    pub writable: Vec<String>,
    pub public_url: Option<HttpUrl>,
    pub slack_api_url: Option<HttpUrl>,
}

impl ConfigTemplate {
    /// The variables that the file reads.
    pub const SECRETS: [&str; 3] = ["SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "PLANWIRE_FORGE_TOKEN"];

    /// Returns the text of the file, after putting it through the server's own checks.
    pub fn toml(&self) -> Result<String> {
        let text = self.unchecked();
        let secrets = Self::SECRETS.map(|name| (name.to_owned(), "unset".to_owned()));
        parse(&text, &secrets.into())
            .map_err(|mistake| anyhow!("{}: {}", mistake.key, mistake.message))?;
        Ok(text)
    }

    fn unchecked(&self) -> String {
        let [bot_token, app_token, forge_token] = Self::SECRETS;
        let kind = self.forge.name();
        let [url, repo, channel] =
            [self.forge_url.as_str(), &self.repo, &self.channel.0].map(Value::from);
        let list = |items: &[String]| (!items.is_empty()).then(|| items.to_vec());
        let public_url = key(
            "public_url",
            self.public_url.as_ref().map(HttpUrl::as_str),
            "https://planwire.example",
        );
        let alerts = key(
            "alerts_channel",
            self.alerts_channel.as_ref().map(|id| id.0.as_str()),
            "C0987654321",
        );
        let api_url = key(
            "api_url",
            self.slack_api_url.as_ref().map(HttpUrl::as_str),
            "https://slack.com/api",
        );
        let binary = key("binary", self.engine.as_deref(), "tofu");
        let pass_env = key("pass_env", list(&self.pass_env), vec!["AWS_*".to_owned()]);
        let writable = key(
            "writable",
            list(&self.writable),
            vec!["/srv/state".to_owned()],
        );
        format!(
            r#"# Planwire's settings. `planwire doctor` checks them, and docs/reference/configuration.md has every key.
# "${{NAME}}" reads that variable, or else the file that NAME_FILE names. "${{file:PATH}}" reads a file.

listen = "127.0.0.1:4141"
# The database, git mirrors and checkouts.
data_dir = "planwire-data"
# Where people reach this server. With it, threads and statuses link to a page for each run.
{public_url}

[slack]
# From the app that `planwire manifest` describes.
bot_token = "${{{bot_token}}}"
# For Socket Mode, which needs no inbound port. To take commands over HTTP, set signing_secret in its place.
app_token = "${{{app_token}}}"
# Each pull gets a thread here.
channel = {channel}
# Failed and held applies are announced here, or else in that channel.
{alerts}
{api_url}

[engine]
# "tofu" or "terraform". Without it, each project's lock file or version file decides, or else the one on the PATH.
{binary}
# The engine inherits only the variables that are named here.
{pass_env}
# It can write only to its checkout and to these folders, so list any that holds local state.
{writable}

[[forge]]
name = "{kind}"
kind = "{kind}"
url = {url}
# Of an account of the bot's own, with write access. docs/guides/{kind}.md has the least permissions.
token = "${{{forge_token}}}"
# Planwire polls every minute. With a webhook to /webhooks/{kind}, it starts at once.
# webhook_secret = "${{PLANWIRE_WEBHOOK_SECRET}}"

[[repo]]
forge = "{kind}"
name = {repo}
# A merge applies the plans that were reviewed, and holds anything else.
apply_on_merge = true
# Allows `apply` on an approved pull that is still open.
apply_before_merge = false
# Also takes `atlantis plan` and `atlantis apply` comments. Stop Atlantis first.
# answers_to = ["atlantis"]
# Whom alerts mention, such as the id of the on-call group.
# alerts_mention = "S0123456789"
# Credentials that no open pull's plan is given.
# apply_env."**" = {{ AWS_SECRET_ACCESS_KEY = "${{file:/run/secrets/aws-apply}}" }}
"#
        )
    }
}

/// Returns the line `name = value`. With no value, it has the example and is commented out.
fn key<T: Into<Value>>(name: &str, value: Option<T>, example: T) -> String {
    format!(
        "{}{name} = {}",
        if value.is_some() { "" } else { "# " },
        value.unwrap_or(example).into()
    )
}
