//! Gives the projects of one pull, or of one check for drift, a checkout for each `plan_env` among
//! them.
//!
//! A run can read and write all of its folder. In a shared one, a project could read what another's
//! credentials have left there, or put code where those credentials will run it.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use tokio::sync::OnceCell;

use super::context::RepoRunner;
use super::request::Source;
use super::workdir::Workdir;
use crate::domain::project::ProjectKey;
use crate::domain::pull::run_context::RunContext;
use crate::git::Missing;
use crate::projects::Stack;

/// A checkout that is made when the first of its projects needs it, and deleted once the last has
/// dropped it.
pub type SharedWorkdir = Arc<OnceCell<Workdir>>;

/// Makes more checkouts like the one that the projects were found in.
pub struct SharedWorkdirs<'a> {
    pub runner: RepoRunner<'a>,
    pub source: &'a Source,
    pub run_context: &'a RunContext,
    /// What the first checkout lacks. The projects that need any of it are not planned.
    pub missing: &'a [Missing],
    pub stacks: &'a [Stack],
}

impl SharedWorkdirs<'_> {
    /// Returns a checkout for each of `projects`, in their order. Those with the same `plan_env`
    /// share one. `first` is the checkout that they were found in.
    pub fn share_out(&self, first: &SharedWorkdir, projects: &[&ProjectKey]) -> Vec<SharedWorkdir> {
        // The hooks that follow a plan run in the first checkout, with the `plan_env` of the
        // repository's root.
        let root = ProjectKey::in_default_workspace(".");
        let owner = projects
            .first()
            .copied()
            .filter(|_| self.runner.config.after.is_empty())
            .unwrap_or(&root);
        let mut workdirs = HashMap::from([(self.runner.plan_env_digest(owner), first.clone())]);
        projects
            .iter()
            .map(|project| match self.runner.remote(project) {
                // Its runner has a checkout of its own, and nothing is run in this one.
                Some(_) => first.clone(),
                None => workdirs
                    .entry(self.runner.plan_env_digest(project))
                    .or_default()
                    .clone(),
            })
            .collect()
    }

    /// Returns the checkout behind `shared`. If no project has needed it yet, this makes it and
    /// runs the `before` hooks in it.
    pub async fn open<'w>(&self, shared: &'w SharedWorkdir) -> Result<&'w Workdir> {
        shared.get_or_try_init(|| self.check_out()).await
    }

    async fn check_out(&self) -> Result<Workdir> {
        let clean = self.runner.check_out_cleanly(self.source).await?;
        let (workdir, contents) = self
            .runner
            .complete(clean, self.run_context.pull.as_ref())
            .await?;
        let is_new = |now: &&Missing| self.missing.iter().all(|known| known.path != now.path);
        if let Some(missing) = contents.missing.iter().find(is_new) {
            bail!("{missing}");
        }
        self.runner
            .run_before_hooks(&workdir, self.run_context)
            .await??;
        self.runner.generate_stacks(&workdir, self.stacks).await??;
        Ok(workdir)
    }
}
