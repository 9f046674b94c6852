//! Chooses the binary for a project: the engine that it asks for, in a version that it allows.

pub mod binary;
pub mod download;
pub mod installed;
mod requirements;
pub mod tool_versions;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use self::download::Releases;
use self::installed::InstallDirs;
use self::requirements::{demanded, named_by_files};
use super::environment::Environment;
use super::process::run_folder::{RunFolder, free_mib};
use super::process::{Engine, RunLimits};
use super::{output, sandbox};
use crate::domain::project::version::{Constraint, Distribution, Version};
use crate::domain::project::{Project, version};

/// The most versions that may be downloaded. Any pull can pin any version, and a download outlasts
/// the pull.
const MAX_DOWNLOADS: usize = 50;
const FREE_MIB: u64 = 1024;
const MAX_ANSWER: Duration = Duration::from_secs(60);

/// The engine binaries that are installed or can be downloaded, from which each project gets one.
pub struct Engines {
    /// The binary that the server's settings name.
    configured: Option<PathBuf>,
    places: InstallDirs,
    /// The folder for downloads. Runs can read it, and cannot write to it.
    folder: PathBuf,
    releases: Option<Releases>,
    environment: Environment,
    limits: RunLimits,
    /// The server's runtime. Work that is started from a run's thread would inherit that run's
    /// sandbox.
    runtime: Handle,
    /// The engine and version that each binary has reported, by the binary's fingerprint.
    identities: Mutex<HashMap<String, (Distribution, Version)>>,
    downloading: tokio::sync::Mutex<()>,
}

pub(super) struct Chosen {
    pub binary: PathBuf,
    /// Which engine and version the binary is. `None` if that did not matter, or the binary would
    /// not say.
    pub identity: Option<(Distribution, Version)>,
}

impl Engines {
    pub fn may_download(&self) -> bool {
        self.releases.is_some()
    }

    /// Finds where engines are installed, and deletes the staging folders that were left in
    /// `folder`.
    ///
    /// The variables of `process` say where to look. `environment` is what an engine gets when it
    /// is asked for its version.
    pub fn open(
        configured: Option<PathBuf>,
        folder: PathBuf,
        releases: Option<Releases>,
        process: &Environment,
        environment: Environment,
        limits: RunLimits,
    ) -> Result<Self> {
        for entry in std::fs::read_dir(&folder)? {
            let path = entry?.path();
            if path.is_dir() {
                RunFolder::remove(&path);
            }
        }
        let places = InstallDirs::of(process, &folder);
        let runtime = Handle::current();
        Ok(Self {
            configured,
            places,
            folder,
            releases,
            environment,
            limits,
            runtime,
            identities: Default::default(),
            downloading: Default::default(),
        })
    }

    /// Returns a fingerprint that changes when any engine that could be chosen does.
    pub fn stamp(&self) -> String {
        let versions = Distribution::ALL
            .into_iter()
            .flat_map(|engine| self.places.versions_of(engine));
        let files: BTreeSet<PathBuf> = versions
            .map(|(_, file)| file)
            .chain(self.configured.clone())
            .collect();
        binary::fingerprint_of_installed(files.iter())
    }

    /// Chooses the binary for the project in `dir`, and downloads it if that is needed and allowed.
    /// With `must_identify`, the binary is asked for its version even if the project demands none.
    ///
    /// It reads the checkout, so call it only on the run's thread.
    pub(super) async fn choose(
        self: &Arc<Self>,
        checkout: &Path,
        dir: &Path,
        project: &Project,
        must_identify: bool,
    ) -> Result<Chosen> {
        let by_files = || named_by_files(checkout, dir, project.terragrunt.as_ref());
        let named = project
            .config
            .tools
            .distribution
            .map(|engine| (engine, "`terraform_distribution`"));
        let named = named.or_else(|| by_files().filter(|_| self.configured.is_none()));
        let usual = self.usual(named).await;
        let demand = |engine| demanded(engine, checkout, dir, project);
        let pin = |engine| tool_versions::pinned(engine, checkout, dir);
        if !must_identify
            && Distribution::ALL
                .into_iter()
                .all(|engine| demand(engine).is_none() && pin(engine).is_none())
        {
            return Ok(Chosen {
                binary: usual?,
                identity: None,
            });
        }
        let identity = match &usual {
            Ok(binary) => self.identify(binary).await,
            Err(_) => None,
        };
        let engine = named
            .map(|(engine, _)| engine)
            .or(identity.as_ref().map(|(engine, _)| *engine));
        // A version that is pinned for asdf or mise is meant for people's own machines. It is used
        // only if the server has it, or may download it.
        if let Some((engine, pinned)) = engine.and_then(|engine| Some((engine, pin(engine)?)))
            && !identity
                .as_ref()
                .is_some_and(|(_, usual)| pinned.allows(usual))
            && let Ok((version, binary)) = self.other_version(engine, &pinned, None).await
            && demand(engine).is_none_or(|(wanted, _)| wanted.allows(&version))
        {
            return Ok(Chosen {
                binary,
                identity: Some((engine, version)),
            });
        }
        let is_unmet = |(_, (wanted, _)): &(_, (Constraint, _))| {
            !identity.as_ref().is_some_and(|(_, it)| wanted.allows(it))
        };
        let Some((engine, (wanted, source))) = engine
            .and_then(|it| Some((it, demand(it)?)))
            .filter(is_unmet)
        else {
            return Ok(Chosen {
                binary: usual?,
                identity,
            });
        };
        let (version, binary) = self
            .other_version(engine, &wanted, identity.map(|(_, version)| version))
            .await
            .with_context(|| {
                format!(
                    "this project's {source} asks for {} {wanted}",
                    engine.program()
                )
            })?;
        Ok(Chosen {
            binary,
            identity: Some((engine, version)),
        })
    }

    /// The binary that a project gets if any version will do.
    async fn usual(self: &Arc<Self>, named: Option<(Distribution, &str)>) -> Result<PathBuf> {
        let Some((engine, evidence)) = named else {
            return self
                .configured
                .clone()
                .map_or_else(binary::only_one_installed, Ok);
        };
        if let Some(configured) = &self.configured
            && self
                .identify(configured)
                .await
                .is_some_and(|(it, _)| it == engine)
        {
            return Ok(configured.clone());
        }
        let name = engine.program();
        binary::find_configured(name.as_ref())
            .with_context(|| format!("this project's {evidence} asks for {name}"))
    }

    async fn other_version(
        self: &Arc<Self>,
        engine: Distribution,
        wanted: &Constraint,
        usual: Option<Version>,
    ) -> Result<(Version, PathBuf)> {
        let installed = self.places.versions_of(engine);
        let found: BTreeSet<Version> = installed
            .iter()
            .map(|(version, _)| version.clone())
            .chain(usual)
            .collect();
        if let Some(best) = wanted.best(installed) {
            return Ok(best);
        }
        let advice = match (
            wanted.pinned().filter(|it| wanted.allows(it)).cloned(),
            &self.releases,
        ) {
            (Some(version), Some(_)) => {
                let engines = self.clone();
                return self
                    .runtime
                    .spawn(async move { engines.download(engine, version).await })
                    .await?;
            }
            (Some(_), None) => "install it, or set `engine.download = true`",
            (None, Some(_)) => "install one, or name a single version, which is then downloaded",
            (None, None) => "install one",
        };
        let found = Vec::from_iter(found.iter().map(Version::to_string)).join(", ");
        bail!(
            "the server has {}; {advice}",
            if found.is_empty() { "none" } else { &found }
        )
    }

    async fn download(&self, engine: Distribution, version: Version) -> Result<(Version, PathBuf)> {
        let _turn = self.downloading.lock().await;
        if let Some(there) = self
            .places
            .versions_of(engine)
            .into_iter()
            .find(|(it, _)| *it == version)
        {
            return Ok(there);
        }
        let count = std::fs::read_dir(&self.folder)?.count();
        ensure!(
            count < MAX_DOWNLOADS,
            "`data_dir/engines` has {MAX_DOWNLOADS} versions; remove those that are unused"
        );
        ensure!(
            free_mib(&self.folder)?.is_none_or(|free| free >= FREE_MIB),
            "less than {FREE_MIB} MiB is free"
        );
        let releases = self.releases.as_ref().context("downloads are off")?;
        let file = releases
            .fetch(engine, &version, &self.folder)
            .await
            .context("it cannot be downloaded")?;
        tracing::info!(engine = engine.program(), %version, "downloaded");
        Ok((version, file))
    }

    async fn identify(self: &Arc<Self>, binary: &Path) -> Option<(Distribution, Version)> {
        let stamp = binary::fingerprint(binary);
        if let Some(known) = self.identities.lock().get(&stamp) {
            return Some(known.clone());
        }
        let engines = self.clone();
        let binary = binary.to_owned();
        let said = self
            .runtime
            .spawn(async move { engines.ask_version(binary).await })
            .await
            .ok()?
            .ok()?;
        version::announced(&said)
            .inspect(|identity| drop(self.identities.lock().insert(stamp, identity.clone())))
    }

    /// Runs a binary's `version` command, and returns what it printed.
    ///
    /// It runs away from every checkout, as the answer is used for all runs, and a version
    /// manager's shim reads the files around it.
    async fn ask_version(&self, binary: PathBuf) -> Result<String> {
        let folder = RunFolder::create_in(&self.folder)?;
        let engine = Engine::in_folder(binary, &folder, &self.environment, &self.limits);
        let ask = async move || {
            let never = CancellationToken::new();
            let finished =
                tokio::time::timeout(MAX_ANSWER, engine.run(&["version"], None, &never)).await??;
            Ok(output::read(&finished.stdout))
        };
        sandbox::within(self.limits.sandbox.as_ref(), folder.path(), ask).await?
    }
}
