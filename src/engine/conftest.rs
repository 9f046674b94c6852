//! Checks a plan's JSON against a policy. Conftest gets a folder of its own, which no code of the
//! pull's can reach.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::files;
use super::plan::SavedPlan;
use super::process::command_env::CommandEnv;
use super::toolchain::binary;
use super::wrapper::masked;
use crate::domain::plan::policy::{PolicyCheck, PolicyFinding, RegoVersion};
use crate::util::text::shorten;

const INPUT: &str = "plan.json";
const MAX_MESSAGE: usize = 1_000;

/// The result of a policy in one namespace, as Conftest prints it.
#[derive(Deserialize)]
struct Outcome {
    successes: usize,
    #[serde(default)]
    failures: Vec<Message>,
    #[serde(default)]
    warnings: Vec<Message>,
    #[serde(default)]
    exceptions: Vec<Message>,
}

#[derive(Deserialize)]
struct Message {
    msg: String,
}

/// Checks a plan against one policy, and returns the finding with its secrets masked. If the policy
/// cannot be evaluated, that is a finding too, with `error` set.
pub async fn check_policy(
    site: CommandEnv,
    conftest: Option<PathBuf>,
    policy: &PolicyCheck,
    plan: &SavedPlan,
    cancel: CancellationToken,
) -> PolicyFinding {
    let args = arguments(policy);
    let json = plan.json.clone();
    let test = async move |site: &CommandEnv| {
        std::fs::write(site.dir.join(INPUT), json.as_slice())?;
        let conftest = site.engine(binary::find_conftest(conftest.as_deref())?)?;
        let finished = conftest
            .run(
                &args.iter().map(String::as_str).collect::<Vec<_>>(),
                None,
                &cancel,
            )
            .await?;
        let printed = files::read_record(&finished.stdout, site.limits.most_output)?;
        let outcomes: Vec<Outcome> = serde_json::from_slice(&printed)
            .ok()
            .with_context(|| finished.errors())?;
        ensure!(
            finished.succeeded() || outcomes.iter().any(|it| !it.failures.is_empty()),
            finished.errors()
        );
        let has_judged = |it: &Outcome| {
            it.successes + it.failures.len() + it.warnings.len() + it.exceptions.len() > 0
        };
        ensure!(
            outcomes.iter().any(has_judged),
            "it has no `deny`, `violation` or `warn` rule in its namespaces"
        );
        Ok(outcomes)
    };
    let outcomes = site.confined(test).await;
    let redactor = plan.secrets.redactor();
    let shown = |text: &str| {
        shorten(
            masked(&redactor.redact(text), &plan.masks)
                .replace('\0', "")
                .trim(),
            MAX_MESSAGE,
        )
    };
    let messages = |kind: fn(&Outcome) -> &[Message]| {
        let mut all: Vec<String> = outcomes
            .iter()
            .flatten()
            .flat_map(kind)
            .map(|it| shown(&it.msg))
            .collect();
        all.sort();
        all
    };
    PolicyFinding {
        policy: policy.name.clone(),
        failures: messages(|outcome| &outcome.failures),
        warnings: messages(|outcome| &outcome.warnings),
        error: outcomes.as_ref().err().map(|error| shown(error)),
        waived_by: None,
    }
}

/// Returns Conftest's arguments for a policy. Without `--show-builtin-errors`, a rule whose
/// function fails would simply not fire.
fn arguments(policy: &PolicyCheck) -> Vec<String> {
    let mut args = Vec::from(
        [
            "test",
            "--no-color",
            "--output=json",
            "--show-builtin-errors",
            "--policy",
        ]
        .map(String::from),
    );
    args.push(policy.path.to_string_lossy().into_owned());
    args.extend(
        policy
            .namespaces
            .iter()
            .map(|namespace| format!("--namespace={namespace}")),
    );
    if policy.namespaces.is_empty() {
        args.push("--all-namespaces".to_owned());
    }
    if policy.rego_version == Some(RegoVersion::V0) {
        args.push("--rego-version=v0".to_owned());
    }
    args.push(INPUT.to_owned());
    args
}

/// Returns a fingerprint that changes when any file of a policy does.
pub fn fingerprint_of_policy(path: &Path) -> String {
    let entries = walkdir::WalkDir::new(path)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .flatten();
    entries
        .map(|entry| binary::fingerprint(entry.path()))
        .collect()
}
