//! The server's settings. Whatever is loaded here has been checked, and `docs/configuration.md` describes each key.

mod check;
mod environment;
mod load;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use secrecy::SecretString;
use serde::Deserialize;

pub use self::load::{Variables, load};
pub use self::values::{ChannelId, HttpUrl, Interval, Mention, Secret, SlackUserId};
use crate::domain::glob::Glob;
use crate::domain::project::ProjectKey;
use crate::domain::pull::RepoName;
use crate::domain::redact::Secrets;
use crate::domain::remote::GitRemote;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(default = "default_listen", deserialize_with = "values::listen_address")]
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
    pub slack: SlackSettings,
    #[serde(default)]
    pub engine: EngineSettings,
    #[serde(rename = "forge")]
    pub forges: Vec<ForgeSettings>,
    #[serde(rename = "repo")]
    pub repos: Vec<RepoSettings>,
    #[serde(default, rename = "user")]
    pub users: Vec<UserSettings>,
}

#[derive(Debug, Deserialize)]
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
#[serde(deny_unknown_fields, default)]
pub struct EngineSettings {
    pub binary: Option<PathBuf>,
    pub parallelism: Option<NonZeroUsize>,
    pub pass_env: Vec<Glob>,
    pub writable: Vec<PathBuf>,
    pub lock_timeout: Interval,
    pub registry_tokens: BTreeMap<String, Secret>,
    #[serde(rename = "git_credential")]
    pub git_credentials: Vec<GitCredential>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GitCredential {
    pub url: HttpUrl,
    pub username: Option<String>,
    pub token: Secret,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ForgeSettings {
    pub name: String,
    pub kind: ForgeKind,
    url: Option<HttpUrl>,
    pub api_url: Option<HttpUrl>,
    pub token: Secret,
    pub webhook_secret: Option<Secret>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    Github,
    #[serde(alias = "forgejo")]
    Gitea,
}

/// Variables by project glob.
type ProjectEnv = BTreeMap<Glob, BTreeMap<String, SecretString>>;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RepoSettings {
    pub forge: String,
    #[serde(deserialize_with = "values::lowercase_glob")]
    pub name: Glob,
    pub apply_branch: Option<String>,
    #[serde(default = "yes")]
    pub apply_on_merge: bool,
    #[serde(default)]
    apply_before_merge: bool,
    channel: Option<ChannelId>,
    alerts_channel: Option<ChannelId>,
    pub alerts_mention: Option<Mention>,
    #[serde(default)]
    pub notify: Notify,
    #[serde(default)]
    pub slack_detail: SlackDetail,
    #[serde(default)]
    confirm_destroys: Vec<Glob>,
    #[serde(default)]
    plan_env: ProjectEnv,
    #[serde(default)]
    apply_env: ProjectEnv,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Notify {
    /// A pull whose plans are all clean gets no thread.
    #[default]
    Changes,
    All,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SlackDetail {
    #[default]
    Summary,
    Diff,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UserSettings {
    pub slack: SlackUserId,
    /// By forge name.
    pub logins: BTreeMap<String, String>,
}

impl Settings {
    /// The first `[[repo]]` that matches.
    pub fn repo(&self, name: &RepoName) -> Option<&RepoSettings> {
        self.repos.iter().find(|repo| repo.forge == name.forge && repo.name.matches(&name.path))
    }

    /// The repositories that are named outright, and so are known before any webhook tells of them.
    pub fn named_repos(&self) -> impl Iterator<Item = RepoName> {
        self.repos.iter().filter_map(|repo| RepoName::new(&repo.forge, repo.name.as_str()))
    }

    pub fn channel<'a>(&'a self, repo: &'a RepoSettings) -> &'a ChannelId {
        repo.channel.as_ref().unwrap_or(&self.slack.channel)
    }

    pub fn alerts_channel<'a>(&'a self, repo: &'a RepoSettings) -> &'a ChannelId {
        repo.alerts_channel.as_ref().or(self.slack.alerts_channel.as_ref()).unwrap_or(self.channel(repo))
    }

    pub fn slack_user(&self, forge: &str, login: &str) -> Option<&SlackUserId> {
        let is_linked =
            |user: &&UserSettings| user.logins.get(forge).is_some_and(|own| own.eq_ignore_ascii_case(login));
        self.users.iter().find(is_linked).map(|user| &user.slack)
    }

    /// Planwire's own credentials, which no engine should see or print.
    pub fn own_secrets(&self) -> Secrets {
        let SlackSettings { bot_token, signing_secret, app_token, .. } = &self.slack;
        let optional = [&self.database_url, &self.plan_key, signing_secret, app_token].into_iter().flatten();
        let of_forges = self.forges.iter().flat_map(|forge| forge.webhook_secret.iter().chain([&forge.token]));
        let mut secrets = Secrets::default();
        optional.chain([bot_token]).chain(of_forges).for_each(|secret| secrets.add(secret.expose()));
        secrets
    }
}

impl Default for EngineSettings {
    fn default() -> Self {
        Self {
            binary: None,
            parallelism: None,
            pass_env: Vec::new(),
            writable: Vec::new(),
            lock_timeout: Interval::seconds::<60>(),
            registry_tokens: BTreeMap::new(),
            git_credentials: Vec::new(),
        }
    }
}

impl GitCredential {
    pub fn remote(&self) -> GitRemote {
        GitRemote {
            url: format!("{}/", self.url),
            username: self.username.clone().unwrap_or_else(|| "x-access-token".to_owned()),
            token: self.token.expose().into(),
        }
    }
}

impl ForgeSettings {
    pub const GITHUB_COM: &str = "https://github.com";

    pub fn url(&self) -> &str {
        self.url.as_ref().map_or(Self::GITHUB_COM, HttpUrl::as_str)
    }
}

impl RepoSettings {
    pub fn confirms_destroys(&self, project: &ProjectKey) -> bool {
        self.confirm_destroys.iter().any(|glob| glob.matches_project(project))
    }

    pub fn plan_env(&self, project: &ProjectKey) -> BTreeMap<String, SecretString> {
        variables_for(&self.plan_env, project).collect()
    }

    /// `plan_env` with `apply_env` over it.
    pub fn apply_env(&self, project: &ProjectKey) -> BTreeMap<String, SecretString> {
        variables_for(&self.plan_env, project).chain(variables_for(&self.apply_env, project)).collect()
    }
}

fn variables_for(env: &ProjectEnv, project: &ProjectKey) -> impl Iterator<Item = (String, SecretString)> {
    env.iter().filter(|(glob, _)| glob.matches_project(project)).flat_map(|(_, variables)| variables.clone())
}

fn default_listen() -> SocketAddr {
    SocketAddr::from(([127, 0, 0, 1], 4141))
}

fn default_data_dir() -> PathBuf {
    PathBuf::from("planwire-data")
}

fn default_slack_api() -> HttpUrl {
    HttpUrl::try_from("https://slack.com/api".to_owned()).expect("the URL is valid")
}

fn yes() -> bool {
    true
}
