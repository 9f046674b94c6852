//! Runs the engine through a wrapper: Terragrunt, or the steps of a workflow.
//!
//! Going through Terragrunt gives a unit's inputs, generated files, roles and hooks their effect. A
//! workflow's steps may well call Terragrunt too. Either kind of wrapper reaches the engine through
//! the shim.

mod mocks;
mod outputs;
mod own_files;
mod shim;
mod steps;
mod workflow;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use regex::Regex;
use tokio_util::sync::CancellationToken;

use self::outputs::Outputs;
use self::shim::{
    ENGINE_VARIABLE, FOLDER_VARIABLE, Invocation, OUTPUTS_VARIABLE, SHIM_NAME, SKIP_PLAN_VARIABLE,
};
pub(super) use self::shim::{PLAN, is_applying};
pub use self::shim::{is_shim, run_shim};
pub(super) use self::steps::secrets_set_in;
pub use self::steps::{STEPS_COMMAND, run_steps};
pub use self::workflow::CustomWorkflow;
pub(super) use self::workflow::masked;
use super::output;
use super::process::record::{CommandRecord, Finished, WRAPPER};
use super::process::{Engine, own_executable, remove_if_present};
use crate::domain::project::Project;
use crate::domain::pull::run_context::Purpose;
use crate::util::redact::Secrets;

const MOCK_WARNING: &str = " that has no outputs, but mock outputs provided";

/// The name of the folder that Terragrunt uses as a unit's cache.
///
/// It is as deep as Terragrunt's usual cache, for code with paths that climb out of that. The name
/// differs because, under the usual one, a unit would work in the caches of its dependencies while
/// those are being planned.
pub(super) const CACHE: &str = ".terragrunt-cache-planwire";
const FIXED: [(&str, &str); 7] = [
    ("TG_NON_INTERACTIVE", "true"),
    ("TG_NO_COLOR", "true"),
    ("TG_NO_TIPS", "true"),
    ("TG_TF_FORWARD_STDOUT", "true"),
    ("TG_LOG_LEVEL", "warn"),
    ("TG_LOG_CUSTOM_FORMAT", "%msg"),
    ("TG_NO_AUTO_PROVIDER_CACHE_DIR", "true"),
];
/// With these Terragrunt may read a dependency's outputs from S3 itself, so that a mock or a secret
/// goes unnoticed. They are removed and not set to `false`, as any value turns the experiments on.
const UNSET: [&str; 6] = [
    "TG_EXPERIMENT",
    "TG_EXPERIMENT_MODE",
    "TG_DEPENDENCY_FETCH_OUTPUT_FROM_STATE",
    "TERRAGRUNT_EXPERIMENT",
    "TERRAGRUNT_EXPERIMENT_MODE",
    "TERRAGRUNT_FETCH_DEPENDENCY_OUTPUT_FROM_STATE",
];

/// Terragrunt or a workflow, set up to run the engine for one project.
#[derive(Clone)]
pub struct Wrapper {
    pub(super) engine: Engine,
    /// The workflow to run. `None` for Terragrunt.
    pub(super) custom: Option<CustomWorkflow>,
}

/// The result of an engine's `plan`, which may have failed.
pub struct EnginePlan {
    /// The engine as the wrapper ran it.
    pub engine: Engine,
    pub planning: Finished,
    /// The arguments that the engine was given in the end, with any that a wrapper added.
    pub args: Vec<String>,
    pub used_mocks: bool,
    pub step_output: String,
    /// The wrapper that made the plan, set up to apply it. `None` if the engine was run directly.
    pub wrapper: Option<Wrapper>,
}

/// What a wrapper needs to know of the run that it plans for.
pub struct PlanRun<'a> {
    pub checkout: &'a Path,
    pub scratch: &'a Path,
    pub purpose: Purpose,
    pub cancel: &'a CancellationToken,
}

impl Wrapper {
    /// Returns a wrapper that runs `binary` in place of the engine, and removes the unit's cache.
    /// `engine` is as it would be without the wrapper.
    pub async fn around(engine: Engine, binary: PathBuf) -> Result<Self> {
        let cache = engine.dir.join(CACHE);
        remove_if_present(&cache).await?;
        let mut environment = engine.environment.without(&UNSET).without(&[mocks::SWITCH]);
        FIXED
            .iter()
            .for_each(|(name, value)| environment.set(name, value));
        environment.set("TG_DOWNLOAD_DIR", &cache.to_string_lossy());
        environment.set(ENGINE_VARIABLE, &engine.binary.to_string_lossy());
        Ok(Self {
            engine: Engine {
                binary,
                environment,
                ..engine
            },
            custom: None,
        })
    }

    /// Returns the wrapper's own arguments, which come before the engine's.
    pub(super) fn lead(&self, is_apply: bool) -> &'static [&'static str] {
        match (&self.custom, is_apply) {
            (Some(_), _) => &[STEPS_COMMAND, "--"],
            (None, false) => &["run", "--"],
            (None, true) => &["run", "--no-auto-retry", "--"],
        }
    }

    /// Returns the `Engine` that runs this wrapper, with the shim writing its records to `folder`.
    /// The supervisor makes the link to the shim there.
    pub(super) fn reporting_to(&self, folder: &Path) -> Engine {
        let mut environment = self.engine.environment.clone();
        environment.set("TG_TF_PATH", &folder.join(SHIM_NAME).to_string_lossy());
        environment.set(FOLDER_VARIABLE, &folder.to_string_lossy());
        Engine {
            environment,
            scratch: folder.to_owned(),
            ..self.engine.clone()
        }
    }

    /// Plans a project through the wrapper, and adds the secrets that it comes across to `secrets`.
    ///
    /// Mocks that fill gaps in a dependency's real outputs are off at first. They are tried only if
    /// the plan fails without them, and is not for an apply.
    pub async fn plan(
        &self,
        run: &PlanRun<'_>,
        project: &Project,
        args: &[&str],
        secrets: &mut Secrets,
    ) -> Result<EnginePlan> {
        let merges_mocks = mocks::put_behind_switch(run.checkout, run.scratch)?;
        let (outputs, first) = self.try_plan(run, project, args, secrets).await?;
        let has_succeeded =
            |plan: &Result<EnginePlan>| plan.as_ref().is_ok_and(|it| it.planning.has_planned());
        if has_succeeded(&first)
            || !(merges_mocks && outputs.were_read() && run.purpose == Purpose::Speculative)
        {
            return first;
        }
        let mut mocking = self.clone();
        mocking.engine.environment.set(mocks::SWITCH, "1");
        let (_, second) = mocking.try_plan(run, project, args, secrets).await?;
        // If the first try got as far as the engine and the second does no better, no mock was
        // needed.
        if first.is_ok() && !has_succeeded(&second) {
            second
        } else {
            second.map(|plan| EnginePlan {
                used_mocks: true,
                ..plan
            })
        }
    }

    /// Runs the wrapper as far as the engine's `plan`, and returns how it would have run that. The
    /// engine has then been through `init`, and has the wrapper's variables and credentials.
    pub async fn initialize(
        mut self,
        run: &PlanRun<'_>,
        project: &Project,
        args: &[&str],
        secrets: &mut Secrets,
    ) -> Result<EnginePlan> {
        mocks::put_behind_switch(run.checkout, run.scratch)?;
        self.engine.environment.set(SKIP_PLAN_VARIABLE, "1");
        self.try_plan(run, project, args, secrets).await?.1
    }

    /// Runs the wrapper once, and returns the outputs that it read from dependencies, with the
    /// plan. The inner error is the wrapper's own, from before it came to the engine's `plan`.
    async fn try_plan(
        &self,
        run: &PlanRun<'_>,
        project: &Project,
        args: &[&str],
        secrets: &mut Secrets,
    ) -> Result<(Outputs, Result<EnginePlan>)> {
        let folder = tempfile::tempdir_in(&self.engine.scratch)?.keep();
        let args = [self.lead(false), args].concat();
        let ran = self
            .reporting_to(&folder)
            .run_as(WRAPPER, &args, None, run.cancel)
            .await?;
        let outputs = Outputs::read(&folder)?;
        secrets.extend(&outputs.secrets());
        secrets.extend(&secrets_set_in(&folder));
        let Some(Invocation {
            dir,
            variables,
            args,
        }) = Invocation::take(&folder)?
        else {
            let why = if ran.succeeded() {
                ran_nothing(self.custom.is_some()).to_owned()
            } else {
                ran.errors()
            };
            return Ok((outputs, Err(anyhow!(why))));
        };
        let binary = variables
            .get(ENGINE_VARIABLE)
            .context("the wrapper hid the engine's environment")?
            .into();
        let engine = Engine {
            binary,
            dir,
            environment: self.engine.environment.grown_to(variables),
            ..self.engine.clone()
        };
        secrets.extend(engine.environment.secrets());

        let used_mocks = outputs.lack_any()
            && !mocks_are_upstreams(&output::read(&ran.stderr), run.checkout, project);
        let mut wrapper = self.clone();
        wrapper.engine.environment.set(
            OUTPUTS_VARIABLE,
            &Vec::from_iter(outputs.digests()?).join(" "),
        );
        let planning = CommandRecord::new(&folder, PLAN).finished();
        let step_output = if self.custom.is_some() {
            output::read(&ran.stdout)
        } else {
            String::new()
        };
        let has_hook_failed = planning.has_planned() && !ran.succeeded();
        let planning = if has_hook_failed {
            Finished {
                code: Some(1),
                ..ran
            }
        } else {
            planning
        };
        Ok((
            outputs,
            Ok(EnginePlan {
                engine,
                planning,
                args,
                used_mocks,
                step_output,
                wrapper: Some(wrapper),
            }),
        ))
    }
}

/// Returns the error for a wrapper that succeeded without having the engine plan or apply.
pub(super) fn ran_nothing(is_workflow: bool) -> &'static str {
    match is_workflow {
        true => {
            "No step of the workflow ran the engine on $PLANFILE. A step has to call `terraform` or `tofu` by name, not \
             by a path, with `plan -out $PLANFILE` or `apply $PLANFILE`."
        }
        false => {
            "Terragrunt ended without running the engine, as it does for a unit that is excluded."
        }
    }
}

/// Whether all the mocks that Terragrunt warned of belong to the project's upstream units, and so
/// cannot have reached its plan.
///
/// To read a dependency's real outputs, Terragrunt may evaluate that dependency's whole file, mocks
/// and all. Those mocks go no further, unless this unit reads that file too.
fn mocks_are_upstreams(log: &str, checkout: &Path, project: &Project) -> bool {
    let is_upstreams = |line: &str| {
        let mut files = project
            .upstream
            .iter()
            .map(|key| checkout.join(&key.dir).join("terragrunt.hcl"));
        files.any(|file| {
            line.contains(&format!(
                "is a dependency of {}{MOCK_WARNING}",
                file.display()
            ))
        })
    };
    let mut warnings = log
        .lines()
        .filter(|line| line.contains(MOCK_WARNING))
        .peekable();
    project
        .terragrunt
        .as_ref()
        .is_some_and(|unit| !unit.reads_units)
        && warnings.peek().is_some()
        && warnings.all(is_upstreams)
}

/// Returns the folder with a unit's copy of its source that `dir` lies in, or `None` if it lies in
/// none. The folder's name is made from the checkout's path.
pub(super) fn cache_of(dir: &Path) -> Option<&Path> {
    dir.ancestors().find(|folder| {
        folder
            .ancestors()
            .nth(2)
            .is_some_and(|cache| cache.ends_with(CACHE))
    })
}

/// Returns Terragrunt's text without its warnings about mocks, and with placeholders for the paths
/// that differ from run to run.
pub(super) fn tidied(text: &str, scratch: &Path) -> String {
    let scratch = regex::escape(&scratch.to_string_lossy());
    let paths = [
        (
            format!(
                r#"{scratch}[^"\s]*/{}/[\w-]+(/[\w-]{{27}})?"#,
                regex::escape(CACHE)
            ),
            "(cache)",
        ),
        (format!(r"{scratch}[\w./]*/{SHIM_NAME}"), "(engine)"),
    ];
    let kept = text
        .lines()
        .filter(|line| !line.contains(MOCK_WARNING))
        .collect::<Vec<_>>()
        .join("\n");
    let compiled = paths
        .iter()
        .filter_map(|(pattern, name)| Some((Regex::new(pattern).ok()?, *name)));
    compiled.fold(kept, |text, (pattern, name)| {
        pattern.replace_all(&text, name).into_owned()
    })
}

/// Makes the link in `folder` by which a wrapper runs the shim. It leads to the binary of the
/// calling process, and works for as long as that process lives.
pub(super) fn link_shim(folder: &Path) -> Result<()> {
    std::os::unix::fs::symlink(own_executable(std::process::id())?, folder.join(SHIM_NAME))
        .context("cannot link the wrapper to the engine")
}
