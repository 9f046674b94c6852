//! Matches what a `terraform_remote_state` reads to the project whose backend writes it.

use std::collections::BTreeMap;

use super::path_pattern::{fits, made_absolute};
use crate::domain::project::DEFAULT_WORKSPACE;
use crate::projects::eval::{HOLE, Value};

/// The backend settings that say which state within a store is meant.
const NAMES: &[&str] = &[
    "address",
    "key",
    "path",
    "prefix",
    "schema_name",
    "secret_suffix",
    "workspaces",
];
/// The backend settings that say which store is meant. They often come from the server's
/// environment.
const STORES: &[&str] = &[
    "bucket",
    "conn_str",
    "container_name",
    "namespace",
    "organization",
    "storage_account_name",
];
const MAX_STATES: usize = 256;
const WORKSPACE: &str = "workspace";

/// Where a state is. Its settings may have holes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    kind: String,
    settings: BTreeMap<&'static str, String>,
}

/// How well two locations match, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    No,
    Possible,
    Exact,
}

/// Whether the settings of a backend leave it to `-backend-config` to say where the state is.
pub fn is_partial(kind: &str, settings: &Value) -> bool {
    let lacks = |keys: &[&str]| !keys.iter().any(|key| settings.get(key).is_set());
    match kind {
        "s3" | "gcs" | "oss" | "cos" => lacks(&["bucket"]) || lacks(NAMES),
        "azurerm" => lacks(&["storage_account_name"]) || lacks(NAMES),
        "local" => lacks(&["path", "workspace_dir"]),
        _ => lacks(NAMES),
    }
}

/// Whether these look like the settings of a backend.
pub fn says_where(settings: &Value) -> bool {
    NAMES
        .iter()
        .chain(STORES)
        .any(|key| settings.get(key).is_set())
}

impl Location {
    /// Returns the location that a backend of this `kind` and `config` has for `workspace`. `dir`
    /// is where the engine runs.
    pub fn of(kind: &str, config: &Value, workspace: &Value, dir: &str) -> Self {
        let mut settings: BTreeMap<&str, String> = NAMES
            .iter()
            .chain(STORES)
            .filter_map(|key| Some((*key, config.get(key).pattern()?)))
            .collect();
        let workspace = workspace
            .pattern()
            .unwrap_or_else(|| DEFAULT_WORKSPACE.to_owned());
        match full_name(kind, config, &workspace, dir) {
            Some((key, name)) => settings.insert(key, name),
            None => settings.insert(WORKSPACE, workspace),
        };
        Self {
            kind: kind.to_owned(),
            settings,
        }
    }

    /// Returns one location for each combination of the values that the settings may have.
    pub fn each_of(kind: &Value, config: &Value, workspace: &Value, dir: &str) -> Vec<Self> {
        let mut configs = config.cases().to_vec();
        for key in NAMES.iter().chain(STORES) {
            let with = |config: &Value, value: &Value| {
                config.merged(&Value::map([(key.to_string(), value.clone())]))
            };
            let cases = |config: &Value| {
                config
                    .get(key)
                    .cases()
                    .iter()
                    .map(|value| with(config, value))
                    .collect::<Vec<_>>()
            };
            if configs
                .iter()
                .any(|config| config.get(key).cases().len() > 1)
            {
                configs = configs.iter().flat_map(cases).take(MAX_STATES).collect();
            }
        }
        let kind = kind.text().unwrap_or_default();
        configs
            .iter()
            .flat_map(|config| {
                workspace
                    .cases()
                    .iter()
                    .map(move |it| Self::of(kind, config, it, dir))
            })
            .collect()
    }

    /// Returns the state's name within its store, if all of that is known. Two states with
    /// different names are not the same.
    pub fn name(&self) -> Option<Vec<&str>> {
        let names: Vec<&str> = NAMES
            .iter()
            .filter_map(|key| self.settings.get(key))
            .map(String::as_str)
            .collect();
        names
            .iter()
            .all(|name| !name.contains(HOLE))
            .then_some(names)
    }

    pub fn is(&self, other: &Self) -> bool {
        self.fit(other) == Fit::Exact
    }

    pub fn may_be(&self, other: &Self) -> bool {
        self.fit(other) != Fit::No
    }

    /// Returns the indices of the `states` that match this one exactly. If none does, it takes a
    /// state that matches but for unknown parts, provided that there is only one.
    pub fn find_in<'a>(&self, states: impl Iterator<Item = (usize, &'a Self)>) -> Vec<usize> {
        let fits: Vec<(usize, Fit)> = states.map(|(at, state)| (at, self.fit(state))).collect();
        let those = |wanted| {
            fits.iter()
                .filter(|(_, fit)| *fit == wanted)
                .map(|(at, _)| *at)
                .collect::<Vec<_>>()
        };
        match (those(Fit::Exact), those(Fit::Possible)) {
            (exact, possible) if exact.is_empty() && possible.len() == 1 => possible,
            (exact, _) => exact,
        }
    }

    fn fit(&self, other: &Self) -> Fit {
        let says_something = |name: &String| name.chars().any(char::is_alphanumeric);
        let is_named = |state: &Self| {
            NAMES
                .iter()
                .filter_map(|key| state.settings.get(key))
                .any(says_something)
        };
        if self.kind != other.kind || !is_named(self) || !is_named(other) {
            return Fit::No;
        }
        let of_key = |key: &&str| match (self.settings.get(key), other.settings.get(key)) {
            (None, None) => Fit::Exact,
            (Some(a), Some(b)) if a == b && !a.contains(HOLE) => Fit::Exact,
            (Some(a), Some(b)) if fits(a, b) || fits(b, a) => Fit::Possible,
            (None, _) | (_, None) if STORES.contains(key) => Fit::Possible,
            _ => Fit::No,
        };
        NAMES
            .iter()
            .chain(STORES)
            .chain(&[WORKSPACE])
            .map(of_key)
            .min()
            .unwrap_or(Fit::No)
    }
}

/// Returns the setting that names a state, and its value with the workspace made part of it. This
/// is for the backends on which a workspace's state can also be read by that full name, and is
/// `None` for others.
fn full_name(
    kind: &str,
    config: &Value,
    workspace: &str,
    dir: &str,
) -> Option<(&'static str, String)> {
    let setting = |key, default: &str| {
        config
            .get(key)
            .pattern()
            .unwrap_or_else(|| default.to_owned())
    };
    let is_default = workspace == DEFAULT_WORKSPACE;
    Some(match kind {
        "s3" if is_default => ("key", config.get("key").pattern()?),
        "s3" => (
            "key",
            format!(
                "{}/{workspace}/{}",
                setting("workspace_key_prefix", "env:"),
                config.get("key").pattern()?
            ),
        ),
        "azurerm" if is_default => ("key", config.get("key").pattern()?),
        "azurerm" => (
            "key",
            format!("{}env:{workspace}", config.get("key").pattern()?),
        ),
        "gcs" if config.get("bucket").is_set() || config.get("prefix").is_set() => (
            "prefix",
            format!("{}/{workspace}", setting("prefix", "").trim_matches('/')),
        ),
        "local" => {
            let path = match is_default {
                true => setting("path", "terraform.tfstate"),
                false => format!(
                    "{}/{workspace}/terraform.tfstate",
                    setting("workspace_dir", "terraform.tfstate.d")
                ),
            };
            ("path", made_absolute(dir, &path).pattern()?)
        }
        "remote" => {
            let workspaces = config.get("workspaces");
            let prefixed = || {
                format!(
                    "{}{workspace}",
                    workspaces.get("prefix").pattern().unwrap_or_default()
                )
            };
            (
                "workspaces",
                workspaces.get("name").pattern().unwrap_or_else(prefixed),
            )
        }
        _ => return None,
    })
}
