//! A checkout in a folder of its own.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::request::Source;
use crate::domain::commit::CommitId;
use crate::engine::RunFolder;
use crate::git::{Checkout, Contents, Merged, Objects, Sources};

/// A checkout that is ready for engines. Dropping it deletes it.
pub struct Workdir {
    pub(super) folder: RunFolder,
}

/// A checkout that nothing has run in yet.
///
/// Git is only ever run in one of these. A hook or an engine could have set a checkout up to run
/// anything, and git runs outside the sandbox.
pub struct CleanWorkdir {
    folder: RunFolder,
    checkout: Checkout,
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
                folder,
                checkout,
                commit,
            }),
            Merged::Conflicts(files) => Err(Conflicts(files)),
        })
    }

    /// Adds the submodules and LFS files, and turns this into a `Workdir`, in which git may not be
    /// run.
    pub async fn complete(self, sources: &dyn Sources) -> Result<(Workdir, Contents)> {
        let contents = self.checkout.complete(&self.commit, sources).await?;
        Ok((
            Workdir {
                folder: self.folder,
            },
            contents,
        ))
    }
}

impl Workdir {
    /// Whether the repository has this path.
    pub fn has(&self, path: &str) -> bool {
        self.checkout().join(path).exists()
    }

    pub(super) fn checkout(&self) -> PathBuf {
        self.folder.checkout()
    }
}
