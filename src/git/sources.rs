//! The trait through which submodules and LFS objects are fetched: from the network for the server,
//! and from a person's own clone for a preview.

use std::path::PathBuf;

use async_trait::async_trait;

use super::lfs::Pointer;
use super::objects::Objects;
use crate::domain::commit::CommitId;
use crate::util::text::in_full;

#[async_trait]
pub trait Sources: Sync {
    /// Returns a repository that has the submodule's commit.
    async fn submodule(&self, submodule: &Submodule) -> Result<Objects, FetchError>;
    /// Returns, for each pointer in turn, the file that has its contents.
    async fn lfs_objects(
        &self,
        server: &LfsServer,
        pointers: &[Pointer],
    ) -> Vec<Result<PathBuf, FetchError>>;
}

#[derive(Clone)]
pub struct Submodule {
    /// The path from the root of the outermost repository.
    pub path: String,
    /// The URLs of its parents, outermost first, and then its own, as `.gitmodules` has them.
    pub urls: Vec<String>,
    pub commit: CommitId,
}

/// Where the LFS objects of one repository are to be found.
#[derive(Clone)]
pub struct LfsServer {
    /// The submodule that the objects belong to. `None` for the outermost repository.
    pub submodule: Option<Submodule>,
    /// The server that the repository's `.lfsconfig` names, if any.
    pub url: Option<String>,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct FetchError {
    pub cause: String,
    /// Whether another try may succeed without anybody fixing anything.
    pub is_transient: bool,
}

impl FetchError {
    pub fn permanent(cause: impl ToString) -> Self {
        Self {
            cause: cause.to_string(),
            is_transient: false,
        }
    }
}

impl From<anyhow::Error> for FetchError {
    fn from(error: anyhow::Error) -> Self {
        Self {
            cause: in_full(&error),
            is_transient: true,
        }
    }
}
