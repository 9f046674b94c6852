//! Plans one project: `init`, `plan`, `show -json`, and then a report and effects with the secrets
//! taken out.

mod command;
mod direct;
mod early_plan;
mod examine;
mod remote_state;
mod repair;
mod saved;
mod state;
mod tidy;
mod workspaces;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

pub use self::saved::SavedPlan;
use super::environment::Environment;
use super::environment::home::{HOME, Home};
use super::files::PLAN_FILE;
use super::init::LastInit;
use super::init::working_data::installed_modules;
use super::process::supervisor_args::INTERRUPT_TIMEOUT;
use super::process::{Engine, RunLimits, lifeline, run_folder};
use super::progress::{Progress, Redaction};
use super::providers::Providers;
use super::source::{declared_secrets, secrets_in_code};
use super::toolchain::{Chosen, Engines};
use super::tuning::Tuning;
use super::wrapper::CustomWorkflow;
use super::{look_ahead, sandbox, wrapper};
use crate::domain::plan::look_ahead::Upstream;
use crate::domain::plan::repair::Repair;
use crate::domain::plan::state::StateContents;
use crate::domain::plan::{PlanKey, PlanOutcome, Report, ServerVariables, engine_args};
use crate::domain::project::Project;
use crate::domain::project::version::{Distribution, Version};
use crate::domain::project::volatile::VolatilePath;
use crate::domain::pull::run_context::Purpose;
use crate::util::redact::Secrets;

const NOT_INSTALLED: &str = "Failed to install provider";

/// What is asked of a project's engine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    Plan,
    /// Plan without a refresh. The answer is a report with only addresses and actions.
    EarlyPlan,
    /// Find out what a repair would do. The answer stands in for a plan.
    Preview(Repair),
    ReadState,
}

/// All that is needed to plan a project in one checkout.
#[derive(Clone)]
pub struct Planner {
    pub task: Task,
    pub engines: Arc<Engines>,
    /// The project's workflow. `None` runs the engine's own commands, or Terragrunt's. The error
    /// says why the project cannot have its workflow.
    pub custom: Result<Option<CustomWorkflow>, String>,
    /// Whether to keep the plan's JSON, which policies are checked against.
    pub keeps_json: bool,
    /// The Terragrunt binary. `None` for the one on the `PATH`.
    pub terragrunt: Option<PathBuf>,
    pub environment: Environment,
    pub key: PlanKey,
    pub server_variables: ServerVariables,
    pub volatile: Vec<VolatilePath>,
    /// The root of the checkout, inside `scratch`.
    pub checkout: PathBuf,
    /// The run's own folder, which is deleted afterwards.
    pub scratch: PathBuf,
    pub purpose: Purpose,
    /// The planned outputs to plan with. Unless this is empty, the checkout is rewritten, and must
    /// not be used for anything else.
    pub look_ahead: Vec<Upstream>,
    /// How long a plan that takes the state lock waits for it.
    pub lock_timeout: Duration,
    pub takes_lock: bool,
    /// The names of the roles that the plan has, and that its apply would not have.
    pub plan_roles: Vec<String>,
    /// Extra arguments for `plan`. They come from the allow list of the command grammar.
    pub args: Vec<String>,
    /// The shared providers. `None` leaves the installing of providers to the engine's own
    /// settings.
    pub providers: Option<Arc<Providers>>,
    /// What the pull's last `init` of this project left, for reuse. With `None`, `init` always
    /// runs.
    pub last_init: Option<LastInit>,
    /// Where the plan reports its progress. `None` if nobody is watching.
    pub progress: Option<Progress>,
    pub limits: RunLimits,
    pub tuning: Tuning,
    pub cancel: CancellationToken,
}

pub struct Planned {
    pub outcome: PlanOutcome,
    /// What is needed to apply the plan or check its policies. `None` if the plan failed.
    pub saved: Option<SavedPlan>,
    /// The answer to `Task::ReadState`.
    pub state: Option<StateContents>,
}

impl Planned {
    pub fn failed(why: String) -> Self {
        Self::from_report(Report::failed(why))
    }

    /// Returns an answer with nothing in it to compare or to apply.
    fn from_report(report: Report) -> Self {
        Self {
            outcome: PlanOutcome {
                report,
                details: None,
            },
            saved: None,
            state: None,
        }
    }
}

impl Planner {
    /// Plans a project in the sandbox, under the time limit. Whatever goes wrong is returned as a
    /// failed plan, and so fails this project alone.
    pub async fn plan(&self, project: &Project) -> Planned {
        if let Some(problem) = project.problem.as_ref().or(self.custom.as_ref().err()) {
            return Planned::failed(problem.clone());
        }
        let stop = self.cancel.child_token();
        let project = project.clone();
        let _stop_if_dropped = stop.drop_guard_ref();
        let planner = Self {
            cancel: stop.clone(),
            ..self.clone()
        };
        let home = Home::of(&self.environment);
        let work = async move || planner.plan_confined(&project, &home).await;
        let confined = sandbox::within(self.limits.sandbox.as_ref(), &self.scratch, work);
        let mut planning = std::pin::pin!(confined);
        let unless_stopped = stop.run_until_cancelled(&mut planning);
        let why = match tokio::time::timeout(self.limits.plan_time, unless_stopped).await {
            Ok(Some(planned)) => {
                return planned.unwrap_or_else(|error| Planned::failed(format!("{error:#}")));
            }
            Ok(None) => "The run was cancelled.",
            Err(_) => "The engine was stopped, as it ran for longer than limits.plan_time allows.",
        };
        stop.cancel();
        let _ = tokio::time::timeout(2 * INTERRUPT_TIMEOUT, planning).await;
        Planned::failed(why.to_owned())
    }

    async fn plan_confined(&self, project: &Project, home: &Home) -> Planned {
        let dir = self
            .checkout
            .join(&project.key.dir)
            .components()
            .collect::<PathBuf>();
        let mut secrets = declared_secrets(&dir, &project.var_files, |name| {
            self.environment.input(name)
        });
        secrets.extend(self.environment.secrets());
        secrets.extend(&self.environment.secrets_in_files());
        engine_args::values(&self.args).for_each(|value| secrets.add(value));
        for upstream in &self.look_ahead {
            secrets.extend(&upstream.outputs.secrets());
        }
        if let Err(error) =
            look_ahead::remote_state::rewrite(&self.checkout, &self.scratch, &self.look_ahead)
        {
            return Planned::failed(self.tidied(project, &format!("{error:#}")));
        }
        let mut planned = self.plan_in(project, &dir, home, &mut secrets, true).await;
        // A lock file that only `init` knew of, such as that of a unit's dependency, may reject a
        // shared provider. So this tries again without them.
        if self.providers.is_some()
            && planned
                .as_ref()
                .is_err_and(|error| error.to_string().contains(NOT_INSTALLED))
        {
            planned = self.plan_in(project, &dir, home, &mut secrets, false).await;
        }
        let mut planned = planned
            .unwrap_or_else(|it| Planned::failed(secrets.redactor().redact(&format!("{it:#}"))));
        self.tidy_report(project, &mut planned.outcome.report);
        planned
    }

    fn workflow(&self) -> Option<&CustomWorkflow> {
        self.custom.as_ref().ok()?.as_ref()
    }

    /// Whether the project's engine is run through a workflow or Terragrunt.
    fn is_wrapped(&self, project: &Project) -> bool {
        self.workflow().is_some() || project.terragrunt.is_some()
    }

    fn is_look_ahead(&self) -> bool {
        !self.look_ahead.is_empty()
    }

    fn masks(&self) -> Vec<String> {
        self.workflow()
            .map(|custom| custom.workflow.masks())
            .unwrap_or_default()
    }

    /// Sets the project's engine up in `dir`, has it do the task, and clears up after it.
    async fn plan_in(
        &self,
        project: &Project,
        dir: &Path,
        home: &Home,
        secrets: &mut Secrets,
        shares_providers: bool,
    ) -> Result<Planned> {
        anyhow::ensure!(
            dir.is_dir(),
            "there is no directory {}; restore it, or remove the project",
            project.key.dir
        );
        let may_have_variables =
            self.is_wrapped(project) || !project.var_files.is_empty() || !self.args.is_empty();
        let choosing = self
            .engines
            .choose(&self.checkout, dir, project, may_have_variables);
        let Chosen { binary, identity } = self
            .cancel
            .run_until_cancelled(choosing)
            .await
            .context("it was cancelled")??;
        let mut engine = self.engine_for(binary, dir.to_owned())?;
        home.create(&engine.scratch.join(HOME), &mut engine.environment)
            .context("cannot make the run's home folder")?;
        if self.is_look_ahead() && project.terragrunt.is_some() {
            look_ahead::dependency::offer(&mut engine, &self.look_ahead)?;
        }
        let cache = engine.scratch.join("providers");
        if let Some(providers) = &self.providers {
            std::fs::create_dir(&cache)?;
            engine.environment = engine.environment.with_provider_cache(&cache);
            if shares_providers {
                providers
                    .link_cached(&mut engine, &cache, &self.cancel)
                    .await?;
            }
        }
        let watched = self.progress.as_ref().map(|progress| {
            let redaction = Redaction {
                secrets: secrets.clone(),
                masks: self.masks(),
            };
            (progress, redaction)
        });
        let planning = Box::pin(self.run_task(project, engine.clone(), identity, secrets));
        let planned = match watched {
            Some((progress, redaction)) => {
                progress.follow(&engine.scratch, redaction, planning).await
            }
            None => planning.await,
        };
        if planned.is_err() {
            secrets.extend(&secrets_for_errors(&engine, project));
        }
        if let Some(providers) = &self.providers {
            providers.cache_installed(&engine, &cache);
        }
        if self.purpose == Purpose::Speculative {
            discard_files(&engine);
        }
        planned
    }

    async fn run_task(
        &self,
        project: &Project,
        engine: Engine,
        identity: Option<(Distribution, Version)>,
        secrets: &mut Secrets,
    ) -> Result<Planned> {
        let identity = identity.as_ref();
        match &self.task {
            Task::Plan => {
                let (plan, empty_state) = self.run_plan(project, engine, identity, secrets).await?;
                self.examine(project, plan, empty_state, identity, secrets)
                    .await
            }
            Task::EarlyPlan => {
                let (plan, _) = self.run_plan(project, engine, identity, secrets).await?;
                early_plan::read(&plan.planning, &secrets.redactor())
            }
            Task::Preview(repair) => {
                let state = self.open_state(project, engine, identity, secrets).await?;
                self.preview(state, repair, secrets).await
            }
            Task::ReadState => {
                let state = self.open_state(project, engine, identity, secrets).await?;
                self.read_state(&state, secrets).await
            }
        }
    }

    fn engine_for(&self, binary: PathBuf, dir: PathBuf) -> Result<Engine> {
        let scratch = tempfile::tempdir_in(&self.scratch)?.keep();
        let mut environment = match self.limits.sandbox {
            Some(_) => self
                .environment
                .kept_to(&run_folder::temp_of(&self.scratch)),
            None => self.environment.clone(),
        };
        self.tuning.apply_to(&mut environment);
        Ok(Engine {
            binary,
            dir,
            environment,
            scratch,
            limits: self.limits.clone(),
        })
    }
}

/// Returns the secrets that a search of the code finds, for masking errors. They are not used for
/// diffs, where the engine's own marks are exact and this search is not.
fn secrets_for_errors(engine: &Engine, project: &Project) -> Secrets {
    secrets_in_code(
        &engine.dir,
        &installed_modules(engine),
        &project.var_files,
        |name| engine.environment.input(name),
    )
}

/// Ends what a speculative plan has left running, and deletes its scratch folder, providers and
/// Terragrunt cache.
///
/// A pull's projects share a checkout, and each may have its own copy of its providers, which can
/// take a gigabyte.
fn discard_files(engine: &Engine) {
    lifeline::end_processes_in(&engine.scratch);
    for folder in [
        &engine.scratch,
        &engine.dir.join(".terraform/providers"),
        &engine.dir.join(wrapper::CACHE),
    ] {
        // What is left goes with the run's folder.
        let _ = std::fs::remove_dir_all(folder);
    }
}

pub(super) fn lock_flag(timeout: Duration) -> String {
    format!("-lock-timeout={}s", timeout.as_secs())
}

fn has_plan_file(engine: &Engine) -> bool {
    engine.scratch.join(PLAN_FILE).exists()
}
