//! `planwire projects`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::terminal;
use crate::domain::project::{DEFAULT_WORKSPACE, in_layers};
use crate::projects::{Catalog, Tree, join};

#[derive(clap::Args)]
pub struct Args {
    /// The root of the repository
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// List only the projects that this file affects; the path is relative to DIR, and the flag may be repeated
    #[arg(long, value_name = "FILE")]
    changed: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    dir: &'a str,
    workspace: &'a str,
    layer: usize,
    depends_on: BTreeSet<&'a str>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(args.dir.is_dir(), "{} is not a directory", args.dir.display());
    let changed = args.changed.iter().map(|file| within(&args.dir, file)).collect::<Result<Vec<_>>>()?;
    let spinner = terminal::spinner("Looking for projects");
    let catalog =
        Catalog::discover(&Tree::read(&args.dir).with_context(|| format!("cannot read {}", args.dir.display()))?)?;
    let projects =
        in_layers(if changed.is_empty() { catalog.all() } else { catalog.affected_by(&changed) }, |project| project);
    drop(spinner);

    let rows: Vec<Row> = projects
        .iter()
        .map(|(layer, project)| Row {
            name: &project.name,
            dir: &project.key.dir,
            workspace: &project.key.workspace,
            layer: *layer,
            depends_on: catalog.dependencies(&project.key),
        })
        .collect();
    match (args.json, rows.is_empty()) {
        (true, _) => terminal::print(&serde_json::to_string_pretty(&rows)?)?,
        (false, false) => terminal::print(&listing(&rows))?,
        (false, true) if changed.is_empty() => eprintln!("There are no projects in {}.", args.dir.display()),
        (false, true) => eprintln!("These files affect no project."),
    }
    Ok(ExitCode::SUCCESS)
}

fn within(dir: &Path, file: &Path) -> Result<String> {
    let relative = [std::path::absolute(dir)?, dir.canonicalize()?]
        .iter()
        .find_map(|root| file.strip_prefix(root).ok())
        .unwrap_or(file);
    join(".", &relative.to_string_lossy())
        .with_context(|| format!("--changed {} is outside {}", file.display(), dir.display()))
}

fn listing(rows: &[Row]) -> String {
    let mut lines = Vec::new();
    for layer in rows.chunk_by(|a, b| a.layer == b.layer) {
        lines.push(format!("Layer {}", layer[0].layer + 1));
        for Row { name, dir, workspace, depends_on, .. } in layer {
            let notes = [
                (name != dir).then(|| format!("in {dir}")),
                (*workspace != DEFAULT_WORKSPACE).then(|| format!("workspace {workspace}")),
                (!depends_on.is_empty())
                    .then(|| format!("after {}", Vec::from_iter(depends_on.iter().copied()).join(", "))),
            ];
            let notes = notes.into_iter().flatten().collect::<Vec<_>>().join("; ");
            let line = if notes.is_empty() { format!("  {name}") } else { format!("  {name}  ({notes})") };
            lines.push(line.replace(char::is_control, "\u{fffd}"));
        }
    }
    lines.join("\n")
}
