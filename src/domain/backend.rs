//! Where a project's state lives.

use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::project::DEFAULT_WORKSPACE;

/// The settings that say where state is. Credentials and tuning may differ between a plan and its apply.
const LOCATION_KEYS: &[&str] = &[
    "address",
    "bucket",
    "conn_str",
    "container_name",
    "endpoint",
    "endpoints",
    "host",
    "hostname",
    "key",
    "namespace",
    "organization",
    "path",
    "prefix",
    "schema_name",
    "secret_suffix",
    "storage_account_name",
    "table_name",
    "workspace_dir",
    "workspace_key_prefix",
    "workspaces",
];

/// A backend as `init` records it.
#[derive(Clone, Debug, Deserialize)]
pub struct Backend {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub config: Map<String, Value>,
}

impl Backend {
    /// What a project without a `backend` block gets.
    pub fn implicit() -> Self {
        Self { kind: "local".to_owned(), config: Map::new() }
    }

    /// A digest that is equal for the same state.
    pub fn identity(&self, workspace: &str) -> String {
        let mut digest = Sha256::new().chain_update(format!("{}\n{workspace}\n", self.kind));
        for key in LOCATION_KEYS {
            if let Some(value) = self.config.get(*key) {
                describe_location(key, value, &mut digest);
            }
        }
        hex::encode(digest.finalize())
    }

    /// Whether the state would be written under `scratch`, from an engine that runs in `dir`.
    pub fn is_throwaway(&self, workspace: &str, dir: &Path, scratch: &Path) -> bool {
        match self.local_path(workspace) {
            // A relative path depends on where the checkout happens to be, even if it climbs out of it.
            Some(path) => path.is_relative() || without_dots(&dir.join(path)).starts_with(scratch),
            None => self.kind == "inmem",
        }
    }

    /// Where a local backend writes: a file, or a folder of workspaces.
    pub fn local_path(&self, workspace: &str) -> Option<&Path> {
        let key = if workspace == DEFAULT_WORKSPACE { "path" } else { "workspace_dir" };
        (self.kind == "local").then(|| Path::new(self.config.get(key).and_then(Value::as_str).unwrap_or_default()))
    }
}

/// Skips nulls, which an engine upgrade adds for every new setting.
fn describe_location(key: &str, value: &Value, digest: &mut Sha256) {
    match value {
        Value::Null => {}
        Value::Object(settings) => {
            let sorted: std::collections::BTreeMap<_, _> = settings.iter().collect();
            sorted.into_iter().for_each(|(name, value)| describe_location(&format!("{key}.{name}"), value, digest));
        }
        Value::String(text) => digest.update(format!("{key}={}\n", without_credentials(text))),
        other => digest.update(format!("{key}={other}\n")),
    }
}

fn without_credentials(location: &str) -> String {
    match url::Url::parse(location) {
        Ok(mut url) if url.has_host() => {
            // Both fail only for a URL without a host.
            let _ = (url.set_username(""), url.set_password(None));
            url.into()
        }
        _ => {
            let is_credential = |word: &&str| word.starts_with("user=") || word.starts_with("password=");
            location.split(' ').filter(|word| !is_credential(word)).collect::<Vec<_>>().join(" ")
        }
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            other => resolved.push(other),
        }
    }
    resolved
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn backend(kind: &str, config: Value) -> Backend {
        serde_json::from_value(json!({"type": kind, "config": config})).unwrap()
    }

    #[test]
    fn identity_follows_the_location_and_ignores_credentials() {
        let s3 = |config| backend("s3", config).identity("default");
        let original = s3(json!({"bucket": "b", "key": "k"}));
        assert_eq!(original, s3(json!({"bucket": "b", "key": "k", "secret_key": "s", "endpoints": {"s3": null}})));
        assert_ne!(original, s3(json!({"bucket": "b", "key": "other"})));
        assert_ne!(original, backend("s3", json!({"bucket": "b", "key": "k"})).identity("prod"));

        let pg = |url: &str| backend("pg", json!({"conn_str": url})).identity("default");
        assert_eq!(pg("postgres://reader:a@db/state"), pg("postgres://writer:b@db/state"));
        assert_eq!(pg("host=db user=reader password=a"), pg("host=db user=writer password=b"));
        assert_ne!(pg("postgres://db/state"), pg("postgres://db/other"));
    }

    #[test]
    fn state_under_the_checkout_is_throwaway() {
        let throwaway =
            |backend: Backend, workspace| backend.is_throwaway(workspace, "/work/1/app".as_ref(), "/work".as_ref());
        assert!(throwaway(Backend::implicit(), "default"));
        assert!(throwaway(backend("local", json!({"path": "../../../state"})), "default"));
        assert!(throwaway(backend("local", json!({"path": "/srv/../work/state"})), "default"));
        assert!(throwaway(backend("local", json!({"path": "/srv/state"})), "prod"));
        assert!(!throwaway(backend("local", json!({"path": "/srv/state"})), "default"));
        assert!(!throwaway(backend("local", json!({"workspace_dir": "/srv"})), "prod"));
        assert!(!throwaway(backend("s3", json!({})), "default"));
    }
}
