//! Tells root modules from the modules that are there for others to use.

use std::collections::BTreeSet;

use super::discover::Code;
use super::module::{self, Module};
use super::path;
use super::terragrunt::Unit;
use super::tree::Tree;
use super::variants::{Settings, has_partial_backend};
use crate::domain::project::DEFAULT_WORKSPACE;

const LIBRARY_FOLDERS: [&str; 6] = ["modules", "_modules", "examples", "example", "fixtures", "tests"];

/// The directories of the root modules that are not Terragrunt's, each with what shows that it is one.
pub fn find<'a>(code: &Code<'a>) -> Vec<(&'a str, &'static str)> {
    let &Code { tree, modules, ref units } = code;
    let resolved = |(dir, module): (&String, &Module)| -> Vec<String> {
        module.literal_sources().filter_map(|source| tree.resolve(dir, &source).path).collect()
    };
    let called: BTreeSet<String> = modules.iter().flat_map(resolved).collect();
    let wrapped: BTreeSet<&str> = units.values().flat_map(Unit::sources).collect();
    let has_own_files = dirs_with_own_files(tree);
    let has_backends = !units.is_empty() || modules.values().any(Module::has_backend);

    let evidence = |dir: &str, module: &Module| {
        let is_library = called.contains(dir) || dir.split('/').any(|name| LIBRARY_FOLDERS.contains(&name));
        if module.has_backend() {
            // Terragrunt's modules have an empty backend block, for it to fill in.
            let lacks_settings = || {
                let projects = Settings::find(tree, modules, dir).projects(module);
                projects.iter().all(|it| it.backend_files.is_empty() && it.key.workspace == DEFAULT_WORKSPACE)
            };
            let is_terragrunts = is_library && !units.is_empty() && has_partial_backend(module) && lacks_settings();
            return (!is_terragrunts).then_some("it has a backend");
        }
        let is_set_up = module.configures_provider || has_settings(tree, dir);
        let takes_arguments = module.variables.values().any(|variable| has_backends || variable.default.is_none());
        (!is_library && (is_set_up || !takes_arguments)).then_some("nothing calls it as a module")
    };
    let candidates = modules.iter().filter(|(dir, _)| {
        (has_own_files.contains(dir.as_str()) || has_settings(tree, dir))
            && !units.contains_key(*dir)
            && !wrapped.contains(dir.as_str())
    });
    candidates.filter_map(|(dir, module)| Some((dir.as_str(), evidence(dir, module)?))).collect()
}

/// Leaves out those whose files are all there to be linked from elsewhere.
fn dirs_with_own_files(tree: &Tree) -> BTreeSet<&str> {
    let target =
        |(link, _): (&str, &str)| tree.resolve(".", link).path.filter(|to| path::parent(to) != path::parent(link));
    let linked_from_elsewhere: BTreeSet<String> = tree.links().filter_map(target).collect();
    let own_files =
        tree.paths().filter(|file| module::is_configuration(file) && !linked_from_elsewhere.contains(*file));
    own_files.map(path::parent).collect()
}

/// Only a root has use for a lock file, for variable files or for a backend's settings.
fn has_settings(tree: &Tree, dir: &str) -> bool {
    tree.names_in(dir).any(|name| {
        [".terraform.lock.hcl", ".tfvars", ".tfbackend", "backend.hcl"].iter().any(|part| name.contains(part))
    })
}
