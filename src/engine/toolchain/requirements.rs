//! Reads which engine a project's files ask for, and which versions of it they allow. `tofu` and
//! `terraform` share states but not formats, so the choice between them is never a guess.

use std::path::Path;

use super::binary::{TERRAFORM, TOFU, installed};
use super::tool_versions;
use crate::domain::project::version::{Constraint, Distribution};
use crate::domain::project::{Project, Terragrunt};
use crate::engine::files;
use crate::engine::providers::lock_file::LOCK_FILE;
use crate::engine::source::required_versions;
use crate::util::text;

/// Returns the engine that the files of a project ask for, with the name of the setting or file
/// that says so.
pub fn named_by_files(
    checkout: &Path,
    dir: &Path,
    unit: Option<&Terragrunt>,
) -> Option<(Distribution, &'static str)> {
    let by_unit = unit
        .and_then(|unit| unit.engine.as_deref())
        .map(|name| (name, "`terraform_binary`"));
    let (name, evidence) = by_unit.or_else(|| asked_for(checkout, dir))?;
    Some((
        Distribution::ALL
            .into_iter()
            .find(|it| it.program() == name)?,
        evidence,
    ))
}

/// Returns the versions that a project allows, with the name of the setting or file that says so. A
/// word such as `latest` in a version file demands nothing.
pub fn demanded(
    engine: Distribution,
    checkout: &Path,
    dir: &Path,
    project: &Project,
) -> Option<(Constraint, &'static str)> {
    let by_manifest = || {
        let wanted = Constraint::parse(project.config.tools.version.as_deref()?)?;
        Some((wanted, "`terraform_version`"))
    };
    let by_file = || {
        let name = engine.version_file();
        let nearest = files::folders_up_to(checkout, dir)
            .find_map(|folder| files::read(&folder.join(name)).ok())?;
        let contents = text::decode(&nearest).ok()?;
        let mut lines = contents
            .lines()
            .map(|line| line.split('#').next().unwrap_or_default().trim());
        let wanted = Constraint::parse(lines.find(|line| !line.is_empty())?)?;
        Some((wanted, name))
    };
    let by_code = || {
        let wanted = Constraint::parse(&required_versions(dir, engine).join(", "))?;
        Some((wanted, "`required_version`"))
    };
    by_manifest().or_else(by_file).or_else(by_code)
}

fn asked_for(checkout: &Path, dir: &Path) -> Option<(&'static str, &'static str)> {
    by_version_file(checkout, dir)
        .or_else(|| by_lock_file(dir))
        .or_else(|| by_tool_versions(checkout, dir))
}

/// The nearest folder with a version file decides, unless it has one for each engine.
fn by_version_file(checkout: &Path, dir: &Path) -> Option<(&'static str, &'static str)> {
    for folder in files::folders_up_to(checkout, dir) {
        let mut found = vec![
            (TOFU, ".opentofu-version"),
            (TERRAFORM, ".terraform-version"),
        ];
        found.retain(|(_, file)| folder.join(file).is_file());
        match found[..] {
            [] => {}
            [only] => return Some(only),
            _ => return None,
        }
    }
    None
}

fn by_lock_file(dir: &Path) -> Option<(&'static str, &'static str)> {
    let lock_file = files::read_text(&dir.join(LOCK_FILE)).ok()?;
    // OpenTofu can be told to use Terraform's registry, but not the other way round.
    [
        (TOFU, "\"registry.opentofu.org/"),
        (TERRAFORM, "\"registry.terraform.io/"),
    ]
    .into_iter()
    .find(|(_, registry)| lock_file.contains(registry))
    .map(|(name, _)| (name, "lock file"))
}

/// A pin for asdf or mise decides only where both engines are installed, which would otherwise be
/// an error.
fn by_tool_versions(checkout: &Path, dir: &Path) -> Option<(&'static str, &'static str)> {
    let is_pinned = |engine: &Distribution| tool_versions::pinned(*engine, checkout, dir).is_some();
    let pinned = Vec::from_iter(Distribution::ALL.into_iter().filter(is_pinned));
    (pinned.len() == 1 && installed().len() > 1)
        .then(|| (pinned[0].program(), "file for asdf or mise"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_version_file_decides_and_then_the_lock_file() {
        let checkout = tempfile::tempdir().unwrap();
        let dir = checkout.path().join("envs/prod");
        std::fs::create_dir_all(&dir).unwrap();
        let after_writing = |file: &str, contents: &str| {
            std::fs::write(checkout.path().join(file), contents).unwrap();
            asked_for(checkout.path(), &dir).map(|(name, _)| name)
        };
        assert_eq!(after_writing("envs/prod/main.tf", ""), None);
        assert_eq!(
            after_writing(
                "envs/prod/.terraform.lock.hcl",
                "provider \"registry.opentofu.org/a/b\" {}"
            ),
            Some(TOFU)
        );
        assert_eq!(
            after_writing(".terraform-version", "1.15.5"),
            Some(TERRAFORM)
        );
        assert_eq!(
            after_writing("envs/.opentofu-version", "1.11.5"),
            Some(TOFU)
        );
    }
}
