//! Tells the secrets in a file of credentials from its other parts.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{SHORTEST_UNMISTAKABLE, Secrets};

const SECRET_WORDS: [&str; 6] = ["key", "secret", "token", "pass", "auth", "credential"];

/// The fields of Google's, Azure's and AWS's credential files that are not secret. They only say
/// whose the credentials are and where to use them.
const PUBLIC_FIELDS: [&str; 24] = [
    "type",
    "project_id",
    "quota_project_id",
    "client_email",
    "client_id",
    "auth_uri",
    "token_uri",
    "token_url",
    "auth_provider_x509_cert_url",
    "client_x509_cert_url",
    "universe_domain",
    "audience",
    "subject_token_type",
    "service_account_impersonation_url",
    "clientId",
    "subscriptionId",
    "tenantId",
    "activeDirectoryEndpointUrl",
    "resourceManagerEndpointUrl",
    "activeDirectoryGraphResourceId",
    "sqlManagementEndpointUrl",
    "galleryEndpointUrl",
    "managementEndpointUrl",
    "region",
];

/// Matches a secret in a file: after a telling name, in a `.pgpass` line, in a PEM key or in a URL.
/// The capture group that matches is the secret.
static IN_FILES: LazyLock<Regex> = LazyLock::new(|| {
    let named = r#"(?:password|passphrase|secret|token|[_-]key|key-data|\bauth)["']?[\t =:]+["']?([^\s"',]+)"#;
    let in_pgpass = r"^[^:\s]+:(?:\d+|\*):[^:\n]+:[^:\n]+:([^\r\n]+)";
    let in_pem = r"PRIVATE KEY-----\r?\n((?s:.+?))-----END";
    let in_url = r"://[^\s:/@]+:([^\s@]+)@";
    Regex::new(&format!("(?im){named}|{in_pgpass}|{in_pem}|{in_url}"))
        .expect("the pattern is valid")
});

impl Secrets {
    /// Adds each field of a secret that is JSON, because an engine shows such a value as a
    /// structure. If it looks like a set of credentials, its `PUBLIC_FIELDS` are left out.
    pub(super) fn add_fields(&mut self, structure: &Value) {
        let Some(fields) = structure.as_object() else {
            return self.add_value(structure);
        };
        let is_credentials = fields.keys().any(|name| is_secret_field(name));
        for (name, value) in fields
            .iter()
            .filter(|(name, _)| !is_credentials || !PUBLIC_FIELDS.contains(&name.as_str()))
        {
            self.add_value(value);
            self.non_secret_fields.extend(
                value
                    .as_str()
                    .filter(|_| !is_secret_field(name))
                    .map(str::to_owned),
            );
        }
    }

    /// Adds the passwords, tokens and keys in the text of a file that may hold credentials.
    pub fn add_file(&mut self, text: &str) {
        let text = text.trim();
        if text.len() >= SHORTEST_UNMISTAKABLE
            && !text.contains(|c: char| c.is_whitespace() || c == '{')
        {
            self.add(text);
        }
        for found in IN_FILES.captures_iter(text) {
            found
                .iter()
                .skip(1)
                .flatten()
                .for_each(|secret| self.add(secret.as_str()));
        }
        if let Ok(Value::Object(fields)) = serde_json::from_str(text)
            && let Some(Value::String(key)) = fields.get("private_key")
        {
            self.add(key);
        }
    }
}

/// Whether the name of a JSON field suggests a secret. Unlike in the name of a variable, the word
/// may be part of a longer one, as in `clientSecret`.
fn is_secret_field(name: &str) -> bool {
    SECRET_WORDS
        .iter()
        .any(|word| name.to_ascii_lowercase().contains(word))
}
