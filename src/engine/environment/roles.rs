//! What each cloud's provider, backend and command line read in order to assume a role with an OIDC
//! token.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::config::Roles;
use crate::domain::oidc::claims::Claims;
use crate::util::redact::Secrets;

const AWS_KEYS: [&str; 3] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
];
const GOOGLE_KEYS: [&str; 5] = [
    "GOOGLE_CREDENTIALS",
    "GOOGLE_BACKEND_CREDENTIALS",
    "GOOGLE_CLOUD_KEYFILE_JSON",
    "GCLOUD_KEYFILE_JSON",
    "GOOGLE_OAUTH_ACCESS_TOKEN",
];
const AZURE_KEYS: [&str; 5] = [
    "ARM_CLIENT_SECRET",
    "ARM_CLIENT_CERTIFICATE",
    "ARM_CLIENT_CERTIFICATE_PATH",
    "ARM_OIDC_TOKEN",
    "AZURE_CLIENT_SECRET",
];

/// The paths of a run's token, and of the file that tells Google's tools what to do with it.
pub struct RoleFiles {
    pub token: PathBuf,
    pub google: PathBuf,
}

#[derive(Default)]
pub struct RoleVariables {
    pub(in crate::engine) variables: Vec<(&'static str, String)>,
    /// The variables with other credentials, which the tools would use instead.
    pub(in crate::engine) outranking: Vec<&'static str>,
    pub secrets: Secrets,
}

impl RoleVariables {
    /// Returns the variables for the phase of `claims`. `vault_token` is from signing in to Vault.
    pub fn new(
        roles: &Roles,
        claims: &Claims,
        files: &RoleFiles,
        vault_token: Option<&str>,
    ) -> Self {
        let token = &*files.token.to_string_lossy();
        let mut all = Self::default();
        all.set("PLANWIRE_OIDC_TOKEN_FILE", token);
        if let Some(aws) = &roles.aws {
            all.outranking.extend(AWS_KEYS);
            all.set(
                "AWS_ROLE_ARN",
                claims.choose(&aws.plan_role, &aws.apply_role),
            );
            all.set("AWS_WEB_IDENTITY_TOKEN_FILE", token);
            // The same in every run, so that a plan which reads it matches the reviewed one.
            all.set("AWS_ROLE_SESSION_NAME", "planwire");
        }
        if roles.google.is_some() {
            let file = &*files.google.to_string_lossy();
            all.outranking.extend(GOOGLE_KEYS);
            all.set("GOOGLE_APPLICATION_CREDENTIALS", file);
            all.set("CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE", file);
        }
        if let Some(azure) = &roles.azure {
            let client = claims.choose(&azure.plan_role, &azure.apply_role);
            all.outranking.extend(AZURE_KEYS);
            all.set("ARM_USE_OIDC", "true");
            all.set("ARM_OIDC_TOKEN_FILE_PATH", token);
            all.set("ARM_CLIENT_ID", client);
            all.set("ARM_TENANT_ID", &azure.tenant_id);
            all.set("AZURE_FEDERATED_TOKEN_FILE", token);
            all.set("AZURE_CLIENT_ID", client);
            all.set("AZURE_TENANT_ID", &azure.tenant_id);
        }
        if let Some((vault, vault_token)) = roles.vault.as_ref().zip(vault_token) {
            all.set("VAULT_ADDR", vault.address.as_str());
            all.set("VAULT_TOKEN", vault_token);
            all.secrets.add(vault_token);
            if let Some(namespace) = &vault.namespace {
                all.set("VAULT_NAMESPACE", namespace);
            }
        }
        all
    }

    /// Returns the variables whose values are new in every run.
    pub fn per_run(&self) -> impl Iterator<Item = (&str, &str)> {
        let names = [
            "PLANWIRE_OIDC_TOKEN_FILE",
            "GOOGLE_APPLICATION_CREDENTIALS",
            "VAULT_TOKEN",
        ];
        let all = self
            .variables
            .iter()
            .map(|(name, value)| (*name, value.as_str()));
        all.filter(move |(name, _)| names.contains(name))
    }

    fn set(&mut self, name: &'static str, value: &str) {
        self.variables.push((name, value.to_owned()));
    }
}

/// Returns the contents of `RoleFiles::google`, if there are roles on Google Cloud.
pub fn google_credentials(roles: &Roles, claims: &Claims, files: &RoleFiles) -> Option<Value> {
    let google = roles.google.as_ref()?;
    let account = claims.choose(&google.plan_role, &google.apply_role);
    Some(json!({
        "type": "external_account",
        "audience": format!("//iam.googleapis.com/{}", google.provider),
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": "https://sts.googleapis.com/v1/token",
        "service_account_impersonation_url": format!(
            "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/{account}:generateAccessToken"
        ),
        "credential_source": {"file": files.token},
    }))
}
