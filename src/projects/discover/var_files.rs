//! Recognises variable and backend files by their names, and reads their values.

use std::collections::BTreeSet;

use crate::projects::discovered::DiscoveredProject;
use crate::projects::eval::Value;
use crate::projects::syntax::{Parsed, Unreadable};
use crate::projects::tree::Tree;
use crate::projects::{eval, path, syntax};

const VARIABLE_ENDINGS: [&str; 2] = [".tfvars", ".tfvars.json"];
/// The words in a path which show that a file is not meant for any project.
const NEVER_USED: [&str; 7] = [
    "example",
    "examples",
    "sample",
    "template",
    "test-fixtures",
    "tests",
    "fixtures",
];

/// Returns the values that `files` in `dir` set. A later file overrides an earlier one.
pub fn values(tree: &Tree, dir: &str, files: &[String]) -> Value {
    read_values(tree, dir, files, &mut Unreadable::new())
}

/// Returns the same as `values`, and adds the files that do not parse to `unreadable`.
pub fn read_values(tree: &Tree, dir: &str, files: &[String], unreadable: &mut Unreadable) -> Value {
    let mut all = Value::Absent;
    for file in files.iter().filter_map(|file| path::join(dir, file)) {
        let Some(text) = tree.text(&file) else {
            continue;
        };
        let Parsed { body, error } = syntax::parse_leniently(&file, &text);
        all = all.merged(&eval::constants(&body));
        unreadable.extend(error.map(|error| (file, error)));
    }
    all
}

/// Returns the variable files that the engine loads automatically, in the order that it does.
pub fn automatic_files(tree: &Tree, dir: &str) -> Vec<String> {
    let mut names: Vec<String> = tree
        .names_in(dir)
        .filter(|name| is_automatic(name))
        .map(str::to_owned)
        .collect();
    names.sort_by_key(|name| name.contains(".auto."));
    names
}

/// Returns the variable and backend files among `files` that neither the engine nor Planwire would
/// use, and that no code names.
pub fn unused_files<'a>(
    tree: &Tree,
    found: &[DiscoveredProject],
    files: impl Iterator<Item = &'a str>,
) -> Vec<&'a str> {
    let used: BTreeSet<String> = found
        .iter()
        .flat_map(DiscoveredProject::settings_files)
        .filter_map(|it| tree.resolve(".", &it).path)
        .collect();
    let is_used = |file: &str| {
        let is_read_unasked = is_automatic(path::file_name(file))
            && found
                .iter()
                .any(|it| it.inputs.modules.contains(path::parent(file)));
        let is_linked = || {
            tree.links()
                .any(|(link, _)| tree.resolve(".", link).path.as_deref() == Some(file))
        };
        let is_named = || {
            found
                .iter()
                .flat_map(|it| it.inputs.reads.keys())
                .any(|place| place.may_be(file) && !place.is_blank())
        };
        tree.resolve(".", file)
            .path
            .is_none_or(|real| used.contains(&real))
            || is_read_unasked
            || is_named()
            || is_linked()
    };
    files
        .filter(|file| is_settings(file) && tree.is_file(file) && !is_used(file))
        .collect()
}

/// Whether the name alone shows this to be a variable or backend file that is meant for use.
pub fn is_settings(file: &str) -> bool {
    let is_for_backend = file.ends_with(".tfbackend") || file.ends_with(".backend");
    (is_variables(file) || is_for_backend) && !is_never_used(file)
}

pub fn is_variables(file: &str) -> bool {
    VARIABLE_ENDINGS.iter().any(|ending| file.ends_with(ending))
}

pub fn is_never_used(file: &str) -> bool {
    file.contains("secret")
        || file
            .split(['/', '.'])
            .any(|word| NEVER_USED.contains(&word))
}

pub fn is_automatic(file: &str) -> bool {
    let name = file.strip_suffix(".json").unwrap_or(file);
    !file.contains('/') && (name == "terraform.tfvars" || name.ends_with(".auto.tfvars"))
}
