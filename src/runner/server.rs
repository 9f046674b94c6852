//! What a run needs from the rest of the server.

use anyhow::Result;
use async_trait::async_trait;

use crate::domain::project::ProjectKey;
use crate::domain::pull::{Repo, RepoName};
use crate::domain::signed_url::RunRef;

/// What a run needs from the rest of the server.
#[async_trait]
pub trait Server: Sync {
    /// Returns the repository's apply branch, and how far that has been read.
    async fn repo(&self, name: &RepoName) -> Result<Repo>;

    /// Stores what an engine has printed so far, for the page of its run.
    async fn save_log(&self, run: &RunRef, project: &ProjectKey, text: &str) -> Result<()>;

    /// Returns an error with its causes, and without the server's secrets.
    fn describe(&self, error: &anyhow::Error) -> String;
}
