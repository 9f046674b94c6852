//! Checks what is on this machine: programs, confinement, the data folder and the database.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Finding, Report};
use crate::app::database::existing_store;
use crate::config::{Confinement, Settings, Variables};
use crate::engine::Environment;
use crate::store::Store;
use crate::{engine, git};

/// Checks this machine, and returns the database if a server has used it.
pub async fn check(
    settings: &Settings,
    variables: &Variables,
    report: Report<'_>,
) -> Option<Store> {
    report(Finding::of(
        "git",
        git::version()
            .await
            .context("install git, and put it on the PATH"),
    ));
    let environment = Environment::for_server(variables, settings, &settings.own_secrets());
    for (subject, found) in programs(settings) {
        let version = async {
            let program = found?;
            let version = engine::version_of(&program, &environment).await;
            let version = version
                .with_context(|| format!("{} does not run; install it again", program.display()))?;
            anyhow::Ok(format!("{version}, at {}", program.display()))
        };
        report(Finding::of(subject, version.await));
    }
    if settings.engine.binary.is_none() && engine::installed().len() > 1 {
        let advice = "there are two, so a project with no lock file or version file fails; set `engine.binary`";
        report(Finding::warning("engine", advice));
    }
    for policy in settings
        .repos
        .iter()
        .flat_map(|repo| &repo.policies)
        .filter(|policy| !policy.path.exists())
    {
        let advice = format!(
            "there is no {}, so every apply is blocked; mend its `path`",
            policy.path.display()
        );
        report(Finding::fault(&format!("policy {}", policy.name), advice));
    }
    report(confinement(settings.engine.confinement));
    report(Finding::of(
        "data_dir",
        data_dir(&settings.data_dir, settings.limits.free_disk_mib),
    ));

    let store = existing_store(&settings.into()).await;
    let kind = if settings.database_url.is_some() {
        "PostgreSQL"
    } else {
        "SQLite"
    };
    let (finding, store) = match store {
        Ok(None) => (Ok(format!("{kind}; the first start will set it up")), None),
        Ok(store) => (Ok(format!("{kind}, and this version can use it")), store),
        Err(error) => (Err(error), None),
    };
    report(Finding::of("database", finding));
    store
}

fn programs(
    Settings {
        engine: named,
        repos,
        ..
    }: &Settings,
) -> Vec<(&'static str, Result<PathBuf>)> {
    let mut engines: Vec<_> = match &named.binary {
        Some(binary) => vec![engine::find_configured(binary)],
        None => engine::installed().into_iter().map(Ok).collect(),
    };
    if engines.is_empty() && !named.download {
        engines.push(engine::only_one_installed());
    }
    let terragrunt = Some(engine::find_terragrunt(named.terragrunt.as_deref()));
    let terragrunt = terragrunt.filter(|found| found.is_ok() || named.terragrunt.is_some());
    let has_policies = repos.iter().any(|repo| !repo.policies.is_empty());
    let conftest = has_policies.then(|| engine::find_conftest(named.conftest.as_deref()));
    let others = terragrunt
        .map(|found| ("terragrunt", found))
        .into_iter()
        .chain(conftest.map(|found| ("conftest", found)));
    engines
        .into_iter()
        .map(|found| ("engine", found))
        .chain(others)
        .collect()
}

fn confinement(wanted: Confinement) -> Finding {
    const SUBJECT: &str = "confinement";
    const EXPOSED: &str = "a pull's code can read Planwire's secrets";
    match (wanted, engine::confinement_gaps()) {
        (Confinement::Off, _) => Finding::warning(
            SUBJECT,
            format!("it is off, so {EXPOSED}; remove `engine.confinement`"),
        ),
        (Confinement::Required, Err(why)) => Finding::fault(
            SUBJECT,
            format!("it is required, but {why:#}. {}", engine::HOW_TO_CONFINE),
        ),
        (_, Err(why)) => Finding::warning(
            SUBJECT,
            format!("{why:#}. So {EXPOSED}; run the server on a recent Linux"),
        ),
        (_, Ok(gaps)) if gaps.is_empty() => {
            Finding::ok(SUBJECT, "the engine is confined with Landlock")
        }
        (_, Ok(gaps)) => Finding::warning(
            SUBJECT,
            format!("with Landlock, but the engine can {}", gaps.join(", and ")),
        ),
    }
}

fn data_dir(path: &Path, reserve: usize) -> Result<String> {
    let path = std::path::absolute(path)?;
    let existing = path
        .ancestors()
        .find(|folder| folder.exists())
        .unwrap_or(&path);
    let is_writable = tempfile::tempdir_in(existing).is_ok();
    ensure!(
        is_writable,
        "{} is not a folder that this user can write to; choose another",
        existing.display()
    );
    let free = engine::free_mib(existing)?;
    ensure!(
        free.is_none_or(|free| free >= reserve as u64),
        "{} has under {reserve} MiB free; make room",
        path.display()
    );
    Ok(format!(
        "{}{}",
        path.display(),
        free.map(|free| format!(", with {free} MiB free"))
            .unwrap_or_default()
    ))
}
