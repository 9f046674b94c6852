//! The shim, which Terragrunt or a workflow runs in place of the engine. It is Planwire's own
//! binary, under another name.
//!
//! It starts the real engine, and so learns what Terragrunt keeps to itself: where the engine ran
//! and with what arguments and variables, what the engine alone printed, and what each dependency's
//! outputs were. It can also interrupt the engine alone, whereas Terragrunt would pass a signal on
//! late, and then kill the engine before it has saved its state.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::outputs;
use super::outputs::Outputs;
use super::own_files::set_aside_during;
use crate::domain::project::DEFAULT_WORKSPACE;
use crate::domain::project::backend::{is_hcp, local_execution_flag};
use crate::domain::project::version::Distribution;
use crate::engine::files::PLAN_FILE;
use crate::engine::init::working_data::{read_backend_in, selected_workspace_in};
use crate::engine::process::record::{APPLY, CommandRecord, Finished};
use crate::engine::process::stop;
use crate::engine::source::backend_kind;
use crate::engine::supervised::START_UP;
use crate::engine::{files, look_ahead, supervised};

pub(super) const SHIM_NAME: &str = "planwire-engine";
pub(super) const ENGINE_VARIABLE: &str = "PLANWIRE_SHIM_ENGINE";
pub(super) const FOLDER_VARIABLE: &str = "PLANWIRE_SHIM_FOLDER";
/// The variable that gives an apply the digests of the dependency outputs that its plan was made
/// with.
pub(super) const OUTPUTS_VARIABLE: &str = "PLANWIRE_SHIM_OUTPUTS";
/// The variable with the `ShimRules`, in JSON. It is set only under a workflow.
pub(super) const RULES_VARIABLE: &str = "PLANWIRE_SHIM_RULES";

/// The variable that has the shim only record the engine's `plan`, and not run it.
pub(super) const SKIP_PLAN_VARIABLE: &str = "PLANWIRE_SHIM_SKIP_PLAN";

/// The folder in which a workflow finds the shim under the engines' names.
pub(super) const LINKS: &str = "bin";
/// The file by which the shim says that a step's output has the engine's own output in it.
pub(super) const ECHO_FILE: &str = "echo";
pub(in crate::engine) const PLAN: &str = "engine-plan";
const INVOCATION_FILE: &str = "invocation.json";
/// The file that settles whether the engine applies. If the shim creates it first, the apply goes
/// ahead, and the shim keeps the file locked for as long as that lasts. If `is_applying` creates it
/// first, the apply never starts.
const STARTED_FILE: &str = "engine.alive";

/// The directory, variables and arguments with which a wrapper ran the engine's `plan`.
#[derive(Serialize, Deserialize)]
pub(super) struct Invocation {
    pub dir: PathBuf,
    pub variables: BTreeMap<String, String>,
    pub args: Vec<String>,
}

/// The rules that the shim holds the steps of a workflow to.
#[derive(Serialize, Deserialize)]
pub(super) struct ShimRules {
    pub task: ShimTask,
    /// Whether the project is a Terragrunt unit. Only in a unit is `output -json` taken to read a
    /// dependency's outputs.
    pub is_unit: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ShimTask {
    Plan { args: Vec<String> },
    Apply { digest: String, is_unchecked: bool },
}

struct Shim<'a> {
    engine: PathBuf,
    folder: PathBuf,
    args: &'a [OsString],
    verb: &'a str,
    rules: Option<ShimRules>,
}

/// Whether Planwire's binary is to act as the shim, given the name that it was started under.
pub fn is_shim(program: &Path) -> bool {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    name == SHIM_NAME
        || Distribution::ALL
            .iter()
            .any(|engine| name.starts_with(engine.program()))
}

/// Runs the real engine with `args`, as the shim, and passes its output and exit code on to the
/// wrapper.
pub fn run_shim(args: &[OsString]) -> Result<ExitCode> {
    let setting = |name| {
        std::env::var_os(name)
            .map(PathBuf::from)
            .context("only Planwire can have this run")
    };
    let engine = setting(ENGINE_VARIABLE)?;
    let folder = setting(FOLDER_VARIABLE)?;
    ensure!(!stop::is_asked(&folder), "the run was cancelled");
    let rules = std::env::var(RULES_VARIABLE)
        .ok()
        .map(|rules| serde_json::from_str(&rules))
        .transpose()?;
    // One of Terragrunt's hooks may run the engine too, for its own purposes.
    let is_hook = std::env::var_os("TG_CTX_HOOK_NAME").is_some();
    let verb = args
        .iter()
        .filter_map(|arg| arg.to_str())
        .find(|arg| !arg.starts_with('-'))
        .filter(|_| !is_hook);
    let shim = Shim {
        engine,
        folder,
        args,
        verb: verb.unwrap_or_default(),
        rules,
    };
    pass_on(&shim.dispatch()?)
}

impl Shim<'_> {
    fn dispatch(&self) -> Result<Finished> {
        let has = |wanted: &str| self.args.iter().any(|arg| Path::new(arg).ends_with(wanted));
        let other = format!("other-{}", std::process::id());
        let task = self.rules.as_ref().map(|rules| &rules.task);
        if ["init", "workspace", "plan"].contains(&self.verb)
            || (self.verb == "show" && !has("-json"))
        {
            File::create(self.folder.join(ECHO_FILE))?;
        }
        match (self.verb, task) {
            ("apply" | "destroy", Some(ShimTask::Plan { .. })) => {
                bail!("the `plan` stage of a workflow may not apply")
            }
            (
                "apply" | "destroy",
                Some(ShimTask::Apply {
                    is_unchecked: true, ..
                }),
            ) => match self.has_applied() {
                true => self.run(&other, &[]),
                false => self.apply(),
            },
            ("apply" | "destroy", Some(ShimTask::Apply { digest, .. })) => {
                let file = self
                    .args
                    .last()
                    .filter(|_| self.verb == "apply")
                    .map(|file| self.dir().join(file));
                let is_checked =
                    file.is_some_and(|file| digest_of(&file).is_ok_and(|found| found == *digest));
                ensure!(
                    is_checked,
                    "a step may apply only $PLANFILE, as the `plan` stage left it"
                );
                self.apply()
            }
            ("apply", None) if has(PLAN_FILE) => self.apply(),
            ("plan", None) if has(PLAN_FILE) => self.plan(&[]),
            ("plan", Some(ShimTask::Plan { args })) if has(PLAN_FILE) => self.plan(args),
            ("init", _) => {
                // Terragrunt starts `init` for a unit's dependencies together, and Terraform cannot
                // share a plugin cache between those. So they take turns.
                let turn = File::create(self.folder.join("init.lock"))?;
                turn.lock()?;
                self.run(&other, &[])
            }
            ("output", _)
                if has("-json") && self.rules.as_ref().is_none_or(|rules| rules.is_unit) =>
            {
                self.read_outputs()
            }
            _ => self.run(&other, &[]),
        }
    }

    /// Runs `output -json` for a dependency. A look-ahead gets the planned outputs laid over those.
    fn read_outputs(&self) -> Result<Finished> {
        let read = self.run(&format!("{}{}", outputs::RECORD, std::process::id()), &[])?;
        if read.succeeded() && look_ahead::dependency::is_offered() {
            let variables = variables();
            let variable = |name: &str| variables.get(name).map(String::as_str);
            let workspace = selected_workspace_in(&self.data_dir(), variable("TF_WORKSPACE"));
            let state = read_backend_in(&self.data_dir())?.state_id(&workspace, variable);
            let mut outputs = outputs::parse(&files::read_text(&read.stdout)?);
            look_ahead::dependency::overlay(&state.current, &mut outputs)?;
            std::fs::write(&read.stdout, serde_json::to_vec(&outputs)?)?;
        }
        Ok(read)
    }

    /// Turns the placeholders among a look-ahead's inputs into unknown values.
    fn make_inputs_unknown(&self) -> Result<()> {
        let inputs = variables()
            .into_iter()
            .filter_map(|(name, value)| Some((name.strip_prefix("TF_VAR_")?.to_owned(), value)));
        if look_ahead::variables::rewrite(&self.dir(), inputs.collect())? {
            let record = CommandRecord::new(&self.folder, "other-get");
            let mut get = self.command();
            get.current_dir(self.dir()).args(["get", "-no-color"]);
            let installed = supervised::run(record, &mut get)?;
            ensure!(installed.succeeded(), installed.errors());
        }
        Ok(())
    }

    fn plan(&self, more_args: &[String]) -> Result<Finished> {
        if look_ahead::dependency::is_offered() {
            self.make_inputs_unknown()?;
        }
        let earlier = Invocation::take(&self.folder)?;
        ensure!(
            earlier.is_none_or(|it| it.dir == self.dir()),
            "a project is one module, and this is its second"
        );
        let mut variables = variables();
        variables.insert("PATH".to_owned(), self.path().to_string_lossy().into());
        let mut more_args = more_args.to_vec();
        let backend = read_backend_in(&self.data_dir());
        let mut args = Vec::from_iter(
            self.args
                .iter()
                .map(|arg| arg.to_string_lossy().into_owned()),
        );
        if backend.is_ok_and(|backend| backend.is_hcp()) {
            let from_environment = ["TF_CLI_ARGS_plan", "TF_CLI_ARGS"]
                .map(|name| std::env::var(name).unwrap_or_default());
            more_args.extend(local_execution_flag(
                &[&from_environment[..], &args].concat().join(" "),
            ));
        }
        args.extend(more_args.iter().cloned());
        let invocation = serde_json::to_vec(&Invocation {
            dir: self.dir(),
            variables,
            args,
        })?;
        std::fs::write(self.folder.join(INVOCATION_FILE), invocation)?;
        if std::env::var_os(SKIP_PLAN_VARIABLE).is_some() {
            // A workflow is stopped here, as its later steps would lack the plan.
            return Ok(Finished {
                code: Some(self.rules.is_some().into()),
                stdout: "/dev/null".into(),
                stderr: "/dev/null".into(),
            });
        }

        let planning = set_aside_during(&self.dir(), || self.run(PLAN, &more_args))?;
        share_plan(self.args)?;
        // Terragrunt would pass status 2 on, and a hook that fails with 2 could then not be told
        // from a plan with changes.
        Ok(Finished {
            code: if planning.has_planned() {
                Some(0)
            } else {
                planning.code
            },
            ..planning
        })
    }

    /// Runs the engine's `apply`, at most once, and only if the dependency outputs that were read
    /// for it are among those that the plan was made with.
    ///
    /// A unit can skip its dependencies for `plan` alone, and so plan with mocks and leave no sign
    /// of them. It then reads outputs here that the plan did not.
    fn apply(&self) -> Result<Finished> {
        let planned_with = std::env::var(OUTPUTS_VARIABLE).unwrap_or_default();
        ensure!(
            Outputs::read(&self.folder)?
                .digests()?
                .iter()
                .all(|digest| planned_with.contains(digest)),
            "the plan was not made with the outputs that this unit's dependencies have now; they have changed since, \
             or `skip_outputs` or `enabled` differs between a plan and an apply"
        );
        let alive = File::create_new(self.folder.join(STARTED_FILE));
        let alive = alive.context("the apply has been started or stopped already")?;
        alive.lock()?;
        let (place, args) = self
            .args
            .split_at(self.args.iter().take_while(|arg| is_chdir(arg)).count());
        let engine = || {
            let mut engine = self.command();
            engine.args(place);
            engine
        };
        set_aside_during(&self.dir(), || {
            supervised::apply(&self.folder, engine, args)
        })
    }

    fn has_applied(&self) -> bool {
        CommandRecord::new(&self.folder, APPLY)
            .finished()
            .succeeded()
    }

    fn run(&self, name: &str, more_args: &[String]) -> Result<Finished> {
        supervised::run(
            CommandRecord::new(&self.folder, name),
            self.command().args(self.args).args(more_args),
        )
    }

    fn command(&self) -> Command {
        let mut engine = Command::new(&self.engine);
        engine.env("PATH", self.path());
        // These commands refuse a workspace that is set by `TF_WORKSPACE`, or that does not exist
        // yet.
        if self.rules.is_some() && ["init", "workspace"].contains(&self.verb) {
            engine.env_remove("TF_WORKSPACE");
            // But `init` needs it on the backends that have no `default` workspace to start in.
            if self.verb == "init"
                && let Ok(workspace) = std::env::var("WORKSPACE")
                && workspace != DEFAULT_WORKSPACE
                && backend_kind(&self.dir()).is_some_and(|kind| is_hcp(&kind))
            {
                engine.env("TF_WORKSPACE", workspace);
            }
        }
        engine
    }

    /// Returns the `PATH` without the links to Planwire's shim. Otherwise a version manager's shim
    /// would find those, and come back here.
    fn path(&self) -> OsString {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let links = self.folder.join(LINKS);
        std::env::join_paths(std::env::split_paths(&path).filter(|folder| *folder != links))
            .unwrap_or(path)
    }

    fn data_dir(&self) -> PathBuf {
        self.dir()
            .join(std::env::var_os("TF_DATA_DIR").unwrap_or(".terraform".into()))
    }

    fn dir(&self) -> PathBuf {
        let moved_to = self
            .args
            .first()
            .and_then(|arg| arg.to_str()?.strip_prefix("-chdir="));
        std::env::current_dir()
            .unwrap_or_default()
            .join(moved_to.unwrap_or_default())
            .components()
            .collect()
    }
}

/// Returns those of the process's variables that are text.
fn variables() -> BTreeMap<String, String> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

fn is_chdir(arg: &OsString) -> bool {
    arg.as_encoded_bytes().starts_with(b"-chdir=")
}

pub(super) fn digest_of(plan_file: &Path) -> Result<String> {
    Ok(hex::encode(Sha256::digest(files::read_record(
        plan_file,
        u64::MAX,
    )?)))
}

/// Copies the plan file to every other path that an `-out` names. The engine writes only the last
/// `-out`, which is Planwire's. A unit's own is there for its hooks to read.
fn share_plan(args: &[OsString]) -> Result<()> {
    let words: Vec<&str> = args.iter().filter_map(|arg| arg.to_str()).collect();
    let named = |at: usize| {
        words[at]
            .strip_prefix("-out=")
            .or(words.get(at + 1).copied().filter(|_| words[at] == "-out"))
    };
    let files: Vec<&str> = (0..words.len()).filter_map(named).collect();
    if let Some((own, others)) = files
        .split_last()
        .filter(|(own, _)| Path::new(own).exists())
    {
        for file in others.iter().filter(|file| *file != own) {
            std::fs::copy(own, file).with_context(|| format!("cannot write the plan to {file}"))?;
        }
    }
    Ok(())
}

impl Invocation {
    /// Reads the invocation that the shim recorded in `folder`, and removes the file, as it has
    /// credentials in it. `None` if the engine was never asked to plan.
    pub fn take(folder: &Path) -> Result<Option<Self>> {
        let Ok(json) = files::read(&folder.join(INVOCATION_FILE)) else {
            return Ok(None);
        };
        std::fs::remove_file(folder.join(INVOCATION_FILE))?;
        Ok(Some(serde_json::from_slice(&json)?))
    }
}

fn pass_on(
    Finished {
        code,
        stdout,
        stderr,
    }: &Finished,
) -> Result<ExitCode> {
    std::io::copy(&mut File::open(stdout)?, &mut std::io::stdout())?;
    std::io::copy(&mut File::open(stderr)?, &mut std::io::stderr())?;
    Ok(code
        .and_then(|code| u8::try_from(code).ok())
        .map_or(ExitCode::FAILURE, ExitCode::from))
}

/// Whether a wrapper's engine is applying. If it has not begun to, this call also keeps it from
/// ever beginning, by creating `STARTED_FILE`.
pub fn is_applying(folder: &Path) -> bool {
    let started = folder.join(STARTED_FILE);
    let engine = CommandRecord::new(folder, APPLY);
    if File::create_new(&started).is_ok() {
        return engine.is_running();
    }
    // The shim makes the file, and locks it, before the engine's output has a file.
    let age = started
        .metadata()
        .and_then(|it| it.modified())
        .ok()
        .and_then(|time| time.elapsed().ok());
    (age.is_some_and(|age| age < START_UP) && !engine.has_begun())
        || files::is_locked(&started)
        || engine.is_running()
}
