//! Generates the units of Terragrunt's stacks, for a checkout and for discovery.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::cache::CommitKey;
use super::context::RepoRunner;
use super::request::Source;
use super::retries::PAUSES;
use super::workdir::Workdir;
use crate::domain::pull::TrackedPull;
use crate::domain::pull::run_context::RunContext;
use crate::engine::generate_stacks;
use crate::engine::output::transient::is_transient;
use crate::projects::{GeneratedFile, ManifestError, Stack, Tree, stacks_to_generate};

type Generation = Result<Arc<Vec<GeneratedFile>>, ManifestError>;

/// The checkout in which a tree's stacks are generated.
#[derive(Clone, Copy)]
pub(super) enum Site<'a> {
    In(&'a Workdir),
    /// A new one of the run context's commit. The pull decides what may be fetched for it.
    New(&'a RunContext, Option<&'a TrackedPull>),
}

impl RepoRunner<'_> {
    /// Returns the tree with the units of its stacks. If Terragrunt fails, the tree has none of
    /// them, and comes with the error.
    pub(super) async fn with_stacks(
        self,
        tree: Tree,
        site: Site<'_>,
    ) -> Result<(Tree, Result<(), ManifestError>)> {
        let stacks = stacks_to_generate(&tree);
        if stacks.is_empty() {
            return Ok((tree, Ok(())));
        }
        let generated = match site {
            Site::In(workdir) => self.generate_stacks(workdir, &stacks).await?,
            Site::New(run_context, pull) => self.generate_at(run_context, pull, &stacks).await?,
        };
        Ok(match generated {
            Ok(files) => (tree.with_generated(&files), Ok(())),
            Err(error) => (tree.with_generated(&[]), Err(error)),
        })
    }

    pub(super) async fn generate_stacks(
        self,
        workdir: &Workdir,
        stacks: &[Stack],
    ) -> Result<Generation> {
        if stacks.is_empty() {
            return Ok(Ok(Arc::default()));
        }
        workdir.stacks.get_or_init(|| stacks.to_vec());
        let mut pauses = PAUSES.into_iter();
        loop {
            let terragrunt = self.runner.pipeline.terragrunt.clone();
            let generate =
                |site| generate_stacks(site, terragrunt, stacks.to_vec(), self.cancel.clone());
            let generated = self.hook_setup().run(workdir, generate).await;
            ensure!(!self.cancel.is_cancelled(), "the run was cancelled");
            match (generated, pauses.next()) {
                (Err(error), Some(pause)) if is_transient(&error) => {
                    tokio::time::sleep(pause).await
                }
                (generated, _) => return Ok(generated.map(Arc::new).map_err(ManifestError::Stack)),
            }
        }
    }

    async fn generate_at(
        self,
        run_context: &RunContext,
        pull: Option<&TrackedPull>,
        stacks: &[Stack],
    ) -> Result<Generation> {
        let key = CommitKey::of(run_context, &run_context.commit);
        if let Some(files) = self.runner.discovered.stack_files.get(&key) {
            return Ok(Ok(files));
        }
        let clean = self
            .check_out_cleanly(&Source::commit(&run_context.commit))
            .await?;
        let (workdir, contents) = self.complete(clean, pull).await?;
        if let Err(error) = self.run_before_hooks(&workdir, run_context).await? {
            return Ok(Err(error));
        }
        let generated = self.generate_stacks(&workdir, stacks).await?;
        if let (Ok(files), []) = (&generated, &contents.missing[..]) {
            self.runner
                .discovered
                .stack_files
                .insert(key, files.clone());
        }
        Ok(generated)
    }
}
