mod atlantis;
mod manifest;
mod order;
mod outputs;
mod terraform;
mod terragrunt;
mod unreadable;
mod workspaces;

use super::*;
use crate::domain::project::{Project, in_layers};

const EMPTY_BACKEND: &str = "terraform {\n  backend \"s3\" {}\n}\n";

/// Contents that start with `-> ` make a symbolic link.
fn tree(files: &[(&str, &str)]) -> Tree {
    let entry = |path: &str, text: &str| match text.strip_prefix("-> ") {
        Some(target) => Entry::Link(target.into()),
        None if Tree::wants(path, text.len() as u64) => Entry::File(text.into()),
        None => Entry::Unread,
    };
    files
        .iter()
        .map(|(path, text)| (path.to_string(), entry(path, text)))
        .collect()
}

fn catalog(files: &[(&str, &str)]) -> Catalog {
    Catalog::discover(&tree(files)).unwrap()
}

fn impact(before: Tree, after: Tree, changed: &str) -> Impact {
    Trees {
        before,
        after,
        changed: vec![changed.to_owned()],
    }
    .impact(Vec::new())
    .unwrap()
}

fn call(source: &str) -> String {
    format!("module \"m\" {{\n  source = \"{source}\"\n}}\n")
}

fn s3(key: &str) -> String {
    format!(
        "terraform {{\n  backend \"s3\" {{\n    bucket = \"states\"\n    key = \"{key}\"\n  }}\n}}\n"
    )
}

fn listed(projects: Vec<Project>) -> String {
    let layered = in_layers(projects, |project| project);
    layered
        .iter()
        .map(|(layer, project)| format!("{layer}:{}", project.name))
        .collect::<Vec<_>>()
        .join(" ")
}

fn affected(catalog: &Catalog, files: &str) -> String {
    let files: Vec<String> = files.split(' ').map(str::to_owned).collect();
    listed(
        catalog
            .affected_by(&files)
            .into_iter()
            .map(|(project, _)| project)
            .collect(),
    )
}

#[track_caller]
fn assert_affects(catalog: &Catalog, cases: &[(&str, &str)]) {
    for (file, expected) in cases {
        assert_eq!(affected(catalog, file), *expected, "{file}");
    }
}

fn problems(projects: Vec<Project>) -> Vec<String> {
    projects
        .into_iter()
        .filter_map(|project| Some(format!("{}: {}", project.name, project.problem?)))
        .collect()
}
