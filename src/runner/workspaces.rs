//! Tells discovery which workspaces the backends of a tree's roots have.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::task::spawn_blocking;

use super::context::{RepoRunner, Runner};
use super::request::PlanRequest;
use super::workdir::Workdir;
use crate::domain::project::{Project, Workspaces};
use crate::domain::pull::run_context::{Purpose, RunContext};
use crate::projects::{Catalog, Tree, Trees, roots_to_list};

/// The roots whose backends are asked again, even if their answers are in the cache.
pub enum Relist {
    None,
    In(String),
    AffectedBy(Vec<String>),
}

struct Root {
    project: Project,
    files: Vec<(String, Vec<u8>)>,
    is_asked_afresh: bool,
}

impl RepoRunner<'_> {
    /// Returns the tree with the workspaces of its roots' backends added to its options. It skips
    /// the roots that those options have an answer for already.
    pub(super) async fn with_workspaces(
        self,
        tree: Tree,
        run_context: &RunContext,
        afresh: Relist,
    ) -> Result<Tree> {
        let (mut tree, mut roots) = spawn_blocking(move || {
            let roots = roots_of(&tree, afresh);
            (tree, roots)
        })
        .await?;
        // A root with a workflow is skipped, as only its steps know how it reaches the backend, and
        // which workspace it selects.
        roots.retain(|root| {
            self.config
                .workflow_for(&root.project, &self.runner.settings.workflows)
                == Ok(None)
        });
        let listings = Vec::from_iter(roots.into_iter().map(|root| self.list(root, run_context)));
        let listings: Vec<_> = stream::iter(listings)
            .buffered(self.runner.parallelism().get())
            .try_collect()
            .await?;
        tree.options.workspaces.extend(listings);
        Ok(tree)
    }

    /// Adds the backends' workspaces to both trees. Both commits use the same answer from a
    /// backend, so that a workspace is never taken for one that the change adds or removes.
    pub(super) async fn with_workspaces_in_both(
        self,
        trees: Trees,
        run_context: &RunContext,
    ) -> Result<Trees> {
        let Trees {
            mut before,
            after,
            changed,
        } = trees;
        let after = self
            .with_workspaces(after, run_context, Relist::AffectedBy(changed.clone()))
            .await?;
        before
            .options
            .workspaces
            .clone_from(&after.options.workspaces);
        let before = self
            .with_workspaces(before, run_context, Relist::None)
            .await?;
        Ok(Trees {
            before,
            after,
            changed,
        })
    }

    async fn list(
        self,
        root: Root,
        run_context: &RunContext,
    ) -> Result<(String, Result<Workspaces, String>)> {
        let Root {
            project,
            files,
            is_asked_afresh,
        } = root;
        let cache = &self.runner.discovered;
        let digest = self.runner.keys.current.hash(&format!(
            "{} {project:?} {files:?}",
            self.credentials_digest(&project)
        ));
        if !is_asked_afresh && let Some(workspaces) = cache.workspaces(&digest) {
            return Ok((project.key.dir, Ok(workspaces)));
        }

        let request = PlanRequest::new(
            &project,
            &RunContext {
                purpose: Purpose::Speculative,
                ..run_context.clone()
            },
        );
        let listed = match self.remote(&project.key) {
            Some(runner) => self.list_on(runner, request, files).await?,
            None => {
                let Runner {
                    pipeline, folders, ..
                } = self.runner;
                let workdir = Workdir::with_files(folders.create_for_plan()?, &files).await?;
                pipeline
                    .workspaces(&workdir, &request, &self.setup(&request), self.cancel)
                    .await
            }
        };
        ensure!(!self.cancel.is_cancelled(), "the run was cancelled");
        cache.set_workspaces(digest, listed.clone().ok());
        Ok((project.key.dir, listed))
    }
}

fn roots_of(tree: &Tree, afresh: Relist) -> Vec<Root> {
    let mut projects = roots_to_list(tree);
    projects.retain(|project| !tree.options.workspaces.contains_key(&project.key.dir));
    let dirs: BTreeSet<String> = match afresh {
        Relist::In(dir) => [dir].into(),
        Relist::AffectedBy(changed) if !projects.is_empty() => {
            let affected = Catalog::discover(tree).map(|catalog| catalog.affected_by(&changed));
            affected
                .into_iter()
                .flatten()
                .map(|(project, _)| project.key.dir)
                .collect()
        }
        Relist::AffectedBy(_) | Relist::None => BTreeSet::new(),
    };
    let root = |project: Project| Root {
        files: tree.files_for_init(&project),
        is_asked_afresh: dirs.contains(&project.key.dir),
        project,
    };
    projects.into_iter().map(root).collect()
}
