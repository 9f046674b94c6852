//! Checks a repository's code out from its mirror.

use anyhow::{Result, bail};

use super::context::RepoRunner;
use super::request::Source;
use super::workdir::{CleanWorkdir, Conflicts};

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
    ) -> Result<Result<CleanWorkdir, Conflicts>> {
        CleanWorkdir::create(
            self.runner.folders.create_for_apply()?,
            &self.mirror().objects,
            source,
        )
        .await
    }

    /// Checks out one commit, or a merge that is known to have no conflicts.
    pub async fn check_out_cleanly(self, source: &Source) -> Result<CleanWorkdir> {
        match self.check_out(source).await? {
            Ok(clean) => Ok(clean),
            Err(_) => bail!("the head no longer merges into its base"),
        }
    }
}
