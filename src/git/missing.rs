//! Records what could not be fetched, and works out which projects cannot do without it.

use std::collections::BTreeSet;
use std::fmt;

use globset::Glob;

use super::sources::FetchError;
use crate::domain::project::{Project, ProjectKey};
use crate::projects::{Catalog, ManifestError};

/// A submodule or an LFS file that could not be fetched.
#[derive(Clone, Debug)]
pub struct Missing {
    pub kind: Kind,
    pub path: String,
    pub error: FetchError,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Submodule,
    LfsFile,
}

/// The projects that need each missing thing.
#[derive(Default)]
pub struct Needs(Vec<(Missing, BTreeSet<ProjectKey>)>);

impl Needs {
    pub fn of(missing: &[Missing], catalog: &Catalog) -> Self {
        if missing.is_empty() {
            return Self::default();
        }
        let inputs = Vec::from_iter(
            catalog
                .all()
                .into_iter()
                .map(|it| (catalog.inputs(&it.key), it.key)),
        );
        let modules = BTreeSet::from_iter(inputs.iter().flat_map(|((dirs, _), _)| dirs));
        let needs = |missing: &Missing| {
            let mut keys = BTreeSet::from_iter(
                catalog
                    .affected_by(&missing.examples())
                    .into_iter()
                    .map(|it| it.0.key),
            );
            // `when_modified` can leave out a file that a project reads all the same.
            let around = modules
                .iter()
                .filter(|dir| **dir != "." && is_within(&missing.path, dir));
            let nearest = around.max_by_key(|dir| dir.len());
            for ((dirs, files), key) in &inputs {
                let calls_it = dirs
                    .iter()
                    .any(|dir| is_within(dir, &missing.path) || Some(&dir) == nearest);
                if calls_it || files.iter().any(|file| missing.is_read_as(file, &key.dir)) {
                    keys.insert(key.clone());
                }
            }
            (missing.clone(), keys)
        };
        Self(missing.iter().map(needs).collect())
    }

    /// Sets the project's `problem` to the cause, if it needs anything that is missing.
    pub fn mark(&self, project: &mut Project) {
        if let Some(missing) = self.of_project(&project.key).next() {
            project.problem = Some(missing.to_string());
        }
    }

    /// Returns something missing that the project needs, and that another try may fetch.
    pub fn transient(&self, project: &ProjectKey) -> Option<&Missing> {
        self.of_project(project)
            .find(|missing| missing.error.is_transient)
    }

    pub(super) fn of_project(&self, project: &ProjectKey) -> impl Iterator<Item = &Missing> {
        self.0
            .iter()
            .filter(move |(_, keys)| keys.contains(project))
            .map(|(missing, _)| missing)
    }
}

impl Missing {
    /// Returns paths to stand for the missing thing, when asking which projects a change to it
    /// would affect.
    fn examples(&self) -> Vec<String> {
        match self.kind {
            Kind::Submodule => vec![self.path.clone(), format!("{}/file", self.path)],
            Kind::LfsFile => vec![self.path.clone()],
        }
    }

    /// Whether reading `input` may read the missing thing. `input` is a file, a directory or a glob
    /// that the project in `dir` reads.
    fn is_read_as(&self, input: &str, dir: &str) -> bool {
        let known = input.split("**").next().unwrap_or(input);
        if is_within(known, &self.path) {
            return true;
        }
        // If all that is known of the path is a directory above the project, it could be anything,
        // so it does not count.
        if is_within(dir, known.trim_end_matches('/')) {
            return false;
        }
        match self.kind {
            _ if known == input => is_within(&self.path, input),
            Kind::Submodule => self.path.starts_with(known),
            Kind::LfsFile => {
                Glob::new(input).is_ok_and(|glob| glob.compile_matcher().is_match(&self.path))
            }
        }
    }

    pub fn contains(&self, path: &str) -> bool {
        is_within(path, &self.path)
    }
}

/// Adds the first missing thing to a manifest's or a hook's error, as the likelier cause. A
/// manifest that names something in a missing submodule only seems to have a mistake.
pub fn explain(error: ManifestError, missing: &[Missing]) -> ManifestError {
    match (error, missing.first()) {
        (
            ManifestError::Mistake {
                file,
                line,
                message,
            },
            Some(missing),
        ) => ManifestError::Mistake {
            file,
            line,
            message: format!("{message}. Also, {missing}"),
        },
        (ManifestError::Hook(message), Some(missing)) => {
            ManifestError::Hook(format!("{message}\nAlso, {missing}"))
        }
        (error, _) => error,
    }
}

fn is_within(path: &str, dir: &str) -> bool {
    dir == "." || std::path::Path::new(path).starts_with(dir)
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            Kind::Submodule => "submodule",
            Kind::LfsFile => "LFS file",
        };
        write!(
            f,
            "the {kind} {} cannot be fetched: {}",
            self.path, self.error
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::projects::{Entry, Tree};

    #[test]
    fn only_the_projects_that_read_a_missing_path_need_it() {
        let root = |code: &str| format!("terraform {{\n  backend \"local\" {{}}\n}}\n{code}\n");
        let files = [
            (
                "caller/main.tf",
                root("module \"it\" { source = \"../vendor/modules/vpc\" }"),
            ),
            (
                "lister/main.tf",
                root("locals { all = fileset(\"${path.module}/../data\", \"**/*.yaml\") }"),
            ),
            (
                "reader/main.tf",
                root("locals { one = file(\"${path.module}/../shared/a/b.txt\") }"),
            ),
            ("fn/main.tf", root("")),
            ("fn/inner/main.tf", root("")),
        ];
        let tree =
            Tree::from_iter(files.map(|(path, code)| (path.to_owned(), Entry::File(code.into()))));
        let catalog = Catalog::discover(&tree).unwrap();
        for (kind, path, expected) in [
            (Kind::Submodule, "vendor/modules", "caller"),
            (Kind::Submodule, "vendor/modules/vpc/nested", "caller"),
            (Kind::Submodule, "data/people", "lister"),
            (Kind::Submodule, "shared", "reader"),
            (Kind::Submodule, "fn/src", "fn"),
            (Kind::Submodule, "vendor/other", ""),
            (Kind::LfsFile, "fn/inner/code.zip", "fn/inner"),
            (Kind::LfsFile, "shared/a/b.txt", "reader"),
            (Kind::LfsFile, "docs/picture.png", ""),
        ] {
            let needs = Needs::of(
                &[Missing {
                    kind,
                    path: path.into(),
                    error: FetchError::permanent("no"),
                }],
                &catalog,
            );
            let mut projects = catalog.all();
            projects.iter_mut().for_each(|project| needs.mark(project));
            let failed = projects
                .into_iter()
                .filter(|it| it.problem.is_some())
                .map(|it| it.name);
            assert_eq!(Vec::from_iter(failed).join(" "), expected, "{path}");
        }
    }
}
