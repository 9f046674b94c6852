//! Collects all that can bear on one project's plan: its modules, and the files and states that it
//! reads.

pub mod path_pattern;
pub mod state;
pub mod walk;

use std::collections::{BTreeMap, BTreeSet};

use self::path_pattern::PathPattern;
use self::state::Location;
use super::eval::{HOLE, Value};
use super::path;
use super::syntax::Unreadable;
use super::tree::Tree;
use super::tree::module::outputs::OutputsRead;
use crate::domain::project::glob::Glob;
use crate::domain::project::reads::StateBlock;

const MAX_LISTED: usize = 500;

#[derive(Clone, Debug, Default)]
pub struct ProjectInputs {
    /// The directories of its root module, and of every local module that it calls, however
    /// indirectly.
    pub modules: BTreeSet<String>,
    /// The paths that it may read, each with the first file that names it.
    pub reads: BTreeMap<PathPattern, String>,
    /// The module sources that are only partly known, each with the file that has it.
    pub unknown_sources: BTreeMap<PathPattern, String>,
    /// The links that lead to its modules.
    pub links: BTreeSet<String>,
    /// Where its own state is.
    pub state: Option<Location>,
    pub remote_states: Vec<RemoteState>,
    pub unreadable: Unreadable,
}

/// A state that a project reads.
#[derive(Clone, Debug)]
pub struct RemoteState {
    pub location: Location,
    pub block: StateBlock,
    pub outputs: OutputsRead,
}

/// Whether a base counts as read. A base is a directory above the project's own, which code mostly
/// names only to build other paths from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bases {
    Read,
    Skipped,
}

impl ProjectInputs {
    /// Records as read every word in `value` that looks like a path from `dir`, as a provider or a
    /// script may read it. `by` is the file that has the value. Returns whether any path was a base
    /// (see `Bases`).
    pub fn note_paths(&mut self, value: &Value, dir: &str, by: &str, bases: Bases) -> bool {
        let words = value
            .texts()
            .into_iter()
            .flat_map(|text| text.split([' ', '\n', '=', '"', '\'', ',', ';']));
        let is_path = |word: &&str| {
            path_pattern::is_in_checkout(word) || word.trim_start_matches("./").starts_with("..")
        };
        let mut has_base = false;
        for place in words
            .filter(is_path)
            .filter_map(|word| PathPattern::of(dir, &without_wildcards(word)))
        {
            let base = place
                .exact()
                .filter(|base| [dir, by].iter().any(|own| path::is_within(own, base)));
            has_base |= base.is_some();
            let is_own = base.is_some_and(|base| base == dir || base == path::parent(by));
            self.read(
                Some(place.clone()).filter(|_| base.is_none() || (bases == Bases::Read && !is_own)),
                by,
            );
        }
        has_base
    }

    /// Returns those of its `reads` that are known in full.
    pub fn exact_reads(&self) -> impl Iterator<Item = &str> {
        self.reads.keys().filter_map(PathPattern::exact)
    }

    /// Records that the project may read `place`, which the file `by` names.
    pub fn read(&mut self, place: Option<PathPattern>, by: &str) {
        if let Some(place) = place {
            self.reads.entry(place).or_insert_with(|| by.to_owned());
        }
    }

    /// Evaluates a function that works with files, such as `file`, `fileset` or `yamldecode`, and
    /// records what it reads from `dir`. Returns `None` for any other function.
    pub fn file_function(
        &mut self,
        tree: &Tree,
        dir: &str,
        by: &str,
        name: &str,
        args: &[Value],
    ) -> Option<Value> {
        let written = || args.first().and_then(Value::pattern);
        match name {
            "abspath" => Some(written().map_or(Value::Absent, |written| {
                path_pattern::made_absolute(dir, &written)
            })),
            "fileset" => {
                let from = written()?;
                let glob = args.get(1)?.pattern()?;
                let names = without_wildcards(&glob);
                self.read(PathPattern::of(dir, &format!("{from}/{names}")), by);
                let found = PathPattern::of(dir, &from)
                    .and_then(|from| matching(tree, from.exact()?, &glob));
                Some(Value::List(
                    found.unwrap_or_else(|| vec![Value::Text(names)]),
                ))
            }
            "yamldecode" | "jsondecode" => Some(
                args.first()?
                    .text()
                    .and_then(|text| tree.decoded(text))
                    .unwrap_or(Value::Unknown),
            ),
            _ if name.starts_with("file") => {
                let place = written().and_then(|written| PathPattern::of(dir, &written));
                let known = place
                    .as_ref()
                    .and_then(PathPattern::exact)
                    .map(|file| match name {
                        "fileexists" => Value::Bool(tree.is_file(file)),
                        "file" => tree.text(file).map_or(Value::Unknown, Value::Text),
                        _ => Value::Unknown,
                    });
                self.read(place, by);
                Some(known.unwrap_or(Value::Unknown))
            }
            _ => None,
        }
    }
}

/// Returns the files below `dir` that match `glob`, as `fileset` does. `None` if that cannot be
/// told, or there are too many to go through one by one.
fn matching(tree: &Tree, dir: &str, glob: &str) -> Option<Vec<Value>> {
    let real = tree.resolve(".", dir).path?;
    let glob = Glob::try_from(glob.to_owned())
        .ok()
        .filter(|_| !glob.contains([HOLE]) && !glob.contains(".."))?;
    let names = tree
        .paths_under(&real)
        .map(|file| path::relative(&real, file))
        .filter(|name| glob.matches(name));
    Some(names.map(Value::Text).take(MAX_LISTED + 1).collect())
        .filter(|names: &Vec<_>| names.len() <= MAX_LISTED)
}

/// Turns a glob into a pattern that matches at least as much. Everything from its first wildcard to
/// its last becomes one hole.
pub fn without_wildcards(glob: &str) -> String {
    let start = glob.find(['*', '?', '[', '{']);
    let end = glob.rfind(['*', '?', ']', '}']);
    match start.zip(end).filter(|(start, end)| start <= end) {
        Some((start, end)) => format!(
            "{}{HOLE}{}",
            &glob[..start],
            glob[end + 1..].trim_start_matches('/')
        ),
        None => glob.to_owned(),
    }
}
