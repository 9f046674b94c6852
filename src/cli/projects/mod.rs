//! `planwire projects`, which lists a repository's projects.

mod formats;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::terminal;
use crate::domain::project::{Project, in_layers};
use crate::projects::{Catalog, Tree, join};

#[derive(clap::Args)]
pub struct Args {
    /// The root of the repository
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// List only the projects that this file or folder affects; the path is relative to DIR, and the flag may be repeated
    #[arg(long, value_name = "PATH")]
    changed: Vec<PathBuf>,
    /// How to print them
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Short for `--format json`
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Say why each project is listed, and why it comes after others
    #[arg(long)]
    why: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// Layer by layer
    #[default]
    List,
    Json,
    /// Each project under those that it depends on
    Tree,
    /// A flowchart
    Mermaid,
    /// An atlantis.yaml with execution order groups
    Atlantis,
}

struct Row<'a> {
    project: Project,
    layer: usize,
    /// The names of the projects that it depends on, each with the reason.
    depends_on: BTreeMap<&'a str, &'a str>,
    /// The server takes the workspaces of its root from the backend, so there its projects may be others.
    awaits_workspaces: bool,
    /// Why it is listed. Empty without `--why`.
    why: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let format = if args.json { Format::Json } else { args.format };
    ensure!(
        args.dir.is_dir(),
        "{} is not a directory",
        args.dir.display()
    );
    ensure!(
        !args.why || matches!(format, Format::List | Format::Json),
        "--why goes only with a list or with JSON"
    );
    let named = args
        .changed
        .iter()
        .map(|file| within(&args.dir, file))
        .collect::<Result<Vec<_>>>()?;
    let spinner = terminal::spinner("Looking for projects");
    let tree =
        Tree::read(&args.dir).with_context(|| format!("cannot read {}", args.dir.display()))?;
    let in_folders = named
        .iter()
        .flat_map(|folder| tree.paths_under(folder))
        .map(str::to_owned);
    let changed: Vec<String> = in_folders.chain(named.clone()).collect();
    let catalog = Catalog::discover(&tree)?;
    let rows = rows(&catalog, &changed, args.why);
    drop(spinner);

    let problems: BTreeSet<&str> = rows
        .iter()
        .filter_map(|row| row.project.problem.as_deref())
        .collect();
    catalog
        .notes(&tree, &changed)
        .iter()
        .for_each(|note| eprintln!("note: {}", formats::printable(note)));
    match format {
        // A program could take an order that is not whole for one that is.
        Format::Json | Format::Mermaid | Format::Atlantis if !problems.is_empty() => {}
        Format::Json => terminal::print(&formats::json(&rows)?)?,
        Format::Mermaid => terminal::print(&formats::mermaid(&rows))?,
        Format::Atlantis => terminal::print(&formats::atlantis(&rows, &catalog)?)?,
        _ if rows.is_empty() && changed.is_empty() => {
            eprintln!("There are no projects in {}.", args.dir.display())
        }
        _ if rows.is_empty() => eprintln!("These files affect no project."),
        Format::List => terminal::print(&formats::list(&rows))?,
        Format::Tree => terminal::print(&formats::tree(&rows))?,
    }
    ensure!(
        problems.is_empty(),
        Vec::from_iter(problems.into_iter().map(formats::printable)).join("\nerror: ")
    );
    Ok(ExitCode::SUCCESS)
}

fn rows<'a>(catalog: &'a Catalog, changed: &[String], says_why: bool) -> Vec<Row<'a>> {
    let chosen: Vec<(Project, Vec<String>)> = match changed {
        [] => {
            let with_evidence = |project: Project| {
                (
                    project.clone(),
                    vec![catalog.evidence(&project.key).to_owned()],
                )
            };
            catalog.all().into_iter().map(with_evidence).collect()
        }
        _ => (catalog.affected_by(changed).into_iter())
            .map(|(project, reasons)| (project, reasons.iter().map(ToString::to_string).collect()))
            .collect(),
    };
    let row = |(layer, (project, mut why)): (usize, (Project, Vec<String>))| {
        let depends_on = catalog.dependencies(&project.key);
        why.extend(
            depends_on
                .iter()
                .map(|(name, reason)| format!("after {name}, by {reason}")),
        );
        let unmatched = catalog.unmatched_states(&project.key);
        why.extend(unmatched.map(|file| {
            format!("{file} reads a state that no one project here is known to write")
        }));
        let awaits_workspaces = catalog.awaits_workspaces(&project.key);
        if awaits_workspaces {
            why.push(
                "it goes by its workspace, so the server plans those that its backend lists"
                    .to_owned(),
            );
        }
        why.retain(|_| says_why);
        Row {
            project,
            layer,
            depends_on,
            awaits_workspaces,
            why,
        }
    };
    in_layers(chosen, |(project, _)| project)
        .into_iter()
        .map(row)
        .collect()
}

fn within(dir: &Path, file: &Path) -> Result<String> {
    let relative = [std::path::absolute(dir)?, dir.canonicalize()?]
        .iter()
        .find_map(|root| file.strip_prefix(root).ok())
        .unwrap_or(file);
    join(".", &relative.to_string_lossy())
        .with_context(|| format!("--changed {} is outside {}", file.display(), dir.display()))
}
