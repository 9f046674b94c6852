//! Finds the projects of one commit: those that are declared, Terragrunt's units, and the other
//! root modules.

pub mod declared;
mod escapes;
pub mod notes;
pub mod roots;
pub mod stacks;
mod var_files;
pub mod variants;
pub mod workspaces;

use std::collections::BTreeMap;

use self::declared::{check_unique, declare, declared_order};
use self::var_files::{automatic_files, read_values};
use super::catalog::Catalog;
use super::change::Layout;
use super::discovered::DiscoveredProject;
use super::inputs::walk::Root;
use super::inputs::{ProjectInputs, walk};
use super::manifest::{Manifest, ManifestError};
use super::order::DependencyOrder;
use super::terragrunt::stack::Stacks;
use super::terragrunt::{Exclusion, Unit};
use super::tree::Tree;
use super::tree::module::Modules;
use super::{path, terragrunt};
use crate::domain::project::{Project, ProjectKey};

/// A repository's code, parsed.
pub struct Code<'a> {
    pub tree: &'a Tree,
    pub modules: &'a Modules,
    pub units: BTreeMap<String, Unit>,
}

impl Catalog {
    /// Finds the projects of a tree.
    pub fn discover(tree: &Tree) -> Result<Self, ManifestError> {
        discover(tree, &Manifest::read(tree)?)
    }
}

pub fn discover(tree: &Tree, manifest: &Manifest) -> Result<Catalog, ManifestError> {
    let code = Code::read(tree);
    let stacks = Stacks::read(tree);
    let mut found = Vec::new();
    for declared in &manifest.projects {
        let mut own = DiscoveredProject::new(
            declare(declared, manifest, &code)?,
            format!("{} declares it", manifest.file),
        );
        if let Some(stated) = &declared.stated {
            own.patterns = stated.patterns.clone();
            own.group = stated.group;
        }
        found.push(own);
    }
    if !manifest.is_complete {
        let declared_dirs = manifest.declared_dirs();
        let is_left = |key: &ProjectKey| {
            !declared_dirs.contains(&key.dir)
                && !manifest.ignores(key)
                && !tree.is_in_submodule(&key.dir)
        };
        found.extend(
            code.projects(manifest, &stacks)
                .into_iter()
                .filter(|found| is_left(&found.project.key)),
        );
    }
    for (at, found) in found.iter_mut().enumerate() {
        let declared = manifest.projects.get(at);
        found.inputs = code.inputs(&found.project);
        stacks::note_origins(found, &stacks, tree);
        found.notes.extend(
            found
                .inputs
                .unreadable
                .iter()
                .map(|(file, error)| notes::on_unreadable(file, error)),
        );
        // An `atlantis.yaml` that lists the unit was generated from its locals, or replaces them.
        if declared.is_none_or(|declared| declared.stated.is_none()) {
            code.apply_atlantis_locals(&mut found.project, manifest);
        }
        if declared.is_none_or(|declared| declared.depends_on.is_empty())
            && found.project.problem.is_none()
        {
            found.project.problem = notes::lost_order(found);
        }
    }

    let listed: Vec<&Project> = found.iter().map(|found| &found.project).collect();
    check_unique(&listed, manifest)?;
    let order = DependencyOrder::infer(
        &found,
        &code.units,
        declared_order(&listed, manifest)?,
        manifest,
    );
    let layout = code.layout(&found);
    let escapes = escapes::find(tree);
    for (at, found) in found.iter_mut().enumerate() {
        let escape = escapes::problem(&escapes, found, &layout, tree);
        found.project.problem = found
            .project
            .problem
            .take()
            .or(escape)
            .or_else(|| order.problems.get(&at).cloned());
        found.notes.extend(order.notes.get(&at).cloned());
    }
    put_groups_after_upstream(&mut found, &order);
    let places = found
        .iter()
        .enumerate()
        .map(|(at, it)| (it.project.key.clone(), at))
        .collect();
    let manifest_file = manifest.file.clone();
    let unhonoured = manifest.unhonoured.clone();
    Ok(Catalog {
        excluded_units: code.excluded_units(&found),
        stacks: stacks::wanted(&stacks, tree, manifest),
        places,
        found,
        declared: manifest.projects.len(),
        order,
        layout,
        manifest_file,
        shared_rules: manifest.shared.rules,
        unhonoured,
    })
}

/// Raises each project's group to the highest among those that it depends on, so that it never goes
/// earlier than they do.
fn put_groups_after_upstream(found: &mut [DiscoveredProject], order: &DependencyOrder) {
    let groups: Vec<i64> = found.iter().map(|found| found.group).collect();
    if groups.iter().any(|group| *group != groups[0]) {
        for (at, found) in found.iter_mut().enumerate() {
            found.group = order
                .graph
                .upstream(at)
                .map(|other| groups[other])
                .fold(found.group, i64::max);
        }
    }
}

impl<'a> Code<'a> {
    fn read(tree: &'a Tree) -> Self {
        let modules = tree.modules();
        Self {
            tree,
            modules,
            units: terragrunt::units(tree, modules),
        }
    }

    /// Returns the projects that the code shows, as if the manifest declared and ignored nothing.
    fn projects(&self, manifest: &Manifest, stacks: &Stacks) -> Vec<DiscoveredProject> {
        let in_dir = |dir: &str| {
            Project::new(
                dir.to_owned(),
                ProjectKey::in_default_workspace(dir),
                Vec::new(),
            )
        };
        let mut all = Vec::new();
        for (dir, unit) in &self.units {
            let problem = match unit.exclusion {
                Exclusion::Included => None,
                Exclusion::Excluded { .. } => continue,
                Exclusion::Unknown { by } => Some(format!(
                    "{}: `{by}` cannot be worked out without running anything; declare the unit in planwire.yaml to plan it, or list it under `ignore`",
                    unit.file
                )),
            };
            let project = Project {
                terragrunt: Some(unit.settings.clone()),
                problem,
                ..in_dir(dir)
            };
            let mut found = DiscoveredProject::new(project, "it is a Terragrunt unit".to_owned());
            if let Some(by) = unit
                .assumes_env_default
                .filter(|_| unit.exclusion == Exclusion::Included)
            {
                found.notes.push(format!(
                    "{dir} is planned, as `{by}` is off with the default of its `get_env`"
                ));
            }
            all.push(found);
        }
        for (dir, evidence) in roots::find(self) {
            let chosen = workspaces::Root::new(self.tree, self.modules, dir).choose();
            for project in chosen.projects {
                let files = [&project.backend_files[..], &project.var_files]
                    .concat()
                    .join(", ");
                let evidence = if files.is_empty() {
                    evidence.into()
                } else {
                    format!("{evidence}, and {files}")
                };
                let found = DiscoveredProject::new(project, evidence);
                all.push(DiscoveredProject {
                    notes: chosen.notes.clone(),
                    awaits_workspaces: chosen.awaits_backend,
                    ..found
                });
            }
        }
        all.retain(|found| !stacks.is_template(&found.project.key.dir));
        for stack in stacks.top_level() {
            if all.iter().all(|found| found.project.key.dir != stack.dir) {
                all.extend(stacks::stand_in(stack, self.tree));
            }
        }
        all.iter_mut()
            .for_each(|found| found.project.config = manifest.shared.clone());
        all
    }

    fn apply_atlantis_locals(&self, project: &mut Project, manifest: &Manifest) {
        let Some(unit) = self.units.get(&project.key.dir) else {
            return;
        };
        match unit
            .atlantis_locals
            .project_config(project.config.clone(), manifest)
        {
            Ok(config) => project.config = config,
            Err(mistake) => project.problem = Some(format!("{}: {mistake}", unit.file)),
        }
    }

    /// Returns the excluded units that are not projects, by directory, each with a note that says
    /// why.
    fn excluded_units(&self, found: &[DiscoveredProject]) -> BTreeMap<String, String> {
        let mut excluded = BTreeMap::new();
        for (dir, unit) in &self.units {
            if let Exclusion::Excluded { by, .. } = unit.exclusion {
                excluded.insert(
                    dir.clone(),
                    format!("{dir} is not planned, as `{by}` leaves it out"),
                );
            }
        }
        for found in found {
            excluded.remove(&found.project.key.dir);
        }
        excluded
    }

    fn inputs(&self, project: &Project) -> ProjectInputs {
        let Code {
            tree,
            modules,
            units,
        } = self;
        let dir = project.key.dir.as_str();
        let workspace = project.workspace();
        if let Some(unit) = units.get(dir) {
            return unit.inputs(tree, modules, workspace);
        }
        let mut inputs = ProjectInputs::default();
        let var_files = [automatic_files(tree, dir), project.var_files.clone()].concat();
        let variables = read_values(tree, dir, &var_files, &mut inputs.unreadable);
        let backend_settings =
            read_values(tree, dir, &project.backend_files, &mut inputs.unreadable);
        walk::extend(
            inputs,
            tree,
            modules,
            &Root {
                dir,
                workspace,
                variables: &variables,
                backend_settings: &backend_settings,
            },
        )
    }

    fn layout(&self, found: &[DiscoveredProject]) -> Layout {
        // A module that was deleted while still in use must go on owning its files, so that its
        // callers are planned.
        let used = found
            .iter()
            .flat_map(|found| &found.inputs.modules)
            .chain(self.units.keys());
        let owners = used.map(|dir| (dir.clone(), false));
        let owners = owners.chain(
            self.modules
                .iter()
                .map(|(dir, module)| (dir.clone(), module.names_markdown)),
        );
        let is_beside_its_project = |found: &DiscoveredProject, file: &String| {
            path::ancestors(file).find(|dir| self.modules.contains_key(*dir))
                == Some(&found.project.key.dir)
                && !automatic_files(self.tree, path::parent(file))
                    .iter()
                    .any(|name| path::child(&found.project.key.dir, name) == *file)
        };
        let settings = found.iter().flat_map(|it| {
            it.settings_files()
                .filter(move |file| is_beside_its_project(it, file))
        });
        Layout {
            owners: owners.collect(),
            settings: settings.collect(),
            links: Layout::links_of(self.tree),
        }
    }
}
