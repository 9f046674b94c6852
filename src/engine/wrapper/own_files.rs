//! Hides Terragrunt's own record files from the engine.
//!
//! Terragrunt keeps them among its copies of a unit's files. They have the checkout's path in them,
//! so an archive of such a folder would differ in every run.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::cache_of;
use crate::engine::files;

const RECORDS: [&str; 4] = [
    ".terragrunt-source-manifest",
    ".terragrunt-module-manifest",
    ".terragrunt-source-version",
    ".terragrunt-init-required",
];

/// Runs `work` with the records removed from the unit's copy that `dir` lies in, and then puts them
/// back for Terragrunt.
pub(super) fn set_aside_during<T>(dir: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let is_copied = |entry: &walkdir::DirEntry| {
        entry.file_name() != ".terraform" && entry.file_name() != ".git"
    };
    let entries = cache_of(dir).into_iter().flat_map(|root| {
        walkdir::WalkDir::new(root)
            .into_iter()
            .filter_entry(is_copied)
    });
    let found = entries
        .flatten()
        .filter(|entry| RECORDS.iter().any(|name| entry.file_name() == *name));
    let mut records: Vec<(PathBuf, Vec<u8>)> = Vec::new();
    for path in found.map(walkdir::DirEntry::into_path).collect::<Vec<_>>() {
        let contents =
            files::read(&path).and_then(|contents| std::fs::remove_file(&path).map(|()| contents));
        records.push((
            path.clone(),
            contents.with_context(|| format!("cannot set {} aside", path.display()))?,
        ));
    }
    let outcome = work();
    for (path, contents) in records {
        // If a record is missing, Terragrunt only copies the unit again. So an error here must not
        // hide how the engine ended.
        let _ = std::fs::write(path, contents);
    }
    outcome
}
