//! Works out which of the paths in an environment variable may lead to credentials.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::engine::files;
use crate::util::redact::names::has_secret_word;

/// The size of the largest file that is read for secrets. A larger one is taken to be data.
const MAX_FILE_BYTES: u64 = 256 << 10;
/// Parts of the names of variables that point to certificate authorities. Every run needs those,
/// and they are no secret.
const AUTHORITIES: [&str; 7] = [
    "CA_BUNDLE",
    "CA_CERT",
    "CACERT",
    "CA_FILE",
    "CAINFO",
    "ROOTCERT",
    "SSL_CERT_FILE",
];

/// Returns the paths in a variable's value that may hold credentials.
///
/// Any existing file counts, unless it is a program. If the variable's name suggests secrets or
/// settings, a file that does not exist yet counts too, and for settings so does a folder.
pub fn named_by(name: &str, value: &str) -> Vec<PathBuf> {
    let name_has = |words: &[&str]| {
        words
            .iter()
            .any(|word| name.to_ascii_uppercase().contains(word))
    };
    if name_has(&AUTHORITIES) {
        return Vec::new();
    }
    let is_settings = name.contains("CONFIG") && !name.starts_with("TF_VAR_");
    let is_file_of_secrets = has_secret_word(name) || name_has(&["CERTIFICATE", "KUBECONFIG"]);
    let is_meant =
        |path: &PathBuf| is_settings || (is_file_of_secrets && !path.is_dir()) || is_data(path);
    let words = words_in(value).filter(|path| is_data(path));
    listed_in(value).filter(is_meant).chain(words).collect()
}

fn listed_in(value: &str) -> impl Iterator<Item = PathBuf> {
    // A URL has a colon too, and must not be split as a list of paths.
    std::env::split_paths(value).filter(|path| value.starts_with('/') && path.is_absolute())
}

/// Returns the paths in such values as `ssh -i /keys/id`, `-var-file=/keys/prod.tfvars` and
/// `file:///keys/token`.
fn words_in(value: &str) -> impl Iterator<Item = PathBuf> {
    let words = value.split(|c: char| c.is_whitespace() || "=:,'\"".contains(c));
    words.map(PathBuf::from).filter(|path| path.is_absolute())
}

/// A path in a variable's value, for a runner that must hide the file and is not given the value.
///
/// A password can look like a path. So this has only the hash of each step, which lets a machine
/// that has the file find it.
#[derive(Serialize, Deserialize)]
pub struct HashedPath {
    variable: String,
    steps: Vec<[u8; 32]>,
}

impl HashedPath {
    pub fn all_in(variable: &str, value: &str) -> Vec<Self> {
        let hashed = |path: PathBuf| {
            let path = path_clean::clean(path);
            let below_root = path.ancestors().filter(|step| step.parent().is_some());
            let mut steps: Vec<_> = below_root.map(hash).collect();
            steps.reverse();
            Self {
                variable: variable.to_owned(),
                steps,
            }
        };
        listed_in(value)
            .chain(words_in(value))
            .map(hashed)
            .collect()
    }

    /// Returns the path, if it is on this machine and may hold credentials.
    pub fn find(&self) -> Option<PathBuf> {
        let descend = |folder: PathBuf, step: &[u8; 32]| {
            let mut entries = folder.read_dir().ok()?.flatten().map(|entry| entry.path());
            entries.find(|entry| hash(entry) == *step)
        };
        let path = self.steps.iter().try_fold(PathBuf::from("/"), descend)?;
        named_by(&self.variable, path.to_str()?).into_iter().next()
    }
}

fn hash(path: &Path) -> [u8; 32] {
    Sha256::digest(path.as_os_str().as_encoded_bytes()).into()
}

pub fn read(file: &Path) -> Option<String> {
    file.metadata()
        .ok()
        .filter(|it| it.len() <= MAX_FILE_BYTES)
        .and_then(|_| files::read_text(file).ok())
}

/// Whether `path` is a file that is not a program, going by its first bytes. A file's mode says
/// little, as a mounted secret is often executable.
fn is_data(path: &Path) -> bool {
    let mut start = [0; 4];
    let is_program = |start: &[u8]| start.starts_with(b"#!") || start == b"\x7fELF";
    path.is_file()
        && !File::open(path)
            .and_then(|mut file| file.read(&mut start))
            .is_ok_and(|_| is_program(&start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_and_folders_of_credentials_are_told_from_other_paths() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let there = file.path().to_str().unwrap();
        let cases: [(&str, &str, &[&str]); 11] = [
            ("KUBECONFIG", "/keys/a:/keys/b", &["/keys/a", "/keys/b"]),
            ("ARM_CLIENT_CERTIFICATE_PATH", "/keys/c", &["/keys/c"]),
            ("CLOUDSDK_CONFIG", "/etc", &["/etc"]),
            ("PGPASSFILE", there, &[there]),
            (
                "GIT_SSH_COMMAND",
                &format!("/bin/sh -i '{there}'"),
                &[there],
            ),
            ("AWS_CA_BUNDLE", there, &[]),
            ("SHELL", "/bin/sh", &[]),
            ("TF_VAR_parameter", "/prod/db", &[]),
            ("TF_VAR_key_prefix", "/", &[]),
            ("TOKEN_URL", "https://example.com/token", &[]),
            ("PATH", "/usr/bin:/bin", &[]),
        ];
        for (name, value, expected) in cases {
            let mut found = named_by(name, value);
            found.dedup();
            assert_eq!(
                found,
                Vec::from_iter(expected.iter().map(PathBuf::from)),
                "{name}"
            );
        }
    }
}
