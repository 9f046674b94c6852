//! Turns what a manifest declares into projects and their order, or says which line is wrong.

use std::collections::BTreeMap;

use serde_saphyr::Spanned;

use super::Code;
use super::variants::SettingsFiles;
use crate::domain::project::config::ProjectConfig;
use crate::domain::project::{DEFAULT_WORKSPACE, Project, ProjectKey, is_workspace_name};
use crate::projects::manifest::atlantis::Stated;
use crate::projects::manifest::{Declared, Manifest, ManifestError};
use crate::projects::order::graph::Graph;
use crate::projects::order::{Edge, Edges};
use crate::projects::path;
use crate::projects::tree::module::outputs::OutputsRead;
use crate::projects::tree::naming::Name;
use crate::util::text::suggest;

/// Checks one entry of the manifest against the code, and turns it into a project.
pub fn declare(
    declared: &Declared,
    manifest: &Manifest,
    code: &Code,
) -> Result<Project, ManifestError> {
    if let Some(Stated { project, .. }) = &declared.stated {
        let terragrunt = code
            .units
            .get(&project.key.dir)
            .map(|unit| unit.settings.clone());
        return Ok(Project {
            terragrunt,
            ..project.clone()
        });
    }
    let inside = |key: &str, from: &str, written: &Spanned<String>| {
        let outside = || {
            format!(
                "{key}: `{}` is outside the repository; use a relative path within it",
                written.value
            )
        };
        path::join(from, written.value.trim()).ok_or_else(|| manifest.error(written, outside()))
    };
    let dir = inside("dir", ".", &declared.dir)?;
    let unit = code.units.get(&dir);
    if !code.modules.contains_key(&dir) && unit.is_none() {
        let advice = suggest(
            &dir,
            &code
                .modules
                .keys()
                .chain(code.units.keys())
                .map(String::as_str)
                .collect::<Vec<_>>(),
        );
        let message =
            format!("dir: `{dir}` has no .tf or .tofu files, and is no Terragrunt unit; {advice}");
        return Err(manifest.error(&declared.dir, message));
    }
    let files = |key: &str, written: &[Spanned<String>]| -> Result<Vec<String>, ManifestError> {
        if let Some(file) = written.first().filter(|_| unit.is_some()) {
            return Err(manifest.error(
                file,
                format!("{key}: `{dir}` is a Terragrunt unit, so set this in its own files"),
            ));
        }
        written
            .iter()
            .map(|file| inside(key, &dir, file).map(|_| file.value.trim().to_owned()))
            .collect()
    };
    let var_files = files("var_files", &declared.var_files)?;
    let mut backend_files = files("backend_config", &declared.backend_config)?;
    let by_backend = backend_files
        .last()
        .map(|file| Name::of(file).to_string())
        .filter(|owner| is_workspace_name(owner));
    let workspace = match &declared.workspace {
        None => by_backend.as_deref().unwrap_or(DEFAULT_WORKSPACE),
        Some(workspace) if unit.is_some() && workspace.value != DEFAULT_WORKSPACE => {
            return Err(manifest.error(
                workspace,
                format!("workspace: `{dir}` is a Terragrunt unit, which is one state"),
            ));
        }
        Some(workspace) if is_workspace_name(&workspace.value) => &workspace.value,
        Some(workspace) => {
            return Err(manifest.error(
                workspace,
                "workspace: use letters, digits, `-`, `_` and `.`".into(),
            ));
        }
    };
    let in_default_workspace = declared.workspace.is_none() && workspace != DEFAULT_WORKSPACE;
    if backend_files.is_empty() && unit.is_none() {
        backend_files = SettingsFiles::find(code.tree, code.modules, &dir).backend_files(workspace);
    }
    let key = ProjectKey {
        dir,
        workspace: workspace.to_owned(),
    };
    let name = match &declared.name {
        None => key.to_string(),
        Some(name) if name.value.trim().is_empty() => {
            return Err(manifest.error(name, "name: it is empty".into()));
        }
        Some(name) => name.value.trim().to_owned(),
    };
    let terragrunt = unit.map(|unit| unit.settings.clone());
    let path = |written: &Spanned<String>| {
        written
            .value
            .parse()
            .map_err(|error| manifest.error(written, format!("volatile: {error}")))
    };
    let volatile = declared
        .volatile
        .iter()
        .map(path)
        .collect::<Result<_, _>>()?;
    let config = ProjectConfig {
        tools: manifest.tools(declared.workflow.as_deref()),
        volatile,
        ..ProjectConfig::default()
    };
    Ok(Project {
        backend_files,
        in_default_workspace,
        terragrunt,
        config,
        ..Project::new(name, key, var_files)
    })
}

/// Checks that no declared project shares its key or its name with another project. `projects` must
/// start with the declared ones, in the order of the manifest.
pub fn check_unique(projects: &[&Project], manifest: &Manifest) -> Result<(), ManifestError> {
    for (at, (project, declared)) in projects.iter().zip(&manifest.projects).enumerate() {
        let Project { name, key, .. } = project;
        let mut others = projects[..at]
            .iter()
            .chain(&projects[manifest.projects.len()..]);
        if others.clone().any(|other| other.key == *key) {
            let message = format!(
                "dir: `{key}` is declared twice; remove one, or give each its own `workspace`"
            );
            return Err(manifest.error(&declared.dir, message));
        }
        if others.any(|other| other.name == *name) {
            let message =
                format!("name: another project is called `{name}`; choose a different name");
            return Err(manifest.error(declared.name.as_ref().unwrap_or(&declared.dir), message));
        }
    }
    Ok(())
}

/// Returns the edges that `depends_on` declares. An unknown name or a cycle is an error.
pub fn declared_order(projects: &[&Project], manifest: &Manifest) -> Result<Edges, ManifestError> {
    // A project can be named by its directory too, unless that is another project's name.
    let by_key = projects
        .iter()
        .enumerate()
        .map(|(at, project)| (project.key.to_string(), at));
    let by_name: BTreeMap<String, usize> = by_key
        .chain(
            projects
                .iter()
                .enumerate()
                .map(|(at, project)| (project.name.clone(), at)),
        )
        .collect();
    let mut edges = Edges::new();
    for (from, declared) in manifest.projects.iter().enumerate() {
        for written in &declared.depends_on {
            let name = written.value.trim();
            let to = by_name
                .get(name)
                .or_else(|| by_name.get(&path::join(".", name)?))
                .ok_or_else(|| {
                    let advice = suggest(
                        name,
                        &projects
                            .iter()
                            .map(|project| project.name.as_str())
                            .collect::<Vec<_>>(),
                    );
                    manifest.error(
                        written,
                        format!("depends_on: no project is called `{name}`; {advice}"),
                    )
                })?;
            edges.insert((from, *to), Edge::new("depends_on", OutputsRead::All));
        }
    }
    let (_, cycles) = Graph::new(projects.len(), edges.keys().copied());
    let Some(cycle) = cycles.first() else {
        return Ok(edges);
    };
    let path: Vec<&str> = cycle
        .path
        .iter()
        .map(|&at| projects[at].name.as_str())
        .collect();
    let message = format!(
        "depends_on: {} is a cycle; remove one of these dependencies",
        path.join(" → ")
    );
    Err(manifest.error(&manifest.projects[cycle.path[0]].dir, message))
}
