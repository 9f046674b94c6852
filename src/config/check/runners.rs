//! Checks `runner_url`, and each `[[runner]]`.

use super::{ConfigError, NOT_ZERO, PRIVATE_URL, require};
use crate::config::{RunnerKind, RunnerSettings, Settings};

pub(super) fn check(settings: &Settings) -> Result<(), ConfigError> {
    let url = settings.runner_url.as_ref();
    require(
        url.is_none_or(|url| url.is_private()),
        &["runner_url"],
        PRIVATE_URL,
    )?;
    for (at, runner) in settings.runners.iter().enumerate() {
        let index = &at.to_string();
        let check =
            |holds, key: &str, advice: &str| require(holds, &["runner", index, key], advice);
        check(
            url.is_some(),
            "name",
            "runners dial the server, so set `runner_url` at the top of the file",
        )?;
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        check(
            (1..=63).contains(&runner.name.len())
                && runner.name.chars().all(is_plain)
                && runner.name.trim_matches('-') == runner.name,
            "name",
            "it is a label of its Jobs, so use up to 63 small letters and digits, with `-` between",
        )?;
        let is_first = settings.runners[..at]
            .iter()
            .all(|it| it.name != runner.name);
        check(is_first, "name", "another [[runner]] has this name")?;
        check(
            !runner.projects.is_empty(),
            "projects",
            r#"list its projects, or write ["**"] for all"#,
        )?;
        check(!runner.start_timeout.0.is_zero(), "start_timeout", NOT_ZERO)?;
        for (key, kind, is_required, is_set) in keys_of_kinds(runner) {
            let is_own = kind == runner.kind;
            check(
                is_own || !is_set,
                key,
                "this key is for the other `kind` of runner",
            )?;
            check(
                !(is_own && is_required) || is_set,
                key,
                "this `kind` of runner needs this key",
            )?;
        }
    }
    Ok(())
}

/// Lists the keys that only one kind has: each with that kind, whether that requires it, and whether
/// it is set.
fn keys_of_kinds(runner: &RunnerSettings) -> [(&'static str, RunnerKind, bool, bool); 7] {
    use RunnerKind::{Command, Kubernetes};
    [
        ("command", Command, true, !runner.command.is_empty()),
        ("env", Command, false, !runner.env.is_empty()),
        (
            "pod_template",
            Kubernetes,
            true,
            runner.pod_template.is_some(),
        ),
        (
            "plan_service_account",
            Kubernetes,
            true,
            runner.plan_service_account.is_some(),
        ),
        (
            "apply_service_account",
            Kubernetes,
            true,
            runner.apply_service_account.is_some(),
        ),
        ("namespace", Kubernetes, false, runner.namespace.is_some()),
        ("kubeconfig", Kubernetes, false, runner.kubeconfig.is_some()),
    ]
}
