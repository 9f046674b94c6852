//! Checks the parsed settings for mistakes that their types do not catch, such as keys that
//! contradict each other.

mod access;
mod notify;
mod oidc;
mod runners;

use std::path::PathBuf;

use super::{ForgeKind, ForgeSettings, MirrorMode, RepoSettings, Secret, Settings};
use crate::domain::project::workflow::DEFAULT_WORKFLOW;
use crate::domain::pull::RepoName;
use crate::domain::rights::is_login;
use crate::util::text::suggest;

const PRIVATE_URL: &str = "use https://, or http:// on loopback or to a Service of the cluster, as in http://planwire.infra.svc:4141";

pub struct ConfigError {
    /// The path to the wrong value: table keys and array indices, from the top of the file.
    pub path: Vec<String>,
    pub message: String,
}

pub fn check(settings: &Settings) -> Result<(), ConfigError> {
    check_server(settings)?;
    check_forges(settings)?;
    check_repos(settings)?;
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
        require(!time.0.is_zero(), &[key], "it must be longer than zero")?;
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
        require(
            !time.0.is_zero(),
            &["limits", key],
            "it must be longer than zero",
        )?;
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

fn check_forges(settings: &Settings) -> Result<(), ConfigError> {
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

fn check_repos(settings: &Settings) -> Result<(), ConfigError> {
    require(
        !settings.repos.is_empty(),
        &["repo"],
        "add a [[repo]]; repositories that are not listed are ignored",
    )?;
    for (at, repo) in settings.repos.iter().enumerate() {
        let index = &at.to_string();
        known_forge(settings, &repo.forge, &["repo", index, "forge"])?;
        let name = repo.name.as_str();
        let has_groups = settings
            .forge(&repo.forge)
            .is_some_and(|forge| forge.kind == ForgeKind::Gitlab);
        let is_too_deep = !has_groups && name.matches('/').count() > 1;
        let is_valid = match repo.name.is_literal() {
            true => {
                let is_path = RepoName::new(&repo.forge, name).is_some() && !name.ends_with(".git");
                is_path && !is_too_deep && !name.contains("/-/")
            }
            false => name.contains('/') || name == "**",
        };
        let advice = match has_groups {
            true => {
                "write it as `group/name` with any subgroups between, or as a glob such as `group/**`"
            }
            false => "write it as `owner/name`, or as a glob such as `owner/*`",
        };
        require(is_valid, &["repo", index, "name"], advice)?;
        let is_findable = |forge: &ForgeSettings| {
            forge.webhook_secret.is_some() || forge.list_repositories != Some(false)
        };
        require(
            repo.name.is_literal() || settings.forge(&repo.forge).is_some_and(is_findable),
            &["repo", index, "name"],
            "nothing would find a glob's repositories; give the forge a `webhook_secret`, or turn `list_repositories` on",
        )?;
        require(
            repo.apply_before_merge || !repo.automerge,
            &["repo", index, "automerge"],
            "it merges a pull once that has been applied, so it needs `apply_before_merge = true`",
        )?;
        require(
            repo.mirror != MirrorMode::Both || settings.slack.listens(),
            &["repo", index, "mirror"],
            "to hear of replies, Planwire needs `slack.app_token` or `slack.signing_secret`",
        )?;
        check_takeover(settings, repo, index)?;
        check_policies(settings, repo, index)?;
        if let Some(rule) = &repo.no_op {
            let at = |key| ["repo", index, "no_op", key];
            require(
                !rule.authors.is_empty(),
                &at("authors"),
                r#"list whose pulls it is for, as in ["renovate[bot]"]"#,
            )?;
            require(
                !rule.files.is_empty(),
                &at("files"),
                r#"list what they may change, as in ["**/.terraform.lock.hcl"]"#,
            )?;
            let advice = "a move is applied by the merge, so it needs `apply_on_merge = true`";
            require(
                repo.apply_on_merge || !rule.allow_moves,
                &at("allow_moves"),
                advice,
            )?;
        }
        for (key, env) in [("plan_env", &repo.plan_env), ("apply_env", &repo.apply_env)] {
            for (glob, name) in env
                .iter()
                .flat_map(|(glob, variables)| variables.keys().map(move |name| (glob, name)))
            {
                let is_name = !name.is_empty() && !name.contains(['=', ' ', '\0']);
                require(
                    is_name,
                    &["repo", index, key, glob.as_str(), name],
                    "this is not the name of a variable",
                )?;
            }
        }
    }
    Ok(())
}

/// Checks the keys that are there for those who come from Atlantis, and `drift_every`.
fn check_takeover(
    settings: &Settings,
    repo: &RepoSettings,
    index: &str,
) -> Result<(), ConfigError> {
    let at = |key| ["repo", index, key];
    require(
        repo.is_shadow() || repo.live.is_empty(),
        &at("live"),
        r#"it is for `mode = "shadow"`; remove it"#,
    )?;
    let one_word = "use one word of letters, digits, `-` and `_`, with no slash";
    require(
        repo.answers_to.iter().all(|name| is_login(name)),
        &at("answers_to"),
        one_word,
    )?;
    require(
        repo.status_prefix.as_deref().is_none_or(is_login),
        &at("status_prefix"),
        one_word,
    )?;
    let is_plain_path =
        |path: &String| path.split('/').all(|name| !["", ".", ".."].contains(&name));
    let advice = "write a path from the root of the repository, such as \"infra/atlantis.yaml\"";
    require(
        repo.atlantis_file.as_ref().is_none_or(is_plain_path),
        &at("atlantis_file"),
        advice,
    )?;
    let defined: Vec<&str> = settings.workflows.keys().map(String::as_str).collect();
    for (key, names) in [
        ("workflow", repo.workflow.as_slice()),
        ("allowed_workflows", &repo.allowed_workflows),
    ] {
        for name in names.iter().filter(|name| *name != DEFAULT_WORKFLOW) {
            let advice = format!("there is no [workflow.{name}]; {}", suggest(name, &defined));
            require(defined.contains(&name.as_str()), &at(key), &advice)?;
        }
    }
    require(
        repo.drift_every.is_none_or(|time| !time.0.is_zero()),
        &at("drift_every"),
        "it must be longer than zero",
    )
}

fn check_policies(
    settings: &Settings,
    repo: &RepoSettings,
    index: &str,
) -> Result<(), ConfigError> {
    for (number, policy) in repo.policies.iter().enumerate() {
        let place = number.to_string();
        let at = |key| ["repo", index, "policy", &place, key];
        let is_first = repo.policies[..number]
            .iter()
            .all(|other| other.name != policy.name);
        require(
            is_first && !policy.name.trim().is_empty(),
            &at("name"),
            "give each policy a name of its own",
        )?;
        require(
            policy.path.is_absolute(),
            &at("path"),
            "use an absolute path on the server",
        )?;
        let overlaps =
            |folder: &PathBuf| policy.path.starts_with(folder) || folder.starts_with(&policy.path);
        let advice = "a pull could change it, as it is in `engine.writable`; move it";
        require(
            !settings.engine.writable.iter().any(overlaps),
            &at("path"),
            advice,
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
