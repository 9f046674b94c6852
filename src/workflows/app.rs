//! What every workflow works with.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use tokio_util::sync::CancellationToken;

use super::apply::KeptPlans;
use super::data_dir::DataDir;
use super::slots::Slots;
use super::survey::Surveys;
use super::walls;
use crate::config::{ForgeKind, RepoSettings, Settings, Variables};
use crate::domain::occasion::Occasion;
use crate::domain::plan::PlanKey;
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::{Repo, RepoName};
use crate::domain::redact::Secrets;
use crate::domain::workflow::Workflow;
use crate::engine::{self, Bounds, Custom, Engines, Environment, LastInits, Planner, Providers, Releases, Site, Walls};
use crate::forge::{self, Forge};
use crate::git::{Mirror, Mirrors};
use crate::render::{Renderer, Terms};
use crate::slack::Slack;
use crate::store::{Claim, Store, Tx};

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
    pub(super) surveys: Surveys,
    pub(super) conftest: Option<PathBuf>,
    renderer: Renderer,
    pub(super) started_at: SystemTime,
    mirrors: Mirrors,
    engines: Arc<Engines>,
    terragrunt: Option<PathBuf>,
    environment: Environment,
    pub(super) plan_key: PlanKey,
    walls: Option<Walls>,
    apply_files: BTreeSet<PathBuf>,
}

/// The app as it applies to one repository.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub app: &'a App,
    pub name: &'a RepoName,
    pub config: &'a RepoSettings,
    pub forge: &'a dyn Forge,
    /// The job that it is for, if the work is void once another server has taken that over.
    pub claim: Option<&'a Claim>,
}

impl App {
    pub async fn open(settings: Settings, variables: &Variables, renderer: Renderer) -> Result<Self> {
        let engine_binary =
            settings.engine.binary.as_deref().map(engine::find_configured).transpose().context("engine.binary")?;
        let terragrunt = settings.engine.terragrunt.as_deref().map(|binary| engine::find_terragrunt(Some(binary)));
        let terragrunt = terragrunt.transpose().context("engine.terragrunt")?;
        let has_policies = settings.repos.iter().any(|repo| !repo.policies.is_empty());
        let conftest = has_policies.then(|| engine::find_conftest(settings.engine.conftest.as_deref()));
        let conftest = conftest.transpose().context("engine.conftest, which checks the policies")?;
        let data_dir = DataDir::open(&settings.data_dir, settings.limits.free_disk_mib)?;
        let store = match &settings.database_url {
            Some(url) => Store::postgres(url.expose(), settings.lease_time.0).await?,
            None => Store::sqlite(&data_dir.database()).await?,
        };
        let plan_key = match &settings.plan_key {
            Some(key) => PlanKey::new(key.expose().as_bytes()),
            // Replicas share no disk, and this is one secret that they all have and the database does not.
            None if settings.database_url.is_some() && !data_dir.has_plan_key() => {
                PlanKey::new(settings.slack.bot_token.expose().as_bytes())
            }
            None => PlanKey::new(data_dir.generated_plan_key()?.as_bytes()),
        };
        let own_secrets = settings.own_secrets();
        let environment = Environment::for_server(variables, &settings, &own_secrets);
        let mut walls = walls::raise(&settings, variables, &data_dir)?;
        let apply_files = walls::apply_files(&settings);
        let (providers_folder, engines_folder) = (data_dir.providers()?, data_dir.engines()?);
        walls.iter_mut().for_each(|walls| walls.readable.push(engines_folder.clone()));
        let bounds = bounds(&settings, walls.clone(), &apply_files, &environment);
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
            apply_files,
            walls,
            environment,
            own_secrets,
            kept_plans: KeptPlans::default(),
            surveys: Surveys::default(),
            conftest,
            started_at: SystemTime::now(),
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
            plan_key,
        })
    }

    /// How long a server can be silent before the others go on without it.
    pub(super) fn lease(&self) -> Duration {
        self.settings.lease_time.0
    }

    pub(super) fn engines_stamp(&self) -> String {
        self.engines.stamp() + &engine::stamp_of_installed([&self.terragrunt, &self.conftest].into_iter().flatten())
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
            claim: None,
        })
    }
}

impl<'a> Scope<'a> {
    pub async fn read(self) -> Result<Tx> {
        self.app.store.read().await
    }

    /// Every change to a repository's rows is made under this lock.
    pub async fn lock(self) -> Result<(Tx, Repo)> {
        let (mut tx, repo) = self.app.store.lock_repo(self.name).await?;
        if let Some(claim) = self.claim {
            ensure!(tx.holds(claim).await?, "another server has taken this job over");
        }
        Ok((tx, repo))
    }

    /// For recording what has happened outside, which is true whoever has the job now.
    pub fn unfenced(self) -> Self {
        Self { claim: None, ..self }
    }

    /// Those that start a command in a comment.
    pub fn names<'n>(self, own_login: &'n str) -> Vec<&'n str>
    where
        'a: 'n,
    {
        let others = self.config.other_names().iter().map(String::as_str);
        [self.app.settings.command_name.as_str(), own_login].into_iter().chain(others).collect()
    }

    pub fn mirror(self) -> Mirror<'a> {
        self.app.mirrors.of(self.name, Box::new(move || self.forge.git_remote(self.name)))
    }

    pub fn planner(self, project: &Project, occasion: &Occasion, checkout: &Path, scratch: &Path) -> Planner {
        let (app, workflow) = (self.app, self.config.workflow_for(project, &self.app.settings.workflows));
        let custom = |workflow: &Workflow| Custom {
            workflow: workflow.clone(),
            variables: occasion.variables(),
            allows_unchecked_apply: self.config.allow_unchecked_apply,
        };
        let project = &project.key;
        let for_apply = app.environment.with(&self.config.apply_env(project));
        let server_variables = for_apply.input_names();
        // Any other plan gets `plan_env` alone, and takes no state lock.
        let (environment, lock_timeout) = match occasion.is_apply {
            false => (self.plan_environment(project), None),
            true => (for_apply, Some(app.settings.engine.lock_timeout.0)),
        };
        let bounds = self.bounds_in_checkout(&environment);
        Planner {
            engines: app.engines.clone(),
            custom: workflow.map(|workflow| workflow.map(custom)),
            keeps_json: self.config.policies_for(project).next().is_some(),
            terragrunt: app.terragrunt.clone(),
            key: app.plan_key.clone(),
            checkout: checkout.to_owned(),
            scratch: scratch.to_owned(),
            args: occasion.args.clone(),
            providers: Some(app.providers.clone()),
            last_init: None,
            bounds,
            cancel: app.stopping.clone(),
            environment,
            server_variables,
            lock_timeout,
        }
    }

    /// A hook is for no one project, so it gets what `plan_env` has for the root of the repository.
    pub fn hook_site(self, checkout: &Path, folder: &Path) -> Site {
        let environment = self.plan_environment(&ProjectKey::in_default_workspace("."));
        let bounds = self.bounds_in_checkout(&environment);
        Site { dir: checkout.to_owned(), folder: folder.to_owned(), environment, bounds }
    }

    pub fn policy_site(self, folder: &Path) -> Site {
        let (app, environment) = (self.app, self.app.environment.clone());
        let bounds = bounds(&app.settings, app.walls.clone(), &app.apply_files, &environment);
        Site { dir: folder.to_owned(), folder: folder.to_owned(), environment, bounds }
    }

    fn plan_environment(self, project: &ProjectKey) -> Environment {
        self.app.environment.with(&self.config.plan_env(project))
    }

    fn bounds_in_checkout(self, environment: &Environment) -> Bounds {
        let app = self.app;
        let mut bounds = bounds(&app.settings, app.walls.clone(), &app.apply_files, environment);
        if let Some(walls) = &mut bounds.walls {
            // The checkout borrows the mirror's objects, and modules and hooks run git in it.
            walls.readable.extend([self.mirror().objects.folder(), app.providers.folder().to_owned()]);
        }
        bounds
    }

    /// A digest of all that a pull's plan of the project is made from. It is keyed, as the environment has secrets.
    pub fn inputs_of(self, project: &Project, files: &str, engines: &str) -> String {
        let (app, key) = (self.app, &project.key);
        let inputs = (
            env!("CARGO_PKG_VERSION"),
            files,
            engines,
            app.environment.with(&self.config.apply_env(key)).input_names(),
        );
        let variables = self.plan_environment(key);
        app.plan_key.hash(&format!("{inputs:?}{:?}", Vec::from_iter(variables.variables())))
    }
}

/// A run reads only those of `apply_files` that its own environment names.
fn bounds(settings: &Settings, walls: Option<Walls>, apply_files: &BTreeSet<PathBuf>, own: &Environment) -> Bounds {
    let walls = walls.map(|mut walls| {
        walls.hidden.extend(apply_files - &own.credential_files());
        walls
    });
    Bounds { walls, plan_time: settings.limits.plan_time.0, most_output: settings.limits.engine_output_bytes() }
}
