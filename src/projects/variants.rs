//! One root module is often several projects: one for each file of backend settings, or for each workspace.

use std::collections::{BTreeMap, BTreeSet};

use super::eval::{self, Value};
use super::module::{Module, Modules};
use super::path;
use super::state::{is_partial, says_where};
use super::syntax::{self, label};
use super::tree::Tree;
use crate::domain::project::{DEFAULT_WORKSPACE, Project, ProjectKey, is_workspace_name};

const VARIABLE_ENDINGS: [&str; 2] = [".tfvars", ".tfvars.json"];
const BACKEND_ENDINGS: [&str; 5] = [".tfbackend", ".hcl", ".conf", ".config", ".tfvars"];
/// Words in a path that say what kind of file it is, and not whose.
const PLAIN_WORDS: &str = "backend backends conf config configs env environment environments envs hcl json state terraform \
    tfbackend tfvars values variables vars workspace workspaces";
const BACKEND_KINDS: &str = "azurerm consul cos gcs http kubernetes local oss pg remote s3";
/// Files of these names are meant for every project of their directory.
const SHARED: [&str; 7] = ["", "all", "base", "common", "defaults", "global", "shared"];
const NEVER_USED: [&str; 7] = ["example", "examples", "sample", "template", "test-fixtures", "tests", "fixtures"];

/// The files of settings that lie in a root module's directory, relative to it, by whose they are.
pub struct Settings<'a> {
    tree: &'a Tree,
    dir: &'a str,
    backends: BTreeMap<String, Vec<String>>,
    variables: BTreeMap<String, Vec<String>>,
}

/// The values in files, with the later over the earlier.
pub fn values(tree: &Tree, dir: &str, files: &[String]) -> Value {
    let of_file = |file: &String| {
        let file = path::join(dir, file)?;
        Some(eval::constants(&syntax::parse(&file, &tree.text(&file)?)?))
    };
    files.iter().filter_map(of_file).fold(Value::Absent, |all, more| all.merged(&more))
}

/// The variable files that the engine reads unasked, in its order.
pub fn automatic_files(tree: &Tree, dir: &str) -> Vec<String> {
    let beside = tree.paths_under(dir).filter(|file| path::parent(file) == dir).map(path::file_name);
    let mut names: Vec<String> = beside.filter(|name| is_automatic(name)).map(str::to_owned).collect();
    names.sort_by_key(|name| name.contains(".auto."));
    names
}

pub fn has_partial_backend(module: &Module) -> bool {
    let backend = module.backend.as_ref().filter(|block| block.identifier() == "backend");
    backend.is_some_and(|block| is_partial(label(block), &eval::constants(&block.body)))
}

/// Whose a file is, going by its path: `prod` for `env/prod.tfvars`, `backend-prod.hcl` and `prod/terraform.tfvars`.
pub fn owner_of(file: &str) -> String {
    let is_in = |list: &str, word: &str| list.split(' ').any(|plain| plain == word);
    let mut pieces: Vec<&str> = file.split(['/', '.']).filter(|piece| !piece.is_empty()).collect();
    if let [.., _, kind, "tfbackend"] = pieces[..]
        && is_in(BACKEND_KINDS, kind)
    {
        pieces.remove(pieces.len() - 2);
    }
    let tidy = |piece: &str| {
        let words =
            piece.split_inclusive(['-', '_']).filter(|word| !is_in(PLAIN_WORDS, word.trim_end_matches(['-', '_'])));
        words.collect::<String>().trim_end_matches(['-', '_']).to_owned()
    };
    let mut names: Vec<String> = pieces.into_iter().map(tidy).filter(|name| !name.is_empty()).collect();
    names.dedup();
    names.join("-")
}

impl<'a> Settings<'a> {
    pub fn find(tree: &'a Tree, modules: &Modules, dir: &'a str) -> Self {
        let mut found = Self { tree, dir, backends: BTreeMap::new(), variables: BTreeMap::new() };
        let is_partial = modules.get(dir).is_some_and(has_partial_backend);
        let is_own = |file: &&str| path::ancestors(file).find(|dir| modules.contains_key(*dir)) == Some(dir);
        for file in tree.paths_under(dir).filter(is_own).map(|file| path::relative(dir, file)) {
            let (owner, ends) =
                (owner_of(&file), |endings: &[&str]| endings.iter().any(|ending| file.ends_with(ending)));
            let is_unused = file.split(['/', '.']).any(|word| NEVER_USED.contains(&word));
            if is_unused
                || file.starts_with('.')
                || is_automatic(&file)
                || !(owner.is_empty() || is_workspace_name(&owner))
            {
                continue;
            }
            let is_for_backend = file.contains("backend") || !ends(&VARIABLE_ENDINGS);
            if !is_for_backend {
                found.variables.entry(owner).or_default().push(file);
            } else if is_partial
                && ends(&BACKEND_ENDINGS)
                && says_where(&values(tree, dir, std::slice::from_ref(&file)))
            {
                found.backends.entry(owner).or_default().push(file);
            }
        }
        found
    }

    /// The projects of a root module that the manifest does not mention.
    pub fn projects(&self, module: &Module) -> Vec<Project> {
        let project = |owner: &str, has_own_backend: bool| {
            let key = ProjectKey { dir: self.dir.to_owned(), workspace: owner.to_owned() };
            let var_files = if has_own_backend || self.is_workspace(module, owner) {
                files_of(&self.variables, owner)
            } else {
                Vec::new()
            };
            let in_default_workspace = has_own_backend && owner != DEFAULT_WORKSPACE;
            Project {
                backend_files: self.backend_files(owner),
                in_default_workspace,
                ..Project::new(key.to_string(), key, var_files)
            }
        };
        let backends: Vec<&str> = owners(&self.backends).collect();
        let workspaces: Vec<&str> = owners(&self.variables).filter(|owner| self.is_workspace(module, owner)).collect();
        match (&backends[..], &workspaces[..]) {
            ([_, ..], _) => backends.iter().map(|owner| project(owner, true)).collect(),
            ([], [_, ..]) => workspaces.iter().map(|owner| project(owner, false)).collect(),
            ([], []) => vec![project(DEFAULT_WORKSPACE, false)],
        }
    }

    pub fn backend_files(&self, owner: &str) -> Vec<String> {
        files_of(&self.backends, owner)
    }

    /// A file may as well be one of several that are passed together, so it takes some sign that it is a workspace's.
    fn is_workspace(&self, module: &Module, owner: &str) -> bool {
        let Some(files) = self.variables.get(owner) else { return false };
        let names = |files: &[String]| -> BTreeSet<String> {
            values(self.tree, self.dir, files).entries().iter().filter_map(|(name, _)| name.pattern()).collect()
        };
        let has_rival = || {
            let own = names(files);
            owners(&self.variables).any(|other| other != owner && !names(&self.variables[other]).is_disjoint(&own))
        };
        module.uses_workspace
            || files.iter().any(|file| file.starts_with("env/") || file.starts_with("workspaces/"))
            || has_rival()
    }
}

fn owners(files: &BTreeMap<String, Vec<String>>) -> impl Iterator<Item = &str> {
    files.keys().map(String::as_str).filter(|owner| !SHARED.contains(owner) && !owner.contains("secret"))
}

fn files_of(files: &BTreeMap<String, Vec<String>>, owner: &str) -> Vec<String> {
    SHARED.iter().chain([&owner]).filter_map(|owner| files.get(*owner)).flatten().cloned().collect()
}

fn is_automatic(file: &str) -> bool {
    let name = file.strip_suffix(".json").unwrap_or(file);
    !file.contains('/') && (name == "terraform.tfvars" || name.ends_with(".auto.tfvars"))
}
