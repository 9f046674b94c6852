//! The settings of a `[[notify]]`, which is an endpoint that is paged or sent events.

use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::values::Secret;
use crate::domain::project::ProjectKey;
use crate::domain::project::glob::Glob;
use crate::domain::pull::RepoName;

const PAGERDUTY_URL: &str = "https://events.pagerduty.com/v2/enqueue";

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct NotifySettings {
    pub kind: NotifyKind,
    /// Many receivers have a token in their address.
    pub(super) url: Option<Secret>,
    pub routing_key: Option<Secret>,
    pub secret: Option<Secret>,
    pub(super) events: Option<Vec<Topic>>,
    #[serde(default, deserialize_with = "super::values::lowercase_globs")]
    pub(super) repos: Option<Vec<Glob>>,
    pub(super) projects: Option<Vec<Glob>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::IntoStaticStr)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum NotifyKind {
    Pagerduty,
    Webhook,
}

/// What an event is about. It is the first part of the event's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    Incident,
    Apply,
    Drift,
}

impl NotifySettings {
    pub fn url(&self) -> &str {
        self.url.as_ref().map_or(PAGERDUTY_URL, Secret::expose)
    }

    /// Returns its keys, and its `url` unless that is only a host, which any plan may well name.
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let is_only_a_host = |url: &Secret| {
            let rest = url.expose().split_once("://").unwrap_or_default().1;
            !rest.trim_end_matches('/').contains(['/', '?', '@'])
        };
        let url = self.url.as_ref().filter(|url| !is_only_a_host(url));
        self.routing_key.iter().chain(&self.secret).chain(url)
    }

    /// Returns an id that stays the same for as long as events go to the same receiver, wherever
    /// the entry is in the file.
    pub fn id(&self) -> String {
        let routing_key = self.routing_key.as_ref().map_or("", Secret::expose);
        let digest = Sha256::digest(format!("{} {routing_key}", self.url()));
        format!("{}-{}", <&str>::from(self.kind), hex::encode(&digest[..6]))
    }

    /// Whether it is told of something in these projects. With none, that concerns the whole
    /// repository, and so every project.
    pub fn wants(&self, topic: Topic, repo: &RepoName, projects: &[ProjectKey]) -> bool {
        let has_topic = match (&self.events, self.kind) {
            (Some(topics), _) => topics.contains(&topic),
            (None, NotifyKind::Pagerduty) => topic == Topic::Incident,
            (None, NotifyKind::Webhook) => true,
        };
        let has_repo = |globs: &Vec<Glob>| globs.iter().any(|glob| glob.matches(&repo.path));
        let is_concerned = |glob: &Glob| projects.iter().any(|key| glob.matches_project(key));
        let has_project = |globs: &Vec<Glob>| projects.is_empty() || globs.iter().any(is_concerned);
        has_topic
            && self.repos.as_ref().is_none_or(has_repo)
            && self.projects.as_ref().is_none_or(has_project)
    }
}
