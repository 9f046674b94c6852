//! What Terragrunt is given to run in place of the engine: Planwire's own binary, under another name.
//!
//! It starts the real engine, and so learns what Terragrunt keeps to itself: where the engine ran and with what, what
//! it alone printed, and what each dependency's outputs were. It can also interrupt the engine alone, whereas
//! Terragrunt would pass a signal on late, and then kill the engine before it has saved its state.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::outputs::{self, Outputs};
use crate::engine::plan::PLAN_FILE;
use crate::engine::record::{Finished, Record};
use crate::engine::{files, stop, supervisor};

pub const RELAY_NAME: &str = "planwire-engine";
pub(super) const ENGINE_VARIABLE: &str = "PLANWIRE_RELAY_ENGINE";
pub(super) const FOLDER_VARIABLE: &str = "PLANWIRE_RELAY_FOLDER";
/// For an apply, the digests of the outputs that its plan was made with.
pub(super) const OUTPUTS_VARIABLE: &str = "PLANWIRE_RELAY_OUTPUTS";

pub(in crate::engine) const PLAN: &str = "engine-plan";
const INVOCATION_FILE: &str = "invocation.json";
/// Whoever makes this first decides whether the engine applies. The relay keeps it locked for as long as that lasts.
pub(in crate::engine) const STARTED_FILE: &str = "engine.alive";

#[derive(Serialize, Deserialize)]
pub(super) struct Invocation {
    pub dir: PathBuf,
    pub variables: BTreeMap<String, String>,
}

pub fn relay(args: &[OsString]) -> Result<ExitCode> {
    let setting = |name| std::env::var_os(name).map(PathBuf::from).context("only Planwire can have this run");
    let (engine, folder) = (setting(ENGINE_VARIABLE)?, setting(FOLDER_VARIABLE)?);
    ensure!(!stop::is_asked(&folder), "the run was cancelled");
    // A hook may run the engine too, for ends of its own.
    let is_hook = std::env::var_os("TG_CTX_HOOK_NAME").is_some();
    let has = |wanted: &str| args.iter().any(|arg| Path::new(arg).ends_with(wanted));
    let run = |name: &str| supervisor::run(Record { folder: &folder, name }, Command::new(&engine).args(args));
    pass_on(&match args.first().and_then(|verb| verb.to_str()).filter(|_| !is_hook) {
        Some("apply") if has(PLAN_FILE) => apply(&folder, &engine, args)?,
        Some("plan") if has(PLAN_FILE) => {
            Invocation::record(&folder)?;
            let planning = run(PLAN)?;
            share_plan(args)?;
            // Terragrunt would pass a 2 on, and then a hook that fails with one could not be told from it.
            Finished { code: planning.code.map(|code| if code == 2 { 0 } else { code }), ..planning }
        }
        Some("init") => {
            // Terragrunt starts those of a unit's dependencies together, and Terraform cannot share a cache so.
            let turn = File::create(folder.join("init.lock"))?;
            turn.lock()?;
            run(&format!("other-{}", std::process::id()))?
        }
        Some("output") if has("-json") => run(&format!("{}{}", outputs::RECORD, std::process::id()))?,
        _ => run(&format!("other-{}", std::process::id()))?,
    })
}

/// A unit can skip its dependencies for `plan` alone, and so plan with mocks and no sign of them. Then it reads
/// outputs here that the plan did not.
fn apply(folder: &Path, engine: &Path, args: &[OsString]) -> Result<Finished> {
    let planned_with = std::env::var(OUTPUTS_VARIABLE).unwrap_or_default();
    ensure!(
        Outputs::read(folder)?.digests()?.iter().all(|digest| planned_with.contains(digest)),
        "the plan was not made with the outputs that this unit's dependencies have now; they have changed since, or \
         `skip_outputs` or `enabled` differs between a plan and an apply"
    );
    let alive = File::create_new(folder.join(STARTED_FILE)).context("the apply has been started or stopped already")?;
    alive.lock()?;
    supervisor::apply(folder, engine, args)
}

/// The engine writes only the last `-out`, which is Planwire's. A unit's own is there for its hooks to read.
fn share_plan(args: &[OsString]) -> Result<()> {
    let words: Vec<&str> = args.iter().filter_map(|arg| arg.to_str()).collect();
    let named =
        |at: usize| words[at].strip_prefix("-out=").or(words.get(at + 1).copied().filter(|_| words[at] == "-out"));
    let files: Vec<&str> = (0..words.len()).filter_map(named).collect();
    if let Some((own, others)) = files.split_last().filter(|(own, _)| Path::new(own).exists()) {
        for file in others {
            std::fs::copy(own, file).with_context(|| format!("cannot write the plan to {file}"))?;
        }
    }
    Ok(())
}

impl Invocation {
    fn record(folder: &Path) -> Result<()> {
        let text = |(name, value): (OsString, OsString)| Some((name.into_string().ok()?, value.into_string().ok()?));
        let own = Self { dir: std::env::current_dir()?, variables: std::env::vars_os().filter_map(text).collect() };
        Ok(std::fs::write(folder.join(INVOCATION_FILE), serde_json::to_vec(&own)?)?)
    }

    /// `None` if the engine was never asked to plan. The record has credentials in it, so it is removed.
    pub fn take(folder: &Path) -> Result<Option<Self>> {
        let Ok(json) = files::read(&folder.join(INVOCATION_FILE)) else { return Ok(None) };
        std::fs::remove_file(folder.join(INVOCATION_FILE))?;
        Ok(Some(serde_json::from_slice(&json)?))
    }
}

fn pass_on(Finished { code, stdout, stderr }: &Finished) -> Result<ExitCode> {
    std::io::copy(&mut File::open(stdout)?, &mut std::io::stdout())?;
    std::io::copy(&mut File::open(stderr)?, &mut std::io::stderr())?;
    Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
