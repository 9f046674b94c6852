//! `planwire preview`: what the bot would post for the working tree, planned in a copy so that nothing here changes.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::num::NonZeroUsize;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use tokio_util::sync::CancellationToken;

use super::{StopSignals, process_variables, terminal};
use crate::config::SlackDetail;
use crate::domain::plan::Report;
use crate::domain::project::{Project, in_layers};
use crate::domain::pull::RepoName;
use crate::domain::pull::run::{Problem, ProjectPlan, Run, RunResults};
use crate::domain::pull::run_context::RunContext;
use crate::engine;
use crate::engine::{Engines, Environment, RunLimits};
use crate::git::{Contents, Difference, LocalRepository, LocalSources, use_usual_umask};
use crate::projects::{DiscoveryOptions, Impact};
use crate::render::{Renderer, Template, view};
use crate::runner::{
    CleanWorkdir, Conflicts, Pipeline, PlanRequest, ProjectSetup, Source, Workdir,
};

#[derive(clap::Args)]
pub struct Args {
    /// A directory of a git checkout; only the projects in and below it are planned
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// The branch that this one would be merged into [default: the default branch]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// The engine to run [default: chosen by each project's files]
    #[arg(long, value_name = "BINARY", env = "PLANWIRE_ENGINE")]
    engine: Option<PathBuf>,
    /// Show each project's full diff
    #[arg(long)]
    diff: bool,
    /// How many projects to plan at a time [default: by cores and memory]
    #[arg(long, value_name = "N")]
    parallelism: Option<NonZeroUsize>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    ensure!(
        args.dir.is_dir(),
        "{} is not a directory",
        args.dir.display()
    );
    let binary = args
        .engine
        .as_deref()
        .map(engine::find_configured)
        .transpose()?;
    // On an interrupt the engines are stopped and the copy removed, as its plan files hold secrets.
    let cancel = CancellationToken::new();
    let interrupt = cancel.clone();
    let mut signals = StopSignals::catch()?;
    tokio::spawn(async move {
        signals.next().await;
        interrupt.cancel();
    });

    let progress = terminal::spinner("Looking for affected projects");
    let local = LocalRepository::around(&args.dir).await?;
    let (base_name, base) = local.base(args.base.as_deref()).await?;
    use_usual_umask();
    let folder = tempfile::Builder::new()
        .prefix("planwire-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir()?;
    let scratch = folder.path().canonicalize()?;
    let (objects, head) = local.snapshot(&scratch.join("snapshot")).await?;
    let source = Source {
        base: base.clone(),
        head: Some(head.clone()),
    };
    let mut workdir = None;
    let mut run = Run::unstored(head, base_name);
    let mut impact = match CleanWorkdir::below(&scratch, &objects, &source).await? {
        Ok(clean) => {
            let options = DiscoveryOptions {
                branch: Some(run.base_branch.trim_start_matches("origin/").to_owned()),
                ..DiscoveryOptions::default()
            };
            let sources = LocalSources {
                clone: &local,
                snapshot: &objects,
            };
            let before = Contents::for_discovery(&objects, &base, &sources).await?;
            let (completed, after) = clean.complete(&sources).await?;
            workdir = Some(completed);
            Difference::between(&before, &after, &options)
                .await?
                .impact(Vec::new())
                .impact?
        }
        Err(Conflicts(files)) => {
            run.problem = Some(Problem::Conflict { files });
            Impact::default()
        }
    };
    let is_asked_for =
        |project: &Project| format!("{}/", project.key.dir).starts_with(&local.prefix);
    impact.affected.retain(is_asked_for);
    run.removed = impact
        .removed
        .into_iter()
        .filter(is_asked_for)
        .map(|project| project.name)
        .collect();
    run.skipped.unhonoured = impact.unhonoured;
    run.skipped
        .unhonoured
        .extend(notes_on_workflows(&impact.affected));

    let environment = Environment::for_person(&process_variables());
    let downloads = scratch.join("engines");
    std::fs::create_dir(&downloads)?;
    let engines = Engines::open(
        binary,
        downloads,
        None,
        &environment,
        environment.clone(),
        RunLimits::NONE,
    )?;
    let run_context = RunContext::of(
        &RepoName {
            forge: String::new(),
            path: String::new(),
        },
        &run.base_branch,
        &run.head,
        None,
    );
    let parallelism = args.parallelism.unwrap_or_else(engine::default_parallelism);
    let pipeline = Pipeline::new(engines, parallelism);
    let plan = async |workdir: &Workdir, project: &Project| {
        let request = PlanRequest::new(project, &run_context);
        let planned = pipeline
            .plan(
                workdir,
                &request,
                &ProjectSetup::local(&request, &environment),
                &cancel,
            )
            .await;
        ensure!(!cancel.is_cancelled(), "interrupted");
        Ok(planned?.outcome.report)
    };
    let plans = match &workdir {
        Some(workdir) => {
            plan_all(
                impact.affected,
                async |project| plan(workdir, project).await,
                parallelism,
                &progress,
            )
            .await?
        }
        None => Vec::new(),
    };
    drop(progress);
    ensure!(!cancel.is_cancelled(), "interrupted");

    let results = RunResults::new(run, plans);
    let detail = if args.diff {
        SlackDetail::Diff
    } else {
        SlackDetail::Summary
    };
    let thread = view::Thread::of(None, Some(view::Plan::of(&results, detail)));
    terminal::print(&Renderer::built_in()?.terminal(Template::Plan(&thread)))?;
    Ok(if results.has_failed() {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

/// Returns a note for each workflow that these projects name and the repository does not define.
fn notes_on_workflows(projects: &[Project]) -> Vec<String> {
    let names: BTreeSet<&String> = projects
        .iter()
        .map(|project| &project.config.tools)
        .filter(|tools| tools.own_workflow.is_none())
        .flat_map(|tools| &tools.workflow)
        .collect();
    let note = |name| {
        format!(
            "the workflow `{name}` is not in the repository, so the engine's own commands are run"
        )
    };
    names.into_iter().map(note).collect()
}

async fn plan_all(
    projects: Vec<Project>,
    plan_one: impl AsyncFn(&Project) -> Result<Report>,
    parallelism: NonZeroUsize,
    progress: &ProgressBar,
) -> Result<Vec<ProjectPlan>> {
    terminal::count_up_to(progress, projects.len())?;
    let slots: Vec<(Project, OnceLock<Report>)> = in_layers(projects, |project| project)
        .into_iter()
        .map(|(_, project)| (project, OnceLock::new()))
        .collect();
    let plan = async |project: &Project, slot: &OnceLock<Report>| {
        progress.set_message(format!("planning {}", project.name.escape_debug()));
        let report = plan_one(project).await?;
        progress.inc(1);
        slot.set(report).ok().context("a project was planned twice")
    };
    engine::in_parallel(
        slots
            .iter()
            .map(|(project, slot)| (project.key.dir.as_str(), plan(project, slot)))
            .collect(),
        parallelism,
    )
    .await?;
    let finished = |(project, slot): (Project, OnceLock<Report>)| ProjectPlan {
        is_reused: false,
        id: String::new().into(),
        project,
        report: slot.into_inner(),
    };
    Ok(slots.into_iter().map(finished).collect())
}
