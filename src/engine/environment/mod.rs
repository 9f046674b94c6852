//! The variables that an engine gets. From the server's process it inherits only those that are
//! listed here, in `workload_identity` or in `engine.pass_env`.

pub mod credential_files;
pub mod home;
pub mod roles;
pub mod workload_identity;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use self::roles::RoleVariables;
use crate::config::{Settings, Variables};
use crate::domain::remote::git_remote::{GitRemote, git_settings_env};
use crate::util::redact::Secrets;
use crate::util::redact::names::is_named_like_a_secret;

const INHERITED: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "TMPDIR",
    "TZ",
    "LANG",
    "LANGUAGE",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "AWS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH",
    "REQUESTS_CA_BUNDLE",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];
const FIXED: [(&str, &str); 4] = [
    ("TF_IN_AUTOMATION", "1"),
    ("TF_INPUT", "0"),
    ("CHECKPOINT_DISABLE", "1"),
    ("GIT_TERMINAL_PROMPT", "0"),
];
/// The variable that lets Terraform use a cached provider when it has no lock file to check it by.
pub(super) const TRUSTS_CACHE: &str = "TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE";
/// The variables that `set` ignores. Planwire chooses the workspace, and reads the engine's data
/// directory from its usual place.
const RESERVED: [&str; 2] = ["TF_WORKSPACE", "TF_DATA_DIR"];

/// The environment variables of a run, with the secrets that have to be masked in its output.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Environment {
    variables: BTreeMap<String, String>,
    secrets: Secrets,
    is_a_persons: bool,
    /// What `HOME` was before the run got its own.
    real_home: Option<String>,
    /// The names of the variables that came with a pod's role, and that no setting asked for.
    from_role: BTreeSet<String>,
}

impl Environment {
    /// Returns what every run on the server starts from: the inherited variables, a pod's role, and
    /// the registry tokens and git credentials in the settings.
    pub fn for_server(process: &Variables, server: &Settings, own_secrets: &Secrets) -> Self {
        let own = own_secrets.redactor();
        let settings = &server.engine;
        // A pattern such as `AWS_*` must not hand over Planwire's own token, or what `apply_env` is
        // made from. Naming a variable outright does.
        let is_passed = |name: &str, value: &str| {
            let is_withheld = own.finds_secret_in(value) || server.apply_variables.contains(name);
            settings
                .pass_env
                .iter()
                .any(|glob| glob.matches(name) && (glob.is_literal() || !is_withheld))
        };
        let mut environment = Self {
            secrets: own_secrets.clone(),
            ..Self::default()
        };
        for (name, value) in process {
            if INHERITED.contains(&name.as_str())
                || name.starts_with("LC_")
                || is_passed(name, value)
            {
                environment.set(name, value);
            }
        }
        environment.inherit_role(process, server);
        environment.add_git_authorities();
        for (host, token) in &settings.registry_tokens {
            environment.set(
                &format!("TF_TOKEN_{}", host.replace('-', "__").replace('.', "_")),
                token.expose(),
            );
        }
        environment.add_git_credentials(
            &settings
                .git_credentials
                .iter()
                .map(|own| own.remote())
                .collect::<Vec<_>>(),
        );
        environment
    }

    /// Returns every secret that the server knows of from its settings: its own, and those that it
    /// hands to any engine.
    pub fn all_secrets(process: &Variables, server: &Settings) -> Secrets {
        let mut environment = Self::for_server(process, server, &server.own_secrets());
        for table in server
            .repos
            .iter()
            .flat_map(|repo| repo.plan_tables().chain(repo.apply_tables()))
        {
            environment = environment.with(table);
        }
        environment.secrets
    }

    /// Returns the part of `self` that is sent to runners: what the settings give every run, and
    /// nothing that belongs to this machine or to Planwire.
    pub fn for_sending(&self, server: &Settings) -> Self {
        let mut passed = self.variables.clone();
        passed.retain(|name, _| {
            let is_named = server.engine.pass_env.iter().any(|glob| glob.matches(name));
            is_named && !workload_identity::is_of_a_role(name)
        });
        Self::for_server(&passed, server, &Secrets::default())
    }

    /// Returns what every run on a runner starts from: what the server has sent, overridden by the
    /// runner's own variables.
    pub fn for_runner(process: &Variables, sent: Self) -> Self {
        let mut environment = sent;
        for (name, value) in process {
            environment.set(name, value);
        }
        let role = workload_identity::inherited(process, |_, _| false);
        environment.from_role = role.into_keys().map(str::to_owned).collect();
        environment.add_git_authorities();
        environment
    }

    /// Returns an environment with the variables of a person's own shell, as if they had run the
    /// engine there.
    pub fn for_person(process: &Variables) -> Self {
        let mut environment = Self {
            is_a_persons: true,
            ..Self::default()
        };
        process
            .iter()
            .for_each(|(name, value)| environment.set(name, value));
        environment
    }

    /// Returns a copy with `variables` added. It leaves out the variables of a pod's role that
    /// AWS's tools would prefer to those.
    pub fn with(&self, variables: &BTreeMap<String, SecretString>) -> Self {
        let mut outranking = workload_identity::outranking(|name| variables.contains_key(name));
        outranking.retain(|name| self.from_role.contains(*name));
        let mut environment = self.without(&outranking);
        environment
            .from_role
            .retain(|name| !variables.contains_key(name));
        variables
            .iter()
            .for_each(|(name, value)| environment.set(name, value.expose_secret()));
        environment
    }

    /// Sets the variables of roles, and leaves out those that a cloud's tools would prefer to them.
    pub fn assume(&mut self, roles: &RoleVariables) {
        *self = self.without(&roles.outranking);
        for (name, value) in &roles.variables {
            self.set(name, value);
        }
        self.secrets.extend(&roles.secrets);
    }

    /// The files and folders of credentials that its variables name.
    pub fn credential_files(&self) -> BTreeSet<PathBuf> {
        self.variables
            .iter()
            .flat_map(|(name, value)| credential_files::named_by(name, value))
            .collect()
    }

    /// Returns the secrets in the credential files that the variables name. It follows links, so
    /// call it only on a confined thread.
    pub(super) fn secrets_in_files(&self) -> Secrets {
        let mut secrets = Secrets::default();
        self.credential_files()
            .iter()
            .filter_map(|file| credential_files::read(file))
            .for_each(|text| secrets.add_file(&text));
        secrets
    }

    /// Returns a copy that puts temporary files and caches in `temp`, where a confined engine can
    /// write them and no other run will read them.
    pub(super) fn kept_to(&self, temp: &Path) -> Self {
        let mut environment = self.clone();
        environment.set("TMPDIR", &temp.to_string_lossy());
        if self.get("XDG_CACHE_HOME").is_none() {
            environment.set("XDG_CACHE_HOME", &temp.join("cache").to_string_lossy());
        }
        environment
    }

    pub(super) fn is_a_persons(&self) -> bool {
        self.is_a_persons
    }

    pub(super) fn move_home(&mut self, private: &Path) {
        self.real_home = self.get("HOME").map(str::to_owned);
        self.set("HOME", &private.to_string_lossy());
    }

    pub(super) fn real_home(&self) -> Option<&str> {
        self.real_home.as_deref().or(self.get("HOME"))
    }

    pub(super) fn with_provider_cache(&self, cache: &Path) -> Self {
        let mut environment = self.without(&[TRUSTS_CACHE]);
        environment.set("TF_PLUGIN_CACHE_DIR", &cache.to_string_lossy());
        environment
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// Returns the value that the environment gives to the Terraform variable `name`.
    pub(super) fn input(&self, name: &str) -> Option<String> {
        self.get(&format!("TF_VAR_{name}")).map(str::to_owned)
    }

    pub(super) fn without(&self, names: &[&str]) -> Self {
        let mut environment = self.clone();
        environment
            .variables
            .retain(|name, _| !names.contains(&name.as_str()));
        environment
    }

    /// Returns this environment with its variables replaced by those that a wrapper gave the
    /// engine, and the secrets among them noted.
    ///
    /// `TF_VAR_` inputs are not judged by their names. Whether an input is secret is for its
    /// `variable` block to say.
    pub(super) fn grown_to(&self, variables: BTreeMap<String, String>) -> Self {
        let mut environment = self.clone();
        for (name, value) in variables
            .iter()
            .filter(|(name, _)| !name.starts_with("TF_VAR_"))
        {
            environment.set(name, value);
        }
        Self {
            variables,
            ..environment
        }
    }

    pub(super) fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variables
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
            .chain(FIXED)
    }

    /// Sets a variable, unless it is `RESERVED`. The value is noted as a secret if the name
    /// suggests one, or if it is a URL with a password.
    pub(super) fn set(&mut self, name: &str, value: &str) {
        if is_named_like_a_secret(name)
            || url::Url::parse(value).is_ok_and(|url| url.password().is_some())
        {
            self.secrets.add(value);
        }
        if !RESERVED.contains(&name) {
            self.variables.insert(name.to_owned(), value.to_owned());
        }
    }

    fn inherit_role(&mut self, process: &Variables, server: &Settings) {
        let is_for_applies = |name: &str, value: &str| {
            let mut tables = server.repos.iter().flat_map(|repo| repo.apply_tables());
            server.apply_variables.contains(name)
                || tables.any(|table| {
                    table
                        .get(name)
                        .is_some_and(|it| it.expose_secret() == value)
                })
        };
        let outranking = workload_identity::outranking(|name| self.get(name).is_some());
        for (name, value) in workload_identity::inherited(process, is_for_applies) {
            if self.get(name).is_none() && !outranking.contains(&name) {
                self.from_role.insert(name.to_owned());
                self.set(name, value);
            }
        }
    }

    /// Gives git, which fetches modules, the certificate authorities that other clients use. Git
    /// does not read the variables in which they find those.
    fn add_git_authorities(&mut self) {
        for (usual, for_git) in [
            ("SSL_CERT_FILE", "GIT_SSL_CAINFO"),
            ("SSL_CERT_DIR", "GIT_SSL_CAPATH"),
        ] {
            let path = self
                .get(usual)
                .and_then(|paths| std::env::split_paths(paths).find(|path| path.exists()));
            if let Some(path) = path.filter(|_| self.get(for_git).is_none()) {
                self.set(for_git, &path.to_string_lossy());
            }
        }
    }

    /// Has git send each remote's token. Module sources are often written for SSH, so those URLs
    /// are rewritten to HTTP, where the token works.
    fn add_git_credentials(&mut self, remotes: &[GitRemote]) {
        let mut settings = Vec::new();
        for remote in remotes {
            self.secrets.add(remote.token.expose_secret());
            self.secrets.add(&remote.basic_credential());
            // Git sends the header of every setting that matches, unless a later, empty one clears
            // the list.
            settings.extend([
                (remote.authorization().0, String::new()),
                remote.authorization(),
            ]);
            if let Ok(url) = url::Url::parse(&remote.url)
                && let Some(host) = url.host_str()
            {
                let ssh_forms = [
                    format!("ssh://git@{host}{}", url.path()),
                    format!("git@{host}:{}", &url.path()[1..]),
                ];
                settings
                    .extend(ssh_forms.map(|form| (format!("url.{}.insteadOf", remote.url), form)));
            }
        }
        if !settings.is_empty() {
            self.variables.extend(git_settings_env(settings));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pods_role_gives_way_to_what_is_set_for_a_project() {
        let from_role =
            BTreeSet::from(["AWS_REGION", "AWS_WEB_IDENTITY_TOKEN_FILE"].map(str::to_owned));
        let variables = from_role
            .iter()
            .map(|name| (name.clone(), "x".to_owned()))
            .collect();
        let pod = Environment {
            from_role,
            variables,
            ..Environment::default()
        };
        let with = |name: &str| {
            Vec::from_iter(
                pod.with(&[(name.into(), "y".into())].into())
                    .variables
                    .into_keys(),
            )
        };
        assert_eq!(
            with("AWS_SHARED_CREDENTIALS_FILE"),
            ["AWS_SHARED_CREDENTIALS_FILE"]
        );
        assert_eq!(
            with("AWS_DEFAULT_REGION"),
            ["AWS_DEFAULT_REGION", "AWS_WEB_IDENTITY_TOKEN_FILE"]
        );
        assert_eq!(
            with("AWS_ROLE_ARN"),
            ["AWS_REGION", "AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"]
        );
    }
}
