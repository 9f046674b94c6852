//! Decides whether a changed file can affect a project, and why.

pub mod input_index;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::discovered::DiscoveredProject;
use super::file_kinds::is_version_file;
use super::inputs::path_pattern::PathPattern;
use super::tree::Tree;
use super::{file_kinds, path};

/// The most names of one file that are followed. Links to directories can give a file any number of
/// them.
const MAX_NAMES: usize = 10_000;

/// What is kept of a commit's files after discovery, to trace a changed file to its projects.
#[derive(Debug, Default)]
pub struct Layout {
    /// The directories of modules and units, each with whether it may read Markdown.
    pub owners: BTreeMap<String, bool>,
    /// The variable and backend files that belong to particular projects, and not to every project
    /// of their directory.
    pub settings: BTreeSet<String>,
    /// Each link paired with where it leads, and with each other link that it leads through.
    pub links: Vec<(String, String)>,
}

/// A changed file, under one of its names.
pub struct Change<'a> {
    file: &'a str,
    pub name: String,
    link: Option<&'a str>,
    /// The nearest module above the file. A module may read any file below it, such as a template,
    /// a policy or a script.
    owner: Option<&'a str>,
}

/// Why a changed file affects a project.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reason {
    pub file: String,
    pub way: AffectedBy,
    pub link: Option<String>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AffectedBy {
    Own,
    Settings,
    Manifest,
    Pattern,
    Version,
    Module(String),
    LeadsToModule,
    NamedIn(String),
    MayBeReadBy(String),
    MayBeCalledBy(String),
}

impl Layout {
    pub fn links_of(tree: &Tree) -> Vec<(String, String)> {
        let ends = |(link, _): (&str, &str)| {
            let resolved = tree.resolve(".", link);
            let ends = resolved.links.into_iter().skip(1).chain(resolved.path);
            ends.map(|end| (link.to_owned(), end)).collect::<Vec<_>>()
        };
        tree.links().flat_map(ends).collect()
    }

    /// Returns the file under its own name, and under each name that links give it.
    pub fn changes<'a>(&'a self, file: &'a str) -> Vec<Change<'a>> {
        let real_owner = self.owner(file);
        let mut all = vec![Change {
            file,
            name: file.to_owned(),
            link: None,
            owner: real_owner,
        }];
        let mut used = BTreeSet::new();
        for at in 0..MAX_NAMES {
            let Some(name) = all.get(at).map(|change| change.name.clone()) else {
                break;
            };
            for (link, target) in self
                .links
                .iter()
                .filter(|(_, target)| path::is_within(&name, target))
            {
                let Some(name) = path::join(link, &path::relative(target, &name))
                    .filter(|_| used.insert((link, target)))
                else {
                    continue;
                };
                // A module in a linked folder of modules matters only to those that call it.
                let is_in_module = real_owner.is_some_and(|owner| path::is_within(owner, target));
                let owner = self
                    .owner(&name)
                    .filter(|_| !is_in_module || file_kinds::is_configuration(link));
                all.push(Change {
                    file,
                    name,
                    link: Some(link),
                    owner,
                });
            }
        }
        all
    }

    /// Returns the directory of the nearest module or unit above `file`. Markdown has no owner
    /// unless that module may read it, and a module at the top does not own the manifest or the
    /// files of git and the forge.
    pub fn owner(&self, file: &str) -> Option<&str> {
        let (dir, reads_markdown) =
            path::ancestors(file).find_map(|dir| self.owners.get_key_value(dir))?;
        let is_prose = file.ends_with(".md") && !reads_markdown;
        // A project can live in `.github` too.
        (!is_prose && (dir != "." || !is_tooling(file))).then_some(dir)
    }

    /// Returns why the change affects the project, or `None` if it does not.
    pub fn reason(&self, found: &DiscoveredProject, change: &Change) -> Option<Reason> {
        let DiscoveredProject {
            project, inputs, ..
        } = found;
        let Change { name, owner, .. } = change;
        let owner = owner.filter(|_| !self.settings.contains(name));
        let covering = |places: &BTreeMap<PathPattern, String>, is_exact: bool| {
            let mut fitting = places
                .iter()
                .filter(|(place, _)| place.exact().is_some() == is_exact && place.covers(name));
            fitting
                .find(|(place, _)| !place.is_above(&project.key.dir) || could_be_read(place, name))
                .map(|(_, by)| by.clone())
        };
        let maybe_module = || {
            let owner = owner.filter(|_| !is_of_a_root_alone(name))?;
            inputs
                .unknown_sources
                .iter()
                .find(|(place, _)| place.covers(owner))
                .map(|(_, by)| by.clone())
        };
        let way = match owner.filter(|owner| inputs.modules.contains(*owner)) {
            _ if found.settings_files().any(|file| file == *name) => AffectedBy::Settings,
            Some(owner) if owner == project.key.dir => AffectedBy::Own,
            Some(owner) => AffectedBy::Module(owner.to_owned()),
            None if is_version_file(name)
                && path::is_within(&project.key.dir, path::parent(name)) =>
            {
                AffectedBy::Version
            }
            None if inputs.links.contains(name) => AffectedBy::LeadsToModule,
            None => (covering(&inputs.reads, true).map(AffectedBy::NamedIn))
                .or_else(|| covering(&inputs.reads, false).map(AffectedBy::MayBeReadBy))
                .or_else(|| maybe_module().map(AffectedBy::MayBeCalledBy))?,
        };
        Some(Reason {
            file: change.file.to_owned(),
            way,
            link: change.link.map(str::to_owned),
        })
    }
}

/// Whether `file` is the manifest, or belongs to git or a forge, as `.gitignore` and `.github/` do.
fn is_tooling(file: &str) -> bool {
    let is_for_git = match file.split_once('/') {
        Some((folder, _)) => {
            [".github", ".gitlab", ".gitea", ".forgejo", ".githooks"].contains(&folder)
        }
        None => file.starts_with(".git"),
    };
    is_for_git || file_kinds::is_manifest(file)
}

fn is_of_a_root_alone(file: &str) -> bool {
    file_kinds::is_unit_file(file)
        || file.ends_with(".terraform.lock.hcl")
        || file.ends_with(".tfvars")
}

/// Whether `file` could be what a very broad pattern reads. A path that could be nearly anything is
/// still not taken to mean another project's code, or a document.
fn could_be_read(place: &PathPattern, file: &str) -> bool {
    match place.ending() {
        "" => {
            !(file_kinds::is_configuration(file)
                || is_of_a_root_alone(file)
                || is_tooling(file)
                || file.ends_with(".md"))
        }
        ".hcl" => !is_of_a_root_alone(file),
        _ => true,
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file)?;
        if let Some(link) = &self.link {
            write!(f, ", through the link {link},")?;
        }
        match &self.way {
            AffectedBy::Own => write!(f, " is in its directory"),
            AffectedBy::Settings => write!(f, " has its variables or its backend's settings"),
            AffectedBy::Manifest => write!(f, " declares it"),
            AffectedBy::Pattern => write!(f, " matches its when_modified"),
            AffectedBy::Version => write!(f, " chooses its engine"),
            AffectedBy::Module(dir) => write!(f, " is in the module {dir}, which it calls"),
            AffectedBy::LeadsToModule => write!(f, " is a link to a module that it calls"),
            AffectedBy::NamedIn(by) => write!(f, " is named in {by}"),
            AffectedBy::MayBeReadBy(by) => {
                write!(f, " may be read by {by}, where a path is not known in full")
            }
            AffectedBy::MayBeCalledBy(by) => write!(
                f,
                " may be called by {by}, where a source is not known in full"
            ),
        }
    }
}
