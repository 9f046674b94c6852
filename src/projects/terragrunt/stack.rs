//! Reads what can be known of Terragrunt's stacks before their units are generated.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::config::Reading;
use super::files::{self, Files};
use crate::projects::eval::{Budget, Value};
use crate::projects::file_kinds::{STACK_FILE, STACK_FOLDER, VALUES_FILE, is_unit_file};
use crate::projects::inputs::path_pattern::PathPattern;
use crate::projects::path;
use crate::projects::syntax::references::References;
use crate::projects::tree::Tree;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stack {
    pub dir: String,
    /// The folders in which Terragrunt generates its units and nested stacks.
    pub folders: Vec<String>,
    /// The directories of the repository that those are made from.
    pub(in crate::projects) sources: BTreeSet<String>,
    /// Whether the folder of some unit outside `STACK_FOLDER` cannot be worked out.
    pub(in crate::projects) has_unknown_folder: bool,
}

/// All the stacks of a tree, and the directories that are only there for stacks to copy.
#[derive(Default)]
pub struct Stacks {
    all: Vec<Stack>,
    templates: BTreeSet<String>,
}

impl Stacks {
    pub fn read(tree: &Tree) -> Self {
        let is_stack_file = |file: &&str| path::file_name(file) == STACK_FILE;
        let stack_files = Vec::from_iter(tree.paths().filter(is_stack_file));
        if stack_files.is_empty() {
            return Self::default();
        }
        let files = files::parse_all(tree);
        let all = Vec::from_iter(
            stack_files
                .iter()
                .map(|file| Stack::read(tree, &files, file)),
        );
        let mut templates = BTreeSet::from_iter(all.iter().flat_map(|it| it.sources.clone()));
        let candidates = files
            .keys()
            .filter(|file| is_unit_file(file) || is_stack_file(&file.as_str()));
        for file in candidates.filter(|file| lacks_values(tree, &files, file)) {
            templates.insert(path::parent(file).to_owned());
        }
        // A generated unit that lacks its values is a mistake, which its plan has to show.
        templates.retain(|dir| !all.iter().any(|stack| stack.generates(dir)));
        Self { all, templates }
    }

    /// Whether `dir` is in a catalog: a stack copies it, or it cannot run without a stack's values.
    pub fn is_template(&self, dir: &str) -> bool {
        self.templates.contains(dir)
    }

    /// Returns the stacks that are neither nested in another, nor there for another to copy.
    pub fn top_level(&self) -> impl Iterator<Item = &Stack> {
        let is_nested = |dir: &str| self.all.iter().any(|other| other.generates(dir));
        self.all
            .iter()
            .filter(move |stack| !self.is_template(&stack.dir) && !is_nested(&stack.dir))
    }

    /// Returns the stacks that generate `dir`, at any depth.
    pub fn above<'a>(&'a self, dir: &'a str) -> impl Iterator<Item = &'a Stack> {
        self.all.iter().filter(move |stack| stack.generates(dir))
    }
}

impl Stack {
    fn read(tree: &Tree, files: &Files, file: &str) -> Self {
        let dir = path::parent(file);
        let settings = Reading::new(tree, files, dir, Budget::default()).settings(file);
        let mut stack = Self {
            dir: dir.to_owned(),
            folders: vec![path::child(dir, STACK_FOLDER)],
            sources: BTreeSet::new(),
            has_unknown_folder: false,
        };
        let place = |written: &str| Some(PathPattern::of(dir, written)?.exact()?.to_owned());
        for (_, block) in ["unit", "stack"]
            .iter()
            .flat_map(|kind| settings.get(kind).entries())
        {
            let sources = block.get("source").patterns();
            let local = sources.iter().filter_map(|it| place(it.split('?').next()?));
            stack
                .sources
                .extend(local.filter(|source| source != dir && tree.is_dir(source)));

            let is_outside = block.get("no_dot_terragrunt_stack");
            if is_outside.is_set() && is_outside != Value::Bool(false) {
                let folder = block
                    .get("path")
                    .text()
                    .and_then(place)
                    .filter(|it| it != dir);
                stack.has_unknown_folder |= folder.is_none();
                stack.folders.extend(folder);
            }
        }
        stack
    }

    pub fn file(&self) -> String {
        path::child(&self.dir, STACK_FILE)
    }

    pub fn generates(&self, dir: &str) -> bool {
        self.folders
            .iter()
            .any(|folder| path::is_within(dir, folder))
    }
}

/// Whether a file needs `values`, and has none. One that has a default for each can run by itself.
fn lacks_values(tree: &Tree, files: &Files, file: &str) -> bool {
    let text = tree
        .text(file)
        .unwrap_or_default()
        .replace(char::is_whitespace, "");
    let count = |part: &str| text.matches(part).count();
    References::in_bodies([&files[file].body]).includes(&["values"])
        && count("values.") > count("try(values.") + count("can(values.")
        && !tree.is_file(&path::child(path::parent(file), VALUES_FILE))
}
