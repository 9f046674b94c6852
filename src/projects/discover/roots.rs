//! Tells root modules from the modules that are there for others to use.

use std::collections::BTreeSet;

use super::Code;
use super::variants::{SettingsFiles, has_partial_backend};
use crate::domain::project::DEFAULT_WORKSPACE;
use crate::projects::syntax::references::References;
use crate::projects::terragrunt::Unit;
use crate::projects::tree::Tree;
use crate::projects::tree::module::Module;
use crate::projects::{file_kinds, path};

const LIBRARY_FOLDERS: [&str; 6] = [
    "modules", "_modules", "examples", "example", "fixtures", "tests",
];

/// Returns the directories of the root modules that are not Terragrunt's, each with the evidence
/// that it is a root.
pub fn find<'a>(code: &Code<'a>) -> Vec<(&'a str, &'static str)> {
    let &Code {
        tree,
        modules,
        ref units,
    } = code;
    let resolved = |(dir, module): (&String, &Module)| -> Vec<String> {
        module
            .literal_sources()
            .filter_map(|source| tree.resolve(dir, &source).path)
            .collect()
    };
    let called: BTreeSet<String> = modules.iter().flat_map(resolved).collect();
    let wrapped: BTreeSet<&str> = units.values().flat_map(Unit::sources).collect();
    let has_own_files = dirs_with_own_files(tree);
    let has_backends = !units.is_empty() || modules.values().any(Module::has_backend);
    let terragrunt_parents: BTreeSet<&str> = units
        .values()
        .flat_map(Unit::parents)
        .map(path::parent)
        .collect();
    let folders_of_modules = folders_of_modules(
        code,
        called
            .iter()
            .map(String::as_str)
            .chain(wrapped.iter().copied()),
    );

    let evidence = |dir: &str, module: &Module| {
        let is_library =
            called.contains(dir) || dir.split('/').any(|name| LIBRARY_FOLDERS.contains(&name));
        if module.has_backend() {
            // Terragrunt's modules have an empty backend block, for it to fill in.
            let projects = || SettingsFiles::find(tree, modules, dir).projects(module);
            let lacks_settings = || {
                projects()
                    .iter()
                    .all(|it| it.backend_files.is_empty() && it.key.workspace == DEFAULT_WORKSPACE)
            };
            let is_beside_parent = || {
                terragrunt_parents.contains(dir)
                    && !has_resources(module)
                    && projects().iter().all(|it| it.backend_files.is_empty())
            };
            let is_terragrunts = !units.is_empty()
                && has_partial_backend(module)
                && ((is_library && lacks_settings()) || is_beside_parent());
            return (!is_terragrunts).then_some("it has a backend");
        }
        // Code and variable files beside a Terragrunt parent are there for the units.
        if terragrunt_parents.contains(dir) {
            return None;
        }
        let is_set_up = module.configures_provider || has_settings(tree, dir);
        let takes_arguments = module
            .variables
            .values()
            .any(|variable| has_backends || variable.default.is_none());
        let is_spare = || {
            has_backends
                && (folders_of_modules.contains(path::parent(dir)) || lacks_variables(module))
        };
        (!is_library && (is_set_up || !(takes_arguments || is_spare())))
            .then_some("nothing calls it as a module")
    };
    let candidates = modules.iter().filter(|(dir, _)| {
        (has_own_files.contains(dir.as_str()) || has_settings(tree, dir))
            && !units.contains_key(*dir)
            && !wrapped.contains(dir.as_str())
    });
    candidates
        .filter_map(|(dir, module)| Some((dir.as_str(), evidence(dir, module)?)))
        .collect()
}

/// Returns the folders, besides the top one, that hold `used` modules and no unit or root with a
/// backend.
fn folders_of_modules<'a>(code: &Code, used: impl Iterator<Item = &'a str>) -> BTreeSet<&'a str> {
    let used: BTreeSet<&str> = used.collect();
    let mut folders: BTreeSet<&str> = used
        .iter()
        .map(|dir| path::parent(dir))
        .filter(|folder| *folder != ".")
        .collect();
    let roots = code
        .modules
        .iter()
        .filter(|(dir, module)| module.has_backend() && !used.contains(dir.as_str()));
    for dir in roots.map(|(dir, _)| dir).chain(code.units.keys()) {
        folders.remove(path::parent(dir));
    }
    folders
}

/// Whether the module uses variables but declares none, so that it can only run with files from
/// elsewhere.
fn lacks_variables(module: &Module) -> bool {
    let bodies = module.blocks.iter().map(|located| &located.block.body);
    module.variables.is_empty()
        && module.unreadable.is_empty()
        && References::in_bodies(bodies).includes(&["var"])
}

fn has_resources(module: &Module) -> bool {
    !module.unreadable.is_empty()
        || module
            .blocks
            .iter()
            .any(|located| ["resource", "module", "output"].contains(&located.block.identifier()))
}

/// Returns the directories that have code of their own. That leaves out those whose files are all
/// the targets of links in other directories.
fn dirs_with_own_files(tree: &Tree) -> BTreeSet<&str> {
    let target = |(link, _): (&str, &str)| {
        tree.resolve(".", link)
            .path
            .filter(|to| path::parent(to) != path::parent(link))
    };
    let linked_from_elsewhere: BTreeSet<String> = tree.links().filter_map(target).collect();
    let own_files = tree.paths().filter(|file| {
        file_kinds::is_configuration(file) && !linked_from_elsewhere.contains(*file)
    });
    own_files.map(path::parent).collect()
}

/// Whether `dir` has a lock file, a variable file or a backend's settings. Only a root module has a
/// use for those.
fn has_settings(tree: &Tree, dir: &str) -> bool {
    tree.names_in(dir).any(|name| {
        [
            ".terraform.lock.hcl",
            ".tfvars",
            ".tfbackend",
            "backend.hcl",
        ]
        .iter()
        .any(|part| name.contains(part))
    })
}
