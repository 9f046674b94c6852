//! A checkout in a folder of its own.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Result;

use super::checkout_pool::{CheckoutPool, Loan};
use super::request::Source;
use super::server::WantedTask;
use super::tokens::TokenFolder;
use crate::domain::commit::CommitId;
use crate::engine::RunFolder;
use crate::git::{Checkout, Contents, Merged, Objects, Sources};
use crate::projects::Stack;

/// A checkout that is ready for engines. Dropping it deletes it.
pub struct Workdir {
    /// It comes before `folder`, so that it is dropped while the files are still there.
    pub(super) loan: Option<Loan>,
    pub(super) folder: RunFolder,
    /// The token of the plan that was made here for an apply.
    pub(super) token: OnceLock<TokenFolder>,
    /// What it was made from, what it lacks, and the stacks generated in it. A runner's checkout has
    /// to be like it in those.
    pub(super) source: Option<Source>,
    pub(super) missing: Vec<String>,
    pub(super) stacks: OnceLock<Vec<Stack>>,
    /// The task whose runner has the plan for an apply, in a checkout like this one.
    pub(super) task: OnceLock<WantedTask>,
}

/// A checkout that nothing has run in yet.
///
/// Git is only ever run in one of these. A hook or an engine could have set a checkout up to run
/// anything, and git runs outside the sandbox.
pub struct CleanWorkdir {
    loan: Option<Loan>,
    folder: RunFolder,
    checkout: Checkout,
    source: Source,
    /// The commit that is checked out. For a pull it is the merge of its head.
    pub(super) commit: CommitId,
}

/// The files in which a pull's head conflicts with its base.
pub struct Conflicts(pub Vec<String>);

impl CleanWorkdir {
    /// Checks `source` out in a new folder below `parent`.
    pub async fn below(
        parent: &Path,
        objects: &Objects,
        source: &Source,
    ) -> Result<Result<Self, Conflicts>> {
        Self::create(RunFolder::create_in(parent)?, objects, source).await
    }

    pub(super) async fn create(
        folder: RunFolder,
        objects: &Objects,
        source: &Source,
    ) -> Result<Result<Self, Conflicts>> {
        let checkout = Checkout::create(&folder.checkout(), objects, &source.base).await?;
        let merged = match &source.head {
            Some(head) => checkout.merge(head).await?,
            None => Merged::Cleanly(source.base.clone()),
        };
        Ok(match merged {
            Merged::Cleanly(commit) => Ok(Self {
                loan: None,
                folder,
                checkout,
                commit,
                source: source.clone(),
            }),
            Merged::Conflicts(files) => Err(Conflicts(files)),
        })
    }

    /// Checks a commit out with the files of an earlier run that had the same `key`, if there are any.
    pub(super) async fn from_pool(
        folder: RunFolder,
        pool: &Arc<CheckoutPool>,
        key: String,
        objects: &Objects,
        commit: &CommitId,
    ) -> Result<Self> {
        let (checkout, loan) = pool.check_out(&folder, key, objects, commit).await?;
        Ok(Self {
            loan: Some(loan),
            folder,
            checkout,
            source: Source::commit(commit),
            commit: commit.clone(),
        })
    }

    /// Adds the submodules and LFS files, and turns this into a `Workdir`, in which git may not be
    /// run.
    pub async fn complete(self, sources: &dyn Sources) -> Result<(Workdir, Contents)> {
        let contents = self.checkout.complete(&self.commit, sources).await?;
        let workdir = Workdir {
            loan: self.loan,
            source: Some(self.source),
            missing: contents.missing.iter().map(|it| it.path.clone()).collect(),
            ..Workdir::new(self.folder)
        };
        Ok((workdir, contents))
    }

    /// Makes the checkout whole without the mirror, so that it can be sent to a runner.
    pub(super) async fn stop_borrowing(&self) -> Result<()> {
        self.checkout.stop_borrowing().await
    }
}

impl Workdir {
    pub(super) fn new(folder: RunFolder) -> Self {
        Self {
            loan: None,
            folder,
            token: OnceLock::new(),
            source: None,
            missing: Vec::new(),
            stacks: OnceLock::new(),
            task: OnceLock::new(),
        }
    }

    /// Makes a checkout of just these files.
    pub(super) async fn with_files(folder: RunFolder, files: &[(String, Vec<u8>)]) -> Result<Self> {
        for (path, contents) in files {
            let file = folder.checkout().join(path);
            tokio::fs::create_dir_all(file.parent().unwrap_or(&file)).await?;
            tokio::fs::write(file, contents).await?;
        }
        Ok(Self::new(folder))
    }

    /// Whether the repository has this path.
    pub fn has(&self, path: &str) -> bool {
        self.checkout().join(path).exists()
    }

    pub(super) fn checkout(&self) -> PathBuf {
        self.folder.checkout()
    }
}
