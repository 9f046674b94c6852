//! Checks a repository's code out from its mirror.

use std::sync::LazyLock;

use anyhow::{Result, bail};

use super::context::RepoRunner;
use super::request::Source;
use super::workdir::{CleanWorkdir, Conflicts};
use crate::domain::project::ProjectKey;
use crate::engine::confinement_gaps;

impl RepoRunner<'_> {
    /// Checks out code that is in the mirror, for plans that are never applied.
    pub async fn check_out(self, source: &Source) -> Result<Result<CleanWorkdir, Conflicts>> {
        CleanWorkdir::create(
            self.runner.folders.create_for_plan()?,
            &self.mirror().objects,
            source,
        )
        .await
    }

    /// Checks out code that is in the mirror, in a folder that can outlive the server.
    pub async fn check_out_for_apply(
        self,
        source: &Source,
        project: &ProjectKey,
    ) -> Result<Result<CleanWorkdir, Conflicts>> {
        let folders = &self.runner.folders;
        let folder = folders.create_for_apply()?;
        let objects = &self.mirror().objects;
        // Code that has not been merged neither gets the files of another run, nor leaves any.
        match (&source.head, &folders.checkouts) {
            (None, Some(pool)) => {
                let key = self.pool_key(project);
                CleanWorkdir::from_pool(folder, pool, key, objects, &source.base)
                    .await
                    .map(Ok)
            }
            _ => CleanWorkdir::create(folder, objects, source).await,
        }
    }

    /// Returns what projects must have in common to get each other's files. A run that can kill its
    /// reaper could leave a process behind that has one of them open, and so reach the credentials of
    /// the next. Where that is so, they must have the same ones.
    fn pool_key(self, project: &ProjectKey) -> String {
        static CAN_KILL_REAPER: LazyLock<bool> =
            LazyLock::new(|| !confinement_gaps().is_ok_and(|gaps| gaps.is_empty()));
        let credentials = (self.runner.sandbox.is_some() && *CAN_KILL_REAPER)
            .then(|| self.apply_env_digest(project));
        format!("{} {credentials:?}", self.name)
    }

    /// Checks out one commit, or a merge that is known to have no conflicts.
    pub async fn check_out_cleanly(self, source: &Source) -> Result<CleanWorkdir> {
        match self.check_out(source).await? {
            Ok(clean) => Ok(clean),
            Err(_) => bail!("the head no longer merges into its base"),
        }
    }
}
