//! The files of a repository as discovery sees them, taken from a commit or from a folder.

pub mod init_files;
pub mod module;
pub mod naming;

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::io;
use std::path::Path;

use self::init_files::chooses_engine;
use self::module::Modules;
use self::naming::Name;
use super::eval::Value;
use super::file_kinds::STACK_FOLDER;
use super::{file_kinds, path};
use crate::domain::project::Workspaces;
use crate::util::text;

/// Folders that tools fill with copies of modules.
const TOOL_FOLDERS: &[&str] = &[".git", ".terraform", ".terragrunt-cache", "node_modules"];
const SETTINGS: &[&str] = &[
    ".hcl",
    ".hcl.json",
    ".tfvars",
    ".tfvars.json",
    ".tfbackend",
    ".conf",
    ".config",
];
/// The endings of data files and templates. Discovery reads them because code often takes its paths
/// from them, and a template may read files of its own.
const DATA: &[&str] = &[".yaml", ".yml", ".json", ".tftpl", ".tpl", ".tmpl"];
const MAX_DATA_SIZE: u64 = 64 << 10;
const MAX_BACKEND_FILE_SIZE: u64 = 8 << 10;
/// The most links that are followed in one path, which is the kernel's limit too.
pub(super) const MAX_LINKS: usize = 40;

#[derive(Debug, Default)]
pub struct Tree {
    entries: BTreeMap<String, Entry>,
    /// The mode and id that git has for each file. It is empty for a tree read from a folder.
    pub versions: BTreeMap<String, String>,
    /// The paths of the submodules. Their files are in the tree with all the others.
    pub submodules: BTreeSet<String>,
    pub options: DiscoveryOptions,
    /// The digest of each file that Terragrunt has generated from the stacks. `None` if it has not
    /// been run for this tree.
    pub(super) generated: Option<BTreeMap<String, String>>,
    /// A cache of decoded YAML and JSON, by its text. Hundreds of projects may decode the same
    /// file.
    decoded: RefCell<HashMap<String, Option<Value>>>,
    modules: OnceCell<Modules>,
}

/// What discovery needs to know from the server, besides the files.
#[derive(Clone, Debug, Default)]
pub struct DiscoveryOptions {
    /// The branch that the projects are for. With none, those of every branch count.
    pub branch: Option<String>,
    pub atlantis_file: Option<String>,
    /// What each root's backend lists, or why it cannot, by the root's directory. A root with no
    /// entry has not been asked.
    pub workspaces: BTreeMap<String, Result<Workspaces, String>>,
}

#[derive(Debug)]
pub enum Entry {
    File(Vec<u8>),
    /// A file whose contents do not matter.
    Unread,
    /// A symbolic link, with its target as written.
    Link(String),
}

/// A file that `terragrunt stack generate` has written.
#[derive(Clone)]
pub struct GeneratedFile {
    pub path: String,
    pub digest: String,
    /// `None` unless `Tree::wants` it.
    pub contents: Option<Vec<u8>>,
}

/// Where a path leads.
pub struct Resolved {
    /// The path at the end of all links, or `None` if that is outside the repository.
    pub path: Option<String>,
    /// The links on the way.
    pub links: Vec<String>,
}

impl Tree {
    /// The limit on the total size of the files that `wants` picks. It is needed because git packs
    /// a gigabyte of spaces into very little.
    pub const MAX_BYTES: u64 = 256 << 20;

    /// Whether discovery needs the contents of a file.
    pub fn wants(file: &str, size: u64) -> bool {
        let ends = |endings: &[&str]| endings.iter().any(|ending| file.ends_with(ending));
        let is_code = file_kinds::is_configuration(file)
            || file_kinds::is_manifest(file)
            || chooses_engine(file);
        let may_be_backend =
            || size <= MAX_BACKEND_FILE_SIZE && Name::of_unusual_backend_file(file).is_some();
        (is_code || ends(SETTINGS) || may_be_backend() || (ends(DATA) && size <= MAX_DATA_SIZE))
            && !is_in_tool_folder(file)
    }

    pub fn read(root: &Path) -> io::Result<Self> {
        let is_own = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !TOOL_FOLDERS.iter().any(|name| entry.file_name() == *name)
        };
        let mut tree = Vec::new();
        for entry in walkdir::WalkDir::new(root)
            .min_depth(1)
            .into_iter()
            .filter_entry(is_own)
        {
            let entry = entry?;
            let Some(path) = entry.path().strip_prefix(root).ok().and_then(Path::to_str) else {
                continue;
            };
            let contents = match entry.file_type() {
                kind if kind.is_symlink() => {
                    Entry::Link(std::fs::read_link(entry.path())?.to_string_lossy().into())
                }
                kind if !kind.is_file() => continue,
                _ if Self::wants(path, entry.metadata()?.len()) => {
                    Entry::File(std::fs::read(entry.path())?)
                }
                _ => Entry::Unread,
            };
            tree.push((path.to_owned(), contents));
        }
        Ok(tree.into_iter().collect())
    }

    /// Returns the tree with `files` added or replaced. They are the manifests that a hook has
    /// written.
    pub fn overlaid(mut self, files: &[(String, Vec<u8>)]) -> Self {
        self.entries.extend(
            files
                .iter()
                .map(|(path, contents)| (path.clone(), Entry::File(contents.clone()))),
        );
        if files
            .iter()
            .any(|(path, _)| file_kinds::is_configuration(path))
        {
            self.modules.take();
        }
        self
    }

    /// Returns the tree with the files of its stacks' units, in place of any that were committed.
    pub fn with_generated(mut self, files: &[GeneratedFile]) -> Self {
        self.entries
            .retain(|path, _| !path.split('/').any(|name| name == STACK_FOLDER));
        let generated = self.generated.insert(BTreeMap::new());
        for GeneratedFile {
            path,
            digest,
            contents,
        } in files.iter().cloned()
        {
            self.entries
                .insert(path.clone(), contents.map_or(Entry::Unread, Entry::File));
            self.versions.insert(path.clone(), digest.clone());
            generated.insert(path, digest);
        }
        self.modules.take();
        self
    }

    /// Whether `dir` is in a submodule. The roots there, such as a module's examples, are another
    /// repository's projects.
    pub(super) fn is_in_submodule(&self, dir: &str) -> bool {
        self.submodules
            .iter()
            .any(|submodule| path::is_within(dir, submodule))
    }

    /// Returns the modules by directory. They are parsed on first use.
    pub(super) fn modules(&self) -> &Modules {
        self.modules.get_or_init(|| module::read_all(self))
    }

    /// Returns the paths of all files and links, except those in `TOOL_FOLDERS`.
    pub(super) fn paths(&self) -> impl Iterator<Item = &str> {
        self.entries
            .keys()
            .map(String::as_str)
            .filter(|file| !is_in_tool_folder(file))
    }

    pub fn paths_under(&self, dir: &str) -> impl Iterator<Item = &str> + use<'_> {
        let start = if dir == "." {
            String::new()
        } else {
            format!("{dir}/")
        };
        let from = self
            .entries
            .range(start.clone()..)
            .map(|(file, _)| file.as_str());
        from.take_while(move |file| file.starts_with(&start))
            .filter(|file| !is_in_tool_folder(file))
    }

    /// Returns the names of the files that lie directly in `dir`.
    pub(super) fn names_in<'a>(&'a self, dir: &'a str) -> impl Iterator<Item = &'a str> {
        self.paths_under(dir)
            .filter(move |file| path::parent(file) == dir)
            .map(path::file_name)
    }

    /// Returns each link, with its target as written.
    pub(super) fn links(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().filter_map(|(link, entry)| match entry {
            Entry::Link(target) if !is_in_tool_folder(link) => {
                Some((link.as_str(), target.as_str()))
            }
            _ => None,
        })
    }

    /// Follows a path one name at a time, as the kernel does: `..` after a link goes up from where
    /// that leads.
    pub(super) fn resolve(&self, from: &str, relative: &str) -> Resolved {
        let mut ahead: VecDeque<&str> = from.split('/').chain(relative.split('/')).collect();
        let mut here = Vec::new();
        let mut links = Vec::new();
        let mut is_inside = !relative.starts_with('/');
        while let Some(name) = ahead.pop_front().filter(|_| is_inside) {
            match name {
                "" | "." => continue,
                ".." => is_inside = here.pop().is_some(),
                ".git" => is_inside = false,
                name => here.push(name),
            }
            if let Some((link, Entry::Link(target))) = self.entries.get_key_value(&here.join("/")) {
                links.push(link.clone());
                is_inside = !target.starts_with('/') && links.len() <= MAX_LINKS;
                here.pop();
                target.rsplit('/').for_each(|name| ahead.push_front(name));
            }
        }
        Resolved {
            path: is_inside.then(|| path::from_names(&here)),
            links,
        }
    }

    pub(super) fn is_file(&self, file: &str) -> bool {
        self.entry(file).is_some()
    }

    pub(super) fn is_dir(&self, dir: &str) -> bool {
        self.resolve(".", dir)
            .path
            .is_some_and(|dir| self.paths_under(&dir).next().is_some())
    }

    pub(super) fn contents(&self, file: &str) -> Option<&[u8]> {
        if let Entry::File(bytes) = self.entry(file)? {
            Some(bytes)
        } else {
            None
        }
    }

    pub(super) fn text(&self, file: &str) -> Option<String> {
        Some(text::decode_lossy(self.contents(file)?))
    }

    /// Parses JSON or YAML text, and caches the result. Returns `None` if it is neither.
    pub(super) fn decoded(&self, text: &str) -> Option<Value> {
        let decode = || {
            serde_json::from_str(text)
                .or_else(|_| super::yaml::parse::<serde_json::Value>(text))
                .ok()
        };
        self.decoded
            .borrow_mut()
            .entry(text.to_owned())
            .or_insert_with(|| decode().map(Value::from))
            .clone()
    }

    fn entry(&self, file: &str) -> Option<&Entry> {
        self.entries.get(&self.resolve(".", file).path?)
    }
}

fn is_in_tool_folder(file: &str) -> bool {
    file.split('/').any(|name| TOOL_FOLDERS.contains(&name))
}

impl FromIterator<(String, Entry)> for Tree {
    fn from_iter<I: IntoIterator<Item = (String, Entry)>>(entries: I) -> Self {
        Self {
            entries: entries.into_iter().collect(),
            ..Self::default()
        }
    }
}
