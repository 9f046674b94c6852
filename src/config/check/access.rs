//! Checks `[[api_token]]`, and the keys with which people sign in to the console.

use super::{ConfigError, known_forge, require};
use crate::config::Settings;
use crate::config::values::is_https_or_loopback;
use crate::domain::rights::is_login;

pub(super) fn check(settings: &Settings) -> Result<(), ConfigError> {
    check_tokens(settings)?;
    check_sign_in(settings)
}

fn check_tokens(settings: &Settings) -> Result<(), ConfigError> {
    for (place, token) in settings.api_tokens.iter().enumerate() {
        let index = place.to_string();
        let at = |key| ["api_token", &index, key];
        let earlier = &settings.api_tokens[..place];
        require(
            is_login(&token.name) && earlier.iter().all(|other| other.name != token.name),
            &at("name"),
            "give each token a name of its own, in letters, digits, `-` and `_`",
        )?;
        let secret = token.token.expose();
        require(
            secret.len() >= 16 && secret.bytes().all(|byte| byte.is_ascii_graphic()),
            &at("token"),
            "use at least 16 ASCII characters, with no space; `openssl rand -hex 32` makes a good token",
        )?;
        require(
            !earlier.iter().any(|other| other.is(secret)),
            &at("token"),
            "another [[api_token]] has this token; give each its own",
        )?;
        require(
            !token.logins.is_empty(),
            &at("logins"),
            r#"name the account that it acts as, as in { github = "deploy-bot" }"#,
        )?;
        for (forge, login) in &token.logins {
            let path = ["api_token", &index, "logins", forge];
            known_forge(settings, forge, &path)?;
            require(is_login(login), &path, "write a login alone, with no `@`")?;
        }
    }
    Ok(())
}

fn check_sign_in(settings: &Settings) -> Result<(), ConfigError> {
    for (place, forge) in settings.forges.iter().enumerate() {
        if forge.oauth_client_id.is_none() && forge.oauth_client_secret.is_none() {
            continue;
        }
        let index = place.to_string();
        let path = ["forge", &index, "oauth_client_id"];
        require(
            forge.oauth_client().is_some_and(|(id, _)| !id.is_empty()),
            &path,
            "signing in takes both `oauth_client_id` and `oauth_client_secret`",
        )?;
        let public_url = settings.public_url.as_ref();
        require(
            public_url.is_some_and(|url| is_https_or_loopback(url.as_str())),
            &path,
            "the console needs a `public_url` that is https://, or http:// on loopback",
        )?;
    }
    Ok(())
}
