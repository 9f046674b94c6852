//! Finds Terragrunt's units by reading their files. `terragrunt find` is not used, as it would run
//! their `run_cmd`s, and says nothing of a file that it cannot read.

mod atlantis_locals;
mod config;
mod dependency;
mod exclude;
mod files;
pub mod stack;

use std::collections::{BTreeMap, BTreeSet};

use self::atlantis_locals::AtlantisLocals;
use self::config::Reading;
pub use self::dependency::Dependency;
use self::dependency::dependencies_of;
pub use self::exclude::Exclusion;
use self::files::Files;
use super::eval::{Budget, HOLE, Value};
use super::file_kinds::is_unit_file;
use super::inputs::path_pattern::PathPattern;
use super::inputs::state::Location;
use super::inputs::walk::{Root, local_source};
use super::inputs::{Bases, ProjectInputs, path_pattern, walk, without_wildcards};
use super::syntax::{blocks, label};
use super::tree::Tree;
use super::tree::module::Modules;
use super::tree::module::outputs::OutputsRead;
use super::{eval, path, syntax};
use crate::domain::project::{DEFAULT_WORKSPACE, Terragrunt};

#[derive(Debug)]
pub struct Unit {
    pub file: String,
    pub settings: Terragrunt,
    pub dependencies: Vec<Dependency>,
    pub exclusion: Exclusion,
    /// The setting that could only be decided by taking the default of a `get_env`, if `exclusion`
    /// rests on one.
    pub assumes_env_default: Option<&'static str>,
    pub atlantis_locals: AtlantisLocals,
    sources: BTreeSet<String>,
    variables: Value,
    inputs: ProjectInputs,
    included: BTreeSet<String>,
    has_code: bool,
}

/// Returns the units by directory. A `terragrunt.hcl` that is only there for others to include is
/// no unit.
pub fn units(tree: &Tree, modules: &Modules) -> BTreeMap<String, Unit> {
    let unit_files: Vec<&str> = tree.paths().filter(|file| is_unit_file(file)).collect();
    let files = if unit_files.is_empty() {
        Files::new()
    } else {
        files::parse_all(tree)
    };
    let all: Vec<Unit> = unit_files
        .iter()
        .map(|file| Unit::read(tree, &files, modules, file))
        .collect();
    // An included file is a unit as well if it has its own code and state, and is not above the
    // unit that includes it.
    let stands_alone = |file: &str, includer: &Unit| {
        let has_backend = modules
            .get(path::parent(file))
            .is_some_and(|module| module.has_backend());
        let is_whole = |unit: &Unit| {
            unit.file == file && unit.has_code && (has_backend || unit.inputs.state.is_some())
        };
        is_unit_file(file)
            && !path::is_within(&includer.file, path::parent(file))
            && all.iter().any(is_whole)
    };
    let included = all.iter().flat_map(|unit| {
        unit.included
            .iter()
            .filter(move |file| !stands_alone(file, unit))
    });
    let mut shared: BTreeSet<String> = included.cloned().collect();
    let read: BTreeSet<&str> = all
        .iter()
        .flat_map(|unit| unit.inputs.exact_reads())
        .collect();
    for Unit { file, .. } in all.iter().filter(|unit| !unit.has_code) {
        let has_units_below = tree
            .paths_under(path::parent(file))
            .any(|other| other != file && is_unit_file(other));
        shared.extend((has_units_below || read.contains(file.as_str())).then(|| file.clone()));
    }
    let units = all.into_iter().filter(|unit| !shared.contains(&unit.file));
    let mut units = units
        .map(|unit| (path::parent(&unit.file).to_owned(), unit))
        .collect();
    exclude_dependencies(&mut units);
    units
}

impl Unit {
    /// Returns the directories of the local modules that it may run.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.sources.iter().map(String::as_str)
    }

    /// Returns the files that it includes.
    pub fn parents(&self) -> impl Iterator<Item = &str> {
        self.included.iter().map(String::as_str)
    }

    /// Returns all that can bear on the unit's plan: what its Terragrunt files read, and what its
    /// modules do.
    pub fn inputs(&self, tree: &Tree, modules: &Modules, workspace: &str) -> ProjectInputs {
        // Terragrunt copies the unit's own files over those of its source.
        let dirs = self.sources().chain([path::parent(&self.file)]);
        let mut inputs = dirs.fold(self.inputs.clone(), |inputs, dir| {
            let root = Root {
                dir,
                workspace,
                variables: &self.variables,
                backend_settings: &Value::Absent,
            };
            walk::extend(inputs, tree, modules, &root)
        });
        // The unit's own files and generated ones join the module, and may read more of a remote
        // state than the module does.
        inputs
            .remote_states
            .iter_mut()
            .for_each(|state| state.outputs = OutputsRead::All);
        inputs
    }

    fn read(tree: &Tree, files: &Files, modules: &Modules, file: &str) -> Self {
        let dir = path::parent(file);
        let exact = Reading::new(tree, files, dir, Budget::default());
        let settings = exact.settings(file);
        // A flag that is false today may be switched by the environment, or by the next pull.
        let loosely = || Reading::new(tree, files, dir, Budget::with_both_arms()).settings(file);
        let source = exact
            .budget
            .has_chosen()
            .then(loosely)
            .as_ref()
            .unwrap_or(&settings)
            .get("terraform")
            .get("source");

        let locals_of = |reading: &Reading, settings: &Value| {
            AtlantisLocals::new(
                [vec![settings.get("locals")], reading.included_locals.take()].concat(),
            )
        };
        let atlantis_locals = locals_of(&exact, &settings);
        let mut exclusion = Exclusion::of(&settings, &atlantis_locals.skip());
        let mut assumes_env_default = None;
        if let Exclusion::Unknown { by } = exclusion {
            let mut with_defaults = Reading::new(tree, files, dir, Budget::default());
            with_defaults.takes_env_defaults = true;
            let settings = with_defaults.settings(file);
            exclusion = Exclusion::of(&settings, &locals_of(&with_defaults, &settings).skip());
            assumes_env_default = Some(by);
        }

        let mut inputs = exact.inputs.into_inner();
        for glob in atlantis_locals.extra_dependencies() {
            inputs.read(PathPattern::of(dir, &without_wildcards(&glob)), file);
        }
        let reads_units = exact
            .read
            .borrow()
            .keys()
            .any(|file| is_unit_file(file) || file.contains(HOLE));
        let mut sources = local_sources(tree, file, &source, &mut inputs);
        let mut generated = ProjectInputs::default();
        generated.note_paths(&settings.get("generate"), dir, file, Bases::Skipped);
        for place in generated.reads.into_keys() {
            match place.exact().filter(|path| modules.contains_key(*path)) {
                Some(module) => drop(sources.insert(module.to_owned())),
                None => inputs.read(Some(place), file),
            }
        }
        inputs.state = state_of(&settings, dir);
        let mut outputs_read = exact.outputs_read.into_inner();
        outputs_read.is_in_doubt |= reads_units || exact.is_incomplete.get();
        let mut dependencies = dependencies_of(&settings, dir, Some(&outputs_read));
        // Terragrunt still waits for a dependency whose path the unit has overridden.
        for inherited in exact.inherited.into_inner() {
            let is_overridden =
                |it: &Dependency| dependencies.iter().any(|own| own.block == it.block);
            let overridden: Vec<_> = dependencies_of(&inherited, dir, None)
                .into_iter()
                .filter(is_overridden)
                .collect();
            dependencies.extend(overridden);
        }
        for (other, settings) in exact
            .read
            .into_inner()
            .iter()
            .filter(|(other, _)| !is_unit_file(other))
        {
            dependencies.extend(dependencies_of(settings, path::parent(other), None));
        }
        let binary = settings.get("terraform_binary");
        let engine = binary
            .text()
            .map(path::file_name)
            .filter(|name| ["tofu", "terraform"].contains(name));
        let generates_code = settings
            .get("generate")
            .texts()
            .iter()
            .any(|text| text.contains("resource \"") || text.contains("module \""));
        Self {
            file: file.to_owned(),
            settings: Terragrunt {
                engine: engine.map(str::to_owned),
                reads_units,
            },
            dependencies,
            exclusion,
            assumes_env_default,
            atlantis_locals,
            has_code: source.is_set()
                || modules.contains_key(dir)
                || generates_code
                || exact.is_incomplete.get(),
            sources,
            variables: settings.get("inputs"),
            inputs,
            included: exact.included.into_inner(),
        }
    }
}

fn local_sources(
    tree: &Tree,
    file: &str,
    source: &Value,
    inputs: &mut ProjectInputs,
) -> BTreeSet<String> {
    let dir = path::parent(file);
    let mut found = BTreeSet::new();
    for written in source.patterns() {
        let written = written.strip_prefix("file://").unwrap_or(&written);
        if written.contains(HOLE) {
            inputs
                .unknown_sources
                .extend(local_source(dir, written).map(|place| (place, file.to_owned())));
            continue;
        }
        let is_local = written.starts_with('.') || path_pattern::is_in_checkout(written);
        let place = PathPattern::of(dir, written.split('?').next().unwrap_or_default());
        if let Some(path) = place
            .as_ref()
            .and_then(PathPattern::exact)
            .filter(|path| is_local || tree.is_dir(path))
        {
            let resolved = tree.resolve(".", path);
            inputs.links.extend(resolved.links);
            found.extend(resolved.path);
        }
    }
    found
}

fn state_of(settings: &Value, dir: &str) -> Option<Location> {
    let remote = settings.get("remote_state");
    let workspace = DEFAULT_WORKSPACE.into();
    if let Some(kind) = remote.get("backend").text() {
        return Some(Location::of(kind, &remote.get("config"), &workspace, dir));
    }
    settings
        .get("generate")
        .texts()
        .into_iter()
        .filter(|text| text.contains("backend"))
        .find_map(|text| {
            // A hole is no valid HCL, so it goes in as an expression that is unknown.
            let body = syntax::parse("generated.tf", &text.replace(HOLE, "${unknown}"))?;
            let backend = blocks(&body, "terraform")
                .find_map(|terraform| blocks(&terraform.body, "backend").next())?;
            Some(Location::of(
                label(backend),
                &eval::constants(&backend.body),
                &workspace,
                dir,
            ))
        })
}

/// Excludes the direct dependencies of each unit that is excluded with `exclude_dependencies`. It
/// does not go on to what those depend on.
fn exclude_dependencies(units: &mut BTreeMap<String, Unit>) {
    let is_wide = |unit: &&Unit| {
        matches!(
            unit.exclusion,
            Exclusion::Excluded {
                with_dependencies: true,
                ..
            }
        )
    };
    let places = units
        .values()
        .filter(is_wide)
        .flat_map(|unit| &unit.dependencies)
        .flat_map(|it| &it.places);
    let dirs: Vec<String> = places
        .filter_map(PathPattern::exact)
        .map(str::to_owned)
        .collect();
    for dir in dirs {
        if let Some(unit) = units.get_mut(&dir) {
            unit.exclusion = Exclusion::Excluded {
                by: "exclude_dependencies",
                with_dependencies: false,
            };
        }
    }
}
