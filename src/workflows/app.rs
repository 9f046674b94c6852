//! What every workflow works with.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::apply::KeptPlans;
use super::data_dir::DataDir;
use super::metrics::RunTimes;
use super::pacing::Pacer;
use super::scope::Scope;
use super::slots::Slots;
use super::survey::Surveys;
use super::{following, keys, walls};
use crate::config::{ForgeKind, Settings, Variables};
use crate::domain::link::{Detail, RunRef};
use crate::domain::plan::Keys;
use crate::domain::pull::RepoName;
use crate::domain::redact::Secrets;
use crate::domain::text::in_full;
use crate::domain::{Timestamp, later, locked};
use crate::engine::{self, Bounds, Engines, Environment, LastInits, Providers, Releases, Walls};
use crate::forge::{self, Forge};
use crate::git::Mirrors;
use crate::render::{Renderer, Terms};
use crate::slack::Slack;
use crate::store::Store;

const PRIVATE_LINK_LIFETIME: Duration = Duration::from_secs(15 * 60);

pub struct App {
    pub settings: Settings,
    pub store: Store,
    pub forges: HashMap<String, Box<dyn Forge>>,
    /// Cancelled when the server is asked to stop.
    pub stopping: CancellationToken,
    pub slack: Slack,
    pub(super) data_dir: DataDir,
    pub(super) parallelism: NonZeroUsize,
    pub(super) engine_slots: Slots,
    pub(super) last_inits: LastInits,
    pub(super) providers: Arc<Providers>,
    pub(super) own_secrets: Secrets,
    pub(super) kept_plans: KeptPlans,
    pub(super) pacer: Pacer,
    pub(super) surveys: Surveys,
    pub(super) conftest: Option<PathBuf>,
    pub(super) run_times: RunTimes,
    renderer: Renderer,
    pub(super) started_at: Timestamp,
    /// When a server was last there before this one started.
    pub(super) last_presence: Option<Timestamp>,
    /// It only tries a plan out, beside the real server.
    pub(super) is_trial: bool,
    per_repo: Mutex<HashMap<RepoName, Arc<PerRepo>>>,
    pub(super) mirrors: Mirrors,
    pub(super) engines: Arc<Engines>,
    pub(super) terragrunt: Option<PathBuf>,
    pub(super) environment: Environment,
    pub(super) keys: Keys,
    walls: Option<Walls>,
}

/// What this process keeps about a repository.
#[derive(Default)]
pub(super) struct PerRepo {
    /// Held by the job that is finding out where to start.
    pub adopting: tokio::sync::Mutex<()>,
    /// Set once the database has been held against the forge's record.
    pub checked: tokio::sync::OnceCell<()>,
}

/// Those that the settings name or need.
struct Programs {
    engine: Option<PathBuf>,
    terragrunt: Option<PathBuf>,
    conftest: Option<PathBuf>,
}

impl Programs {
    fn find(settings: &Settings) -> Result<Self> {
        let named = &settings.engine;
        let terragrunt = named.terragrunt.as_deref().map(|binary| engine::find_terragrunt(Some(binary)));
        let has_policies = settings.repos.iter().any(|repo| !repo.policies.is_empty());
        let conftest = has_policies.then(|| engine::find_conftest(named.conftest.as_deref()));
        Ok(Self {
            engine: named.binary.as_deref().map(engine::find_configured).transpose().context("engine.binary")?,
            terragrunt: terragrunt.transpose().context("engine.terragrunt")?,
            conftest: conftest.transpose().context("engine.conftest, which checks the policies")?,
        })
    }
}

impl App {
    pub async fn open(settings: Settings, variables: &Variables, renderer: Renderer) -> Result<Self> {
        // First, so that a server which cannot run does not migrate the database.
        let programs = Programs::find(&settings)?;
        let data_dir = DataDir::open(&settings.data_dir, settings.limits.free_disk_mib)?;
        let store = match &settings.database_url {
            Some(url) => Store::postgres(url.expose(), settings.lease_time.0).await?,
            None => Store::sqlite(&data_dir.private_database()?).await?,
        };
        let app = Self::assemble(settings, variables, renderer, programs, data_dir, store).await?;
        following::note_settings(&app).await.context("cannot record this server's start in the database").map(|()| app)
    }

    /// One that keeps all it makes in `folder`, and so can work beside a running server.
    pub(super) async fn for_trial(
        settings: Settings,
        variables: &Variables,
        renderer: Renderer,
        folder: &Path,
    ) -> Result<Self> {
        let programs = Programs::find(&settings)?;
        let data_dir = DataDir::open(folder, settings.limits.free_disk_mib)?;
        let store = Store::sqlite(&data_dir.private_database()?).await?;
        Ok(Self { is_trial: true, ..Self::assemble(settings, variables, renderer, programs, data_dir, store).await? })
    }

    async fn assemble(
        settings: Settings,
        variables: &Variables,
        renderer: Renderer,
        programs: Programs,
        data_dir: DataDir,
        store: Store,
    ) -> Result<Self> {
        let Programs { engine: engine_binary, terragrunt, conftest } = programs;
        let keys = keys::open(&settings, &data_dir, &store).await?;
        let mut tx = store.read().await?;
        let (started_at, last_presence) = (tx.now, tx.last_presence().await?);
        drop(tx);
        let own_secrets = settings.own_secrets();
        let environment = Environment::for_server(variables, &settings, &own_secrets);
        let mut walls = walls::raise(&settings, variables, &data_dir)?;
        let (providers_folder, engines_folder) = (data_dir.providers()?, data_dir.engines()?);
        walls.iter_mut().for_each(|walls| walls.readable.push(engines_folder.clone()));
        let bounds = bounds(&settings, walls.clone(), &environment);
        let releases = settings.engine.download.then(|| Releases {
            terraform: settings.engine.terraform_releases.to_string(),
            opentofu: settings.engine.opentofu_releases.to_string(),
        });
        let environments = [Environment::for_person(variables), environment.clone()];
        let engines = Engines::open(engine_binary, engines_folder, releases, environments, bounds.clone())?;
        let providers = Providers::open(providers_folder, environment.clone(), bounds)?;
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
            walls,
            environment,
            own_secrets,
            kept_plans: KeptPlans::default(),
            pacer: Pacer::default(),
            surveys: Surveys::default(),
            run_times: RunTimes::default(),
            conftest,
            started_at,
            last_presence,
            is_trial: false,
            per_repo: Mutex::default(),
            engine_slots: Slots::new(parallelism),
            last_inits: LastInits::lasting(settings.engine.reuse_for.0),
            providers: Arc::new(providers),
            stopping: CancellationToken::new(),
            settings,
            store,
            renderer,
            data_dir,
            parallelism,
            engines: Arc::new(engines),
            terragrunt,
            keys,
        })
    }

    /// How long a server can be silent before the others go on without it.
    pub(super) fn lease(&self) -> Duration {
        self.settings.lease_time.0
    }

    pub(super) fn per_repo(&self, name: &RepoName) -> Arc<PerRepo> {
        locked(&self.per_repo).entry(name.clone()).or_default().clone()
    }

    pub(super) fn engines_stamp(&self) -> String {
        self.engines.stamp() + &engine::stamp_of_installed([&self.terragrunt, &self.conftest].into_iter().flatten())
    }

    pub(super) fn bounds(&self, environment: &Environment) -> Bounds {
        bounds(&self.settings, self.walls.clone(), environment)
    }

    /// A message that is made again must come out the same, so its link's time runs from a moment that stays put.
    pub(super) fn run_url(&self, run: &RunRef, detail: Detail, from: Timestamp) -> Option<String> {
        self.url_until(run, detail, later(from, self.settings.link_lifetime.0))
    }

    /// For an answer that only its asker sees, who can read the repository now.
    pub(super) fn private_run_url(&self, run: &RunRef, now: Timestamp) -> Option<String> {
        self.url_until(run, Detail::Full, later(now, PRIVATE_LINK_LIFETIME.min(self.settings.link_lifetime.0)))
    }

    fn url_until(&self, run: &RunRef, detail: Detail, until: Timestamp) -> Option<String> {
        let base = self.settings.public_url.as_ref()?;
        Some(format!("{base}{}", run.link(&self.keys.current, detail, until)))
    }

    /// An error with its causes, fit for a log or a message.
    pub fn describe(&self, error: &anyhow::Error) -> String {
        let mut secrets = self.own_secrets.clone();
        self.forges.values().for_each(|forge| secrets.extend(&forge.minted_secrets()));
        secrets.redactor().redact(&in_full(error))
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
            claim: None,
        })
    }
}

/// A run reads only those files of `apply_env` that its own environment names.
fn bounds(settings: &Settings, walls: Option<Walls>, own: &Environment) -> Bounds {
    let walls = walls.map(|mut walls| {
        walls.hidden.extend(&walls::apply_files(settings) - &own.credential_files());
        walls
    });
    Bounds { walls, plan_time: settings.limits.plan_time.0, most_output: settings.limits.engine_output_bytes() }
}
