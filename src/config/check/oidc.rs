//! Checks `[oidc]`, and the `roles` of repositories.

use super::{ConfigError, PRIVATE_URL, require};
use crate::config::{Roles, Settings};

pub(super) fn check(settings: &Settings) -> Result<(), ConfigError> {
    if let Some(oidc) = &settings.oidc {
        require(oidc.issuer.is_private(), &["oidc", "issuer"], PRIVATE_URL)?;
        require(
            !oidc.audience.trim().is_empty(),
            &["oidc", "audience"],
            "name the audience that your clouds are to expect, such as \"planwire\"",
        )?;
        require(
            (3..=12 * 3600).contains(&oidc.token_lifetime.0.as_secs()),
            &["oidc", "token_lifetime"],
            "it must be from 3 seconds to 12 hours",
        )?;
    }
    for (at, repo) in settings.repos.iter().enumerate() {
        for (glob, roles) in &repo.roles {
            let path = ["repo", &at.to_string(), "roles", glob.as_str()];
            let advice = "roles are assumed with Planwire's own tokens, so add an [oidc] table";
            require(settings.oidc.is_some(), &path, advice)?;
            check_roles(roles, &path)?;
        }
    }
    Ok(())
}

fn check_roles(roles: &Roles, path: &[&str]) -> Result<(), ConfigError> {
    let check = |holds, keys: [&str; 2], advice| require(holds, &[path, &keys].concat(), advice);
    if let Some(aws) = &roles.aws {
        for (key, role) in [
            ("plan_role", &aws.plan_role),
            ("apply_role", &aws.apply_role),
        ] {
            check(
                role.starts_with("arn:") && role.contains(":role/"),
                ["aws", key],
                "use the role's ARN, such as arn:aws:iam::123456789012:role/planwire-plan",
            )?;
        }
    }
    if let Some(google) = &roles.google {
        check(
            google.provider.starts_with("projects/"),
            ["google", "provider"],
            "use its full name, as in projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/NAME",
        )?;
        for (key, role) in [
            ("plan_role", &google.plan_role),
            ("apply_role", &google.apply_role),
        ] {
            check(
                role.contains('@'),
                ["google", key],
                "use the service account's email address",
            )?;
        }
    }
    if let Some(azure) = &roles.azure {
        for (key, role) in [
            ("plan_role", &azure.plan_role),
            ("apply_role", &azure.apply_role),
        ] {
            let is_id = uuid::Uuid::try_parse(role).is_ok();
            check(
                is_id,
                ["azure", key],
                "use the client id of the application or managed identity",
            )?;
        }
    }
    if let Some(vault) = &roles.vault {
        check(
            vault.address.is_private(),
            ["vault", "address"],
            PRIVATE_URL,
        )?;
    }
    Ok(())
}
