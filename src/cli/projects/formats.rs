//! The ways in which `planwire projects` prints.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use super::Row;
use crate::domain::project::{DEFAULT_WORKSPACE, Project, nearest_upstream};
use crate::projects::{Catalog, relative};
use crate::render::flowchart;

/// Makes a name safe to print, as it can hold anything that a directory's can.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

pub fn list(rows: &[Row]) -> String {
    let mut lines = Vec::new();
    for layer in rows.chunk_by(|a, b| a.layer == b.layer) {
        lines.push(format!("Layer {}", layer[0].layer + 1));
        for Row {
            project,
            depends_on,
            awaits_workspaces,
            why,
            ..
        } in layer
        {
            let name = &project.name;
            let dir = &project.key.dir;
            let workspace = project.workspace();
            let after = || {
                format!(
                    "after {}",
                    Vec::from_iter(depends_on.keys().copied()).join(", ")
                )
            };
            let notes = [
                (name != dir).then(|| format!("in {dir}")),
                (workspace != DEFAULT_WORKSPACE).then(|| format!("workspace {workspace}")),
                awaits_workspaces
                    .then(|| "the server takes its workspaces from its backend".to_owned()),
                project
                    .config
                    .tools
                    .workflow
                    .as_ref()
                    .map(|name| format!("workflow {name}")),
                (!depends_on.is_empty() && why.is_empty()).then(after),
            ];
            let notes = notes.into_iter().flatten().collect::<Vec<_>>().join("; ");
            lines.push(if notes.is_empty() {
                format!("  {name}")
            } else {
                format!("  {name}  ({notes})")
            });
            lines.extend(why.iter().map(|reason| format!("    - {reason}")));
        }
    }
    lines
        .iter()
        .map(|line| printable(line))
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn json(rows: &[Row]) -> Result<String> {
    #[derive(Serialize)]
    struct Entry<'a> {
        name: &'a str,
        dir: &'a str,
        workspace: &'a str,
        layer: usize,
        depends_on: Vec<&'a str>,
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        var_files: &'a [String],
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        backend_config: &'a [String],
        #[serde(skip_serializing_if = "Option::is_none")]
        workflow: Option<&'a str>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        workspaces_from_backend: bool,
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        why: &'a [String],
    }
    let entries = rows.iter().map(
        |Row {
             project,
             layer,
             depends_on,
             awaits_workspaces,
             why,
         }| Entry {
            name: &project.name,
            dir: &project.key.dir,
            workspace: project.workspace(),
            layer: *layer,
            depends_on: depends_on.keys().copied().collect(),
            var_files: &project.var_files,
            backend_config: &project.backend_files,
            workflow: project.config.tools.workflow.as_deref(),
            workspaces_from_backend: *awaits_workspaces,
            why,
        },
    );
    Ok(serde_json::to_string_pretty(&entries.collect::<Vec<_>>())?)
}

pub fn mermaid(rows: &[Row]) -> String {
    flowchart(&rows.iter().map(|row| &row.project).collect::<Vec<_>>())
}

/// Prints each project under those that it depends on. A project with several upstream has what
/// follows it listed once, the first time.
pub fn tree(rows: &[Row]) -> String {
    let upstream = nearest_upstream(&rows.iter().map(|row| &row.project).collect::<Vec<_>>());
    let roots = (0..rows.len()).rev().filter(|&at| upstream[at].is_empty());
    let mut pending: Vec<(usize, String, String)> =
        roots.map(|at| (at, String::new(), String::new())).collect();
    let mut lines = Vec::new();
    let mut seen = BTreeSet::new();
    while let Some((at, branch, indent)) = pending.pop() {
        let is_new = seen.insert(at);
        lines.push(printable(&format!(
            "{branch}{}{}",
            rows[at].project.name,
            if is_new { "" } else { " (as above)" }
        )));
        for (place, next) in (0..rows.len())
            .rev()
            .filter(|&next| is_new && upstream[next].contains(&at))
            .enumerate()
        {
            let (twig, stem) = if place == 0 {
                ("└── ", "    ")
            } else {
                ("├── ", "│   ")
            };
            pending.push((next, format!("{indent}{twig}"), format!("{indent}{stem}")));
        }
    }
    lines.join("\n")
}

pub fn atlantis(rows: &[Row], catalog: &Catalog) -> Result<String> {
    // JSON's strings and arrays are YAML too, and need no thought about what YAML would read into them.
    let mut lines = vec![
        "version: 3".to_owned(),
        format!("projects:{}", if rows.is_empty() { " []" } else { "" }),
    ];
    let listed: BTreeSet<&str> = rows.iter().map(|row| row.project.name.as_str()).collect();
    for Row {
        project,
        layer,
        depends_on,
        ..
    } in rows
    {
        let upstream: Vec<String> = depends_on
            .keys()
            .filter(|name| listed.contains(*name))
            .map(|name| atlantis_name(name))
            .collect();
        lines.extend([
            format!(
                "  - name: {}",
                serde_json::to_string(&atlantis_name(&project.name))?
            ),
            format!("    dir: {}", serde_json::to_string(&project.key.dir)?),
            format!(
                "    workspace: {}",
                serde_json::to_string(project.workspace())?
            ),
            format!("    execution_order_group: {layer}"),
        ]);
        if !upstream.is_empty() {
            lines.push(format!(
                "    depends_on: {}",
                serde_json::to_string(&upstream)?
            ));
        }
        lines.extend([
            "    autoplan:".to_owned(),
            "      when_modified:".to_owned(),
        ]);
        for pattern in when_modified(project, catalog) {
            lines.push(format!("        - {}", serde_json::to_string(&pattern)?));
        }
    }
    Ok(lines.join("\n"))
}

/// Converts a name for Atlantis, which takes only names that need no escaping in a URL.
fn atlantis_name(name: &str) -> String {
    name.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"-_./".contains(c),
        "-",
    )
}

/// Returns a project's `when_modified` patterns, relative to its directory. In Atlantis a pattern
/// that matches a directory matches all that is in it.
fn when_modified(project: &Project, catalog: &Catalog) -> BTreeSet<String> {
    let (modules, files) = catalog.inputs(&project.key);
    let from_project = |path: &String| relative(&project.key.dir, path);
    let outside = modules
        .iter()
        .chain(&files)
        .map(from_project)
        .filter(|path| path.starts_with(".."));
    let inside = modules
        .iter()
        .map(from_project)
        .any(|path| path == ".")
        .then(|| "**/*".to_owned());
    inside.into_iter().chain(outside).collect()
}
