//! Finds the programs that Planwire runs, and tells when one of them has changed.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::engine::environment::Environment;

pub(super) const TOFU: &str = "tofu";
pub(super) const TERRAFORM: &str = "terraform";
const TERRAGRUNT: &str = "terragrunt";
const VERSION_TIME: Duration = Duration::from_secs(30);

/// The absolute path of an engine that was named outright.
pub fn find_configured(binary: &Path) -> Result<PathBuf> {
    ensure!(
        !binary.ends_with(TERRAGRUNT),
        "name tofu or terraform; Terragrunt is used by itself wherever there is a terragrunt.hcl, and runs that engine"
    );
    find("the engine", binary)
}

/// Returns the path of Terragrunt: the binary that is named, or else the one on the `PATH`.
pub fn find_terragrunt(binary: Option<&Path>) -> Result<PathBuf> {
    find("the program", binary.unwrap_or(TERRAGRUNT.as_ref()))
}

pub fn find_conftest(binary: Option<&Path>) -> Result<PathBuf> {
    find("the policy checker", binary.unwrap_or("conftest".as_ref()))
}

/// Returns the absolute path of `binary`, which the error calls `what`.
fn find(what: &str, binary: &Path) -> Result<PathBuf> {
    let is_path = binary.components().count() > 1;
    let place = if is_path {
        "is not an executable file"
    } else {
        "is not on PATH"
    };
    on_path(binary).with_context(|| {
        format!(
            "{what} `{}` {place}; install it, or give its full path",
            binary.display()
        )
    })
}

/// Returns the paths of `tofu` and `terraform`, for those that are on the `PATH`.
pub fn installed() -> Vec<PathBuf> {
    [TOFU, TERRAFORM]
        .iter()
        .filter_map(|name| on_path(name.as_ref()))
        .collect()
}

/// Returns the first line that a program prints for `--version`.
pub async fn version_of(program: &Path, environment: &Environment) -> Result<String> {
    let mut command = tokio::process::Command::new(program);
    command
        .arg("--version")
        .env_clear()
        .envs(environment.variables())
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output = tokio::time::timeout(VERSION_TIME, command.output())
        .await
        .ok()
        .context("it gave no answer in time")??;
    let first_line = |bytes| {
        String::from_utf8_lossy(bytes)
            .trim()
            .lines()
            .next()
            .unwrap_or_default()
            .to_owned()
    };
    ensure!(
        output.status.success(),
        "it ended with {} {}",
        output.status,
        first_line(&output.stderr)
    );
    Ok(first_line(&output.stdout))
}

/// Returns a fingerprint that changes when any of the `named` programs does, or the `tofu`,
/// `terraform` or `terragrunt` on the `PATH`.
pub fn fingerprint_of_installed<'a>(named: impl Iterator<Item = &'a PathBuf>) -> String {
    let usual = [TOFU, TERRAFORM, TERRAGRUNT]
        .into_iter()
        .filter_map(|name| on_path(name.as_ref()));
    named
        .cloned()
        .chain(usual)
        .map(|file| fingerprint(&file))
        .collect()
}

/// Returns a text made of a file's path, size and modification time. The contents are not read.
pub fn fingerprint(file: &Path) -> String {
    format!(
        "{file:?}{:?}",
        file.metadata()
            .ok()
            .map(|it| (it.len(), it.modified().ok()))
    )
}

/// Returns whichever of `tofu` and `terraform` is on the `PATH`. It is an error if both are, or
/// neither.
pub fn only_one_installed() -> Result<PathBuf> {
    match (on_path(TOFU.as_ref()), on_path(TERRAFORM.as_ref())) {
        (Some(only), None) | (None, Some(only)) => Ok(only),
        (None, None) => bail!(
            "neither tofu nor terraform is on PATH; install one, or set `engine.binary` to its path"
        ),
        (Some(_), Some(_)) => bail!(
            "both tofu and terraform are installed, and nothing says which this project uses; set `engine.binary` \
             (`--engine` for a preview), or commit a lock file, .opentofu-version or .terraform-version"
        ),
    }
}

fn on_path(name: &Path) -> Option<PathBuf> {
    std::path::absolute(which::which(name).ok()?).ok()
}

pub fn is_executable(file: &Path) -> bool {
    file.metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_missing_engine_is_called_the_engine() {
        let missing = Path::new("/nowhere/it");
        for (found, what) in [
            (find_configured(missing), "the engine"),
            (find_terragrunt(Some(missing)), "the program"),
            (find_conftest(Some(missing)), "the policy checker"),
        ] {
            let error = found.unwrap_err().to_string();
            assert!(error.starts_with(&format!("{what} `/nowhere/it` is not an executable file")));
        }
    }
}
