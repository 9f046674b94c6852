//! Reads a person's own clone, for a preview. Nothing is ever written to it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;

use super::command::Git;
use super::lfs::Pointer;
use super::objects::Objects;
use super::sources::{FetchError, LfsServer, Sources, Submodule};
use crate::domain::commit::CommitId;

const USUAL_BASES: [&str; 5] = [
    "origin/HEAD",
    "origin/main",
    "origin/master",
    "main",
    "master",
];

pub struct LocalRepository {
    root: PathBuf,
    /// The directory that was asked for, relative to the root and ending in `/`. Empty for the root
    /// itself.
    pub prefix: String,
    objects: Objects,
}

impl LocalRepository {
    /// Opens the clone that `dir` is in.
    pub async fn around(dir: &Path) -> Result<Self> {
        let ask = |flags: &'static [&str]| Git::new(dir, "rev-parse").args(flags).text();
        let root = ask(&["--show-toplevel"])
            .await
            .with_context(|| format!("{} is not in a git checkout", dir.display()))?;
        let git_dir = ask(&["--path-format=absolute", "--git-common-dir"])
            .await?
            .into();
        Ok(Self {
            root: root.into(),
            prefix: ask(&["--show-prefix"]).await?,
            objects: Objects { git_dir },
        })
    }

    /// Returns the name and commit of `base`. Without one, it takes the first of `USUAL_BASES` that
    /// exists.
    pub async fn base(&self, base: Option<&str>) -> Result<(String, CommitId)> {
        for name in base.as_ref().map_or(&USUAL_BASES[..], std::slice::from_ref) {
            if let Ok(commit) = self.resolve(name).await {
                return Ok((name.to_string(), commit));
            }
        }
        match base {
            Some(base) => bail!(
                "`{base}` is not a branch or commit here; `git branch --all` lists the branches"
            ),
            None => {
                bail!("there is no main or master branch to compare with; name one with --base")
            }
        }
    }

    /// Commits the working tree as it is, uncommitted and untracked files included, into a new
    /// repository at `scratch`. If nothing has changed, the commit is `HEAD`.
    pub async fn snapshot(&self, scratch: &Path) -> Result<(Objects, CommitId)> {
        let head = self
            .resolve("HEAD")
            .await
            .context("the checkout has no commit yet")?;
        let objects = Objects::borrowing(scratch, &self.objects).await?;
        let git = |verb| {
            Git::new(&self.root, verb)
                .env("GIT_DIR", &objects.git_dir)
                .env("GIT_WORK_TREE", &self.root)
        };
        git("read-tree").args([head.as_str()]).run().await?;
        // Sources and engine caches can lie side by side without a .gitignore to tell them apart.
        git("add")
            .args(["--all", "--", ".", ":(exclude,glob)**/.terraform/**"])
            .run()
            .await?;
        let tree = git("write-tree").text().await?;
        let committed = git("rev-parse").args([format!("{head}^{{tree}}")]);
        if tree == committed.text().await? {
            return Ok((objects, head));
        }
        let commit = git("commit-tree")
            .args([&tree, "-p", head.as_str(), "-m", "Working tree"])
            .commit()
            .await?;
        Ok((objects, commit))
    }

    async fn resolve(&self, name: &str) -> Result<CommitId> {
        let revision = format!("{name}^{{commit}}");
        Git::new(&self.root, "rev-parse")
            .args(["--verify", "--end-of-options", &revision])
            .commit()
            .await
    }
}

/// The submodules and LFS objects that a clone already has.
pub struct LocalSources<'a> {
    pub clone: &'a LocalRepository,
    /// The repository that `LocalRepository::snapshot` made. Git-lfs puts the objects of
    /// uncommitted files there.
    pub snapshot: &'a Objects,
}

impl LocalSources<'_> {
    async fn objects_of(&self, submodule: &Submodule) -> Option<Objects> {
        let folder = self.clone.root.join(&submodule.path);
        if !folder.join(".git").exists() {
            return None;
        }
        Some(LocalRepository::around(&folder).await.ok()?.objects)
    }
}

#[async_trait]
impl Sources for LocalSources<'_> {
    async fn submodule(&self, submodule: &Submodule) -> Result<Objects, FetchError> {
        match self.objects_of(submodule).await {
            Some(objects) if objects.has(&submodule.commit).await? => Ok(objects),
            _ => Err(FetchError::permanent(format!(
                "this clone lacks its commit {}; run `git submodule update --init --recursive`",
                submodule.commit.short()
            ))),
        }
    }

    async fn lfs_objects(
        &self,
        server: &LfsServer,
        pointers: &[Pointer],
    ) -> Vec<Result<PathBuf, FetchError>> {
        let stores = match &server.submodule {
            Some(submodule) => Vec::from_iter(self.objects_of(submodule).await),
            None => vec![self.clone.objects.clone(), self.snapshot.clone()],
        };
        let find = |pointer: &Pointer| {
            let object = stores
                .iter()
                .find_map(|store| pointer.object_in(&store.git_dir));
            object.ok_or_else(|| {
                FetchError::permanent("this clone lacks its contents; run `git lfs pull`")
            })
        };
        pointers.iter().map(find).collect()
    }
}
