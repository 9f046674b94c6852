//! Makes the working copy for one run. It is a repository of its own, with no remote and no
//! credentials.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rustix::fs::Mode;

use super::command::Git;
use super::contents::{Contents, Repository};
use super::missing::{Kind, Missing};
use super::objects::Objects;
use super::sources::{FetchError, Sources};
use crate::domain::commit::CommitId;
use crate::util::text::in_full;

const ALTERNATES: &str = "objects/info/alternates";

pub struct Checkout {
    pub root: PathBuf,
    pub objects: Objects,
}

pub enum Merged {
    Cleanly(CommitId),
    Conflicts(Vec<String>),
}

/// Sets the process's umask to 022, so that files get the modes that git records, 644 and 755, in
/// every checkout and in all that an engine writes. They end up in archives, where a stricter mode
/// changes the hash and can keep a function from reading its own code.
pub fn use_usual_umask() {
    rustix::process::umask(Mode::WGRP | Mode::WOTH);
}

impl Checkout {
    /// Checks `commit` out at `root`, borrowing the objects of `source`. The checkout has no
    /// submodules and no LFS files until `complete` is called.
    pub async fn create(root: &Path, source: &Objects, commit: &CommitId) -> Result<Self> {
        let checkout = Self {
            root: root.to_owned(),
            objects: Objects::borrowing(root, source).await?,
        };
        checkout
            .git("checkout")
            .args(["--quiet", "--detach", commit.as_str()])
            .run()
            .await?;
        Ok(checkout)
    }

    /// Does what `create` does, at a `root` that has some of the files of an earlier checkout and
    /// nothing else. `index` is the index of that checkout. Only what is missing or different is
    /// written.
    pub async fn update(
        root: &Path,
        source: &Objects,
        commit: &CommitId,
        index: &Path,
    ) -> Result<Self> {
        let checkout = Self {
            root: root.to_owned(),
            objects: Objects::borrowing(root, source).await?,
        };
        tokio::fs::rename(index, checkout.index()).await?;
        checkout
            .git("checkout")
            .args(["--quiet", "--force", "--detach", commit.as_str()])
            .run()
            .await?;
        Ok(checkout)
    }

    pub fn index(&self) -> PathBuf {
        self.objects.git_dir.join("index")
    }

    pub async fn merge(&self, head: &CommitId) -> Result<Merged> {
        let options = [
            "--quiet",
            "--no-ff",
            "--no-edit",
            "--no-verify-signatures",
            "--allow-unrelated-histories",
        ];
        let Err(error) = self
            .git("merge")
            .args(options)
            .args([head.as_str()])
            .run()
            .await
        else {
            return Ok(Merged::Cleanly(
                self.git("rev-parse").args(["HEAD"]).commit().await?,
            ));
        };
        let conflicts = self
            .git("diff")
            .args(["-z", "--name-only", "--diff-filter=U"])
            .records()
            .await?;
        if conflicts.is_empty() {
            Err(error)
        } else {
            Ok(Merged::Conflicts(conflicts))
        }
    }

    /// Adds the submodules and LFS files of `commit`, which is the one that is checked out.
    ///
    /// The pointer or the empty folder of what is missing is removed, so that nothing can take it
    /// for the real thing.
    pub async fn complete(&self, commit: &CommitId, sources: &dyn Sources) -> Result<Contents> {
        let mut contents = Contents::read(&self.objects, commit, sources).await?;
        contents.fetch_lfs(sources, |_, _| true).await;
        let Contents {
            repositories,
            missing,
            ..
        } = &mut contents;
        for repository in repositories.iter() {
            if let Some(submodule) = &repository.submodule
                && let Err(error) = self
                    .add_submodule(&submodule.path, &repository.objects, &submodule.commit)
                    .await
            {
                let error = FetchError::permanent(in_full(&error));
                missing.push(Missing {
                    kind: Kind::Submodule,
                    path: submodule.path.clone(),
                    error,
                });
                continue;
            }
            self.add_lfs_files(repository).await?;
        }
        for Missing { kind, path, .. } in missing.iter() {
            match (kind, self.place(path)) {
                (Kind::Submodule, Ok(folder)) if folder.is_dir() => {
                    tokio::fs::remove_dir_all(folder).await?
                }
                (Kind::LfsFile, Ok(pointer)) => tokio::fs::remove_file(pointer).await?,
                _ => {}
            }
        }
        Ok(contents)
    }

    /// Copies in the objects that it has borrowed, so that it works on another machine.
    pub async fn stop_borrowing(&self) -> Result<()> {
        self.git("repack").args(["-a", "-d", "-q"]).run().await?;
        Ok(tokio::fs::remove_file(self.objects.git_dir.join(ALTERNATES)).await?)
    }

    /// Checks a submodule out at `path`. It gets a copy of only its one commit, because the cache
    /// has others, which this run may have no right to read.
    async fn add_submodule(&self, path: &str, cache: &Objects, commit: &CommitId) -> Result<()> {
        let folder = self.place(path)?;
        ensure!(
            folder.read_dir()?.next().is_none(),
            "its folder is not empty"
        );
        let git = |verb| Git::new(&folder, verb).isolated();
        git("init").args(["--quiet", "--template="]).run().await?;
        let fetch = git("fetch").args([
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--depth=1",
            "--",
        ]);
        fetch
            .args([&cache.git_dir])
            .args([commit.as_str()])
            .run()
            .await?;
        git("checkout")
            .args(["--quiet", "--detach", commit.as_str()])
            .run()
            .await
    }

    async fn add_lfs_files(&self, repository: &Repository) -> Result<()> {
        let prefix = repository.prefix();
        let mut written = String::new();
        for (path, file) in &repository.lfs_files {
            let Some(object) = &file.object else { continue };
            // Written into the pointer's file, which has the right mode. A link would let a run
            // alter the cache.
            let mut pointer = std::fs::File::create(self.place(&format!("{prefix}{path}"))?)?;
            let mut object = std::fs::File::open(object)?;
            tokio::task::spawn_blocking(move || std::io::copy(&mut object, &mut pointer)).await??;
            written.extend([path, "\0"]);
        }
        if written.is_empty() {
            return Ok(());
        }
        // Or `git status` would call each of them modified.
        let update = Git::new(&self.root.join(prefix), "update-index").args([
            "--assume-unchanged",
            "-z",
            "--stdin",
        ]);
        update.isolated().input(written.into()).run().await
    }

    /// Returns the absolute path of `path` in the checkout. It fails if that does not exist or
    /// leads through a link, as a forged commit can have a link and a folder of the same name.
    fn place(&self, path: &str) -> Result<PathBuf> {
        let place = self.root.canonicalize()?.join(path);
        ensure!(
            place.canonicalize().is_ok_and(|real| real == place),
            "{path} is not a plain path in the checkout"
        );
        Ok(place)
    }

    fn git(&self, verb: &'static str) -> Git {
        Git::new(&self.root, verb).isolated()
    }
}

impl Objects {
    /// Whether two commits are known to have the same `.gitattributes`. Those decide what is written
    /// for a file, such as its line endings, and git does not write it again when they change.
    pub async fn have_same_attributes(&self, a: &CommitId, b: &CommitId) -> bool {
        let diff = self
            .git("diff-tree")
            .args(["--quiet", "-r", a.as_str(), b.as_str()]);
        let diff = diff.args(["--", ":(glob,icase)**/.gitattributes"]);
        a == b || diff.run().await.is_ok()
    }

    /// Creates a repository at `root` that can read everything in `source`, and writes only to
    /// itself.
    pub(super) async fn borrowing(root: &Path, source: &Objects) -> Result<Self> {
        tokio::fs::create_dir_all(root).await?;
        Git::new(root, "init")
            .args(["--quiet", "--template="])
            .run()
            .await?;
        let git_dir = root.join(".git");
        let lender = source.git_dir.join("objects");
        tokio::fs::write(
            git_dir.join(ALTERNATES),
            lender.as_os_str().as_encoded_bytes(),
        )
        .await?;
        // A shallow repository lacks parents that its commits name.
        if source.git_dir.join("shallow").exists() {
            tokio::fs::copy(source.git_dir.join("shallow"), git_dir.join("shallow")).await?;
        }
        Ok(Self { git_dir })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn no_submodule_is_written_through_a_link() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let outside = folder.path().join("outside/module");
        std::fs::create_dir_all(&outside)?;
        let repo = testkit::git::Git::init(&folder.path().join("repo"), &[]).await;
        let commit: CommitId = repo
            .commit("Link", &[("link", "-> ../outside")])
            .await
            .try_into()?;
        let objects = Objects {
            git_dir: repo.0.join(".git"),
        };
        let checkout = Checkout::create(&folder.path().join("checkout"), &objects, &commit).await?;

        for path in ["link/module", "../outside/module"] {
            let error = checkout
                .add_submodule(path, &objects, &commit)
                .await
                .unwrap_err();
            assert_eq!(
                error.to_string(),
                format!("{path} is not a plain path in the checkout")
            );
        }
        assert_eq!(outside.read_dir()?.count(), 0);
        Ok(())
    }
}
