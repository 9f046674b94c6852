//! Runs `init`, and remembers its result so that a pull's next plan of the project can skip it.
//!
//! Where a committed lock file names every provider, all that `init` leaves is a record of the
//! backend, links to those providers, and modules. The first two are kept in memory, for that pull
//! alone. The modules are fetched anew, as a branch that one names may have moved.

pub mod new_workspace;
pub mod working_data;
pub mod workspaces;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::files;
use super::process::record::Finished;
use super::process::{Engine, remove_if_present};
use super::providers::lock_file::LOCK_FILE;
use super::source::{backend_kind, init_settings};
use super::toolchain::binary;
use super::variable_args::{VariableArgs, appended, backend_config_args};
use crate::domain::PullId;
use crate::domain::project::backend::is_hcp;
use crate::domain::project::{DEFAULT_WORKSPACE, Project, ProjectKey};

const MAX_KEPT: usize = 2_000;
const BACKEND_RECORD: &str = ".terraform/terraform.tfstate";
const MAX_RECORD_SIZE: usize = 32 << 10;
/// How deep a package lies below `.terraform/providers`: a host, a namespace, a name, a version and
/// a platform.
const PACKAGE_DEPTH: usize = 5;

/// The `LastInit` of each project of each pull, kept for a limited time.
pub struct LastInits {
    life: Duration,
    all: Mutex<HashMap<(PullId, ProjectKey), (Instant, LastInit)>>,
}

/// A shared handle to what a pull's last `init` of one project left, if that can be reused.
#[derive(Clone, Default)]
pub struct LastInit(Arc<Mutex<Option<InitCache>>>);

#[derive(Clone)]
struct InitCache {
    /// The digest of what `init` read.
    digest: Vec<u8>,
    backend: Option<Vec<u8>>,
    /// The links to providers. Each is a path from the project's directory, with the package that
    /// it leads to.
    links: Vec<(PathBuf, PathBuf)>,
    has_modules: bool,
}

impl LastInits {
    pub fn lasting(life: Duration) -> Self {
        Self {
            life,
            all: Mutex::default(),
        }
    }

    /// Returns the handle for a pull's project. If too many are kept already, it returns an empty
    /// one that is not stored.
    pub fn of(&self, pull: &PullId, project: &ProjectKey) -> LastInit {
        let mut all = self.all.lock();
        let key = (pull.clone(), project.clone());
        let is_over = |(since, _): &(Instant, LastInit)| since.elapsed() >= self.life;
        if all.len() >= MAX_KEPT || all.get(&key).is_some_and(is_over) {
            all.retain(|_, kept| !is_over(kept));
        }
        if all.len() >= MAX_KEPT && !all.contains_key(&key) {
            return LastInit::default();
        }
        all.entry(key)
            .or_insert_with(|| (Instant::now(), LastInit::default()))
            .1
            .clone()
    }
}

pub(super) struct Init<'a> {
    engine: &'a Engine,
    project: &'a Project,
    variables: &'a VariableArgs,
    last: LastInit,
    digest: Vec<u8>,
    /// The lock file as it was committed.
    committed: Option<Vec<u8>>,
    /// The run's folder. No link that is kept for reuse may lead into it.
    run: &'a Path,
    cancel: &'a CancellationToken,
}

impl<'a> Init<'a> {
    pub fn new(
        engine: &'a Engine,
        project: &'a Project,
        variables: &'a VariableArgs,
        last: LastInit,
        run: &'a Path,
        cancel: &'a CancellationToken,
    ) -> Self {
        let read = |file: &str| files::read(&engine.dir.join(file)).ok();
        let committed = read(LOCK_FILE);
        let settings = Vec::from_iter(project.backend_files.iter().map(|it| read(it)));
        let inputs = (
            binary::fingerprint(&engine.binary),
            init_settings(&engine.dir),
            &committed,
            settings,
            &variables.init,
        );
        let digest = Sha256::digest(format!("{inputs:?}")).to_vec();
        Self {
            engine,
            project,
            variables,
            last,
            digest,
            committed,
            run,
            cancel,
        }
    }

    pub async fn run(&self) -> Result<()> {
        let kind = backend_kind(&self.engine.dir).unwrap_or_default();
        let workspace = self.project.workspace();
        let finished = match kind.as_str() {
            // These have no `default` workspace.
            kind if is_hcp(kind) => self.run_in(workspace).await?,
            // These write a `default` state if there is none, which a project in another workspace
            // has no use for.
            "gcs" | "azurerm" if workspace != DEFAULT_WORKSPACE => {
                match self.run_in(workspace).await? {
                    finished if finished.succeeded() => finished,
                    _ => self.run_in(DEFAULT_WORKSPACE).await?,
                }
            }
            // `init` refuses a workspace that does not exist yet, whereas `plan` creates it.
            _ => self.run_in(DEFAULT_WORKSPACE).await?,
        };
        ensure!(finished.succeeded(), finished.errors());
        *self.last.0.lock() = self.to_cache();
        Ok(())
    }

    async fn run_in(&self, workspace: &str) -> Result<Finished> {
        // `.terraform` may have been committed, or left by another project of this directory.
        remove_if_present(&self.engine.dir.join(".terraform")).await?;
        let settings = backend_config_args(self.project);
        let mut args = appended(&["init", "-input=false", "-no-color"], &self.variables.init);
        args.extend(settings.iter().map(String::as_str));
        self.engine.run(&args, Some(workspace), self.cancel).await
    }

    /// Puts back what the last `init` left, if its inputs are unchanged, and fetches the modules.
    /// Returns whether that worked.
    ///
    /// The engine notices changes that the digest does not, such as a new provider. The caller then
    /// has to call `run`.
    pub async fn restore(&self) -> Result<bool> {
        let last = self.last.0.lock().clone();
        let Some(cache) = last.filter(|cache| cache.digest == self.digest) else {
            return Ok(false);
        };
        remove_if_present(&self.engine.dir.join(".terraform")).await?;
        if cache.write(&self.engine.dir).is_err() {
            return Ok(false);
        }
        if !cache.has_modules {
            return Ok(true);
        }
        let get = appended(&["get", "-no-color"], &self.variables.init);
        Ok(self.engine.run(&get, None, self.cancel).await?.succeeded())
    }

    /// Returns what `init` has left, in a form that `restore` can put back.
    ///
    /// `None` if `init` chose a provider's version, as it could choose another next time, or made a
    /// copy of a provider. Also `None` if it selected a workspace, as it does when a `cloud` block
    /// names one.
    fn to_cache(&self) -> Option<InitCache> {
        let dir = &self.engine.dir;
        let packages =
            walkdir::WalkDir::new(dir.join(".terraform/providers")).min_depth(PACKAGE_DEPTH);
        let packages = packages
            .max_depth(PACKAGE_DEPTH)
            .into_iter()
            .flatten()
            .filter(|it| !it.file_type().is_file());
        let link = |entry: walkdir::DirEntry| {
            let package = entry
                .path()
                .canonicalize()
                .ok()
                .filter(|package| !package.starts_with(self.run))?;
            Some((entry.path().strip_prefix(dir).ok()?.to_owned(), package))
        };
        let links = packages.map(link).collect::<Option<_>>()?;
        let backend = files::read(&dir.join(BACKEND_RECORD)).ok();
        let is_kept = files::read(&dir.join(LOCK_FILE)).ok() == self.committed
            && !dir.join(".terraform/environment").exists()
            && backend
                .as_ref()
                .is_none_or(|record| record.len() <= MAX_RECORD_SIZE);
        let has_modules = dir.join(".terraform/modules").exists();
        is_kept.then(|| InitCache {
            digest: self.digest.clone(),
            backend,
            links,
            has_modules,
        })
    }
}

impl InitCache {
    fn write(&self, dir: &Path) -> std::io::Result<()> {
        std::fs::create_dir(dir.join(".terraform"))?;
        if let Some(record) = &self.backend {
            std::fs::write(dir.join(BACKEND_RECORD), record)?;
        }
        for (link, package) in &self.links {
            let link = dir.join(link);
            if let Some(parent) = link.parent() {
                std::fs::create_dir_all(parent)?;
            }
            std::os::unix::fs::symlink(package, link)?;
        }
        Ok(())
    }
}
