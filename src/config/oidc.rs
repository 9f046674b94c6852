//! The settings of the OIDC issuer, and the roles that projects assume with its tokens.

use serde::{Deserialize, Serialize};

use super::values::{HttpUrl, Interval};

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct OidcSettings {
    pub issuer: HttpUrl,
    pub audience: String,
    #[serde(default = "Interval::seconds::<{ 30 * 60 }>")]
    pub token_lifetime: Interval,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Roles {
    pub aws: Option<AwsRoles>,
    pub google: Option<GoogleRoles>,
    pub azure: Option<AzureRoles>,
    pub vault: Option<VaultRoles>,
    pub short_subject: Option<bool>,
    pub plan_with_apply_role: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct AwsRoles {
    pub plan_role: String,
    pub apply_role: String,
    #[serde(default)]
    pub session_tags: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct GoogleRoles {
    pub provider: String,
    pub plan_role: String,
    pub apply_role: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct AzureRoles {
    pub tenant_id: String,
    pub plan_role: String,
    pub apply_role: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct VaultRoles {
    pub address: HttpUrl,
    pub plan_role: String,
    pub apply_role: String,
    pub auth_path: Option<String>,
    pub namespace: Option<String>,
}

impl Roles {
    /// Returns these roles, with whatever `other` sets in their place.
    pub(super) fn overridden_by(self, other: &Self) -> Self {
        let other = other.clone();
        Self {
            aws: other.aws.or(self.aws),
            google: other.google.or(self.google),
            azure: other.azure.or(self.azure),
            vault: other.vault.or(self.vault),
            short_subject: other.short_subject.or(self.short_subject),
            plan_with_apply_role: other.plan_with_apply_role.or(self.plan_with_apply_role),
        }
    }

    pub fn plans_with_apply_role(&self) -> bool {
        self.plan_with_apply_role == Some(true)
    }

    /// Returns the texts by which a cloud names each plan role that the apply will not have.
    pub fn plan_role_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        if self.plans_with_apply_role() {
            return names;
        }
        if let Some(aws) = self.aws.as_ref().filter(|it| it.plan_role != it.apply_role) {
            let name = aws.plan_role.rsplit('/').next().unwrap_or_default();
            names.extend([aws.plan_role.clone(), format!(":assumed-role/{name}/")]);
        }
        let google = self.google.iter().map(|it| (&it.plan_role, &it.apply_role));
        let azure = self.azure.iter().map(|it| (&it.plan_role, &it.apply_role));
        let differing = google.chain(azure).filter(|(plan, apply)| plan != apply);
        names.extend(differing.map(|(plan, _)| plan.clone()));
        names
    }
}
