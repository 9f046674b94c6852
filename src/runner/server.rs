//! What a run needs from the rest of the server.

use anyhow::Result;
use async_trait::async_trait;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::host::Host;
use super::protocol::{Answer, Request};
use crate::config::RunnerSettings;
use crate::domain::TaskId;
use crate::domain::pull::{Repo, RepoName};

/// What the runs of a repository need from the rest of the server.
#[async_trait]
pub trait Server: Host {
    /// Returns the repository's apply branch, and how far that has been read.
    async fn repo(&self, name: &RepoName) -> Result<Repo>;

    /// Has a runner carry out a request, and waits for its answer. Requests with the same
    /// `share_key` may go to one runner.
    async fn ask_runner(
        &self,
        runner: &RunnerSettings,
        request: &Request,
        share_key: Option<&str>,
        cancel: &CancellationToken,
    ) -> Result<(Answer, WantedTask)>;
}

/// A runner's task. Dropping it withdraws the task, unless an attempt has been recorded for it.
pub struct WantedTask {
    pub id: TaskId,
    pub _wanted: DropGuard,
}
