//! The files of a repository that discovery reads, taken from a commit or from a folder.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use super::{manifest, module, path};

/// Folders that tools fill with copies of modules.
const GENERATED: &[&str] = &[".git", ".terraform", ".terragrunt-cache", "node_modules"];
const LONGEST_LINK_CHAIN: usize = 8;

#[derive(Debug, Default)]
pub struct Tree(BTreeMap<String, Entry>);

#[derive(Debug)]
pub enum Entry {
    File(Vec<u8>),
    /// A symbolic link, with its target as written.
    Link(String),
}

impl Tree {
    /// Whether discovery needs a path.
    pub fn wants(path: &str, is_link: bool) -> bool {
        let is_read = is_link || module::is_configuration(path) || manifest::FILE_NAMES.contains(&path);
        is_read && !path.split('/').any(|segment| GENERATED.contains(&segment))
    }

    pub fn read(root: &Path) -> io::Result<Self> {
        let is_own =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !GENERATED.iter().any(|name| entry.file_name() == *name);
        let mut tree = BTreeMap::new();
        for entry in walkdir::WalkDir::new(root).min_depth(1).into_iter().filter_entry(is_own) {
            let entry = entry?;
            let Some(path) = entry.path().strip_prefix(root).ok().and_then(Path::to_str) else { continue };
            if entry.file_type().is_file() && Self::wants(path, false) {
                tree.insert(path.to_owned(), Entry::File(std::fs::read(entry.path())?));
            } else if entry.path_is_symlink() {
                tree.insert(path.to_owned(), Entry::Link(std::fs::read_link(entry.path())?.to_string_lossy().into()));
            }
        }
        Ok(Self(tree))
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The paths that a link leads through, for as long as they stay in the repository.
    pub(super) fn link_targets(&self, link: &str) -> impl Iterator<Item = String> {
        let follow = |link: &str| match self.0.get(link)? {
            Entry::Link(target) => path::join(path::parent(link), target),
            Entry::File(_) => None,
        };
        std::iter::successors(follow(link), move |link| follow(link)).take(LONGEST_LINK_CHAIN)
    }

    pub(super) fn contents(&self, path: &str) -> Option<&[u8]> {
        match self.0.get(self.link_targets(path).last().as_deref().unwrap_or(path))? {
            Entry::File(bytes) => Some(bytes),
            Entry::Link(_) => None,
        }
    }
}

impl FromIterator<(String, Entry)> for Tree {
    fn from_iter<I: IntoIterator<Item = (String, Entry)>>(entries: I) -> Self {
        Self(entries.into_iter().collect())
    }
}
