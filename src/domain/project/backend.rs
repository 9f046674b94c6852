//! Where a project's state lives.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::DEFAULT_WORKSPACE;

/// The settings that say where state is. Credentials and tuning may differ between a plan and its
/// apply.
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

/// By backend, the variables that say where state is, each with the setting that it stands in for,
/// if there is one. `init` does not record them.
const LOCATION_VARIABLES: &[(&str, &str, &str)] = &[
    ("cloud", "TF_CLOUD_HOSTNAME", "hostname"),
    ("cloud", "TF_CLOUD_ORGANIZATION", "organization"),
    ("consul", "CONSUL_HTTP_ADDR", "address"),
    ("consul", "CONSUL_NAMESPACE", ""),
    ("http", "TF_HTTP_ADDRESS", "address"),
    ("kubernetes", "KUBE_HOST", "host"),
    ("kubernetes", "KUBE_NAMESPACE", "namespace"),
    ("pg", "PG_CONN_STR", "conn_str"),
    ("pg", "PG_SCHEMA_NAME", "schema_name"),
    ("pg", "PG_TABLE_NAME", "table_name"),
    ("pg", "PGDATABASE", ""),
    ("pg", "PGHOST", ""),
    ("pg", "PGPORT", ""),
    ("s3", "AWS_ENDPOINT_URL", ""),
    ("s3", "AWS_ENDPOINT_URL_S3", ""),
    ("s3", "AWS_S3_ENDPOINT", "endpoint"),
];

/// A digest that identifies a state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StateId {
    pub current: String,
    /// The digest without the variables that locate state, if that differs. Older rows have this
    /// one.
    pub without_environment: Option<String>,
}

impl StateId {
    pub fn is(&self, recorded: &str) -> bool {
        self.current == recorded || self.without_environment.as_deref() == Some(recorded)
    }
}

/// Returns whether a backend of this type is HCP Terraform, Terraform Enterprise or one of their
/// kind.
pub fn is_hcp(kind: &str) -> bool {
    kind == "cloud" || kind == "remote"
}

/// Returns the flag that keeps a `plan` on such a backend from running remotely, given its other
/// arguments.
///
/// The engine refuses any parallelism but its usual 10 for a workspace that runs remotely, and does
/// so before it uploads or queues anything. A local run hardly notices.
pub fn local_execution_flag(args: &str) -> Option<String> {
    let chosen = args
        .rsplit_once("-parallelism")
        .and_then(|(_, rest)| rest.split(['=', ' ']).find(|it| !it.is_empty()));
    chosen
        .is_none_or(|number| number.parse::<u32>().is_ok_and(|it| it == 10))
        .then(|| "-parallelism=11".to_owned())
}

/// A backend as `init` records it.
#[derive(Clone, Debug, Deserialize)]
pub struct Backend {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub config: Map<String, Value>,
}

impl Backend {
    /// Returns the backend of a project without a `backend` block.
    pub fn implicit() -> Self {
        Self {
            kind: "local".to_owned(),
            config: Map::new(),
        }
    }

    pub fn is_hcp(&self) -> bool {
        is_hcp(&self.kind)
    }

    pub fn state_id<'a>(
        &self,
        workspace: &str,
        variable: impl Fn(&str) -> Option<&'a str>,
    ) -> StateId {
        let is_unset = |key: &str| {
            self.config
                .get(key)
                .is_none_or(|value| value.is_null() || value == "")
        };
        let used = LOCATION_VARIABLES
            .iter()
            .filter(|(kind, _, key)| *kind == self.kind && is_unset(key));
        let mut located = self.clone();
        let mut more = Vec::new();
        for (name, key, value) in
            used.filter_map(|(_, name, key)| Some((name, key, variable(name)?)))
        {
            if LOCATION_KEYS.contains(key) {
                let location = without_login_in_query(value);
                located.config.insert((*key).to_owned(), location.into());
            } else {
                more.push((*name, value));
            }
        }
        let current = located.digest(workspace, &more);
        let without_environment =
            Some(self.digest(workspace, &[])).filter(|digest| *digest != current);
        StateId {
            current,
            without_environment,
        }
    }

    /// Returns a digest that is equal for the same state.
    fn digest(&self, workspace: &str, variables: &[(&str, &str)]) -> String {
        let mut digest = Sha256::new().chain_update(format!("{}\n{workspace}\n", self.kind));
        for (name, value) in variables {
            describe_location(name, &(*value).into(), &mut digest);
        }
        for key in LOCATION_KEYS {
            if let Some(value) = self.config.get(*key) {
                describe_location(key, value, &mut digest);
            }
        }
        hex::encode(digest.finalize())
    }

    /// Returns whether the state would be written under `scratch`, from an engine that runs in
    /// `dir`.
    pub fn is_throwaway(&self, workspace: &str, dir: &Path, scratch: &Path) -> bool {
        match self.local_path(workspace) {
            // A relative path depends on where the checkout happens to be, even if it climbs out of
            // it.
            Some(path) => {
                path.is_relative() || path_clean::clean(dir.join(path)).starts_with(scratch)
            }
            None => self.kind == "inmem",
        }
    }

    /// Returns where a local backend writes: a file, or a folder of workspaces.
    pub fn local_path(&self, workspace: &str) -> Option<&Path> {
        let key = if workspace == DEFAULT_WORKSPACE {
            "path"
        } else {
            "workspace_dir"
        };
        (self.kind == "local").then(|| {
            Path::new(
                self.config
                    .get(key)
                    .and_then(Value::as_str)
                    .unwrap_or_default(),
            )
        })
    }
}

/// Adds one setting to the digest. It skips nulls, which an engine upgrade adds for every new
/// setting.
fn describe_location(key: &str, value: &Value, digest: &mut Sha256) {
    match value {
        Value::Null => {}
        Value::Object(settings) => {
            let sorted: std::collections::BTreeMap<_, _> = settings.iter().collect();
            sorted.into_iter().for_each(|(name, value)| {
                describe_location(&format!("{key}.{name}"), value, digest)
            });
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
        _ => location
            .split(' ')
            .filter(|word| !is_credential(word))
            .collect::<Vec<_>>()
            .join(" "),
    }
}

/// Removes a login from a URL's query, as in `postgres://db/state?user=reader`. In a backend's own
/// settings it stays, as it is in identities on record.
fn without_login_in_query(location: &str) -> String {
    let Some((address, query)) = location.split_once('?') else {
        return location.to_owned();
    };
    format!(
        "{address}?{}",
        Vec::from_iter(query.split('&').filter(|part| !is_credential(part))).join("&")
    )
}

fn is_credential(setting: &str) -> bool {
    setting.starts_with("user=") || setting.starts_with("password=")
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
        let s3 = |config| backend("s3", config).digest("default", &[]);
        let original = s3(json!({"bucket": "b", "key": "k"}));
        assert_eq!(
            original,
            s3(json!({"bucket": "b", "key": "k", "secret_key": "s", "endpoints": {"s3": null}}))
        );
        assert_ne!(original, s3(json!({"bucket": "b", "key": "other"})));
        assert_ne!(
            original,
            backend("s3", json!({"bucket": "b", "key": "k"})).digest("prod", &[])
        );

        let pg = |url: &str| backend("pg", json!({"conn_str": url})).digest("default", &[]);
        assert_eq!(
            pg("postgres://reader:a@db/state"),
            pg("postgres://writer:b@db/state")
        );
        assert_eq!(
            pg("host=db user=reader password=a"),
            pg("host=db user=writer password=b")
        );
        assert_ne!(pg("postgres://db/state"), pg("postgres://db/other"));
    }

    #[test]
    fn the_environment_locates_a_state_where_the_settings_do_not() {
        let http = |config, address| {
            backend("http", config).state_id("default", |name| {
                (name == "TF_HTTP_ADDRESS").then_some(address)
            })
        };
        let [one, other] = ["https://a:b@host/1", "https://host/2"]
            .map(|address| http(json!({"address": null}), address));
        assert_ne!(one.current, other.current);
        assert!(
            one.is(&backend("http", json!({})).digest("default", &[])),
            "as an earlier version recorded it"
        );

        let [reader, writer] = ["https://host/1?user=a&v=1", "https://host/1?user=b&v=1"]
            .map(|it| http(json!({}), it));
        assert_eq!(reader.current, writer.current);

        let written = http(json!({"address": "https://host/1"}), "https://host/2");
        assert_eq!(
            (written.current, written.without_environment),
            (one.current, None)
        );
    }

    #[test]
    fn a_parallelism_that_was_chosen_is_kept() {
        let flags = ["-lock=false", "-parallelism=10", "-parallelism 2 -no-color"]
            .map(local_execution_flag);
        assert_eq!(
            flags.each_ref().map(Option::as_deref),
            [Some("-parallelism=11"), Some("-parallelism=11"), None]
        );
    }

    #[test]
    fn state_under_the_checkout_is_throwaway() {
        let throwaway = |backend: Backend, workspace| {
            backend.is_throwaway(workspace, "/work/1/app".as_ref(), "/work".as_ref())
        };
        assert!(throwaway(Backend::implicit(), "default"));
        assert!(throwaway(
            backend("local", json!({"path": "../../../state"})),
            "default"
        ));
        assert!(throwaway(
            backend("local", json!({"path": "/srv/../work/state"})),
            "default"
        ));
        assert!(throwaway(
            backend("local", json!({"path": "/srv/state"})),
            "prod"
        ));
        assert!(!throwaway(
            backend("local", json!({"path": "/srv/state"})),
            "default"
        ));
        assert!(!throwaway(
            backend("local", json!({"workspace_dir": "/srv"})),
            "prod"
        ));
        assert!(!throwaway(backend("s3", json!({})), "default"));
    }
}
