//! The bare copy of a repository, which is the only thing here that talks to the forge.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::objects::Objects;
use crate::domain::commit::CommitId;
use crate::domain::pull::RepoName;
use crate::domain::remote::GitRemote;

pub struct Mirrors {
    root: PathBuf,
    fetch_locks: Mutex<HashMap<RepoName, Arc<tokio::sync::Mutex<()>>>>,
}

pub struct Mirror {
    pub objects: Objects,
    remote: GitRemote,
    /// Two fetches into one repository fight over its references.
    fetch_lock: Arc<tokio::sync::Mutex<()>>,
}

impl Mirrors {
    pub fn new(root: PathBuf) -> Self {
        Self { root, fetch_locks: Mutex::default() }
    }

    pub fn of(&self, repo: &RepoName, remote: GitRemote) -> Mirror {
        let git_dir = self.root.join(&repo.forge).join(format!("{}.git", repo.path));
        let mut locks = self.fetch_locks.lock().unwrap_or_else(PoisonError::into_inner);
        Mirror { objects: Objects { git_dir }, remote, fetch_lock: locks.entry(repo.clone()).or_default().clone() }
    }
}

impl Mirror {
    /// Fetches a branch and returns its tip.
    pub async fn fetch_branch(&self, branch: &str) -> Result<CommitId> {
        self.fetch(&format!("refs/heads/{branch}")).await
    }

    /// Makes sure that `commit` is here, fetching `reference` if it is not.
    pub async fn require(&self, commit: &CommitId, reference: &str) -> Result<()> {
        if self.is_created() && self.objects.has(commit).await? {
            return Ok(());
        }
        self.fetch(reference).await?;
        ensure!(self.objects.has(commit).await?, "{reference} does not hold commit {commit}");
        Ok(())
    }

    fn is_created(&self) -> bool {
        self.objects.git_dir.join("objects").is_dir()
    }

    async fn fetch(&self, reference: &str) -> Result<CommitId> {
        let _fetching = self.fetch_lock.lock().await;
        if !self.is_created() {
            tokio::fs::create_dir_all(&self.objects.git_dir).await?;
            self.objects.git("init").args(["--quiet", "--bare", "--template="]).run().await?;
        }
        // Under their own names, a deleted branch `a` would block a new `a/b`.
        let local = format!("refs/fetched/{}", hex::encode(Sha256::digest(reference)));
        // Only a git that was killed leaves this behind, and it would fail every later fetch.
        let _ = tokio::fs::remove_file(self.objects.git_dir.join(format!("{local}.lock"))).await;
        let refspec = format!("+{reference}:{local}");
        let fetch = self.objects.git("fetch").args(["--quiet", "--no-tags", "--", &self.remote.url, &refspec]);
        fetch.authorized(&self.remote).run().await.with_context(|| {
            format!(
                "cannot fetch {reference} from {}; does it exist, and may the forge's token read it?",
                self.remote.url
            )
        })?;
        self.objects.git("rev-parse").args(["--verify", &local]).commit().await
    }
}
