//! Finds the versions of an engine that are installed, by the names and folders that they are kept
//! under.

use std::path::{Path, PathBuf};

use super::binary::is_executable;
use crate::domain::project::version;
use crate::domain::project::version::{Distribution, Version};
use crate::engine::environment::Environment;

/// For each version manager: the variable that moves its folder, that folder below the home, and
/// the way from there to the versions of Terraform and of OpenTofu.
const MANAGERS: [(&str, &str, [&str; 2]); 5] = [
    ("TFENV_CONFIG_DIR", ".tfenv", ["versions", ""]),
    ("TOFUENV_CONFIG_DIR", ".tofuenv", ["", "versions"]),
    ("TENV_ROOT", ".tenv", ["Terraform", "OpenTofu"]),
    (
        "ASDF_DATA_DIR",
        ".asdf",
        ["installs/terraform", "installs/opentofu"],
    ),
    (
        "MISE_DATA_DIR",
        ".local/share/mise",
        ["installs/terraform", "installs/opentofu"],
    ),
];
/// The folders below the home in which tfswitch and Atlantis keep binaries with their versions in
/// their names.
const SUFFIXED: [&str; 2] = [".terraform.versions", ".atlantis/bin"];

pub struct InstallDirs {
    /// Folders with files such as `terraform1.9.8`.
    suffixed: Vec<PathBuf>,
    /// The folders of version managers, which have a folder for each version.
    managed: Vec<(Distribution, PathBuf)>,
}

impl InstallDirs {
    /// Returns the folders in which to look for engines. `variables` are those of the server's
    /// process, whether the engine inherits them or not.
    pub fn of(variables: &Environment, downloads: &Path) -> Self {
        let home = variables.get("HOME").map(Path::new);
        let on_path = std::env::split_paths(variables.get("PATH").unwrap_or_default());
        let in_home = SUFFIXED
            .iter()
            .filter_map(|folder| Some(home?.join(folder)));
        let mut managed = Vec::new();
        for (variable, usual, ways) in MANAGERS {
            let Some(root) = variables
                .get(variable)
                .map(PathBuf::from)
                .or(home.map(|home| home.join(usual)))
            else {
                continue;
            };
            let known = [Distribution::Terraform, Distribution::Opentofu]
                .into_iter()
                .zip(ways);
            managed.extend(
                known
                    .filter(|(_, way)| !way.is_empty())
                    .map(|(engine, way)| (engine, root.join(way))),
            );
        }
        let suffixed = on_path
            .chain(in_home)
            .chain([downloads.to_owned()])
            .filter(|it| it.is_absolute())
            .collect();
        Self { suffixed, managed }
    }

    pub fn versions_of(&self, engine: Distribution) -> Vec<(Version, PathBuf)> {
        let suffixed = self
            .suffixed
            .iter()
            .flat_map(|folder| entries(folder))
            .filter_map(|(name, file)| {
                let suffix = name.strip_prefix(engine.program())?;
                Some((whole_version(suffix.trim_start_matches(['-', '_']))?, file))
            });
        let folders = self
            .managed
            .iter()
            .filter(|(of, _)| *of == engine)
            .flat_map(|(_, folder)| entries(folder));
        let managed = folders
            .filter_map(|(name, folder)| Some((whole_version(&name)?, folder)))
            .flat_map(|(it, folder)| {
                [folder.clone(), folder.join("bin")]
                    .map(|folder| (it.clone(), folder.join(engine.program())))
            });
        suffixed
            .chain(managed)
            .filter(|(_, file)| is_executable(file))
            .collect()
    }
}

/// Parses a version that has all three numbers. A name with only `1.9` in it stands for whichever
/// 1.9 it is linked to.
fn whole_version(text: &str) -> Option<Version> {
    version::parse(text).filter(|_| text.split('.').count() >= 3)
}

fn entries(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let listed = std::fs::read_dir(folder).into_iter().flatten().flatten();
    listed.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn versions_are_found_by_their_suffixes_and_in_the_folders_of_managers() {
        let home = tempfile::tempdir().unwrap();
        let at = |path: &str| home.path().join(path);
        let files = "bin/terraform1.1.0 bin/terraform-1.2.0 bin/terraform-docs bin/terraform1.9 bin/tofu1.8.0 \
                     .terraform.versions/terraform_1.3.0 .tfenv/versions/1.4.0/terraform .tenv/OpenTofu/1.9.0/tofu \
                     asdf/installs/terraform/1.5.0/bin/terraform .local/share/mise/installs/terraform/1.6.0/terraform";
        for file in files.split_whitespace() {
            testkit::git::write_files(home.path(), &[(file, "")]);
            std::fs::set_permissions(at(file), std::fs::Permissions::from_mode(0o755)).unwrap();
        }
        let variables = [
            ("HOME", at("")),
            ("PATH", at("bin")),
            ("ASDF_DATA_DIR", at("asdf")),
        ];
        let variables = variables
            .map(|(name, path)| (name.to_owned(), path.display().to_string()))
            .into();
        let places = InstallDirs::of(&Environment::for_person(&variables), &at("downloads"));
        let minors = Distribution::ALL.map(|engine| {
            std::collections::BTreeSet::from_iter(
                places
                    .versions_of(engine)
                    .into_iter()
                    .map(|(it, _)| it.minor),
            )
        });
        assert_eq!(minors, [[8, 9].into(), [1, 2, 3, 4, 5, 6].into()]);
    }
}
