//! Reads commits without checking them out.

use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};

use super::command::Git;
use crate::domain::commit::{Authorship, Commit, CommitId};
use crate::projects::{Entry, ManifestError, Outlook, Tree, Trees};

const LINK_MODE: &str = "120000";

#[derive(Clone)]
pub struct Objects {
    pub(super) git_dir: PathBuf,
}

impl Objects {
    pub(super) fn git(&self, verb: &'static str) -> Git {
        Git::new(&self.git_dir, verb).env("GIT_DIR", &self.git_dir)
    }

    /// What a checkout that borrows from it has to read.
    pub fn folder(&self) -> PathBuf {
        self.git_dir.join("objects")
    }

    /// A fetch that was cut short can leave a commit without its files, so those are looked for too.
    pub async fn has(&self, commit: &CommitId) -> Result<bool> {
        let is_whole = |known: &[&str]| {
            let walk = self.git("rev-list").args(["--objects", "--quiet", commit.as_str()]).args(known);
            // A git that was killed, as for lack of memory, has not said that the commit is missing.
            async { anyhow::Ok(walk.output().await?.status.code().context("git rev-list was killed")? == 0) }
        };
        // The short walk also fails if any reference is deleted while it runs, so only the long one can say no.
        Ok(is_whole(&["--not", "--all"]).await? || is_whole(&[]).await?)
    }

    /// Whether `commit` is `ancestor` or comes after it.
    pub async fn contains(&self, commit: &CommitId, ancestor: &CommitId) -> Result<bool> {
        match self.git("merge-base").args(["--is-ancestor", ancestor.as_str(), commit.as_str()]).answer().await {
            Err(_) if !self.has(ancestor).await? => Ok(false),
            answer => answer,
        }
    }

    /// First-parent history after `since`, oldest first.
    pub async fn history(&self, since: &CommitId, tip: &CommitId) -> Result<Vec<Commit>> {
        // A merge made the other way round, as by `git pull`, has `since` behind its second parent. Its first parents
        // do not contain `since`, and landing them would take projects backwards.
        let range = format!("{since}..{tip}");
        let after_since = self.git("rev-list").args(["--ancestry-path", &range]).text().await?;
        let log = self.git("log").args(["-z", "--first-parent", "--reverse", "--format=%H%n%P%n%at%n%an%n%B", &range]);
        let parse = |record: &String| {
            let [id, parents, time, author, message] = record.splitn(5, '\n').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some(Commit {
                id: id.to_owned().try_into().ok()?,
                merged: parents.split(' ').nth(1).and_then(|parent| parent.to_owned().try_into().ok()),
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

    /// Where the branch was at `moment`, going by commit times. If it is younger than that, its first commit.
    pub async fn as_of(&self, tip: &CommitId, moment: SystemTime) -> Result<CommitId> {
        let latest = |limit: &str| self.git("rev-list").args(["--first-parent", "--max-count=1", limit, tip.as_str()]);
        let found = latest(&format!("--min-age={}", moment.duration_since(UNIX_EPOCH)?.as_secs())).text().await?;
        if found.is_empty() { latest("--max-parents=0").commit().await } else { Ok(found.try_into()?) }
    }

    pub async fn trees(
        &self,
        since: &CommitId,
        commit: &CommitId,
        outlook: &Outlook,
    ) -> Result<Result<Trees, ManifestError>> {
        let diff =
            self.git("diff-tree").args(["-r", "-z", "--name-only", "--no-renames", since.as_str(), commit.as_str()]);
        let (changed, before, after) =
            tokio::try_join!(diff.records(), self.tree(since, outlook), self.tree(commit, outlook))?;
        // A pull that brings the repository back under the limit counts as adding every project.
        Ok(after.map(|after| Trees { before: before.unwrap_or_default(), after, changed }))
    }

    pub async fn tree(&self, commit: &CommitId, outlook: &Outlook) -> Result<Result<Tree, ManifestError>> {
        let listing =
            self.git("ls-tree").args(["-r", "-z", "--long", "--full-tree", commit.as_str()]).records().await?;
        let files: Vec<Listed> = listing.iter().filter_map(|record| Listed::parse(record)).collect();
        let (wanted, unread): (Vec<&Listed>, Vec<&Listed>) = files.iter().partition(|file| {
            file.is_link || Tree::wants(file.path, file.size) || outlook.atlantis_file.as_deref() == Some(file.path)
        });
        if wanted.iter().map(|file| file.size).sum::<u64>() > Tree::LARGEST {
            return Ok(Err(ManifestError::TooLarge));
        }
        let ids: String = wanted.iter().flat_map(|file| [file.id, "\n"]).collect();
        let blobs = self.git("cat-file").args(["--batch=%(objectsize)"]).input(ids.into()).bytes().await?;

        let mut rest = blobs.as_slice();
        let entries = wanted.into_iter().map(|&Listed { path, is_link, .. }| {
            let contents = next_blob(&mut rest).with_context(|| format!("git could not read {path} at {commit}"))?;
            let entry = if is_link {
                Entry::Link(String::from_utf8_lossy(contents).into())
            } else {
                Entry::File(contents.into())
            };
            Ok((path.to_owned(), entry))
        });
        let unread = unread.into_iter().map(|file| Ok((file.path.to_owned(), Entry::Unread)));
        let mut tree = entries.chain(unread).collect::<Result<Tree>>()?;
        tree.versions = files.iter().map(|file| (file.path.to_owned(), [file.mode, file.id].concat())).collect();
        tree.outlook = outlook.clone();
        Ok(Ok(tree))
    }
}

struct Listed<'a> {
    path: &'a str,
    mode: &'a str,
    id: &'a str,
    size: u64,
    is_link: bool,
}

impl<'a> Listed<'a> {
    /// `None` for a submodule.
    fn parse(record: &'a str) -> Option<Self> {
        let (details, path) = record.split_once('\t')?;
        let [mode, "blob", id, size] = details.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        Some(Self { path, mode, id, size: size.parse().ok()?, is_link: mode == LINK_MODE })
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
        let objects = Objects { git_dir: folder.path().join(".git") };
        // Git fails on it as it does on one that has just been deleted.
        std::fs::write(objects.git_dir.join("refs/heads/gone"), absent.as_str())?;

        assert_eq!([objects.has(&first).await?, objects.has(&absent).await?], [true, false]);
        assert!(objects.contains(&second, &first).await?);
        assert!(!objects.contains(&first, &second).await? && !objects.contains(&second, &absent).await?);
        assert!(objects.contains(&absent, &first).await.is_err());

        let file = repo.run(&["rev-parse", "HEAD:a"]).await;
        std::fs::remove_file(objects.folder().join(&file[..2]).join(&file[2..]))?;
        assert!(!objects.has(&second).await?, "one of its files is missing");
        Ok(())
    }
}
