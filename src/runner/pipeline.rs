//! The one way in which a project is planned: wait for an engine, plan, keep the log, and check the
//! policies.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use super::folders::RunFolders;
use super::log::Log;
use super::request::PlanRequest;
use super::retries::{retry_at_default_parallelism, with_retries};
use super::run_times::RunTimes;
use super::slots::Slots;
use super::tokens::{TokenFolder, TokenSource};
use super::watch::watching;
use super::workdir::Workdir;
use crate::domain::plan::policy::PolicyCheck;
use crate::domain::plan::{PlanKey, ServerVariables};
use crate::domain::project::Workspaces;
use crate::domain::project::volatile::VolatilePath;
use crate::domain::pull::run_context::Purpose;
use crate::engine;
use crate::engine::{
    CommandEnv, CustomWorkflow, Engines, Environment, LastInits, Planned, Planner, Progress,
    Providers, RunLimits, Tuning,
};

/// The programs and caches that all plans share.
pub struct Pipeline {
    pub(super) engines: Arc<Engines>,
    /// The Terragrunt binary. `None` for the one on the `PATH`.
    pub(super) terragrunt: Option<PathBuf>,
    pub(super) conftest: Option<PathBuf>,
    /// The shared providers. `None` leaves the installing of providers to the engine's own
    /// settings.
    pub(super) providers: Option<Arc<Providers>>,
    pub(super) last_inits: LastInits,
    pub(super) slots: Slots,
    /// The bytes of memory that there are for each slot, if that is known.
    pub(super) memory_per_slot: Option<u64>,
    pub(super) run_times: RunTimes,
}

/// What the settings add to a request: credentials, limits, the workflow and the policies.
pub struct ProjectSetup<'a> {
    /// The project's workflow. `None` runs the engine's own commands. The error says why the
    /// project cannot have its workflow.
    pub(super) workflow: Result<Option<CustomWorkflow>, String>,
    pub(super) environment: Environment,
    pub(super) limits: RunLimits,
    pub(super) key: PlanKey,
    pub(super) server_variables: ServerVariables,
    pub(super) volatile: Vec<VolatilePath>,
    pub(super) lock_timeout: Duration,
    pub(super) policies: Option<PolicyChecks<'a>>,
    pub(super) log: Option<Log<'a>>,
    pub(super) token: Option<TokenSource<'a>>,
}

/// The policies of a project. Each is checked in a folder of its own, with none of the project's
/// credentials.
pub(super) struct PolicyChecks<'a> {
    pub policies: Vec<PolicyCheck>,
    pub folders: &'a RunFolders,
    pub environment: Environment,
    pub limits: RunLimits,
}

impl ProjectSetup<'_> {
    /// Returns the setup for a person's own machine: their environment, and no sandbox or policies.
    pub fn local(request: &PlanRequest, environment: &Environment) -> Self {
        let variables = request.run_context.variables();
        let workflow = request.project.config.tools.own_workflow.clone();
        Self {
            workflow: Ok(workflow.map(|workflow| CustomWorkflow {
                workflow,
                variables,
                allows_unchecked_apply: false,
            })),
            environment: environment.clone(),
            limits: RunLimits::NONE,
            key: PlanKey::new(&[]),
            server_variables: ServerVariables::default(),
            volatile: Vec::new(),
            lock_timeout: Duration::ZERO,
            policies: None,
            log: None,
            token: None,
        }
    }
}

impl Pipeline {
    /// Returns a pipeline with no caches.
    pub fn new(engines: Engines, parallelism: NonZeroUsize) -> Self {
        Self {
            engines: Arc::new(engines),
            terragrunt: None,
            conftest: None,
            providers: None,
            last_inits: LastInits::lasting(Duration::ZERO),
            slots: Slots::new(parallelism),
            memory_per_slot: engine::total_memory().map(|all| all / parallelism.get() as u64),
            run_times: RunTimes::default(),
        }
    }

    /// Plans a project, and checks the plan against its policies. A plan that fails is returned as
    /// `Ok`. An error means that there is no answer at all, as when the run is cancelled.
    pub async fn plan(
        &self,
        workdir: &Workdir,
        request: &PlanRequest,
        setup: &ProjectSetup<'_>,
        cancel: &CancellationToken,
    ) -> Result<Planned> {
        let slot = request.turn.clone().map(|turn| self.slots.join(turn));
        if let Some(slot) = &slot {
            cancel.run_until_cancelled(slot.until_granted()).await;
        }
        let began = Instant::now();
        let (planner, token) = match self.planner(workdir, request, setup, cancel).await {
            Ok(ready) => ready,
            Err(why) => return Ok(Planned::failed(why)),
        };
        let save_log = || async {
            if let (Some(log), Some(progress)) = (&setup.log, &planner.progress) {
                log.save(progress.text()).await;
            }
        };
        let try_once = |is_retry: bool| {
            let mut planner = planner.clone();
            // The cloud may have throttled the first try.
            planner.tuning.raises_parallelism &= !is_retry;
            async move { Ok(watching(planner.plan(&request.project), save_log).await) }
        };
        // A look-ahead rewrites its checkout, so its caller has to try again in a new one.
        let mut planned = match request.look_ahead.is_empty() {
            true => with_retries(cancel, try_once).await?,
            false => try_once(false).await?,
        };
        if request.raises_parallelism && began.elapsed() < setup.limits.plan_time {
            planned = retry_at_default_parallelism(planned, || try_once(true)).await?;
        }
        if request.run.is_some() && !cancel.is_cancelled() {
            self.run_times
                .observe("plan", planned.saved.is_none(), began.elapsed());
        }
        save_log().await;
        if let Some(checks) = &setup.policies {
            self.check_policies(checks, &mut planned, cancel).await?;
        }
        ensure!(!cancel.is_cancelled(), "the run was cancelled");
        if let Some(token) = token.filter(|_| planner.purpose == Purpose::ForApply) {
            workdir.token.get_or_init(|| token);
        }
        Ok(planned)
    }

    /// Lists the workspaces of a project's backend. The checkout must not be used for anything else.
    pub(super) async fn workspaces(
        &self,
        workdir: &Workdir,
        request: &PlanRequest,
        setup: &ProjectSetup<'_>,
        cancel: &CancellationToken,
    ) -> Result<Workspaces, String> {
        let (planner, _token) = self.planner(workdir, request, setup, cancel).await?;
        planner.workspaces(&request.project).await
    }

    /// Returns a planner, and the token that it has for as long as that is kept. The error says why
    /// it cannot have one.
    async fn planner(
        &self,
        workdir: &Workdir,
        request: &PlanRequest,
        setup: &ProjectSetup<'_>,
        cancel: &CancellationToken,
    ) -> Result<(Planner, Option<TokenFolder>), String> {
        let mut planner = Planner {
            task: request.task.clone(),
            engines: self.engines.clone(),
            terragrunt: self.terragrunt.clone(),
            providers: self.providers.clone(),
            last_init: request
                .reuses_init_of
                .as_ref()
                .map(|pull| self.last_inits.of(pull, &request.project.key)),
            purpose: request.run_context.purpose,
            look_ahead: request.look_ahead.clone(),
            args: request.run_context.args.clone(),
            checkout: workdir.checkout(),
            scratch: workdir.folder.path().to_owned(),
            custom: setup.workflow.clone(),
            environment: setup.environment.clone(),
            limits: setup.limits.clone(),
            tuning: Tuning {
                memory: self.memory_per_slot,
                raises_parallelism: request.raises_parallelism,
            },
            key: setup.key.clone(),
            server_variables: setup.server_variables.clone(),
            volatile: setup.volatile.clone(),
            lock_timeout: setup.lock_timeout,
            keeps_json: setup.policies.is_some(),
            progress: setup.log.as_ref().map(|_| Progress::default()),
            cancel: cancel.clone(),
            takes_lock: request.run_context.purpose == Purpose::ForApply,
            plan_roles: Vec::new(),
        };
        let Some(source) = &setup.token else {
            return Ok((planner, None));
        };
        match source.issue_to(&mut planner).await {
            Ok(token) => Ok((planner, Some(token))),
            Err(error) => Err(source.host.describe(&error)),
        }
    }

    async fn check_policies(
        &self,
        checks: &PolicyChecks<'_>,
        planned: &mut Planned,
        cancel: &CancellationToken,
    ) -> Result<()> {
        let Some(saved) = &mut planned.saved else {
            return Ok(());
        };
        for policy in &checks.policies {
            let folder = checks.folders.create_for_plan()?;
            let site = CommandEnv {
                dir: folder.path().to_owned(),
                folder: folder.path().to_owned(),
                environment: checks.environment.clone(),
                limits: checks.limits.clone(),
            };
            let finding =
                engine::check_policy(site, self.conftest.clone(), policy, saved, cancel.clone())
                    .await;
            planned.outcome.report.findings.push(finding);
        }
        saved.drop_json();
        Ok(())
    }
}
