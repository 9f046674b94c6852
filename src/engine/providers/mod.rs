//! Installs each provider once, in a shared folder that runs can read and cannot write.
//!
//! Nothing that a run has touched gets into that folder: the server has the engine install a
//! release by its name, from a module with nothing else in it. Each project then gets a plugin
//! cache of its own, with links to the shared packages.

pub mod lock_file;

use std::collections::BTreeMap;
use std::fs::{DirEntry, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use self::lock_file::{Pin, Release, pins_in};
use super::environment::{Environment, TRUSTS_CACHE};
use super::process::run_folder::{RunFolder, free_mib};
use super::process::{Engine, RunLimits};
use super::{files, sandbox};

/// The file that describes an installed release. Its modification time is that of the release's
/// last use.
const RECORD: &str = "release.json";
const PACKAGE: &str = "package";
/// How long to wait before trying again to install a release that could not be shared. Meanwhile
/// each project installs it for itself.
const PAUSE: Duration = Duration::from_secs(600);
const MAX_RELEASES: usize = 100;
const FREE_GIB: u64 = 3;
const MAX_INSTALL: Duration = Duration::from_secs(600);

/// The providers that are installed for all runs to share.
pub struct Providers {
    root: PathBuf,
    /// The server's own environment, with no project's variables.
    environment: Environment,
    limits: RunLimits,
    /// The server's runtime. Installing from a run's thread would pass that run's sandbox on to the
    /// installer.
    runtime: Handle,
    /// The installed releases, each with its package and its folder.
    installed: Mutex<BTreeMap<Release, (Package, PathBuf)>>,
    /// When each release was last tried. Each entry is locked while its release is installed, so a
    /// slow host holds up only the runs that want that release.
    tries: Mutex<BTreeMap<Release, Arc<tokio::sync::Mutex<Option<Instant>>>>>,
    /// Held during an install that nobody is waiting for, so that those run one at a time.
    in_background: tokio::sync::Mutex<()>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Package {
    pin: Pin,
    platform: String,
}

impl Providers {
    /// Loads the releases that are installed in `root`, and deletes any folder there that has no
    /// readable record.
    pub fn open(root: PathBuf, environment: Environment, limits: RunLimits) -> Result<Self> {
        let mut installed = BTreeMap::new();
        for entry in std::fs::read_dir(&root)? {
            let folder = entry?.path();
            match files::read(&folder.join(RECORD))
                .ok()
                .and_then(|it| serde_json::from_slice::<Package>(&it).ok())
            {
                Some(package) => {
                    drop(installed.insert(package.pin.release.clone(), (package, folder)))
                }
                None => RunFolder::remove(&folder),
            }
        }
        let runtime = Handle::current();
        Ok(Self {
            root,
            environment,
            limits,
            runtime,
            installed: installed.into(),
            tries: Default::default(),
            in_background: Default::default(),
        })
    }

    pub fn folder(&self) -> &Path {
        &self.root
    }

    /// Deletes the releases that no run has used for longer than `longest`.
    pub fn delete_unused(&self, longest: Duration) {
        let is_old = |folder: &Path| {
            let used_at = folder.join(RECORD).metadata().and_then(|it| it.modified());
            used_at.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > longest))
        };
        let old: Vec<_> = self
            .installed
            .lock()
            .extract_if(.., |_, (_, folder)| is_old(folder))
            .collect();
        old.iter()
            .for_each(|(_, (_, folder))| RunFolder::remove(folder));
    }

    /// Whether this engine may use the shared providers. It must have the server's CLI settings and
    /// home folder, as other settings could mean another mirror, with other packages under the same
    /// names.
    fn serves(&self, engine: &Engine) -> bool {
        let settings = |it: &Environment| {
            [it.get("TF_CLI_CONFIG_FILE"), it.real_home()].map(|it| it.map(str::to_owned))
        };
        settings(&engine.environment) == settings(&self.environment)
    }

    /// Fills a project's empty plugin cache with links to the shared packages. It first installs
    /// the releases that the project's lock file names.
    pub(super) async fn link_cached(
        self: &Arc<Self>,
        engine: &mut Engine,
        cache: &Path,
        cancel: &CancellationToken,
    ) -> Result<()> {
        if !self.serves(engine) {
            return Ok(());
        }
        let pins = pins_in(&engine.dir);
        if pins.is_empty() {
            engine.environment.set(TRUSTS_CACHE, "true");
        }
        for Pin { release, .. } in pins.clone() {
            let providers = self.clone();
            let binary = engine.binary.clone();
            cancel
                .run_until_cancelled(
                    self.runtime
                        .spawn(async move { providers.ensure(release, binary).await }),
                )
                .await;
        }
        let installed: Vec<_> = self.installed.lock().values().cloned().collect();
        for (Package { pin, platform }, folder) in
            installed.iter().filter(|(it, _)| fits(&it.pin, &pins))
        {
            let place = pin.release.place_in(cache);
            std::fs::create_dir_all(&place)?;
            symlink(folder.join(PACKAGE), place.join(platform))?;
        }
        Ok(())
    }

    /// Installs in the background, for later runs to share, the releases that a project's `init`
    /// has used. For a project with no committed lock file, only `init` says which those are.
    pub(super) fn cache_installed(self: &Arc<Self>, engine: &Engine, cache: &Path) {
        let is_of_use = |pin: &Pin| {
            self.installed.lock().contains_key(&pin.release)
                || unpacked_in(cache, &pin.release).is_some()
        };
        for Pin { release, .. } in pins_in(&engine.dir)
            .into_iter()
            .filter(|pin| self.serves(engine) && is_of_use(pin))
        {
            let providers = self.clone();
            let binary = engine.binary.clone();
            self.runtime.spawn(async move {
                let _turn = providers.in_background.lock().await;
                providers.ensure(release, binary).await;
            });
        }
    }

    async fn ensure(&self, release: Release, binary: PathBuf) {
        let last_try = self
            .tries
            .lock()
            .entry(release.clone())
            .or_default()
            .clone();
        let mut tried_at = last_try.lock().await;
        let known = self
            .installed
            .lock()
            .get(&release)
            .map(|(_, folder)| folder.clone());
        if let Some(folder) = known {
            if is_intact(&folder) {
                let _ = File::open(folder.join(RECORD))
                    .and_then(|record| record.set_modified(SystemTime::now()));
                return;
            }
            self.installed.lock().remove(&release);
            RunFolder::remove(&folder);
            *tried_at = None;
        }
        if tried_at.is_some_and(|at| at.elapsed() < PAUSE) {
            return;
        }
        let Release { address, version } = &release;
        match self.install(&release, binary).await {
            Ok(Some(entry)) => {
                self.installed.lock().insert(release.clone(), entry);
                tracing::info!(address, version, "installed a provider for all runs");
            }
            Ok(None) => {}
            Err(error) => tracing::warn!(
                address,
                version,
                "each project has to install this provider: {error:#}"
            ),
        }
        *tried_at = Some(Instant::now());
    }

    /// Has the engine install a release, and moves the package into a shared folder. Returns `None`
    /// if the engine only links to the package, as it does with an unpacked mirror.
    async fn install(
        &self,
        release: &Release,
        binary: PathBuf,
    ) -> Result<Option<(Package, PathBuf)>> {
        // Any pull can name any number of releases, and they outlast it.
        ensure!(
            self.installed.lock().len() < MAX_RELEASES,
            "{MAX_RELEASES} releases are shared already"
        );
        ensure!(
            free_mib(&self.root)?.is_none_or(|free| free >> 10 >= FREE_GIB),
            "less than {FREE_GIB} GiB is free"
        );
        let staging = RunFolder::create_in(&self.root)?;
        let mut entry = RunFolder::create_in(&self.root)?;
        let dir = staging.path().to_owned();
        let cache = staging.path().join("cache");
        let required = json!({"it": {"source": release.address, "version": release.version}});
        std::fs::write(
            dir.join("main.tf.json"),
            json!({"terraform": {"required_providers": required}}).to_string(),
        )?;
        std::fs::create_dir(&cache)?;
        let environment = self
            .environment
            .with_provider_cache(&cache)
            .without(&["TF_CLI_ARGS", "TF_CLI_ARGS_init"]);
        let engine = Engine::in_folder(binary, &staging, &environment, &self.limits);
        let init = async move || {
            let args = ["init", "-input=false", "-no-color", "-backend=false"];
            let never = CancellationToken::new();
            tokio::time::timeout(MAX_INSTALL, engine.run(&args, None, &never)).await
        };
        let finished = sandbox::within(self.limits.sandbox.as_ref(), &dir, init).await???;
        ensure!(finished.succeeded(), finished.errors());

        let pin = pins_in(&dir)
            .pop()
            .filter(|pin| pin.release == *release)
            .context("another release was installed")?;
        let Some(unpacked) = unpacked_in(&cache, release) else {
            return Ok(None);
        };
        let package = Package {
            pin,
            platform: unpacked.file_name().to_string_lossy().into_owned(),
        };
        let folder = entry.path().to_owned();
        let record = serde_json::to_vec(&package)?;
        tokio::task::spawn_blocking(move || move_in(&unpacked.path(), &folder, &record)).await??;
        entry.keep();
        Ok(Some((package, entry.path().to_owned())))
    }
}

/// Whether the provider's program in `folder` can still be read and run. A run cannot write to a
/// package, but Landlock lets it change file modes.
fn is_intact(folder: &Path) -> bool {
    let entries = std::fs::read_dir(folder.join(PACKAGE))
        .into_iter()
        .flatten()
        .flatten();
    let mut programs = entries.filter(|entry| {
        entry
            .file_name()
            .as_encoded_bytes()
            .starts_with(b"terraform-provider-")
    });
    programs.any(|entry| {
        entry
            .metadata()
            .is_ok_and(|it| it.permissions().mode() & 0o500 == 0o500)
    })
}

/// Returns the folder with a release's package for this platform in a plugin cache. `None` if there
/// is none, or it is only a link.
fn unpacked_in(cache: &Path, release: &Release) -> Option<DirEntry> {
    let mut listed = std::fs::read_dir(release.place_in(cache)).ok()?.flatten();
    listed.find(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
}

/// Moves an unpacked package into its shared folder. The record is written last, so that a crash
/// never leaves half a package in use.
fn move_in(unpacked: &Path, folder: &Path, record: &[u8]) -> Result<()> {
    std::fs::rename(unpacked, folder.join(PACKAGE))?;
    for entry in walkdir::WalkDir::new(folder) {
        File::open(entry?.path())?.sync_all()?;
    }
    Ok(std::fs::write(folder.join(RECORD), record)?)
}

/// Whether a shared package may be linked into the cache of a project with these `pins`. Any pin of
/// the same provider must list one of the package's `h1:` checksums.
///
/// The engine would install anew a package that its lock file does not vouch for, and it cannot do
/// that over a link.
fn fits(installed: &Pin, pins: &[Pin]) -> bool {
    let vouches = |pin: &Pin| {
        installed
            .hashes
            .iter()
            .any(|hash| hash.starts_with("h1:") && pin.hashes.contains(hash))
    };
    pins.iter()
        .filter(|pin| pin.release.address == installed.release.address)
        .all(vouches)
}
