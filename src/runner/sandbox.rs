//! Works out from the settings what the sandbox hides from an engine, and the limits of a run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::config::{Settings, Variables};
use crate::data_dir::DataDir;
use crate::engine::{Environment, RunLimits, Sandbox};
use crate::launcher;

/// Returns the sandbox that every run starts from. `None` if the engine is not confined.
pub fn configure(
    settings: &Settings,
    variables: &Variables,
    data_dir: &DataDir,
) -> Result<Option<Sandbox>> {
    let hidden = settings
        .private_files()
        .cloned()
        .chain(
            settings
                .runners
                .iter()
                .flat_map(|it| launcher::credential_files(it, variables)),
        )
        .map(std::path::absolute)
        .collect::<Result<Vec<_>, _>>()?;
    let programs = settings
        .engine
        .binary
        .iter()
        .chain(&settings.engine.terragrunt)
        .chain(&settings.engine.conftest);
    let policies = settings
        .repos
        .iter()
        .flat_map(|repo| &repo.policies)
        .map(|policy| &policy.path);
    let home = variables
        .get("HOME")
        .and_then(|home| Path::new(home).canonicalize().ok());
    // A test plan of `doctor` has a data folder of its own, and the server's is hidden from it too.
    let root = settings
        .data_dir
        .canonicalize()
        .unwrap_or_else(|_| data_dir.root().to_owned());
    let in_home = home
        .filter(|home| home.starts_with(&root))
        .map_or(Vec::new(), |home| dot_files(&home));
    let sandbox = Sandbox {
        hidden: [hidden, data_dir.private_paths(), vec![root]].concat(),
        readable: programs.chain(policies).cloned().chain(in_home).collect(),
        writable: settings.engine.writable.clone(),
    };
    sandbox.enable(settings.engine.confinement)
}

/// Returns the entries of `home` whose names start with a dot. They have to stay readable: a
/// service's home is often its data folder, which is hidden, and has its cloud credentials in it.
fn dot_files(home: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(home).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.path())
        .collect()
}

/// Returns the credential files that any `apply_env` names.
fn apply_files(settings: &Settings) -> BTreeSet<PathBuf> {
    let tables = settings.repos.iter().flat_map(|repo| repo.apply_tables());
    tables
        .flat_map(|table| {
            Environment::for_person(&Variables::new())
                .with(table)
                .credential_files()
        })
        .collect()
}

/// Returns the limits of a run with the environment `own`. Its sandbox also hides the credential
/// files of every `apply_env`, except those that `own` names.
pub fn run_limits(settings: &Settings, sandbox: Option<Sandbox>, own: &Environment) -> RunLimits {
    let sandbox = sandbox.map(|mut sandbox| {
        sandbox
            .hidden
            .extend(&apply_files(settings) - &own.credential_files());
        sandbox
    });
    limits_within(settings, sandbox)
}

pub fn limits_within(settings: &Settings, sandbox: Option<Sandbox>) -> RunLimits {
    RunLimits {
        sandbox,
        plan_time: settings.limits.plan_time.0,
        most_output: settings.limits.engine_output_bytes(),
    }
}
