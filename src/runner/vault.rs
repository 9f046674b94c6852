//! Signs in to Vault with a run's token. Its provider takes only a token of Vault's own from the
//! environment.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::config::VaultRoles;
use crate::domain::oidc::claims::Claims;

const TIMEOUT: Duration = Duration::from_secs(15);

/// Returns a Vault token for the role of the phase of `claims`.
pub async fn sign_in(vault: &VaultRoles, claims: &Claims, token: &str) -> Result<String> {
    let role = claims.choose(&vault.plan_role, &vault.apply_role);
    let path = vault
        .auth_path
        .as_deref()
        .unwrap_or("jwt")
        .trim_matches('/');
    let client = reqwest::Client::builder().timeout(TIMEOUT).build()?;
    let mut request = client.post(format!("{}/v1/auth/{path}/login", vault.address));
    if let Some(namespace) = &vault.namespace {
        request = request.header("X-Vault-Namespace", namespace);
    }
    let asking = async {
        let request = request.json(&json!({"role": role, "jwt": token}));
        request.send().await?.json::<Value>().await
    };
    let answer = asking.await.context("cannot sign in to Vault")?;
    let refusal = || {
        let errors = answer["errors"].as_array().into_iter().flatten();
        let errors = Vec::from_iter(errors.filter_map(Value::as_str)).join("; ");
        let subject = claims.subject();
        format!("Vault refuses the role {role} to {subject}: {errors}")
    };
    let own = answer["auth"]["client_token"].as_str();
    own.map(str::to_owned).with_context(refusal)
}
