//! `planwire summarize` and `planwire compare`, which read the output of `show -json`.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde_json::json;

use super::terminal;
use crate::domain::plan;
use crate::domain::plan::Change;
use crate::domain::plan::{Effects, PlanJson, Report, Verdict};
use crate::domain::project::volatile::VolatilePath;
use crate::render::{Renderer, Template, view};

#[derive(clap::Args)]
pub struct SummarizeArgs {
    /// The output of `show -json` on a plan file, or - for standard input
    #[arg(value_name = "PLAN.json")]
    plan: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct CompareArgs {
    #[arg(value_name = "REVIEWED.json")]
    reviewed: PathBuf,
    #[arg(value_name = "FRESH.json")]
    fresh: PathBuf,
    /// A path whose value is new in every plan, such as tags.Commit
    #[arg(long, value_name = "PATH")]
    volatile: Vec<VolatilePath>,
}

pub fn summarize(args: SummarizeArgs) -> Result<ExitCode> {
    let plan = read(&args.plan)?;
    let report = Report::of(&plan, "", &plan.secrets().redactor());
    let text = if args.json {
        let changes = Vec::from_iter(report.changes.iter().map(Change::without_edits));
        serde_json::to_string_pretty(
            &json!({"class": report.class, "totals": report.totals(), "changes": changes}),
        )?
    } else {
        let project = view::Project::in_full(&args.plan.to_string_lossy(), &report);
        Renderer::built_in()?.terminal(Template::Project(&project))
    };
    terminal::print(&text).map(|()| ExitCode::SUCCESS)
}

pub fn compare(args: CompareArgs) -> Result<ExitCode> {
    let effects = |file| {
        read(file).map(|plan| Effects::unkeyed(&plan, &plan.secrets().redactor(), &args.volatile))
    };
    let verdict = plan::compare(&effects(&args.reviewed)?, &effects(&args.fresh)?);
    let status = if matches!(verdict, Verdict::Differs(_)) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    };
    terminal::print(&Renderer::built_in()?.terminal(Template::Comparison(&verdict.into())))
        .map(|()| status)
}

fn read(file: &Path) -> Result<PlanJson> {
    let _spinner = terminal::spinner("Reading the plan");
    let mut bytes = Vec::new();
    let reading = match file.to_str() {
        Some("-") => std::io::stdin().read_to_end(&mut bytes),
        _ => std::fs::File::open(file).and_then(|mut file| file.read_to_end(&mut bytes)),
    };
    reading.with_context(|| format!("cannot read {}", file.display()))?;
    PlanJson::parse(&bytes).with_context(|| format!("cannot use {}", file.display()))
}
