//! Works out the projects of a commit. If the server's hooks generate a manifest for the commit,
//! that is used.

use std::sync::Arc;

use anyhow::Result;
use tokio::task::spawn_blocking;

use super::cache::{CatalogKey, CommitKey, Generated};
use super::context::RepoRunner;
use super::request::Source;
use super::stacks::Site;
use super::workdir::{CleanWorkdir, Workdir};
use super::workspaces::Relist;
use crate::domain::commit::CommitId;
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::TrackedPull;
use crate::domain::pull::run_context::RunContext;
use crate::git::{Assessment, Contents, Difference, Missing, Needs, explain};
use crate::projects::{Catalog, DiscoveryOptions, Impact, Manifest, ManifestError, Tree};

/// A result whose inner error is the repository's fault, so that trying again would not mend it.
pub type RepoResult<T> = Result<Result<T, ManifestError>>;

/// The projects of a checkout, and what it lacks.
pub struct Discovery {
    pub workdir: Workdir,
    pub catalog: Arc<Catalog>,
    pub missing: Vec<Missing>,
    pub needs: Needs,
}

impl Discovery {
    /// Returns every project. One that needs a missing submodule or LFS file has that as its
    /// `problem`.
    pub fn all(&self) -> Vec<Project> {
        let mut projects = self.catalog.all();
        projects
            .iter_mut()
            .for_each(|project| self.needs.mark(project));
        projects
    }

    pub fn project(&self, key: &ProjectKey) -> Option<Project> {
        let mut project = self.catalog.project(key)?;
        self.needs.mark(&mut project);
        Some(project)
    }
}

impl RepoRunner<'_> {
    /// Returns the catalog of projects at the run context's commit, which must be in the mirror.
    pub async fn catalog_at(self, run_context: &RunContext) -> RepoResult<Catalog> {
        let contents = self
            .contents_at(&run_context.commit, run_context.pull.as_ref())
            .await?;
        let tree = contents.tree(&self.options(run_context)).await?;
        let generated = self
            .generated_at(run_context, run_context.pull.as_ref())
            .await?;
        let site = Site::New(run_context, run_context.pull.as_ref());
        let catalog = self
            .discover(tree, generated, site, run_context, Relist::None)
            .await?;
        Ok(catalog.map_err(|error| explain(error, &contents.missing)))
    }

    /// Returns the manifest that is committed at the run context's commit, whatever the hooks would
    /// generate.
    pub async fn manifest_at(self, run_context: &RunContext) -> RepoResult<Manifest> {
        let contents = self
            .contents_at(&run_context.commit, run_context.pull.as_ref())
            .await?;
        Ok(contents
            .tree(&self.options(run_context))
            .await?
            .and_then(|tree| Manifest::read(&tree)))
    }

    /// Returns the impact of the changes from `since` to the run context's commit. The projects in
    /// `more` count as affected too.
    pub async fn impact_since(
        self,
        since: &CommitId,
        run_context: &RunContext,
        more: Vec<Project>,
    ) -> RepoResult<Impact> {
        Ok(self.assess_since(since, run_context, more).await?.impact)
    }

    /// Returns what `impact_since` does, and also whether something is missing that another try may
    /// fetch. It is for a caller that can try again.
    pub async fn assess_since(
        self,
        since: &CommitId,
        run_context: &RunContext,
        more: Vec<Project>,
    ) -> Result<Assessment> {
        let later = self
            .contents_at(&run_context.commit, run_context.pull.as_ref())
            .await?;
        let difference = self.difference(since, &later, run_context).await?;
        let generated = self
            .generated_at(run_context, run_context.pull.as_ref())
            .await?;
        let site = Site::New(run_context, run_context.pull.as_ref());
        let difference = self
            .with_generated(difference, since, run_context, generated, site)
            .await?;
        Ok(spawn_blocking(move || difference.impact(more)).await?)
    }

    /// Completes a checkout, runs the hooks in it, and finds its projects.
    ///
    /// `wanted` is a project that the caller needs. If the cached catalog has it with no problem,
    /// that catalog is used. Otherwise its backend is asked for its workspaces again, as only a
    /// fresh answer can show that a workspace has gone.
    pub async fn discover_in(
        self,
        clean: CleanWorkdir,
        run_context: &RunContext,
        wanted: Option<&ProjectKey>,
    ) -> RepoResult<Discovery> {
        let commit = CommitKey::of(run_context, &clean.commit);
        let (workdir, contents) = self.complete(clean, run_context.pull.as_ref()).await?;
        let missing_paths = contents
            .missing
            .iter()
            .map(|missing| missing.path.clone())
            .collect();
        let key = CatalogKey {
            commit,
            missing_paths,
        };
        let has_wanted = |catalog: &Arc<Catalog>| {
            wanted
                .and_then(|key| catalog.project(key))
                .is_some_and(|project| project.problem.is_none())
        };
        let catalog = match self.runner.discovered.catalog(&key).filter(has_wanted) {
            Some(catalog) => match self.run_before_hooks(&workdir, run_context).await? {
                Ok(_) => self
                    .generate_stacks(&workdir, &catalog.stacks)
                    .await?
                    .map(|_| catalog),
                Err(error) => Err(error),
            },
            None => {
                let tree = contents.tree(&self.options(run_context)).await?;
                let generated = self.run_before_hooks(&workdir, run_context).await?;
                let afresh = wanted.map_or(Relist::None, |key| Relist::In(key.dir.clone()));
                let catalog = self
                    .discover(tree, generated, Site::In(&workdir), run_context, afresh)
                    .await?
                    .map(Arc::new);
                catalog.inspect(|catalog| self.runner.discovered.set_catalog(key, catalog.clone()))
            }
        };
        let missing = contents.missing;
        let discover = move || match catalog {
            Ok(catalog) => Ok(Discovery {
                needs: Needs::of(&missing, &catalog),
                workdir,
                catalog,
                missing,
            }),
            Err(error) => Err(explain(error, &missing)),
        };
        Ok(spawn_blocking(discover).await?)
    }

    /// Completes a checkout, runs the hooks in it, and compares it with `since`, which is in the
    /// mirror.
    pub async fn difference_in(
        self,
        clean: CleanWorkdir,
        since: &CommitId,
        run_context: &RunContext,
    ) -> Result<(Workdir, Difference)> {
        let (workdir, later) = self.complete(clean, run_context.pull.as_ref()).await?;
        let difference = self.difference(since, &later, run_context).await?;
        let generated = self.run_before_hooks(&workdir, run_context).await?;
        let difference = self
            .with_generated(
                difference,
                since,
                run_context,
                generated,
                Site::In(&workdir),
            )
            .await?;
        Ok((workdir, difference))
    }

    async fn discover(
        self,
        tree: Result<Tree, ManifestError>,
        generated: Result<Generated, ManifestError>,
        site: Site<'_>,
        run_context: &RunContext,
        afresh: Relist,
    ) -> RepoResult<Catalog> {
        let tree = match tree.and_then(|tree| Ok(tree.overlaid(&generated?))) {
            Ok(tree) => tree,
            Err(error) => return Ok(Err(error)),
        };
        let tree = match self.with_stacks(tree, site).await? {
            (tree, Ok(())) => self.with_workspaces(tree, run_context, afresh).await?,
            (_, Err(error)) => return Ok(Err(error)),
        };
        Ok(spawn_blocking(move || Catalog::discover(&tree)).await?)
    }

    /// Adds a checkout's submodules and LFS files. `pull` is the one that it is for.
    pub async fn complete(
        self,
        clean: CleanWorkdir,
        pull: Option<&TrackedPull>,
    ) -> Result<(Workdir, Contents)> {
        let commit = clean.commit.clone();
        clean.complete(&self.fetcher(&commit, pull)).await
    }

    async fn contents_at(self, commit: &CommitId, pull: Option<&TrackedPull>) -> Result<Contents> {
        Contents::for_discovery(&self.mirror().objects, commit, &self.fetcher(commit, pull)).await
    }

    async fn difference(
        self,
        since: &CommitId,
        later: &Contents,
        run_context: &RunContext,
    ) -> Result<Difference> {
        let earlier = self.contents_at(since, run_context.pull.as_ref()).await?;
        Difference::between(&earlier, later, &self.options(run_context)).await
    }

    /// Lays the manifests that the hooks generate over both trees of a difference, and adds their
    /// stacks' units and their workspaces.
    ///
    /// A hook or a stack that fails on the earlier commit is ignored. Otherwise no change could ever mend it.
    async fn with_generated(
        self,
        mut difference: Difference,
        since: &CommitId,
        run_context: &RunContext,
        later: Result<Generated, ManifestError>,
        later_site: Site<'_>,
    ) -> Result<Difference> {
        let earlier_context = RunContext::of(self.name, &run_context.branch, since, None);
        let earlier = self
            .generated_at(&earlier_context, run_context.pull.as_ref())
            .await?
            .unwrap_or_default();
        let (mut trees, later) = match (difference.trees, later) {
            (Ok(trees), Ok(later)) => (trees, later),
            (Err(error), _) | (_, Err(error)) => {
                difference.trees = Err(error);
                return Ok(difference);
            }
        };
        let earlier_site = Site::New(&earlier_context, run_context.pull.as_ref());
        let (before, _) = self
            .with_stacks(trees.before.overlaid(&earlier), earlier_site)
            .await?;
        let (after, generated) = self
            .with_stacks(trees.after.overlaid(&later), later_site)
            .await?;
        trees.before = before;
        trees.after = after;
        difference.trees = match generated {
            Ok(()) => Ok(self.with_workspaces_in_both(trees, run_context).await?),
            Err(error) => Err(error),
        };
        Ok(difference)
    }

    /// Returns the manifests that the `before` hooks generate at the run context's commit, from the
    /// cache or from a new checkout.
    ///
    /// `pull` is the pull that wants to know. It decides what may be fetched, and the hooks need
    /// not be told of it.
    async fn generated_at(
        self,
        run_context: &RunContext,
        pull: Option<&TrackedPull>,
    ) -> RepoResult<Generated> {
        if self.config.before.is_empty() {
            return Ok(Ok(Generated::new()));
        }
        let key = CommitKey::of(run_context, &run_context.commit);
        if let Some(generated) = self.runner.discovered.generated.get(&key) {
            return Ok(Ok(generated));
        }
        let clean = self
            .check_out_cleanly(&Source::commit(&run_context.commit))
            .await?;
        let (workdir, contents) = self.complete(clean, pull).await?;
        let generated = self.run_before_hooks(&workdir, run_context).await?;
        if contents.missing.is_empty()
            && let Ok(generated) = &generated
        {
            self.runner
                .discovered
                .generated
                .insert(key, generated.clone());
        }
        Ok(generated)
    }

    fn options(self, run_context: &RunContext) -> DiscoveryOptions {
        DiscoveryOptions {
            branch: Some(run_context.branch.clone()),
            atlantis_file: self.config.atlantis_file.clone(),
            ..DiscoveryOptions::default()
        }
    }
}
