//! Checks each `[[forge]]`.

use super::{ConfigError, require};
use crate::config::{ForgeKind, ForgeSettings, Secret, Settings};

pub(super) fn check(settings: &Settings) -> Result<(), ConfigError> {
    for (at, forge) in settings.forges.iter().enumerate() {
        let index = &at.to_string();
        require(
            !forge.name.is_empty()
                && forge
                    .name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)),
            &["forge", index, "name"],
            "it is part of the webhook's URL, so use only letters, digits, `-` and `_`",
        )?;
        let is_first = settings.forges[..at]
            .iter()
            .all(|other| other.name != forge.name);
        require(
            is_first,
            &["forge", index, "name"],
            "another [[forge]] has this name; give each its own",
        )?;
        let has_url = !forge.url().is_empty();
        require(
            has_url,
            &["forge", index, "url"],
            "a Gitea or Forgejo server needs its URL; add it",
        )?;
        require(
            !forge.link_by_email || forge.kind != ForgeKind::Gitea,
            &["forge", index, "link_by_email"],
            "Gitea does not say whether an address is verified; use [[user]], or let people `link`",
        )?;
        check_credentials(forge, index)?;
    }
    Ok(())
}

fn check_credentials(forge: &ForgeSettings, index: &str) -> Result<(), ConfigError> {
    let at = |key| ["forge", index, key];
    let is_broken = |secret: &Secret| secret.is_signing_token() && secret.signing_key().is_none();
    require(
        forge.kind != ForgeKind::Gitlab || !forge.webhook_secret.as_ref().is_some_and(is_broken),
        &at("webhook_secret"),
        "a signing token is `whsec_` and then base64; copy it again, whole",
    )?;
    let is_github = forge.kind == ForgeKind::Github;
    if forge.app_id.is_none() && forge.key().is_none() {
        let or_app = if is_github {
            ", or else `app_id` and `private_key_file` for a GitHub App"
        } else {
            ""
        };
        return require(
            forge.token.is_some(),
            &["forge", index],
            &format!("the key `token` is required{or_app}"),
        );
    }
    require(
        is_github,
        &at("app_id"),
        "only GitHub has Apps; use a `token`",
    )?;
    require(
        forge.token.is_none(),
        &at("token"),
        "use a token or a GitHub App, not both",
    )?;
    require(
        forge.app_id.is_some(),
        &at("app_id"),
        "the App's key needs its `app_id`; add it",
    )?;
    require(
        forge.key().is_some(),
        &at("app_id"),
        "the App needs its key, in `private_key_file` or `private_key`",
    )?;
    let has_both = forge.private_key.is_some() && forge.private_key_file.is_some();
    require(
        !has_both,
        &at("private_key"),
        "the App's key is given both as text and as a file; keep one",
    )
}
