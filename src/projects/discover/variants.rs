//! Splits one root module into several projects: one for each file of backend settings, or for each
//! workspace's variable files.

use std::collections::{BTreeMap, BTreeSet};
use std::slice::from_ref;

use super::var_files::{is_automatic, is_never_used, is_variables, read_values, values};
use crate::domain::project::{DEFAULT_WORKSPACE, Project, ProjectKey, is_workspace_name};
use crate::projects::eval::Value;
use crate::projects::inputs::state::{is_partial, says_where};
use crate::projects::syntax::{Unreadable, label};
use crate::projects::tree::Tree;
use crate::projects::tree::module::{Module, Modules};
use crate::projects::tree::naming::{Name, has_usual_backend_ending};
use crate::projects::{eval, path};

/// The names of files that are meant for every project of their directory.
const SHARED: [&str; 6] = ["all", "base", "common", "defaults", "global", "shared"];

/// The variable and backend files that belong to one root module.
pub struct SettingsFiles<'a> {
    dir: &'a str,
    backends: Vec<File>,
    variables: Vec<File>,
}

struct File {
    /// The path, relative to the root module.
    path: String,
    name: Name,
    keys: BTreeSet<String>,
}

/// Whether the module's `backend` block leaves it to `-backend-config` to say where the state is.
pub fn has_partial_backend(module: &Module) -> bool {
    is_partial_with(module, &Value::Absent)
}

fn is_partial_with(module: &Module, from_files: &Value) -> bool {
    let backend = module
        .backend
        .as_ref()
        .filter(|block| block.identifier() == "backend");
    backend.is_some_and(|block| {
        is_partial(
            label(block),
            &eval::constants(&block.body).merged(from_files),
        )
    })
}

impl<'a> SettingsFiles<'a> {
    pub fn find(tree: &Tree, modules: &Modules, dir: &'a str) -> Self {
        let module = modules.get(dir);
        let is_partial = module.is_some_and(has_partial_backend);
        let own = Self::among(tree, dir, module, own_files(tree, modules, dir));
        let mut others = modules
            .iter()
            .filter(|(other, _)| *other != dir && path::is_within(other, path::parent(dir)));
        let has_usual = |found: &Self| {
            found
                .backends
                .iter()
                .any(|file| has_usual_backend_ending(&file.path))
        };
        if !is_partial || has_usual(&own) || others.any(|(_, module)| has_partial_backend(module)) {
            return own;
        }
        // If no other root nearby has a partial backend, this one's files may lie beside its
        // directory.
        let is_loose =
            |file: &&str| !path::ancestors(file).any(|above| modules.contains_key(above));
        let beside = tree
            .paths_under(path::parent(dir))
            .filter(is_loose)
            .map(|file| path::relative(dir, file));
        let with_loose = Self::among(
            tree,
            dir,
            module,
            beside.chain(own_files(tree, modules, dir)).collect(),
        );
        let is_better =
            has_usual(&with_loose) || (own.backends.is_empty() && !with_loose.backends.is_empty());
        if is_better { with_loose } else { own }
    }

    fn among(tree: &Tree, dir: &'a str, module: Option<&Module>, mut paths: Vec<String>) -> Self {
        let mut found = Self {
            dir,
            backends: Vec::new(),
            variables: Vec::new(),
        };
        let is_hidden = |path: &str| {
            path.split('/')
                .any(|name| name.starts_with('.') && name != "..")
        };
        paths.retain(|path| !is_never_used(path) && !is_hidden(path) && !is_automatic(path));
        let (for_variables, others): (Vec<_>, Vec<_>) = paths
            .iter()
            .partition(|path| is_variables(path) && !path.contains("backend"));
        let read_variables =
            |path: &String| File::new(path, Name::of(path), &values(tree, dir, from_ref(path)));
        found.variables = for_variables
            .into_iter()
            .filter_map(read_variables)
            .collect();

        if let Some(module) = module.filter(|module| has_partial_backend(module)) {
            let (usual, unusual): (Vec<_>, Vec<_>) = others
                .into_iter()
                .partition(|path| has_usual_backend_ending(path));
            found.backends = usual
                .into_iter()
                .filter_map(|path| File::of_backend(tree, dir, path, Name::of(path)))
                .collect();
            // Files with other names count only where the usual ones do not say where the state is.
            let shared = values(tree, dir, &found.backend_files(DEFAULT_WORKSPACE));
            if !found.is_split_by_backend() && is_partial_with(module, &shared) {
                let read = |path: &String| {
                    File::of_backend(tree, dir, path, Name::of_unusual_backend_file(path)?)
                };
                found.backends.extend(unusual.into_iter().filter_map(read));
            }
        }
        drop_container(&mut found.backends, &BTreeSet::new());
        let backend_words = found
            .backends
            .iter()
            .flat_map(|file| file.name.words())
            .map(str::to_owned)
            .collect();
        drop_container(&mut found.variables, &backend_words);
        found
    }

    /// Returns the projects of a root module that the manifest does not mention.
    pub fn projects(&self, module: &Module) -> Vec<Project> {
        let backends = self.backend_owners();
        let workspaces = self.workspaces(module);
        let owners = if backends.is_empty() {
            &workspaces
        } else {
            &backends
        };
        let project = |owner: &Vec<&str>| {
            let key = ProjectKey {
                dir: self.dir.to_owned(),
                workspace: owner.join("-"),
            };
            let in_default_workspace = !backends.is_empty() && key.workspace != DEFAULT_WORKSPACE;
            let backend_files = files_of(&self.backends, owner, owners);
            let var_files = files_of(&self.variables, owner, owners);
            Project {
                backend_files,
                in_default_workspace,
                ..Project::new(key.to_string(), key, var_files)
            }
        };
        let key = ProjectKey::in_default_workspace(self.dir);
        match owners.is_empty() {
            true => vec![Project {
                backend_files: self.backend_files(DEFAULT_WORKSPACE),
                ..Project::new(key.to_string(), key, Vec::new())
            }],
            false => owners.iter().map(project).collect(),
        }
    }

    pub fn backend_files(&self, workspace: &str) -> Vec<String> {
        files_of(&self.backends, &[workspace], &self.backend_owners())
    }

    /// Whether the root has one project for each set of backend files, in place of workspaces.
    pub fn is_split_by_backend(&self) -> bool {
        !self.backend_owners().is_empty()
    }

    /// Returns the workspace's variable files: first the shared ones, and then its own.
    pub fn variable_files(&self, workspace: &str, module: &Module) -> Vec<String> {
        files_of(&self.variables, &[workspace], &self.workspaces(module))
    }

    pub fn has_variable_file(&self, workspace: &str) -> bool {
        self.variables
            .iter()
            .any(|file| file.name.to_string() == workspace || file.name.folders == [workspace])
    }

    /// Returns the names of the projects that the backend files stand for. A file with a name such
    /// as `shared` stands for one only if another file would override all its keys, as it must then
    /// be for an environment of that name.
    fn backend_owners(&self) -> Owners<'_> {
        let is_overridden = |file: &File| {
            self.backends
                .iter()
                .any(|it| !it.is_shared() && it.keys.is_superset(&file.keys))
        };
        let owners = self
            .backends
            .iter()
            .filter(|it| !it.is_shared() || (it.name.words().count() > 0 && is_overridden(it)));
        distinct(owners.map(|file| file.name.words().collect()))
    }

    /// Returns the names of the workspaces that the variable files stand for. A file may as well be
    /// one of several that are passed together, so it counts only with some sign: the code mentions
    /// the workspace, the file is in `env/` or `workspaces/`, or another file sets one of its keys.
    fn workspaces(&self, module: &Module) -> Owners<'_> {
        let files: Vec<&File> = self
            .variables
            .iter()
            .filter(|file| !file.is_shared())
            .collect();
        let is_workspace = |file: &&&File| {
            let is_in_usual_place =
                file.path.starts_with("env/") || file.path.starts_with("workspaces/");
            module.mentions_workspace
                || is_in_usual_place
                || files.iter().any(|other| other.rivals(file))
        };
        let has_rival_beside = |file: &File| {
            files
                .iter()
                .any(|it| it.name.folders == file.name.folders && it.rivals(file))
        };
        // Files that go together in one folder are one workspace's.
        let named = files.iter().filter(is_workspace).map(|file| {
            match file.name.folders.is_empty() || has_rival_beside(file) {
                true => file.name.words().collect(),
                false => file.name.folders.iter().map(String::as_str).collect(),
            }
        });
        distinct(named)
    }
}

impl File {
    /// Returns `None` if the file's name cannot be that of a workspace.
    fn new(path: &str, name: Name, settings: &Value) -> Option<Self> {
        let keys = settings
            .entries()
            .iter()
            .filter_map(|(key, _)| key.pattern())
            .collect();
        let is_usable = name.words().all(is_workspace_name);
        is_usable.then(|| Self {
            path: path.to_owned(),
            name,
            keys,
        })
    }

    /// Reads a backend file. Its name only makes it a candidate, so this returns `None` unless it
    /// parses and says where a state is.
    fn of_backend(tree: &Tree, dir: &str, path: &String, name: Name) -> Option<Self> {
        let mut unreadable = Unreadable::new();
        let settings = read_values(tree, dir, from_ref(path), &mut unreadable);
        Self::new(path, name, &settings).filter(|_| unreadable.is_empty() && says_where(&settings))
    }

    fn is_shared(&self) -> bool {
        self.name
            .words()
            .last()
            .is_none_or(|word| SHARED.contains(&word))
    }

    fn rivals(&self, other: &Self) -> bool {
        self.path != other.path && !self.keys.is_disjoint(&other.keys)
    }
}

/// The words in the name of each project of one root.
type Owners<'a> = Vec<Vec<&'a str>>;

fn distinct<'a>(owners: impl Iterator<Item = Vec<&'a str>>) -> Owners<'a> {
    owners
        .map(|words| (words.join("-"), words))
        .collect::<BTreeMap<_, _>>()
        .into_values()
        .collect()
}

/// Returns the module's files, relative to `dir`: those below it that are no other module's, and
/// those in the folders that it links to.
fn own_files(tree: &Tree, modules: &Modules, dir: &str) -> Vec<String> {
    let is_own =
        |file: &&str| path::ancestors(file).find(|dir| modules.contains_key(*dir)) == Some(dir);
    let names = |file: &str| {
        let name = path::relative(dir, file);
        let target = tree.resolve(".", file).path.filter(|to| to != file);
        let behind = target.iter().flat_map(|to| {
            tree.paths_under(to)
                .filter(|file| !modules.contains_key(path::parent(file)))
                .map(move |file| path::relative(to, file))
        });
        behind
            .map(|inner| path::child(&name, &inner))
            .chain([name.clone()])
            .collect::<Vec<_>>()
    };
    tree.paths_under(dir)
        .filter(is_own)
        .flat_map(names)
        .collect()
}

/// Drops the folder from the files' names if it only groups them, and says nothing of whose they
/// are. That is so if it is their only folder, is not among `known_words`, and either its files set
/// the same keys or a file is named after one of `known_words`.
fn drop_container(files: &mut [File], known_words: &BTreeSet<String>) {
    let folders: BTreeSet<&Vec<String>> = files
        .iter()
        .map(|file| &file.name.folders)
        .filter(|it| !it.is_empty())
        .collect();
    let are_alternatives = files.iter().any(|file| {
        !file.name.folders.is_empty()
            && files
                .iter()
                .any(|it| it.name.folders == file.name.folders && it.rivals(file))
    });
    let is_container = folders.len() == 1
        && folders
            .iter()
            .flat_map(|it| *it)
            .all(|word| !known_words.contains(word));
    let names_an_owner = files
        .iter()
        .flat_map(|file| &file.name.stem)
        .any(|word| known_words.contains(word));
    if is_container && (are_alternatives || names_an_owner) {
        files.iter_mut().for_each(|file| file.name.folders.clear());
    }
}

/// Returns the paths of the files that belong to `owner`, from the most general to the most
/// specific.
fn files_of(files: &[File], owner: &[&str], all: &Owners) -> Vec<String> {
    let is_anyones = |word: &str| all.iter().any(|words| words.contains(&word));
    let fits = |word: &str| owner.contains(&word) || (SHARED.contains(&word) && !is_anyones(word));
    let belongs = |file: &&File| {
        let Name { folders, stem } = &file.name;
        let is_in_own_folder =
            !folders.is_empty() && folders.iter().all(|word| owner.contains(&word.as_str()));
        file.name.to_string() == owner.join("-")
            || file.name.words().all(fits)
            || (is_in_own_folder && !stem.iter().any(|word| is_anyones(word)))
    };
    let mut own: Vec<&File> = files.iter().filter(belongs).collect();
    own.sort_by_key(|file| {
        file.name
            .words()
            .filter(|word| owner.contains(word))
            .count()
    });
    own.into_iter().map(|file| file.path.clone()).collect()
}
