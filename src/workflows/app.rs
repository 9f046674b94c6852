//! What every workflow works with.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::apply::KeptPlans;
use super::data_dir::DataDir;
use crate::config::{ForgeKind, RepoSettings, Settings, Variables};
use crate::domain::plan::PlanKey;
use crate::domain::project::ProjectKey;
use crate::domain::pull::{Repo, RepoName};
use crate::domain::redact::Secrets;
use crate::engine::{self, Environment, Planner};
use crate::forge::{self, Forge};
use crate::git::{Mirror, Mirrors};
use crate::render::{Renderer, Terms};
use crate::slack::Slack;
use crate::store::{Store, Tx};

pub struct App {
    pub settings: Settings,
    pub store: Store,
    pub forges: HashMap<String, Box<dyn Forge>>,
    /// Cancelled when the server is asked to stop.
    pub stopping: CancellationToken,
    pub slack: Slack,
    pub(super) data_dir: DataDir,
    pub(super) parallelism: NonZeroUsize,
    /// One permit for each engine that may run at a time.
    pub(super) engine_slots: Semaphore,
    pub(super) own_secrets: Secrets,
    pub(super) kept_plans: KeptPlans,
    renderer: Renderer,
    pub(super) started_at: SystemTime,
    mirrors: Mirrors,
    engine_binary: Option<PathBuf>,
    terragrunt: Option<PathBuf>,
    environment: Environment,
    plan_key: PlanKey,
}

/// The app as it applies to one repository.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub app: &'a App,
    pub name: &'a RepoName,
    pub config: &'a RepoSettings,
    pub forge: &'a dyn Forge,
}

impl App {
    pub async fn open(settings: Settings, variables: &Variables, renderer: Renderer) -> Result<Self> {
        let engine_binary =
            settings.engine.binary.as_deref().map(engine::find_configured).transpose().context("engine.binary")?;
        let terragrunt = settings.engine.terragrunt.as_deref().map(|binary| engine::find_terragrunt(Some(binary)));
        let terragrunt = terragrunt.transpose().context("engine.terragrunt")?;
        let data_dir = DataDir::open(&settings.data_dir)?;
        let store = match &settings.database_url {
            Some(url) => Store::postgres(url.expose()).await?,
            None => Store::sqlite(&data_dir.database()).await?,
        };
        let plan_key = match &settings.plan_key {
            Some(key) => PlanKey::new(key.expose().as_bytes()),
            None => PlanKey::new(data_dir.generated_plan_key()?.as_bytes()),
        };
        let own_secrets = settings.own_secrets();
        let parallelism = settings.engine.parallelism.unwrap_or_else(engine::default_parallelism);
        Ok(Self {
            forges: settings
                .forges
                .iter()
                .map(|forge| {
                    Ok((forge.name.clone(), forge::connect(forge).with_context(|| format!("forge {}", forge.name))?))
                })
                .collect::<Result<_>>()?,
            slack: Slack::new(&settings.slack)?,
            mirrors: Mirrors::new(data_dir.mirrors()),
            environment: Environment::for_server(variables, &settings.engine, &own_secrets),
            own_secrets,
            kept_plans: KeptPlans::default(),
            started_at: SystemTime::now(),
            engine_slots: Semaphore::new(parallelism.get().min(Semaphore::MAX_PERMITS)),
            stopping: CancellationToken::new(),
            settings,
            store,
            renderer,
            data_dir,
            parallelism,
            engine_binary,
            terragrunt,
            plan_key,
        })
    }

    /// An error with its causes, fit for a log or a message.
    pub fn describe(&self, error: &anyhow::Error) -> String {
        let mut secrets = self.own_secrets.clone();
        self.forges.values().for_each(|forge| secrets.extend(&forge.minted_secrets()));
        secrets.redactor().redact(&format!("{error:#}"))
    }

    /// One that speaks of pulls as the repository's forge does.
    pub(super) fn renderer_for(&self, repo: Option<&RepoName>) -> Renderer {
        match repo.and_then(|repo| self.settings.forge(&repo.forge)).map(|forge| forge.kind) {
            Some(ForgeKind::Gitlab) => self.renderer.with_terms(Terms::GITLAB),
            _ => self.renderer.clone(),
        }
    }

    /// `None` if the repository is not in the configuration.
    pub(super) fn scope<'a>(&'a self, name: &'a RepoName) -> Option<Scope<'a>> {
        Some(Scope {
            app: self,
            name,
            config: self.settings.repo(name)?,
            forge: self.forges.get(&name.forge)?.as_ref(),
        })
    }
}

impl<'a> Scope<'a> {
    pub async fn read(self) -> Result<Tx> {
        self.app.store.read().await
    }

    /// Every change to a repository's rows is made under this lock.
    pub async fn lock(self) -> Result<(Tx, Repo)> {
        self.app.store.lock_repo(self.name).await
    }

    pub fn mirror(self) -> Mirror<'a> {
        self.app.mirrors.of(self.name, Box::new(move || self.forge.git_remote(self.name)))
    }

    /// Plans as for an open pull: with `plan_env` alone, and without the state lock.
    pub fn planner(
        self,
        project: &ProjectKey,
        checkout: &'a Path,
        scratch: &'a Path,
        cancel: &'a CancellationToken,
    ) -> Planner<'a> {
        Planner {
            binary: self.app.engine_binary.as_deref(),
            terragrunt: self.app.terragrunt.as_deref(),
            environment: self.app.environment.with(&self.config.plan_env(project)),
            key: &self.app.plan_key,
            server_variables: self.apply_environment(project).input_names(),
            checkout,
            scratch,
            lock_timeout: None,
            args: &[],
            cancel,
        }
    }

    pub fn apply_environment(self, project: &ProjectKey) -> Environment {
        self.app.environment.with(&self.config.apply_env(project))
    }
}
