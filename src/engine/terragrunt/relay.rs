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

use crate::engine::plan::PLAN_FILE;
use crate::engine::process::Finished;
use crate::engine::supervisor::{self, CANCEL_FILE, Record};

pub const RELAY_NAME: &str = "planwire-engine";
pub(super) const ENGINE_VARIABLE: &str = "PLANWIRE_RELAY_ENGINE";
pub(super) const FOLDER_VARIABLE: &str = "PLANWIRE_RELAY_FOLDER";

pub(super) const PLAN: &str = "engine-plan";
pub(super) const INVOCATION_FILE: &str = "invocation.json";
/// The outputs of dependencies are in files whose names start with this.
pub(super) const OUTPUTS: &str = "outputs-";
/// Made just before the engine starts to apply, and locked for as long as it does.
pub(in crate::engine) const STARTED_FILE: &str = "engine.alive";

#[derive(Serialize, Deserialize)]
pub(super) struct Invocation {
    pub dir: PathBuf,
    pub variables: BTreeMap<String, String>,
}

pub fn relay(args: &[OsString]) -> Result<ExitCode> {
    let setting = |name| std::env::var_os(name).map(PathBuf::from).context("only Planwire can have this run");
    let (engine, folder) = (setting(ENGINE_VARIABLE)?, setting(FOLDER_VARIABLE)?);
    ensure!(!folder.join(CANCEL_FILE).exists(), "the run was cancelled");
    // A hook may run the engine too, for ends of its own.
    let is_planwires = args.iter().any(|arg| Path::new(arg).ends_with(PLAN_FILE));
    let run = |name: &str| Record { folder: &folder, name }.run(Command::new(&engine).args(args));
    let finished = match args.first().and_then(|verb| verb.to_str()) {
        Some("apply") if is_planwires => {
            let alive = File::create_new(folder.join(STARTED_FILE)).context("a plan is applied only once")?;
            alive.lock()?;
            supervisor::apply(&folder, &engine, args)?
        }
        Some("plan") if is_planwires => {
            let text =
                |(name, value): (OsString, OsString)| Some((name.into_string().ok()?, value.into_string().ok()?));
            let variables = std::env::vars_os().filter_map(text).collect();
            let invocation = Invocation { dir: std::env::current_dir()?, variables };
            std::fs::write(folder.join(INVOCATION_FILE), serde_json::to_vec(&invocation)?)?;
            run(PLAN)?
        }
        Some("output") if args.iter().any(|arg| arg == "-json") => run(&format!("{OUTPUTS}{}", std::process::id()))?,
        _ => run(&format!("other-{}", std::process::id()))?,
    };
    pass_on(&finished)
}

fn pass_on(Finished { code, stdout, stderr }: &Finished) -> Result<ExitCode> {
    std::io::copy(&mut File::open(stdout)?, &mut std::io::stdout())?;
    std::io::copy(&mut File::open(stderr)?, &mut std::io::stderr())?;
    Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
