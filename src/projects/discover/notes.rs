//! Words the notes that tell a pull what discovery could not read or has left out.

use std::collections::BTreeSet;

use super::var_files;
use crate::projects::catalog::Catalog;
use crate::projects::discovered::DiscoveredProject;
use crate::projects::syntax::SyntaxError;
use crate::projects::tree::Tree;
use crate::projects::{path, syntax};

/// The starts of the blocks that may say what a project depends on.
const ORDERING_BLOCKS: [&str; 3] = [
    "dependency ",
    "dependencies ",
    "data \"terraform_remote_state\"",
];

pub fn on_unreadable(file: &str, error: &SyntaxError) -> String {
    let SyntaxError { line, message, .. } = error;
    format!(
        "{file}:{line}: Planwire cannot read this ({message}), so it may miss what that block calls or reads"
    )
}

/// Returns a problem if the project's dependencies may be in a block that cannot be read. That
/// keeps it from being planned out of order.
pub fn lost_order(found: &DiscoveredProject) -> Option<String> {
    let is_ordering = |line: &str| {
        ORDERING_BLOCKS
            .iter()
            .any(|start| line.trim_start().starts_with(start))
    };
    let (file, error) = found
        .inputs
        .unreadable
        .iter()
        .find(|(_, error)| error.lost.lines().any(is_ordering))?;
    Some(format!(
        "{file}:{}: {}, so it is not known what {} comes after; correct that, or give the project a `depends_on`",
        error.line, error.message, found.project.name
    ))
}

/// Returns the syntax error in a file of code or settings. It also looks at a file that no project
/// uses, as the error may be the very reason for that.
fn syntax_error(tree: &Tree, file: &str) -> Option<SyntaxError> {
    if var_files::is_settings(file) || (file.contains("backend") && file.ends_with(".hcl")) {
        return syntax::parse_leniently(file, &tree.text(file)?).error;
    }
    tree.modules()
        .get(path::parent(file))?
        .unreadable
        .get(file)
        .cloned()
}

impl Catalog {
    /// Returns the notes for a pull that affects the `chosen` projects. The manifest's unhonoured
    /// settings are among them only if the pull affects a project or changes the manifest.
    pub fn notes_for_pull(
        &self,
        tree: &Tree,
        chosen: &BTreeSet<usize>,
        changed: &[String],
    ) -> Vec<String> {
        let mut notes = self.notes_on(tree, chosen, changed);
        if !chosen.is_empty() || changed.contains(&self.manifest_file) {
            notes.extend(self.unhonoured.clone());
        }
        notes
    }

    /// Returns the notes on the `chosen` projects, and on the `changed` files of `tree`.
    fn notes_on(&self, tree: &Tree, chosen: &BTreeSet<usize>, changed: &[String]) -> Vec<String> {
        let mut notes: BTreeSet<String> = chosen
            .iter()
            .flat_map(|&at| self.found[at].notes.clone())
            .collect();
        for file in changed {
            notes.extend(syntax_error(tree, file).map(|error| on_unreadable(file, &error)));
            let owner = self.layout.owner(file);
            notes.extend(owner.and_then(|dir| self.excluded_units.get(dir)).cloned());
        }
        notes.extend(self.on_unused_files(tree, changed.iter().map(String::as_str)));
        notes.into_iter().collect()
    }

    /// Returns the notes for `planwire projects`. With no `changed` files, they cover the whole
    /// `tree`.
    pub fn notes(&self, tree: &Tree, changed: &[String]) -> Vec<String> {
        let notes = if changed.is_empty() {
            let all_files: Vec<String> = tree.paths().map(str::to_owned).collect();
            self.notes_on(tree, &(0..self.found.len()).collect(), &all_files)
        } else {
            self.notes_on(tree, &self.reasons(changed).into_keys().collect(), changed)
        };
        [self.unhonoured.clone(), notes].concat()
    }

    fn on_unused_files<'a>(
        &self,
        tree: &Tree,
        files: impl Iterator<Item = &'a str>,
    ) -> Vec<String> {
        // The projects of an `atlantis.yaml` name their files in workflows, which may be on the
        // server. So it is not known which are unused.
        if self.found.iter().any(|found| !found.patterns.is_empty()) {
            return Vec::new();
        }
        let note = |file| {
            format!("no project is run with {file}; if one should be, declare it in planwire.yaml")
        };
        var_files::unused_files(tree, &self.found, files)
            .into_iter()
            .map(note)
            .collect()
    }
}
