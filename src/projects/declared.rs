//! Turns what a manifest declares into projects and their order, or says which line is wrong.

use std::collections::BTreeMap;

use serde_saphyr::Spanned;

use super::graph::{Cycle, Graph};
use super::manifest::{Declared, Manifest, ManifestError};
use super::module::Module;
use super::path;
use crate::domain::project::{DEFAULT_WORKSPACE, Project, ProjectKey};
use crate::domain::text::suggest;

pub fn declare(
    declared: &Declared,
    manifest: &Manifest,
    modules: &BTreeMap<String, Module>,
) -> Result<Project, ManifestError> {
    let inside = |key: &str, from: &str, written: &Spanned<String>| {
        let outside = || format!("{key}: `{}` is outside the repository; use a relative path within it", written.value);
        path::join(from, written.value.trim()).ok_or_else(|| manifest.error(written, outside()))
    };
    let dir = inside("dir", ".", &declared.dir)?;
    if !modules.contains_key(&dir) {
        let advice = suggest(&dir, &modules.keys().map(String::as_str).collect::<Vec<_>>());
        return Err(manifest.error(&declared.dir, format!("dir: `{dir}` has no .tf or .tofu files; {advice}")));
    }
    for file in &declared.var_files {
        inside("var_files", &dir, file)?;
    }
    let is_workspace = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let workspace = match &declared.workspace {
        None => DEFAULT_WORKSPACE,
        Some(workspace) if is_workspace(&workspace.value) => &workspace.value,
        Some(workspace) => {
            return Err(manifest.error(workspace, "workspace: use letters, digits, `-`, `_` and `.`".into()));
        }
    };
    let key = ProjectKey { dir, workspace: workspace.to_owned() };
    let name = match &declared.name {
        None => key.to_string(),
        Some(name) if name.value.trim().is_empty() => return Err(manifest.error(name, "name: it is empty".into())),
        Some(name) => name.value.trim().to_owned(),
    };
    Ok(Project::new(name, key, declared.var_files.iter().map(|file| file.value.trim().to_owned()).collect()))
}

/// `projects` starts with the declared ones, in the order of the manifest.
pub fn check_unique(projects: &[Project], manifest: &Manifest) -> Result<(), ManifestError> {
    for (at, (project, declared)) in projects.iter().zip(&manifest.projects).enumerate() {
        let Project { name, key, .. } = project;
        let mut others = projects[..at].iter().chain(&projects[manifest.projects.len()..]);
        if others.clone().any(|other| other.key == *key) {
            let message = format!("dir: `{key}` is declared twice; remove one, or give each its own `workspace`");
            return Err(manifest.error(&declared.dir, message));
        }
        if others.any(|other| other.name == *name) {
            let message = format!("name: another project is called `{name}`; choose a different name");
            return Err(manifest.error(declared.name.as_ref().unwrap_or(&declared.dir), message));
        }
    }
    Ok(())
}

pub fn order(projects: &[Project], manifest: &Manifest) -> Result<Graph, ManifestError> {
    // A project goes by its directory too, unless another has that for a name.
    let by_key = projects.iter().enumerate().map(|(at, project)| (project.key.to_string(), at));
    let by_name: BTreeMap<String, usize> =
        by_key.chain(projects.iter().enumerate().map(|(at, project)| (project.name.clone(), at))).collect();
    let mut edges = Vec::new();
    for (from, declared) in manifest.projects.iter().enumerate() {
        for written in &declared.depends_on {
            let name = written.value.trim();
            let to = by_name.get(name).or_else(|| by_name.get(&path::join(".", name)?)).ok_or_else(|| {
                let advice = suggest(name, &projects.iter().map(|project| project.name.as_str()).collect::<Vec<_>>());
                manifest.error(written, format!("depends_on: no project is called `{name}`; {advice}"))
            })?;
            edges.push((from, *to));
        }
    }
    Graph::new(projects.len(), edges).map_err(|Cycle(members)| {
        let path: Vec<&str> = members.iter().map(|&at| projects[at].name.as_str()).collect();
        let message = format!("depends_on: {} is a cycle; remove one of these dependencies", path.join(" → "));
        manifest.error(&manifest.projects[members[0]].dir, message)
    })
}
