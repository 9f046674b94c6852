//! The server's settings. Whatever is loaded here has been checked, and
//! `docs/reference/configuration.md` describes each key.

mod api_token;
mod by_project;
mod check;
mod forge;
pub mod from_atlantis;
mod limits;
mod load;
mod notify;
mod oidc;
mod project_config;
mod repo;
mod runner;
#[cfg(test)]
mod schema;
mod slack_app;
mod stages;
mod template;
#[cfg(test)]
mod tests;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::api_token::ApiToken;
pub use self::forge::{ForgeKind, ForgeSettings, PrivateKey};
pub use self::limits::Limits;
pub use self::load::database::{DatabaseSettings, load_database};
pub use self::load::expand::Variables;
#[cfg(any(test, feature = "fuzz"))]
pub use self::load::parse;
pub use self::load::{DEFAULT_FILE, load};
pub use self::notify::{NotifyKind, NotifySettings, Topic};
pub use self::oidc::{OidcSettings, Roles, VaultRoles};
pub use self::repo::{MirrorMode, Notify, RepoSettings, SlackDetail};
pub use self::runner::{RunnerKind, RunnerSettings};
pub use self::slack_app::SlackApp;
pub use self::template::ConfigTemplate;
pub use self::values::{ChannelId, HttpUrl, Interval, Secret, SlackUserId};
use crate::domain::command::DEFAULT_NAME;
use crate::domain::project::ProjectKey;
use crate::domain::project::glob::Glob;
use crate::domain::project::workflow::Workflow;
use crate::domain::pull::RepoName;
use crate::domain::remote::git_remote::GitRemote;
use crate::util::redact::Secrets;
use crate::util::redact::names::is_named_like_a_secret;

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(
        default = "default_listen",
        deserialize_with = "values::listen_address"
    )]
    pub listen: SocketAddr,
    #[serde(default = "default_data_dir")]
    pub data_dir: PathBuf,
    pub database_url: Option<Secret>,
    pub plan_key: Option<Secret>,
    pub templates_dir: Option<PathBuf>,
    #[serde(default = "Interval::seconds::<60>")]
    pub poll_interval: Interval,
    #[serde(default = "Interval::seconds::<60>")]
    pub direct_push_grace: Interval,
    #[serde(default = "Interval::seconds::<10>")]
    pub replan_delay: Interval,
    #[serde(default = "Interval::seconds::<{ 30 * 60 }>")]
    pub remind_after: Interval,
    #[serde(default = "Interval::seconds::<{ 8 * 3600 }>")]
    pub overdue_after: Interval,
    #[serde(default = "Interval::seconds::<60>")]
    pub lease_time: Interval,
    #[serde(default = "default_command_name")]
    pub command_name: String,
    pub public_url: Option<HttpUrl>,
    pub runner_url: Option<HttpUrl>,
    #[serde(default = "Interval::seconds::<{ 7 * 24 * 3600 }>")]
    pub link_lifetime: Interval,
    pub slack: SlackSettings,
    #[serde(default)]
    pub engine: EngineSettings,
    #[serde(default)]
    pub limits: Limits,
    pub oidc: Option<OidcSettings>,
    #[serde(rename = "forge")]
    pub forges: Vec<ForgeSettings>,
    #[serde(rename = "repo")]
    pub repos: Vec<RepoSettings>,
    #[serde(default, rename = "runner")]
    pub runners: Vec<RunnerSettings>,
    #[serde(default)]
    pub notify: Vec<NotifySettings>,
    #[serde(default, rename = "api_token")]
    pub api_tokens: Vec<ApiToken>,
    #[serde(default, rename = "user")]
    pub users: Vec<UserSettings>,
    #[serde(default, rename = "workflow")]
    pub workflows: BTreeMap<String, Workflow>,
    /// The settings file, and each file that a `${…}` in it has read.
    #[serde(skip)]
    files: Vec<PathBuf>,
    /// The variables of the environment that an `apply_env` reads.
    #[serde(skip)]
    pub apply_variables: BTreeSet<String>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct SlackSettings {
    pub bot_token: Secret,
    pub signing_secret: Option<Secret>,
    pub app_token: Option<Secret>,
    #[serde(default = "default_slack_api")]
    pub api_url: HttpUrl,
    pub channel: ChannelId,
    pub alerts_channel: Option<ChannelId>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, default)]
pub struct EngineSettings {
    pub binary: Option<PathBuf>,
    pub terragrunt: Option<PathBuf>,
    pub conftest: Option<PathBuf>,
    pub download: bool,
    pub terraform_releases: HttpUrl,
    pub opentofu_releases: HttpUrl,
    pub parallelism: Option<NonZeroUsize>,
    pub pass_env: Vec<Glob>,
    pub confinement: Confinement,
    pub writable: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    pub lock_timeout: Interval,
    pub reuse_for: Interval,
    pub registry_tokens: BTreeMap<String, Secret>,
    #[serde(rename = "git_credential")]
    pub git_credentials: Vec<GitCredential>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Confinement {
    /// Wherever the kernel can.
    Auto,
    Required,
    Off,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct GitCredential {
    pub url: HttpUrl,
    pub username: Option<String>,
    pub token: Secret,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct UserSettings {
    pub slack: SlackUserId,
    /// By forge name.
    pub logins: BTreeMap<String, String>,
}

impl Settings {
    /// Returns the first `[[repo]]` that matches the repository.
    pub fn repo(&self, name: &RepoName) -> Option<&RepoSettings> {
        self.repos
            .iter()
            .find(|repo| repo.forge == name.forge && repo.name.matches(&name.path))
    }

    /// Returns the repositories that are named without a glob, and so are known before any webhook
    /// mentions them.
    pub fn named_repos(&self) -> impl Iterator<Item = RepoName> {
        self.repos
            .iter()
            .filter_map(|repo| RepoName::new(&repo.forge, repo.name.as_str()))
    }

    /// Returns the forges whose repositories have to be listed, to find those that a glob matches.
    pub fn forges_to_search(&self) -> impl Iterator<Item = &ForgeSettings> {
        let has_glob = |name: &str| {
            self.repos
                .iter()
                .any(|repo| repo.forge == name && !repo.name.is_literal())
        };
        self.forges.iter().filter(move |forge| {
            forge
                .list_repositories
                .unwrap_or(forge.webhook_secret.is_none())
                && has_glob(&forge.name)
        })
    }

    /// Returns the first `[[runner]]` that covers a project. `None` if it runs on the server.
    pub fn runner_for(&self, repo: &RepoName, project: &ProjectKey) -> Option<&RunnerSettings> {
        self.runners.iter().find(|it| it.covers(repo, project))
    }

    pub fn runner(&self, name: &str) -> Option<&RunnerSettings> {
        self.runners.iter().find(|runner| runner.name == name)
    }

    pub fn api_token(&self, name: &str) -> Option<&ApiToken> {
        self.api_tokens.iter().find(|token| token.name == name)
    }

    /// Returns the address that the console is below, if a forge can sign people in to it.
    pub fn console_base(&self) -> Option<&HttpUrl> {
        let can_sign_in = self.forges.iter().any(|it| it.oauth_client().is_some());
        self.public_url.as_ref().filter(|_| can_sign_in)
    }

    /// Whether anything reads the list of each apply branch's projects.
    pub fn lists_projects(&self) -> bool {
        self.console_base().is_some() || !self.api_tokens.is_empty()
    }

    pub fn forge(&self, name: &str) -> Option<&ForgeSettings> {
        self.forges.iter().find(|forge| forge.name == name)
    }

    pub fn channel<'a>(&'a self, repo: &'a RepoSettings) -> &'a ChannelId {
        repo.channel.as_ref().unwrap_or(&self.slack.channel)
    }

    pub fn alerts_channel<'a>(&'a self, repo: &'a RepoSettings) -> &'a ChannelId {
        repo.alerts_channel
            .as_ref()
            .or(self.slack.alerts_channel.as_ref())
            .unwrap_or(self.channel(repo))
    }

    /// Returns every channel that Planwire may post in.
    pub fn channels(&self) -> BTreeSet<&ChannelId> {
        let routes = self.repos.iter().flat_map(RepoSettings::routes);
        let routed = routes.flat_map(|route| route.channel.iter().chain(&route.alerts_channel));
        self.repos
            .iter()
            .flat_map(|repo| [self.channel(repo), self.alerts_channel(repo)])
            .chain(routed)
            .collect()
    }

    /// Returns the Slack user whom a `[[user]]` links to this login.
    pub fn slack_user(&self, forge: &str, login: &str) -> Option<&SlackUserId> {
        let is_linked = |user: &&UserSettings| {
            user.logins
                .get(forge)
                .is_some_and(|own| own.eq_ignore_ascii_case(login))
        };
        self.users.iter().find(is_linked).map(|user| &user.slack)
    }

    /// Returns the login on `forge` that a `[[user]]` links to this Slack user.
    pub fn login_of(&self, forge: &str, slack_user: &str) -> Option<&str> {
        self.users
            .iter()
            .filter(|user| user.slack.0 == slack_user)
            .find_map(|user| user.logins.get(forge))
            .map(String::as_str)
    }

    /// Returns the files that no engine may read, apart from those in `data_dir`.
    pub fn private_files(&self) -> impl Iterator<Item = &PathBuf> {
        let keys = self
            .forges
            .iter()
            .filter_map(|forge| forge.private_key_file.as_ref()?.file.as_ref());
        self.files.iter().chain(keys).chain(&self.engine.hidden)
    }

    /// Returns Planwire's own credentials, which no engine should see or print.
    pub fn own_secrets(&self) -> Secrets {
        let SlackSettings {
            bot_token,
            signing_secret,
            app_token,
            ..
        } = &self.slack;
        let optional = [
            &self.database_url,
            &self.plan_key,
            signing_secret,
            app_token,
        ]
        .into_iter()
        .flatten();
        let mut secrets = Secrets::default();
        optional
            .chain([bot_token])
            .for_each(|secret| secrets.add(secret.expose()));
        self.forges
            .iter()
            .flat_map(ForgeSettings::secrets)
            .for_each(|secret| secrets.add(secret));
        let of_endpoints = self.notify.iter().flat_map(NotifySettings::secrets);
        of_endpoints
            .chain(self.api_tokens.iter().map(|it| &it.token))
            .for_each(|secret| secrets.add(secret.expose()));
        // With these, a plan could start a runner that has the role of applies.
        let of_launchers = self.runners.iter().flat_map(|runner| &runner.env);
        of_launchers
            .filter(|(name, _)| is_named_like_a_secret(name))
            .for_each(|(_, secret)| secrets.add(secret.expose()));
        secrets
    }
}

impl SlackSettings {
    /// Whether commands and clicks can reach Planwire from Slack.
    pub fn listens(&self) -> bool {
        self.signing_secret.is_some() || self.app_token.is_some()
    }
}

impl Default for EngineSettings {
    fn default() -> Self {
        Self {
            binary: None,
            terragrunt: None,
            conftest: None,
            download: false,
            terraform_releases: known_url("https://releases.hashicorp.com/terraform"),
            opentofu_releases: known_url("https://github.com/opentofu/opentofu/releases/download"),
            parallelism: None,
            pass_env: Vec::new(),
            confinement: Confinement::Required,
            writable: Vec::new(),
            hidden: Vec::new(),
            lock_timeout: Interval::seconds::<60>(),
            reuse_for: Interval::seconds::<3600>(),
            registry_tokens: BTreeMap::new(),
            git_credentials: Vec::new(),
        }
    }
}

impl GitCredential {
    pub fn remote(&self) -> GitRemote {
        GitRemote {
            url: format!("{}/", self.url),
            username: self
                .username
                .clone()
                .unwrap_or_else(|| GitRemote::TOKEN_USER.to_owned()),
            token: self.token.expose().into(),
        }
    }
}

fn default_listen() -> SocketAddr {
    SocketAddr::from(([127, 0, 0, 1], 4141))
}

fn default_data_dir() -> PathBuf {
    PathBuf::from("planwire-data")
}

fn default_slack_api() -> HttpUrl {
    known_url("https://slack.com/api")
}

fn known_url(url: &str) -> HttpUrl {
    HttpUrl::try_from(url.to_owned()).expect("the URL is valid")
}

fn default_command_name() -> String {
    DEFAULT_NAME.to_owned()
}
