//! Tells the kind of a file from its name.

use super::path;

/// Whether a file is Terraform or OpenTofu code.
pub fn is_configuration(path: &str) -> bool {
    let name = path::file_name(path);
    // Engines skip hidden files.
    !name.starts_with('.')
        && [".tf", ".tofu", ".tf.json", ".tofu.json"]
            .iter()
            .any(|ending| name.ends_with(ending))
}

pub const ATLANTIS_FILES: [&str; 2] = ["atlantis.yaml", "atlantis.yml"];

pub const MANIFEST_FILES: [&str; 2] = ["planwire.yaml", "planwire.yml"];

/// Whether a file has one of the usual names of a manifest.
pub fn is_manifest(file: &str) -> bool {
    MANIFEST_FILES.contains(&file) || ATLANTIS_FILES.contains(&file)
}

/// Returns the names to look for a manifest under, in order. `atlantis_file` takes the place of
/// Atlantis's usual ones.
pub fn manifest_names(atlantis_file: Option<&str>) -> Vec<&str> {
    [
        &MANIFEST_FILES[..],
        atlantis_file
            .as_ref()
            .map_or(&ATLANTIS_FILES[..], std::slice::from_ref),
    ]
    .concat()
}

const UNIT_FILES: [&str; 2] = ["terragrunt.hcl", "terragrunt.hcl.json"];

pub fn is_unit_file(file: &str) -> bool {
    UNIT_FILES.contains(&path::file_name(file))
}

pub fn is_version_file(file: &str) -> bool {
    [
        ".terraform-version",
        ".opentofu-version",
        ".terragrunt-version",
    ]
    .contains(&path::file_name(file))
}

pub const STACK_FILE: &str = "terragrunt.stack.hcl";
/// The folder beside a stack's file in which Terragrunt generates its units.
pub const STACK_FOLDER: &str = ".terragrunt-stack";
pub const VALUES_FILE: &str = "terragrunt.values.hcl";
