//! Reads commits without checking them out.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::command::Git;
use crate::domain::Timestamp;
use crate::domain::commit::{Authorship, Commit, CommitId};

const LINK_MODE: &str = "120000";
const SUBMODULE_MODE: &str = "160000";

/// A git repository on disk, from which commits and files can be read.
#[derive(Clone)]
pub struct Objects {
    pub(super) git_dir: PathBuf,
}

impl Objects {
    pub(super) fn git(&self, verb: &'static str) -> Git {
        Git::new(&self.git_dir, verb).env("GIT_DIR", &self.git_dir)
    }

    /// The `objects` folder, which a checkout that borrows from this repository must be able to
    /// read.
    pub fn folder(&self) -> PathBuf {
        self.git_dir.join("objects")
    }

    /// Whether the repository has `commit` with all its files. A fetch that was cut short can leave
    /// a commit without them.
    pub async fn has(&self, commit: &CommitId) -> Result<bool> {
        let is_whole = |known: &[&str]| {
            let walk = self
                .git("rev-list")
                .args(["--objects", "--quiet", commit.as_str()])
                .args(known);
            async {
                let code = walk.output().await?.status.code();
                // A git that was killed, as for lack of memory, has not said that the commit is
                // missing.
                anyhow::Ok(code.context("git rev-list was killed")? == 0)
            }
        };
        // The short walk also fails if any reference is deleted while it runs, so only the long one
        // can say no.
        Ok(is_whole(&["--not", "--all"]).await? || is_whole(&[]).await?)
    }

    /// Whether `commit` is `ancestor` or comes after it.
    pub async fn contains(&self, commit: &CommitId, ancestor: &CommitId) -> Result<bool> {
        match self
            .git("merge-base")
            .args(["--is-ancestor", ancestor.as_str(), commit.as_str()])
            .answer()
            .await
        {
            Err(_) if !self.has(ancestor).await? => Ok(false),
            answer => answer,
        }
    }

    /// Lists the first-parent history after `since` and up to `tip`, oldest first.
    pub async fn history(&self, since: &CommitId, tip: &CommitId) -> Result<Vec<Commit>> {
        // A merge made the other way round, as by `git pull`, has `since` behind its second parent.
        // Its first parents do not contain `since`, and landing them would take projects backwards.
        let range = format!("{since}..{tip}");
        let after_since = self
            .git("rev-list")
            .args(["--ancestry-path", &range])
            .text()
            .await?;
        let log = self.git("log").args([
            "-z",
            "--first-parent",
            "--reverse",
            "--format=%H%n%P%n%at%n%an%n%B",
            &range,
        ]);
        let parse = |record: &String| {
            let [id, parents, time, author, message] =
                record.splitn(5, '\n').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            Some(Commit {
                id: id.to_owned().try_into().ok()?,
                merged: parents
                    .split(' ')
                    .nth(1)
                    .and_then(|parent| parent.to_owned().try_into().ok()),
                author: author.to_owned(),
                authorship: Authorship::new(time.parse().unwrap_or_default(), message),
            })
        };
        let mut commits: Vec<Commit> = log
            .records()
            .await?
            .iter()
            .map(parse)
            .collect::<Option<_>>()
            .context("git log printed something unexpected")?;
        commits.retain(|commit| after_since.contains(commit.id.as_str()));
        Ok(commits)
    }

    /// Returns the commit that the branch at `tip` was at, at `moment`, going by commit times. If
    /// the branch is younger than that, it returns its first commit.
    pub async fn as_of(&self, tip: &CommitId, moment: Timestamp) -> Result<CommitId> {
        let latest = |limit: &str| {
            self.git("rev-list")
                .args(["--first-parent", "--max-count=1", limit, tip.as_str()])
        };
        let found = latest(&format!("--min-age={}", moment.max(0) / 1000))
            .text()
            .await?;
        if found.is_empty() {
            latest("--max-parents=0").commit().await
        } else {
            Ok(found.try_into()?)
        }
    }

    /// Lists a commit's files, links and submodules, but not what is in the submodules.
    pub(super) async fn list(&self, commit: &CommitId) -> Result<Vec<Listed>> {
        let listing =
            self.git("ls-tree")
                .args(["-r", "-z", "--long", "--full-tree", commit.as_str()]);
        Ok(listing
            .records()
            .await?
            .iter()
            .filter_map(|record| Listed::parse(record))
            .collect())
    }

    /// Returns the contents of each file in turn.
    pub(super) async fn blobs(&self, files: &[&Listed]) -> Result<Vec<Vec<u8>>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let ids: String = files.iter().flat_map(|file| [&file.id, "\n"]).collect();
        let batch = self
            .git("cat-file")
            .args(["--batch=%(objectsize)"])
            .input(ids.into())
            .bytes()
            .await?;
        let mut rest = batch.as_slice();
        let mut blobs = Vec::new();
        for file in files {
            blobs.push(
                next_blob(&mut rest)
                    .with_context(|| format!("git could not read {}", file.path))?
                    .to_vec(),
            );
        }
        Ok(blobs)
    }

    /// Parses a file in the format of `git config`. One with a mistake in it gives no settings.
    pub(super) async fn settings(&self, file: &Listed) -> Result<BTreeMap<String, String>> {
        let output = self
            .git("config")
            .args(["--no-includes", "-z", "--list", "--blob", &file.id])
            .output()
            .await?;
        if output.status.code().context("git config was killed")? != 0 {
            return Ok(BTreeMap::new());
        }
        let listed = String::from_utf8_lossy(&output.stdout);
        let settings = listed
            .split('\0')
            .filter_map(|setting| setting.split_once('\n'));
        Ok(settings
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect())
    }
}

pub(super) struct Listed {
    pub path: String,
    mode: String,
    pub id: String,
    /// The size in bytes, or 0 for a submodule.
    pub size: u64,
}

impl Listed {
    fn parse(record: &str) -> Option<Self> {
        let (details, path) = record.split_once('\t')?;
        let [mode, _, id, size] = details.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            path: path.to_owned(),
            mode: mode.to_owned(),
            id: id.to_owned(),
            size: size.parse().unwrap_or(0),
        })
    }

    pub fn is_link(&self) -> bool {
        self.mode == LINK_MODE
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == SUBMODULE_MODE
    }

    pub fn is_regular(&self) -> bool {
        !self.is_link() && !self.is_submodule()
    }

    /// Returns a text that changes whenever the file's contents or mode do.
    pub fn version(&self) -> String {
        format!("{}{}", self.mode, self.id)
    }
}

/// Takes `SIZE\nCONTENTS\n` off the front of `batch`.
fn next_blob<'a>(batch: &mut &'a [u8]) -> Option<&'a [u8]> {
    let header = batch.split_off(..=batch.iter().position(|&byte| byte == b'\n')?)?;
    let size = str::from_utf8(header).ok()?.trim().parse().ok()?;
    batch.split_off(..=size)?.get(..size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_reference_that_cannot_be_read_says_nothing_about_a_commit() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let repo = testkit::git::Git::init(folder.path(), &[]).await;
        let first: CommitId = repo.commit("First", &[("a", "1")]).await.try_into()?;
        let second: CommitId = repo.commit("Second", &[("a", "2")]).await.try_into()?;
        let absent: CommitId = "1".repeat(40).try_into()?;
        let objects = Objects {
            git_dir: folder.path().join(".git"),
        };
        // Git fails on it as it does on one that has just been deleted.
        std::fs::write(objects.git_dir.join("refs/heads/gone"), absent.as_str())?;

        assert_eq!(
            [objects.has(&first).await?, objects.has(&absent).await?],
            [true, false]
        );
        assert!(objects.contains(&second, &first).await?);
        assert!(
            !objects.contains(&first, &second).await?
                && !objects.contains(&second, &absent).await?
        );
        assert!(objects.contains(&absent, &first).await.is_err());

        let file = repo.run(&["rev-parse", "HEAD:a"]).await;
        std::fs::remove_file(objects.folder().join(&file[..2]).join(&file[2..]))?;
        assert!(!objects.has(&second).await?, "one of its files is missing");
        Ok(())
    }
}
