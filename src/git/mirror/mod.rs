//! Keeps a bare mirror of each repository, with its caches of submodules and LFS objects inside.

pub mod cache;
mod upkeep;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use self::cache::Cache;
use super::contents::Contents;
use super::objects::Objects;
use crate::domain::commit::CommitId;
use crate::domain::pull::RepoName;
use crate::domain::remote::RemoteResult;
use crate::domain::remote::git_remote::GitRemote;

/// The time limit for a fetch, as `MAX_LISTING` is for a listing. Git gives up by itself on a
/// transfer that stalls, so these are for one that trickles.
const MAX_FETCH: Duration = Duration::from_secs(30 * 60);
const MAX_LISTING: Duration = Duration::from_secs(60);

/// The folder with a file for each reference, whose modification time is that of its last fetch.
const STAMPS: &str = "fetched-at";
/// The folder with a cache for each source of submodules or LFS objects. It is outside `objects`,
/// which engines can read.
const CACHES: &str = "caches";

/// A function that gives the repository's URL and token. It is called anew each time, as a token
/// may be short-lived.
type Remote<'a> = Box<dyn Fn() -> BoxFuture<'a, RemoteResult<GitRemote>> + Send + Sync + 'a>;

pub struct Mirrors {
    root: PathBuf,
    fetch_locks: Mutex<HashMap<PathBuf, Arc<tokio::sync::Mutex<()>>>>,
}

pub struct Mirror<'a> {
    pub objects: Objects,
    remote: Remote<'a>,
    /// Held during a fetch, as two fetches into one repository fight over its references.
    fetch_lock: Arc<tokio::sync::Mutex<()>>,
}

impl Mirrors {
    pub fn new(root: PathBuf) -> Self {
        Self {
            root,
            fetch_locks: Mutex::default(),
        }
    }

    pub fn of<'a>(&self, repo: &RepoName, remote: Remote<'a>) -> Mirror<'a> {
        let git_dir = self.git_dir(repo);
        Mirror {
            fetch_lock: self.fetch_lock(&git_dir),
            objects: Objects { git_dir },
            remote,
        }
    }

    /// Returns the cache for what the repository fetches from `source`.
    pub fn cache(&self, repo: &RepoName, source: &str) -> Cache {
        self.cache_at(
            self.git_dir(repo)
                .join(CACHES)
                .join(hex::encode(Sha256::digest(source))),
        )
    }

    pub async fn delete_unused_caches(&self, repo: &RepoName, longest: Duration) -> Result<()> {
        for entry in std::fs::read_dir(self.git_dir(repo).join(CACHES))
            .into_iter()
            .flatten()
            .flatten()
        {
            self.cache_at(entry.path()).delete_unused(longest).await?;
        }
        Ok(())
    }

    fn cache_at(&self, git_dir: PathBuf) -> Cache {
        Cache {
            fetch_lock: self.fetch_lock(&git_dir),
            objects: Objects { git_dir },
        }
    }

    fn git_dir(&self, repo: &RepoName) -> PathBuf {
        self.root
            .join(&repo.forge)
            .join(format!("{}.git", repo.path))
    }

    fn fetch_lock(&self, git_dir: &Path) -> Arc<tokio::sync::Mutex<()>> {
        self.fetch_locks
            .lock()
            .entry(git_dir.to_owned())
            .or_default()
            .clone()
    }
}

impl Mirror<'_> {
    /// Fetches a branch and returns its tip.
    pub async fn fetch_branch(&self, branch: &str) -> Result<CommitId> {
        Ok(self
            .fetch(&[&format!("refs/heads/{branch}")])
            .await?
            .remove(0))
    }

    /// Does both `fetch_branch` and `require`, in one call to the forge. Returns the branch's tip.
    pub async fn fetch_branch_with(
        &self,
        branch: &str,
        commit: &CommitId,
        reference: &str,
    ) -> Result<CommitId> {
        if self.is_created() && self.objects.has(commit).await? {
            return self.fetch_branch(branch).await;
        }
        let mut tips = self
            .fetch(&[&format!("refs/heads/{branch}"), reference])
            .await?;
        ensure!(
            tips.contains(commit) || self.objects.has(commit).await?,
            "{reference} does not hold commit {commit}"
        );
        Ok(tips.remove(0))
    }

    /// Makes sure that `commit` is here, fetching `reference` if it is not.
    pub async fn require(&self, commit: &CommitId, reference: &str) -> Result<()> {
        if self.is_created() && self.objects.has(commit).await? {
            return Ok(());
        }
        self.fetch(&[reference]).await?;
        ensure!(
            self.objects.has(commit).await?,
            "{reference} does not hold commit {commit}"
        );
        Ok(())
    }

    /// Lists the forge's branches whose names start with `prefix`, with their tips. It fetches
    /// nothing.
    pub async fn list_branches(&self, prefix: &str) -> Result<Vec<(String, CommitId)>> {
        let remote = (self.remote)().await?;
        let list = self.objects.git("ls-remote").args([
            "--heads",
            "--",
            &remote.url,
            &format!("refs/heads/{prefix}*"),
        ]);
        self.create(&self.fetch_lock.lock().await).await?;
        let listing = within(MAX_LISTING, list.authorized(&remote).text()).await;
        let listing =
            listing.with_context(|| format!("cannot list the branches of {}", remote.url))?;
        let branches = listing
            .lines()
            .filter_map(|line| line.split_once("\trefs/heads/"));
        branches
            .map(|(tip, name)| Ok((name.to_owned(), tip.to_owned().try_into()?)))
            .collect()
    }

    /// Whether the tip of a branch has any LFS file, not counting those in its submodules. It
    /// leaves the mirror shallow.
    pub async fn has_lfs_files(&self, branch: &str) -> Result<bool> {
        let tips = self
            .fetch_with(&[&format!("refs/heads/{branch}")], &["--depth=1"])
            .await?;
        Contents::has_lfs_files(&self.objects, &tips[0]).await
    }

    /// Deletes the references that have not been fetched for `longest`, and has git collect
    /// garbage. Fetches skip that, to save time.
    pub async fn delete_unused(&self, longest: Duration) -> Result<()> {
        let _fetching = self.fetch_lock.lock().await;
        let is_old = |entry: &std::fs::DirEntry| is_older(&entry.path(), longest);
        for stamp in std::fs::read_dir(self.objects.git_dir.join(STAMPS))
            .into_iter()
            .flatten()
            .flatten()
            .filter(is_old)
        {
            let reference = format!("refs/fetched/{}", stamp.file_name().display());
            self.objects.delete_reference(&reference).await?;
            tokio::fs::remove_file(stamp.path()).await?;
        }
        if self.is_created() {
            self.objects.collect_garbage().await?;
        }
        Ok(())
    }

    fn is_created(&self) -> bool {
        self.objects.git_dir.join("objects").is_dir()
    }

    async fn create(&self, _fetching: &tokio::sync::MutexGuard<'_, ()>) -> Result<()> {
        if !self.is_created() {
            tokio::fs::create_dir_all(&self.objects.git_dir).await?;
            self.objects.init_bare().await?;
        }
        Ok(())
    }

    /// Fetches the references, and returns the tip of each.
    async fn fetch(&self, references: &[&str]) -> Result<Vec<CommitId>> {
        self.fetch_with(references, &[]).await
    }

    async fn fetch_with(&self, references: &[&str], options: &[&str]) -> Result<Vec<CommitId>> {
        let fetching = self.fetch_lock.lock().await;
        self.create(&fetching).await?;
        let remote = (self.remote)().await?;
        let stamps = self.objects.git_dir.join(STAMPS);
        tokio::fs::create_dir_all(&stamps).await?;
        let mut locals = Vec::new();
        for reference in references {
            // References are kept under a hash. Under their own names, a deleted branch `a` would
            // block a new `a/b`.
            let name = hex::encode(Sha256::digest(reference));
            tokio::fs::write(stamps.join(&name), "").await?;
            let local = format!("refs/fetched/{name}");
            self.objects.remove_stale_lock(&local).await;
            locals.push(local);
        }
        let refspecs = references
            .iter()
            .zip(&locals)
            .map(|(reference, local)| format!("+{reference}:{local}"));
        let fetch = self.objects.git("fetch").args(options).args([
            "--quiet",
            "--no-tags",
            "--",
            &remote.url,
        ]);
        let fetch = fetch.args(refspecs).authorized(&remote);
        within(MAX_FETCH, fetch.run()).await.with_context(|| {
            let wanted = references.join(" and ");
            let url = &remote.url;
            format!(
                "cannot fetch {wanted} from {url}; does it exist under that name, and may the forge's token read it?"
            )
        })?;
        let listed = self.objects.git("rev-parse").args(&locals).text().await?;
        let tips: Vec<CommitId> = listed
            .lines()
            .map(|tip| tip.to_owned().try_into())
            .collect::<Result<_, _>>()?;
        ensure!(
            tips.len() == references.len(),
            "git has lost what it fetched"
        );
        Ok(tips)
    }
}

fn is_older(file: &Path, age: Duration) -> bool {
    let modified = file.metadata().and_then(|found| found.modified());
    modified.is_ok_and(|at| at.elapsed().is_ok_and(|elapsed| elapsed > age))
}

async fn within<T>(limit: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, call)
        .await
        .ok()
        .with_context(|| format!("git took over {} s", limit.as_secs()))?
}
