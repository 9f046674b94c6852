//! The settings of a `[[repo]]`.

use std::collections::BTreeMap;

use secrecy::SecretString;
use serde::Deserialize;

use super::allow::Allowed;
use super::values::{self, ChannelId, Mention};
use crate::domain::glob::Glob;
use crate::domain::no_op;
use crate::domain::project::ProjectKey;
use crate::domain::promotion::Stages;
use crate::domain::pull::MergeMethod;
use crate::domain::rights::{Principal, Privilege};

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
    pub apply_before_merge: bool,
    #[serde(default = "one")]
    pub required_approvals: usize,
    #[serde(default)]
    pub automerge: bool,
    #[serde(default)]
    pub merge_method: MergeMethod,
    #[serde(default)]
    pub lock_on: LockOn,
    #[serde(default)]
    pub mirror: MirrorMode,
    #[serde(default)]
    allow_apply: Allowed,
    #[serde(default)]
    allow_force_unlock: Allowed,
    pub(super) channel: Option<ChannelId>,
    pub(super) alerts_channel: Option<ChannelId>,
    pub alerts_mention: Option<Mention>,
    #[serde(default)]
    route: BTreeMap<Glob, Route>,
    #[serde(default)]
    pub notify: Notify,
    #[serde(default)]
    pub slack_detail: SlackDetail,
    #[serde(default)]
    confirm_destroys: Vec<Glob>,
    #[serde(default)]
    pub apply_remaining_layers: bool,
    #[serde(default, deserialize_with = "super::stages::stages")]
    pub stages: Stages,
    #[serde(default = "yes")]
    pub labels: bool,
    pub no_op: Option<no_op::Rule>,
    #[serde(default)]
    pub(super) plan_env: ProjectEnv,
    #[serde(default)]
    pub(super) apply_env: ProjectEnv,
}

/// Where the news of some projects goes. What it leaves out is as for the repository.
#[derive(Debug, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = r#"a table under a project glob, as in route."prod/**" = { channel = "C0123456789" }"#
)]
pub struct Route {
    pub channel: Option<ChannelId>,
    pub alerts_channel: Option<ChannelId>,
    pub alerts_mention: Option<Mention>,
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LockOn {
    #[default]
    Apply,
    Plan,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MirrorMode {
    Off,
    #[default]
    ToSlack,
    Both,
}

impl RepoSettings {
    pub fn confirms_destroys(&self, project: &ProjectKey) -> bool {
        self.confirm_destroys.iter().any(|glob| glob.matches_project(project))
    }

    pub fn digest_at(&self) -> Option<no_op::TimeOfDay> {
        self.no_op.as_ref()?.digest_at
    }

    /// Who has a privilege, by project glob. Whoever uses it must be on every list that covers the project.
    pub fn allowed(&self, privilege: Privilege) -> &BTreeMap<Glob, Vec<Principal>> {
        match privilege {
            Privilege::Apply => &self.allow_apply.0,
            Privilege::ForceUnlock => &self.allow_force_unlock.0,
        }
    }

    /// A setting of the longest route that has it and matches the project.
    pub fn routed<T>(&self, project: &ProjectKey, setting: fn(&Route) -> &Option<T>) -> Option<&T> {
        let matching = self.route.iter().rev().filter(|(glob, _)| glob.matches_project(project));
        matching.filter_map(|(_, route)| setting(route).as_ref()).next()
    }

    pub fn routes(&self) -> impl Iterator<Item = &Route> {
        self.route.values()
    }

    /// Every table of `plan_env`, whichever projects it is for.
    pub fn plan_tables(&self) -> impl Iterator<Item = &BTreeMap<String, SecretString>> {
        self.plan_env.values()
    }

    pub fn apply_tables(&self) -> impl Iterator<Item = &BTreeMap<String, SecretString>> {
        self.apply_env.values()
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

fn one() -> usize {
    1
}

fn yes() -> bool {
    true
}
