//! Checks each `[[repo]]`.

use std::path::PathBuf;

use super::{ConfigError, NOT_ZERO, known_forge, require};
use crate::config::{ForgeKind, ForgeSettings, MirrorMode, RepoSettings, Settings};
use crate::domain::project::workflow::DEFAULT_WORKFLOW;
use crate::domain::pull::RepoName;
use crate::domain::rights::is_login;
use crate::util::text::suggest;

pub(super) fn check(settings: &Settings) -> Result<(), ConfigError> {
    require(
        !settings.repos.is_empty(),
        &["repo"],
        "add a [[repo]]; repositories that are not listed are ignored",
    )?;
    for (at, repo) in settings.repos.iter().enumerate() {
        let index = &at.to_string();
        known_forge(settings, &repo.forge, &["repo", index, "forge"])?;
        check_name(settings, repo, index)?;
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
        require(
            repo.drift_every.is_none_or(|time| !time.0.is_zero()),
            &["repo", index, "drift_every"],
            NOT_ZERO,
        )?;
        check_policies(settings, repo, index)?;
        check_no_op(repo, index)?;
        check_variables(repo, index)?;
    }
    Ok(())
}

fn check_name(settings: &Settings, repo: &RepoSettings, index: &str) -> Result<(), ConfigError> {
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
    )
}

/// Checks the keys that are there for those who come from Atlantis.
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
    Ok(())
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

fn check_no_op(repo: &RepoSettings, index: &str) -> Result<(), ConfigError> {
    let Some(rule) = &repo.no_op else {
        return Ok(());
    };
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
    )
}

fn check_variables(repo: &RepoSettings, index: &str) -> Result<(), ConfigError> {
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
    Ok(())
}
