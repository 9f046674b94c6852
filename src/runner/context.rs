//! The state of the runner, and the runner as it applies to one repository.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::cache::DiscoveryCache;
use super::folders::RunFolders;
use super::held_plans::HeldPlans;
use super::host::Host;
use super::pipeline::Pipeline;
use super::programs::Programs;
use super::run_times::Histograms;
use super::sandbox;
use super::server::Server;
use super::slots::Slots;
use super::tokens::Tokens;
use crate::config::{RepoSettings, Settings, Variables};
use crate::data_dir::DataDir;
use crate::domain::plan::Keys;
use crate::domain::pull::RepoName;
use crate::engine;
use crate::engine::{Engines, Environment, LastInits, Providers, Releases, Sandbox};
use crate::forge::Forge;
use crate::git::{Mirror, Mirrors};
use crate::launcher;
use crate::launcher::{FOLDER_VARIABLE, Launcher};
use crate::util::redact::Secrets;

/// A provider that no run has used for this long is deleted.
const PROVIDER_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);

/// The programs, caches and folders with which this machine runs engines.
pub struct Runner {
    pub held_plans: HeldPlans,
    pub(super) settings: Arc<Settings>,
    pub(super) keys: Arc<Keys>,
    pub(super) own_secrets: Secrets,
    /// The variables that every run gets, before `plan_env` or `apply_env` is added.
    pub(super) environment: Environment,
    /// The sandbox that every run starts from. `None` if runs are not confined.
    pub(super) sandbox: Option<Sandbox>,
    pub(super) pipeline: Pipeline,
    pub(super) providers: Arc<Providers>,
    pub(super) folders: RunFolders,
    pub(super) tokens: Tokens,
    /// These two are by the name of their `[[runner]]`.
    launchers: HashMap<String, Box<dyn Launcher>>,
    pub(super) remote_slots: HashMap<String, Slots>,
    pub(super) mirrors: Mirrors,
    pub(super) discovered: DiscoveryCache,
}

/// The runner, with the settings and the forge of one repository.
#[derive(Clone, Copy)]
pub struct RepoRunner<'a> {
    pub runner: &'a Runner,
    pub server: &'a dyn Server,
    pub name: &'a RepoName,
    pub config: &'a RepoSettings,
    pub forge: &'a dyn Forge,
    /// Stops whatever is run through this value, except an apply.
    pub cancel: &'a CancellationToken,
}

impl Runner {
    /// Sets up the sandbox and the caches, and deletes what a killed server has left.
    pub fn open(
        settings: Arc<Settings>,
        keys: Arc<Keys>,
        variables: &Variables,
        programs: Programs,
        data_dir: &DataDir,
    ) -> Result<Self> {
        let parallelism = settings
            .engine
            .parallelism
            .unwrap_or_else(engine::default_parallelism);
        let folders = RunFolders::open(data_dir, settings.limits.free_disk_mib, parallelism.get())?;
        let own_secrets = settings.own_secrets();
        let environment = Environment::for_server(variables, &settings, &own_secrets);
        let mut sandbox = sandbox::configure(&settings, variables, data_dir)?;
        if let Some(sandbox) = &mut sandbox {
            sandbox.readable.push(data_dir.engines()?);
        }
        let limits = sandbox::run_limits(&settings, sandbox.clone(), &environment);
        let engines = Engines::open(
            programs.engine,
            data_dir.engines()?,
            releases(&settings),
            &Environment::for_person(variables),
            environment.clone(),
            limits.clone(),
        )?;
        let providers = Arc::new(Providers::open(
            data_dir.providers()?,
            environment.clone(),
            limits,
        )?);
        let pipeline = Pipeline {
            terragrunt: programs.terragrunt,
            conftest: programs.conftest,
            providers: Some(providers.clone()),
            last_inits: LastInits::lasting(settings.engine.reuse_for.0),
            ..Pipeline::new(engines, parallelism)
        };
        let mut launchers = HashMap::new();
        let mut remote_slots = HashMap::new();
        for runner in &settings.runners {
            let usual = environment
                .variables()
                .map(|(name, value)| (name.to_owned(), value.to_owned()));
            let folder = (
                FOLDER_VARIABLE.to_owned(),
                data_dir.runners().display().to_string(),
            );
            let launcher = launcher::open(runner, &settings, usual.chain([folder]).collect());
            let launcher = launcher.with_context(|| format!("runner {}", runner.name))?;
            launchers.insert(runner.name.clone(), launcher);
            remote_slots.insert(runner.name.clone(), Slots::new(runner.parallelism));
        }
        Ok(Self {
            launchers,
            remote_slots,
            held_plans: HeldPlans::default(),
            tokens: Tokens::open(data_dir.tokens())?,
            mirrors: Mirrors::new(data_dir.mirrors()),
            discovered: DiscoveryCache::default(),
            settings,
            keys,
            own_secrets,
            environment,
            sandbox,
            pipeline,
            providers,
            folders,
        })
    }

    /// Returns how many engines may run at a time on this machine.
    pub fn parallelism(&self) -> NonZeroUsize {
        self.pipeline.slots.capacity()
    }

    /// Returns how many may run at a time here and on all runners together.
    pub fn total_parallelism(&self) -> NonZeroUsize {
        let on_runners = self
            .remote_slots
            .values()
            .map(|slots| slots.capacity().get());
        on_runners.fold(self.parallelism(), NonZeroUsize::saturating_add)
    }

    pub fn launcher(&self, name: &str) -> Option<&dyn Launcher> {
        self.launchers.get(name).map(AsRef::as_ref)
    }

    pub fn run_times(&self) -> Histograms {
        self.pipeline.run_times.0.clone()
    }

    pub fn mirror<'a>(&self, name: &'a RepoName, forge: &'a dyn Forge) -> Mirror<'a> {
        self.mirrors
            .of(name, Box::new(move || forge.git_remote(name)))
    }

    /// Renews the OIDC tokens of this machine's runs. It never returns.
    pub async fn keep_renewing_tokens(&self, host: &dyn Host) {
        let lifetime = self
            .settings
            .oidc
            .as_ref()
            .map(|oidc| oidc.token_lifetime.0);
        self.tokens.keep_renewing(host, lifetime).await
    }

    /// Deletes the providers and the checkouts that no run has used for long.
    pub async fn delete_unused(&self) -> Result<()> {
        let providers = self.providers.clone();
        let checkouts = self.folders.checkouts.clone();
        let delete = move || {
            providers.delete_unused(PROVIDER_LIFETIME);
            checkouts.iter().for_each(|pool| pool.delete_old());
        };
        Ok(tokio::task::spawn_blocking(delete).await?)
    }
}

impl<'a> RepoRunner<'a> {
    pub fn cancelled_by(self, cancel: &'a CancellationToken) -> Self {
        Self { cancel, ..self }
    }

    pub fn mirror(self) -> Mirror<'a> {
        self.runner.mirror(self.name, self.forge)
    }

    /// Deletes the commits, submodules and LFS objects that nothing has used for `age`.
    pub async fn delete_unused_objects(self, age: Duration) -> Result<()> {
        self.mirror().delete_unused(age).await?;
        self.runner
            .mirrors
            .delete_unused_caches(self.name, age)
            .await
    }
}

/// Returns where engines are downloaded from, if they may be.
pub(super) fn releases(settings: &Settings) -> Option<Releases> {
    settings.engine.download.then(|| Releases {
        terraform: settings.engine.terraform_releases.to_string(),
        opentofu: settings.engine.opentofu_releases.to_string(),
    })
}
