//! Caches what has been fetched from one URL for one repository: the commits of a submodule, or LFS
//! objects.
//!
//! Nothing is shared between caches, so knowing an object's id does not get anyone the object.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use walkdir::WalkDir;

use super::{MAX_FETCH, is_older, within};
use crate::domain::commit::CommitId;
use crate::domain::remote::git_remote::GitRemote;
use crate::git::command::Git;
use crate::git::lfs::{Pointer, lfs_version};
use crate::git::objects::Objects;
use crate::git::sources::FetchError;

/// The file whose modification time is that of the cache's last use.
const STAMP: &str = "used-at";
/// The folder with a file for each commit, whose modification time is that of the commit's last
/// use.
const COMMITS: &str = "commits";
/// The git reference under which git-lfs is shown the pointers that it is to fetch.
const WANTED: &str = "refs/lfs/wanted";

/// What git and git-lfs say when a server has answered no, in lower case.
const REFUSALS: &[&str] = &[
    "not our ref",
    "unadvertised object",
    "not found",
    "does not exist",
    "authentication",
    "authorization",
    "could not read username",
    "returned error: 30",
    "returned error: 401",
    "returned error: 403",
    "returned error: 404",
    "[403]",
    "[404]",
    "[410]",
    "[422]",
];

pub struct Cache {
    pub objects: Objects,
    pub fetch_lock: Arc<tokio::sync::Mutex<()>>,
}

/// The URL to fetch from, with or without a token.
pub enum Download {
    Authorized(GitRemote),
    Anonymous(String),
}

impl Download {
    fn url(&self) -> &str {
        match self {
            Self::Authorized(remote) => &remote.url,
            Self::Anonymous(url) => url,
        }
    }

    fn failure(&self, cause: String) -> FetchError {
        // A repository's name can have any of those words in it.
        let said = cause.replace(self.url(), "").to_lowercase();
        FetchError {
            is_transient: !REFUSALS.iter().any(|refusal| said.contains(refusal)),
            cause,
        }
    }

    /// Sets the protocols and credentials that `git` may use. A token goes only to `url` and what
    /// is below it.
    fn prepare(&self, git: Git, url: &str) -> Git {
        let protocols = if url.starts_with("http:") {
            "http:https"
        } else {
            "https"
        };
        let git = git.env("GIT_ALLOW_PROTOCOL", protocols);
        match self {
            Self::Authorized(GitRemote {
                username, token, ..
            }) => git.authorized(&GitRemote {
                url: url.to_owned(),
                username: username.clone(),
                token: token.clone(),
            }),
            Self::Anonymous(_) => git.anonymous(),
        }
    }
}

impl Cache {
    /// Whether the commit is in the cache. If so, it is marked as used.
    pub fn has_commit(&self, commit: &CommitId) -> bool {
        touch(&self.commit_stamp(commit)) && touch(&self.git_dir().join(STAMP))
    }

    /// Returns the file with the pointer's contents, if it is in the cache, and marks it as used.
    pub fn lfs_object(&self, pointer: &Pointer) -> Option<PathBuf> {
        let file = pointer.object_in(self.git_dir())?;
        touch(&file);
        touch(&self.git_dir().join(STAMP));
        Some(file)
    }

    pub async fn fetch_commit(&self, from: &Download, commit: &CommitId) -> Result<(), FetchError> {
        let _fetching = self.fetch_lock.lock().await;
        if self.has_commit(commit) {
            return Ok(());
        }
        self.create().await?;
        let fetch = async |refspecs: &[&str]| {
            let options = [
                "--quiet",
                "--no-tags",
                "--prune",
                "--no-recurse-submodules",
                "--",
                from.url(),
            ];
            let git = from.prepare(
                self.objects.git("fetch").args(options).args(refspecs),
                from.url(),
            );
            within(MAX_FETCH, git.run())
                .await
                .map_err(|error| from.failure(error.to_string()))
        };
        let lacking = || {
            FetchError::permanent(format!(
                "{} has no commit {commit}; push it there",
                from.url()
            ))
        };
        match fetch(&[commit.as_str()]).await {
            // Some servers give out a commit only with a branch or tag that has it.
            Err(error)
                if error.cause.contains("not our ref")
                    || error.cause.contains("unadvertised object") =>
            {
                fetch(&["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]).await?
            }
            fetched => fetched?,
        }
        let is_commit = self.objects.git("rev-parse").args([
            "--quiet",
            "--verify",
            &format!("{commit}^{{commit}}"),
        ]);
        if !is_commit.answer().await? || !self.objects.has(commit).await? {
            return Err(lacking());
        }
        Ok(self.keep(commit).await?)
    }

    /// Fetches LFS objects from the LFS server `from`, and returns an outcome for each pointer in
    /// turn.
    pub async fn fetch_lfs(
        &self,
        from: &Download,
        pointers: &[Pointer],
    ) -> Vec<Result<PathBuf, FetchError>> {
        let _fetching = self.fetch_lock.lock().await;
        let said = self.run_lfs_fetch(from, pointers).await;
        let outcome = |pointer: &Pointer| match (self.lfs_object(pointer), &said) {
            (Some(file), _) => Ok(file),
            (None, Err(error)) => Err(error.clone()),
            (None, Ok(said)) => {
                let line = said
                    .lines()
                    .find(|line| line.contains(&pointer.oid))
                    .unwrap_or(said.trim());
                Err(match line {
                    "" => FetchError::permanent(
                        "its object is not of the size that its pointer gives",
                    ),
                    line => from.failure(format!("git lfs fetch failed: {line}")),
                })
            }
        };
        pointers.iter().map(outcome).collect()
    }

    /// Runs `git lfs fetch`, and returns its error output, or nothing if it succeeded. It runs on a
    /// commit that has only the pointers, so it reads no file that a pull has written.
    async fn run_lfs_fetch(
        &self,
        from: &Download,
        pointers: &[Pointer],
    ) -> Result<String, FetchError> {
        lfs_version().await.map_err(FetchError::permanent)?;
        self.create().await?;
        let mut script =
            format!("commit {WANTED}\ncommitter Planwire <planwire@localhost> 0 +0000\ndata 0\n");
        for (oid, text) in BTreeMap::from_iter(
            pointers
                .iter()
                .map(|pointer| (&pointer.oid, pointer.text())),
        ) {
            script += &format!("M 644 inline {oid}\ndata {}\n{text}", text.len());
        }
        self.objects.remove_stale_lock(WANTED).await;
        self.objects
            .git("fast-import")
            .args(["--quiet", "--force"])
            .input(script.into())
            .run()
            .await?;

        let fetch =
            self.objects
                .git("lfs")
                .args(["fetch", "--include=", "--exclude=", "origin", WANTED]);
        let fetch = fetch
            .setting("remote.origin.url", from.url())
            .setting("lfs.url", from.url())
            .setting("lfs.storage", "lfs")
            .setting("lfs.basicTransfersOnly", "true")
            .setting("lfs.transfer.maxRetries", "2");
        // The token goes only to the batch call. Its answer has a header for each download, and
        // GitLab refuses a request that has two.
        let fetch = from.prepare(fetch, &format!("{}/objects/batch", from.url()));
        let output = within(MAX_FETCH, fetch.output()).await?;
        Ok(if output.status.success() {
            String::new()
        } else {
            let errors = String::from_utf8_lossy(&output.stderr);
            format!("{errors}({})", output.status)
        })
    }

    /// Deletes the commits and LFS objects that have not been used for `longest`, or the whole
    /// cache if none of it has.
    pub async fn delete_unused(&self, longest: Duration) -> Result<()> {
        let _fetching = self.fetch_lock.lock().await;
        let stamp = self.git_dir().join(STAMP);
        if !stamp.exists() || is_older(&stamp, longest) {
            return Ok(tokio::fs::remove_dir_all(self.git_dir()).await?);
        }
        let old_files = |folder: &str| {
            let entries = WalkDir::new(self.git_dir().join(folder))
                .into_iter()
                .flatten();
            Vec::from_iter(
                entries
                    .filter(|entry| entry.file_type().is_file() && is_older(entry.path(), longest)),
            )
        };
        for object in old_files("lfs") {
            tokio::fs::remove_file(object.path()).await?;
        }
        for stamp in old_files(COMMITS) {
            tokio::fs::remove_file(stamp.path()).await?;
            let reference = format!("refs/kept/{}", stamp.file_name().display());
            self.objects.delete_reference(&reference).await?;
        }
        self.objects.collect_garbage().await
    }

    /// Gives the commit a reference, and then a stamp. The stamp comes last, so that it stands for
    /// a commit that is whole, and that git will not clear away.
    async fn keep(&self, commit: &CommitId) -> Result<()> {
        let reference = format!("refs/kept/{commit}");
        self.objects.remove_stale_lock(&reference).await;
        self.objects
            .git("update-ref")
            .args([&reference, commit.as_str()])
            .run()
            .await?;
        Ok(tokio::fs::write(self.commit_stamp(commit), "").await?)
    }

    async fn create(&self) -> Result<()> {
        let stamp = self.git_dir().join(STAMP);
        if !touch(&stamp) {
            tokio::fs::create_dir_all(self.git_dir().join(COMMITS)).await?;
            self.objects.init_bare().await?;
            tokio::fs::write(stamp, "").await?;
        }
        Ok(())
    }

    fn commit_stamp(&self, commit: &CommitId) -> PathBuf {
        self.git_dir().join(COMMITS).join(commit.as_str())
    }

    fn git_dir(&self) -> &Path {
        &self.objects.git_dir
    }
}

/// Sets the file's modification time to now. Returns false if that fails, as when the file is not
/// there.
fn touch(file: &Path) -> bool {
    File::open(file)
        .and_then(|file| file.set_modified(SystemTime::now()))
        .is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_servers_refusal_is_permanent() {
        let url = "https://forge.example/acme/authentication.git";
        let is_transient =
            |said: String| Download::Anonymous(url.into()).failure(said).is_transient;
        assert!(is_transient(format!(
            "unable to access '{url}/': Could not resolve host: forge.example"
        )));
        assert!(is_transient(format!(
            "unable to access '{url}/': The requested URL returned error: 502"
        )));
        assert!(!is_transient(format!("repository '{url}/' not found")));
        assert!(!is_transient(format!("Authentication failed for '{url}/'")));
    }

    #[tokio::test]
    async fn what_has_not_been_used_is_cleared_away() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let repo = testkit::git::Git::init(folder.path(), &[]).await;
        let old: CommitId = repo.commit("Old", &[]).await.try_into()?;
        let new: CommitId = repo.commit("New", &[]).await.try_into()?;
        let cache = Cache {
            objects: Objects {
                git_dir: folder.path().join(".git"),
            },
            fetch_lock: Arc::default(),
        };
        cache.create().await?;
        cache.keep(&old).await?;
        cache.keep(&new).await?;
        testkit::git::write_files(
            cache.git_dir(),
            &[("lfs/objects/old", ""), ("lfs/objects/new", "")],
        );
        let age = |file: PathBuf| File::open(file)?.set_modified(SystemTime::UNIX_EPOCH);
        age(cache.commit_stamp(&old))?;
        age(cache.git_dir().join("lfs/objects/old"))?;

        cache.delete_unused(Duration::from_secs(3600)).await?;
        assert_eq!(
            [cache.has_commit(&old), cache.has_commit(&new)],
            [false, true]
        );
        assert_eq!(
            ["old", "new"].map(|name| cache.git_dir().join("lfs/objects").join(name).exists()),
            [false, true]
        );

        age(cache.git_dir().join(STAMP))?;
        cache.delete_unused(Duration::from_secs(3600)).await?;
        assert!(!cache.git_dir().exists());
        Ok(())
    }
}
