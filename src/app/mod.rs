//! The settings and connections that every job and command works with.

pub mod access_cache;
pub mod database;
pub mod identity;
pub mod issuer;
pub mod keys;
pub mod pacing;
pub mod repo_context;
pub mod shared;
pub mod task_news;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use self::access_cache::AccessCache;
use self::issuer::Issuer;
use self::pacing::Pacer;
use self::repo_context::RepoContext;
use self::shared::Shared;
use self::task_news::TaskNews;
use crate::config::{ForgeKind, Settings, Variables};
use crate::data_dir::DataDir;
use crate::domain::plan::Keys;
use crate::domain::pull::RepoName;
use crate::domain::signed_url::{Detail, RunRef};
use crate::domain::{Timestamp, later};
use crate::endpoints::Endpoints;
use crate::forge;
use crate::forge::Forge;
use crate::render::{ForgeTerms, Renderer};
use crate::runner::{Programs, Runner};
use crate::slack::Slack;
use crate::store::Store;
use crate::util::redact::Secrets;
use crate::util::text::in_full;

/// How many heartbeats are missed before a server counts as silent.
const BEATS_IN_A_LEASE: u32 = 6;
const PRIVATE_LINK_LIFETIME: Duration = Duration::from_secs(15 * 60);

pub struct App {
    pub settings: Arc<Settings>,
    pub store: Store,
    pub forges: HashMap<String, Box<dyn Forge>>,
    /// Cancelled when the server is asked to stop.
    pub stopping: CancellationToken,
    pub slack: Slack,
    pub endpoints: Endpoints,
    pub access_cache: AccessCache,
    pub data_dir: DataDir,
    pub runner: Runner,
    own_secrets: Secrets,
    pub pacer: Pacer,
    pub task_news: TaskNews,
    renderer: Renderer,
    pub started_at: Timestamp,
    /// When a server was last there before this one started.
    pub last_heartbeat: Option<Timestamp>,
    /// True in `doctor --plan`, which only tries a plan out beside the real server.
    pub is_test_plan: bool,
    per_repo: Mutex<HashMap<RepoName, Arc<PerRepo>>>,
    pub keys: Arc<Keys>,
    /// The same as `store` and `keys`, except in a test plan, where it is the real server's.
    pub shared: Shared,
}

/// What this process keeps about a repository.
#[derive(Default)]
pub struct PerRepo {
    /// Held by the job that is finding out where to start.
    pub adopting: tokio::sync::Mutex<()>,
    /// Set once the database has been compared with the forge's record.
    pub checked: tokio::sync::OnceCell<()>,
}

impl App {
    pub async fn open(
        settings: Settings,
        variables: &Variables,
        renderer: Renderer,
    ) -> Result<Self> {
        // First, so that a server which cannot run does not migrate the database.
        let programs = Programs::find(&settings)?;
        let data_dir = DataDir::open(&settings.data_dir)?;
        let store = match &settings.database_url {
            Some(url) => Store::postgres(url.expose(), settings.lease_time.0).await?,
            None => Store::sqlite(&data_dir.private_database()?).await?,
        };
        let app = Self::assemble(settings, variables, renderer, programs, data_dir, store).await?;
        if let Some(issuer) = app.issuer() {
            issuer.prepare().await?;
        }
        Ok(app)
    }

    /// Makes an app that keeps all its files in `folder`, and so can work beside a running server.
    pub async fn for_test_plan(
        settings: Settings,
        variables: &Variables,
        renderer: Renderer,
        folder: &Path,
        shared: Option<Shared>,
    ) -> Result<Self> {
        let programs = Programs::find(&settings)?;
        let data_dir = DataDir::open(folder)?;
        let store = Store::sqlite(&data_dir.private_database()?).await?;
        let app = Self::assemble(settings, variables, renderer, programs, data_dir, store).await?;
        Ok(Self {
            is_test_plan: true,
            shared: shared.unwrap_or(app.shared),
            ..app
        })
    }

    async fn assemble(
        settings: Settings,
        variables: &Variables,
        renderer: Renderer,
        programs: Programs,
        data_dir: DataDir,
        store: Store,
    ) -> Result<Self> {
        let settings = Arc::new(settings);
        let keys = Arc::new(keys::open(&settings, &data_dir, &store).await?);
        let mut tx = store.read().await?;
        let started_at = tx.now;
        let last_heartbeat = tx.last_heartbeat().await?;
        drop(tx);
        Ok(Self {
            forges: settings
                .forges
                .iter()
                .map(|forge| {
                    Ok((
                        forge.name.clone(),
                        forge::connect(forge).with_context(|| format!("forge {}", forge.name))?,
                    ))
                })
                .collect::<Result<_>>()?,
            slack: Slack::new(&settings.slack)?,
            runner: Runner::open(
                settings.clone(),
                keys.clone(),
                variables,
                programs,
                &data_dir,
            )?,
            own_secrets: settings.own_secrets(),
            pacer: Pacer::default(),
            endpoints: Endpoints::default(),
            access_cache: AccessCache::default(),
            task_news: TaskNews::default(),
            shared: Shared {
                store: store.clone(),
                keys: keys.clone(),
            },
            started_at,
            last_heartbeat,
            is_test_plan: false,
            per_repo: Mutex::default(),
            stopping: CancellationToken::new(),
            settings,
            store,
            renderer,
            data_dir,
            keys,
        })
    }

    /// Returns the OIDC issuer, if the settings have one.
    pub fn issuer(&self) -> Option<Issuer<'_>> {
        Some(Issuer {
            settings: self.settings.oidc.as_ref()?,
            shared: &self.shared,
        })
    }

    /// Returns how long a server can be silent before the others go on without it.
    pub fn lease(&self) -> Duration {
        self.settings.lease_time.0
    }

    /// Returns how often a server says that it is there, and looks after what takes a lease to lapse.
    pub fn heartbeat_interval(&self) -> Duration {
        self.lease() / BEATS_IN_A_LEASE
    }

    pub fn per_repo(&self, name: &RepoName) -> Arc<PerRepo> {
        self.per_repo
            .lock()
            .entry(name.clone())
            .or_default()
            .clone()
    }

    /// Returns the signed link to a run's page. It expires counting from `from`, because a message
    /// that is rendered again must come out the same.
    pub fn run_url(&self, run: &RunRef, detail: Detail, from: Timestamp) -> Option<String> {
        self.url_until(run, detail, later(from, self.settings.link_lifetime.0))
    }

    /// Returns a link to a run's full page, for an answer that only its asker sees.
    pub fn private_run_url(&self, run: &RunRef, now: Timestamp) -> Option<String> {
        self.url_until(
            run,
            Detail::Full,
            later(
                now,
                PRIVATE_LINK_LIFETIME.min(self.settings.link_lifetime.0),
            ),
        )
    }

    fn url_until(&self, run: &RunRef, detail: Detail, until: Timestamp) -> Option<String> {
        let base = self.settings.public_url.as_ref()?;
        Some(format!(
            "{base}{}",
            run.link(&self.keys.current, detail, until)
        ))
    }

    /// Formats an error with its causes, fit for a log or a message.
    pub fn describe(&self, error: &anyhow::Error) -> String {
        self.without_own_secrets(&in_full(error))
    }

    pub fn without_own_secrets(&self, text: &str) -> String {
        let mut secrets = self.own_secrets.clone();
        self.forges
            .values()
            .for_each(|forge| secrets.extend(&forge.minted_secrets()));
        secrets.redactor().redact(text)
    }

    /// Returns a renderer that speaks of pulls as the repository's forge does.
    pub fn renderer_for(&self, repo: Option<&RepoName>) -> Renderer {
        match repo
            .and_then(|repo| self.settings.forge(&repo.forge))
            .map(|forge| forge.kind)
        {
            Some(ForgeKind::Gitlab) => self.renderer.with_terms(ForgeTerms::GITLAB),
            _ => self.renderer.clone(),
        }
    }

    /// Returns the app as it applies to one repository. `None` if that is not in the configuration.
    pub fn repo_context<'a>(&'a self, name: &'a RepoName) -> Option<RepoContext<'a>> {
        Some(RepoContext {
            app: self,
            name,
            config: self.settings.repo(name)?,
            forge: self.forges.get(&name.forge)?.as_ref(),
            claim: None,
        })
    }
}
