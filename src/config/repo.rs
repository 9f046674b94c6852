//! The settings of a `[[repo]]`.

use std::collections::BTreeMap;

use secrecy::SecretString;
use serde::Deserialize;

use super::by_project::ByProject;
use super::oidc::Roles;
use super::values;
use super::values::{ChannelId, Interval, Mention};
use crate::domain::command::VerbGroup;
use crate::domain::commit_status::{DEFAULT_STATUS_PREFIX, StatusNames};
use crate::domain::no_op;
use crate::domain::plan::policy::Policy;
use crate::domain::project::ProjectKey;
use crate::domain::project::config::{Override, Requirement};
use crate::domain::project::glob::Glob;
use crate::domain::project::volatile::VolatilePath;
use crate::domain::project::workflow::Hook;
use crate::domain::pull::MergeMethod;
use crate::domain::rights::{Principal, Privilege, RequiredPermissions};
use crate::domain::rollout::freeze::WeeklyFreeze;
use crate::domain::rollout::stages::Stages;

/// Variables by project glob.
type ProjectEnv = BTreeMap<Glob, BTreeMap<String, SecretString>>;

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct RepoSettings {
    pub forge: String,
    #[serde(deserialize_with = "values::lowercase_glob")]
    pub name: Glob,
    pub apply_branch: Option<String>,
    #[serde(default)]
    mode: Mode,
    #[serde(default)]
    pub(super) live: Vec<Glob>,
    #[serde(default)]
    pub(super) answers_to: Vec<String>,
    pub(super) status_prefix: Option<String>,
    pub atlantis_file: Option<String>,
    #[serde(default)]
    pub(super) allowed_overrides: Vec<Override>,
    #[serde(default)]
    pub(super) plan_requirements: Vec<Requirement>,
    pub(super) workflow: Option<String>,
    #[serde(default)]
    pub(super) allowed_workflows: Vec<String>,
    #[serde(default)]
    pub(super) allow_custom_workflows: bool,
    #[serde(default)]
    pub allow_unchecked_apply: bool,
    #[serde(default)]
    pub before: Vec<Hook>,
    #[serde(default)]
    pub after: Vec<Hook>,
    #[serde(default, rename = "policy")]
    pub policies: Vec<Policy>,
    pub drift_every: Option<Interval>,
    drift_projects: Option<Vec<Glob>>,
    #[serde(default, rename = "freeze")]
    pub freezes: Vec<WeeklyFreeze>,
    #[serde(default = "yes")]
    pub autoplan: bool,
    #[serde(default)]
    pub disable_apply_all: bool,
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "BTreeMap<VerbGroup, Vec<String>>"))]
    pub allow_commands: BTreeMap<VerbGroup, Vec<Principal>>,
    #[serde(default = "yes")]
    pub apply_on_merge: bool,
    #[serde(default)]
    pub apply_before_merge: bool,
    #[serde(default = "one")]
    pub required_approvals: usize,
    #[serde(default)]
    pub automerge: bool,
    #[serde(default)]
    pub merge_method: Option<MergeMethod>,
    #[serde(default)]
    pub lock_on: LockOn,
    #[serde(default)]
    pub mirror: MirrorMode,
    #[serde(default)]
    allow_apply: ByProject<Principal>,
    #[serde(default)]
    allow_force_unlock: ByProject<Principal>,
    #[serde(default)]
    allow_emergency: ByProject<Principal>,
    #[serde(default)]
    self_confirm: Vec<Glob>,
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
    pub(super) volatile: ByProject<VolatilePath>,
    #[serde(default = "yes")]
    pub look_ahead: bool,
    #[serde(default)]
    pub apply_remaining_layers: bool,
    #[serde(default, deserialize_with = "super::stages::stages")]
    pub stages: Stages,
    #[serde(default = "yes")]
    pub labels: bool,
    pub(super) no_op: Option<no_op::NoOpRule>,
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "BTreeMap<String, BTreeMap<String, String>>"))]
    pub(super) plan_env: ProjectEnv,
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "BTreeMap<String, BTreeMap<String, String>>"))]
    pub(super) apply_env: ProjectEnv,
    #[serde(default)]
    pub(super) roles: BTreeMap<Glob, Roles>,
}

/// Where the news of some projects goes. What it leaves out is as for the repository.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Live,
    /// Something else applies the projects, but for those that are `live`.
    Shadow,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Notify {
    /// A pull whose plans are all clean gets no thread.
    #[default]
    Changes,
    All,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum SlackDetail {
    #[default]
    Summary,
    Values,
    Diff,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum LockOn {
    #[default]
    Apply,
    Plan,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum MirrorMode {
    Off,
    #[default]
    ToSlack,
    Both,
}

impl RepoSettings {
    pub fn is_shadow(&self) -> bool {
        self.mode == Mode::Shadow
    }

    /// Whether Planwire applies this project. In shadow mode, it applies only those under `live`.
    pub fn is_live(&self, project: &ProjectKey) -> bool {
        !self.is_shadow() || is_listed(&self.live, project)
    }

    pub fn has_live_projects(&self) -> bool {
        !self.is_shadow() || !self.live.is_empty()
    }

    /// Returns the names of the commit statuses. In shadow mode `status_prefix` is ignored, as the
    /// statuses with that prefix still belong to the other tool.
    pub fn status_names(&self) -> StatusNames {
        let prefix = self.status_prefix.as_deref().filter(|_| !self.is_shadow());
        StatusNames::with_prefix(prefix.unwrap_or(DEFAULT_STATUS_PREFIX))
    }

    /// Returns the extra names that comments may address, from `answers_to`. There are none in
    /// shadow mode.
    pub fn other_names(&self) -> &[String] {
        if self.is_shadow() {
            &[]
        } else {
            &self.answers_to
        }
    }

    /// Returns the rule for approving no-op pulls. There is none in shadow mode.
    pub fn no_op(&self) -> Option<&no_op::NoOpRule> {
        self.no_op.as_ref().filter(|_| !self.is_shadow())
    }

    /// Returns what these settings have Planwire do on the forge, and so need permission for.
    pub fn required_permissions(&self) -> RequiredPermissions {
        let merges_no_ops = self.no_op().is_some_and(|rule| rule.merge);
        RequiredPermissions {
            approves: self.no_op().is_some(),
            merges: self.automerge || merges_no_ops,
            reads_checks: merges_no_ops,
            applies_open_pulls: self.apply_before_merge,
            sets_labels: self.labels,
        }
    }

    pub fn policies_for(&self, project: &ProjectKey) -> impl Iterator<Item = &Policy> {
        self.policies.iter().filter(|policy| policy.covers(project))
    }

    pub fn watches_for_drift(&self, project: &ProjectKey) -> bool {
        self.drift_every.is_some()
            && self.is_live(project)
            && self
                .drift_projects
                .as_ref()
                .is_none_or(|globs| is_listed(globs, project))
    }

    /// Whether any destroy or replacement in this project is held, even if it was reviewed.
    pub fn confirms_destroys(&self, project: &ProjectKey) -> bool {
        is_listed(&self.confirm_destroys, project)
    }

    /// Whether whoever caused a held destroy may confirm it too.
    pub fn lets_one_confirm(&self, project: &ProjectKey) -> bool {
        is_listed(&self.self_confirm, project)
    }

    /// Returns the time of day of the digest of no-op pulls, if there is one.
    pub fn digest_at(&self) -> Option<no_op::TimeOfDay> {
        self.no_op()?.digest_at
    }

    /// Returns who has a privilege, by project glob. To use it on a project, a person must be on
    /// every list that covers the project.
    pub fn allowed(&self, privilege: Privilege) -> &BTreeMap<Glob, Vec<Principal>> {
        match privilege {
            Privilege::Apply => &self.allow_apply.0,
            Privilege::ForceUnlock => &self.allow_force_unlock.0,
            Privilege::Emergency => &self.allow_emergency.0,
        }
    }

    /// Returns everyone who is on an `allow_*` list, or owns a policy.
    pub fn principals(&self) -> impl Iterator<Item = &Principal> {
        let lists = [
            &self.allow_apply,
            &self.allow_force_unlock,
            &self.allow_emergency,
        ];
        let listed = lists.into_iter().flat_map(|list| list.0.values().flatten());
        listed
            .chain(self.allow_commands.values().flatten())
            .chain(self.policies.iter().flat_map(|policy| &policy.owners))
    }

    /// Returns a setting from the route with the longest glob, among those that match the project
    /// and have that setting.
    pub fn routed<T>(&self, project: &ProjectKey, setting: fn(&Route) -> &Option<T>) -> Option<&T> {
        let matching = self
            .route
            .iter()
            .rev()
            .filter(|(glob, _)| glob.matches_project(project));
        matching
            .filter_map(|(_, route)| setting(route).as_ref())
            .next()
    }

    pub fn routes(&self) -> impl Iterator<Item = &Route> {
        self.route.values()
    }

    /// Returns a project's roles. For each cloud, the longest glob that matches decides.
    pub fn roles(&self, project: &ProjectKey) -> Roles {
        let all = self.roles.iter();
        all.filter(|(glob, _)| glob.matches_project(project))
            .fold(Roles::default(), |found, (_, it)| found.overridden_by(it))
    }

    /// Returns every table of `plan_env`, whichever projects it is for.
    pub fn plan_tables(&self) -> impl Iterator<Item = &BTreeMap<String, SecretString>> {
        self.plan_env.values()
    }

    /// Returns every table of `apply_env`, whichever projects it is for.
    pub fn apply_tables(&self) -> impl Iterator<Item = &BTreeMap<String, SecretString>> {
        self.apply_env.values()
    }

    pub fn plan_env(&self, project: &ProjectKey) -> BTreeMap<String, SecretString> {
        variables_for(&self.plan_env, project).collect()
    }

    /// Returns the variables for an apply: those of `plan_env`, overridden by those of `apply_env`.
    pub fn apply_env(&self, project: &ProjectKey) -> BTreeMap<String, SecretString> {
        variables_for(&self.plan_env, project)
            .chain(variables_for(&self.apply_env, project))
            .collect()
    }
}

fn is_listed(globs: &[Glob], project: &ProjectKey) -> bool {
    globs.iter().any(|glob| glob.matches_project(project))
}

fn variables_for(
    env: &ProjectEnv,
    project: &ProjectKey,
) -> impl Iterator<Item = (String, SecretString)> {
    env.iter()
        .filter(|(glob, _)| glob.matches_project(project))
        .flat_map(|(_, variables)| variables.clone())
}

fn one() -> usize {
    1
}

fn yes() -> bool {
    true
}
