//! Checks the parsed settings for mistakes that their types do not catch, such as keys that
//! contradict each other.

mod access;
mod forges;
mod notify;
mod oidc;
mod repos;
mod runners;

use super::Settings;
use crate::domain::rights::is_login;
use crate::util::text::suggest;

const NOT_ZERO: &str = "it must be longer than zero";
const PRIVATE_URL: &str = "use https://, or http:// on loopback or to a Service of the cluster, as in http://planwire.infra.svc:4141";

pub struct ConfigError {
    /// The path to the wrong value: table keys and array indices, from the top of the file.
    pub path: Vec<String>,
    pub message: String,
}

pub fn check(settings: &Settings) -> Result<(), ConfigError> {
    check_server(settings)?;
    forges::check(settings)?;
    repos::check(settings)?;
    oidc::check(settings)?;
    runners::check(settings)?;
    notify::check(settings)?;
    access::check(settings)?;
    for (name, workflow) in &settings.workflows {
        if let Some(stage) = workflow.clone().take_foreign_stages().pop() {
            require(
                false,
                &["workflow", name, stage],
                "a workflow has only `plan` and `apply`; remove this",
            )?;
        }
    }
    for (at, user) in settings.users.iter().enumerate() {
        for forge in user.logins.keys() {
            known_forge(settings, forge, &["user", &at.to_string(), "logins", forge])?;
        }
    }
    Ok(())
}

fn check_server(settings: &Settings) -> Result<(), ConfigError> {
    let is_postgres =
        |url: &str| url.starts_with("postgres://") || url.starts_with("postgresql://");
    require(
        settings
            .database_url
            .as_ref()
            .is_none_or(|url| is_postgres(url.expose())),
        &["database_url"],
        "write a postgres:// URL, or leave the key out to use SQLite in `data_dir`",
    )?;
    require(
        settings
            .plan_key
            .as_ref()
            .is_none_or(|key| key.expose().len() >= 32),
        &["plan_key"],
        "use at least 32 characters; `openssl rand -hex 32` makes a good key",
    )?;
    for (key, time) in [
        ("poll_interval", settings.poll_interval),
        ("link_lifetime", settings.link_lifetime),
    ] {
        require(!time.0.is_zero(), &[key], NOT_ZERO)?;
    }
    require(
        is_login(&settings.command_name) && settings.command_name.len() < 32,
        &["command_name"],
        "use one word of under 32 letters, digits, `-` and `_`, with no slash",
    )?;
    require(
        settings.lease_time.0.as_secs() >= 2,
        &["lease_time"],
        "it must be at least 2 seconds",
    )?;
    for (key, time) in [
        ("plan_time", settings.limits.plan_time),
        ("apply_time", settings.limits.apply_time),
    ] {
        require(!time.0.is_zero(), &["limits", key], NOT_ZERO)?;
    }
    for (key, time) in [
        ("keep_history", settings.limits.keep_history),
        ("keep_audit", settings.limits.keep_audit),
    ] {
        let advice = "it must be at least 7 days";
        require(time.0.as_secs() >= 7 * 24 * 3600, &["limits", key], advice)?;
    }
    for (key, paths) in [
        ("writable", &settings.engine.writable),
        ("hidden", &settings.engine.hidden),
    ] {
        for (at, path) in paths.iter().enumerate() {
            require(
                path.is_absolute(),
                &["engine", key, &at.to_string()],
                "use an absolute path",
            )?;
        }
    }
    for host in settings.engine.registry_tokens.keys() {
        let is_host = host
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
        require(
            is_host,
            &["engine", "registry_tokens", host],
            "use the registry's host name alone, with no scheme or port",
        )?;
    }
    Ok(())
}

fn known_forge(settings: &Settings, name: &str, path: &[&str]) -> Result<(), ConfigError> {
    let names: Vec<&str> = settings
        .forges
        .iter()
        .map(|forge| forge.name.as_str())
        .collect();
    require(
        names.contains(&name),
        path,
        &format!("no [[forge]] is named `{name}`; {}", suggest(name, &names)),
    )
}

fn require(holds: bool, path: &[&str], message: &str) -> Result<(), ConfigError> {
    let mistake = || ConfigError {
        path: path.iter().map(ToString::to_string).collect(),
        message: message.to_owned(),
    };
    if holds { Ok(()) } else { Err(mistake()) }
}
