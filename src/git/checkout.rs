//! A working copy for one run. It is a repository of its own, with no remote and no credentials.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::command::Git;
use super::objects::Objects;
use crate::domain::commit::CommitId;

pub struct Checkout {
    pub root: PathBuf,
    pub objects: Objects,
}

pub enum Merged {
    Cleanly(CommitId),
    Conflicts(Vec<String>),
}

impl Checkout {
    pub async fn create(root: &Path, source: &Objects, commit: &CommitId) -> Result<Self> {
        let checkout = Self { root: root.to_owned(), objects: Objects::borrowing(root, source).await? };
        checkout.git("checkout").args(["--quiet", "--detach", commit.as_str()]).run().await?;
        Ok(checkout)
    }

    pub async fn merge(&self, head: &CommitId) -> Result<Merged> {
        let options = ["--quiet", "--no-ff", "--no-edit", "--no-verify-signatures", "--allow-unrelated-histories"];
        let Err(error) = self.git("merge").args(options).args([head.as_str()]).run().await else {
            return Ok(Merged::Cleanly(self.git("rev-parse").args(["HEAD"]).commit().await?));
        };
        let conflicts = self.git("diff").args(["-z", "--name-only", "--diff-filter=U"]).records().await?;
        if conflicts.is_empty() { Err(error) } else { Ok(Merged::Conflicts(conflicts)) }
    }

    fn git(&self, verb: &'static str) -> Git {
        Git::new(&self.root, verb)
    }
}

impl Objects {
    /// A new repository at `root` that can read everything in `source`, and writes only to itself.
    pub(super) async fn borrowing(root: &Path, source: &Objects) -> Result<Self> {
        tokio::fs::create_dir_all(root).await?;
        Git::new(root, "init").args(["--quiet", "--template="]).run().await?;
        let git_dir = root.join(".git");
        let lender = source.git_dir.join("objects");
        tokio::fs::write(git_dir.join("objects/info/alternates"), lender.as_os_str().as_encoded_bytes()).await?;
        // A shallow repository lacks parents that its commits name.
        if source.git_dir.join("shallow").exists() {
            tokio::fs::copy(source.git_dir.join("shallow"), git_dir.join("shallow")).await?;
        }
        Ok(Self { git_dir })
    }
}
