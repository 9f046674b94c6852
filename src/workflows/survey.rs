//! Works out the projects of a commit, with the manifest that the server's hooks generate for it, if they do.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Result;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::hooks::{self, Generated};
use super::scope::Scope;
use super::workspaces::{Afresh, KEPT_FOR, Listings};
use crate::domain::commit::CommitId;
use crate::domain::locked;
use crate::domain::occasion::Occasion;
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::{RepoName, TrackedPull};
use crate::git::{Assessment, Checkout, Contents, Difference, Missing, Needs, explain};
use crate::projects::{Catalog, Impact, Manifest, ManifestError, Outlook, Tree, Trees};

const MOST_REMEMBERED: usize = 8;

/// The inner error is the repository's fault, and trying again would not mend it.
pub type Surveyed<T> = Result<Result<T, ManifestError>>;

#[derive(Default)]
pub struct Surveys {
    /// The targets of a rollout share a commit, and each would otherwise work out every project again.
    last_catalog: Mutex<Option<(CatalogKey, Instant, Arc<Catalog>)>>,
    /// Every pull asks about the tip of its base.
    generated: Mutex<VecDeque<(Key, Generated)>>,
    pub(super) listings: Listings,
}

type Key = (RepoName, CommitId, String, Option<u64>);

/// With the paths that were missing.
type CatalogKey = (Key, Vec<String>);

fn key(occasion: &Occasion, commit: &CommitId) -> Key {
    let pull = occasion.pull.as_ref().map(|tracked| tracked.pull.number);
    (occasion.repo.clone(), commit.clone(), occasion.branch.clone(), pull)
}

/// A checkout that nothing has run in yet. Once a hook has, git is not run there again: the hook could have set it up to
/// run anything, outside the walls.
pub struct Untouched<'a> {
    pub checkout: &'a Checkout,
    pub folder: &'a Path,
    pub commit: &'a CommitId,
    pub cancel: &'a CancellationToken,
}

/// The projects of a checkout, and what it lacks.
pub struct Survey {
    pub catalog: Arc<Catalog>,
    pub missing: Vec<Missing>,
    pub needs: Needs,
}

impl Survey {
    /// One that needs something missing has that as its problem.
    pub fn all(&self) -> Vec<Project> {
        let mut projects = self.catalog.all();
        projects.iter_mut().for_each(|project| self.needs.mark(project));
        projects
    }

    pub fn project(&self, key: &ProjectKey) -> Option<Project> {
        let mut project = self.catalog.project(key)?;
        self.needs.mark(&mut project);
        Some(project)
    }
}

impl Scope<'_> {
    /// That of the occasion's commit, which is in the mirror.
    pub async fn catalog_at(self, occasion: &Occasion) -> Surveyed<Catalog> {
        let contents = self.contents_at(&occasion.commit, occasion.pull.as_ref()).await?;
        let tree = contents.tree(&self.outlook(occasion)).await?;
        let generated = self.generated_at(occasion, occasion.pull.as_ref()).await?;
        let catalog = self.discover(tree, generated, occasion, Afresh::None).await?;
        Ok(catalog.map_err(|error| explain(error, &contents.missing)))
    }

    /// The one that is in the repository, whatever the hooks would generate.
    pub async fn manifest_at(self, occasion: &Occasion) -> Surveyed<Manifest> {
        let contents = self.contents_at(&occasion.commit, occasion.pull.as_ref()).await?;
        Ok(contents.tree(&self.outlook(occasion)).await?.and_then(|tree| Manifest::read(&tree)))
    }

    /// From `since` to the occasion's commit, with `more` projects counted as affected.
    pub async fn impact_since(self, since: &CommitId, occasion: &Occasion, more: Vec<Project>) -> Surveyed<Impact> {
        Ok(self.assess_since(since, occasion, more).await?.impact)
    }

    /// `impact_since`, for a caller that can try again.
    pub async fn assess_since(self, since: &CommitId, occasion: &Occasion, more: Vec<Project>) -> Result<Assessment> {
        let later = self.contents_at(&occasion.commit, occasion.pull.as_ref()).await?;
        let difference = self.difference(since, &later, occasion).await?;
        let generated = self.generated_at(occasion, occasion.pull.as_ref()).await?;
        let difference = self.with_generated(difference, since, occasion, generated).await?;
        Ok(spawn_blocking(move || difference.impact(more)).await?)
    }

    /// It completes the checkout and runs the hooks in it, which is then ready to be planned.
    pub async fn survey(self, fresh: Untouched<'_>, occasion: &Occasion) -> Surveyed<Survey> {
        self.survey_for(None, fresh, occasion).await
    }

    /// Only a backend that has just been asked can show that the `wanted` project is not among its workspaces.
    pub async fn survey_for(
        self,
        wanted: Option<&ProjectKey>,
        fresh: Untouched<'_>,
        occasion: &Occasion,
    ) -> Surveyed<Survey> {
        let contents = self.complete(&fresh, occasion.pull.as_ref()).await?;
        let last = &self.app.surveys.last_catalog;
        let key = (key(occasion, fresh.commit), contents.missing.iter().map(|it| it.path.clone()).collect());
        let known = locked(last).clone().filter(|(of, at, _)| *of == key && at.elapsed() < KEPT_FOR);
        let has_wanted = |catalog: &Arc<Catalog>| {
            wanted.and_then(|key| catalog.project(key)).is_some_and(|project| project.problem.is_none())
        };
        let catalog = match known.map(|(_, _, catalog)| catalog).filter(has_wanted) {
            Some(catalog) => hooks::before(self, &fresh, occasion).await?.map(|_| catalog),
            None => {
                let tree = contents.tree(&self.outlook(occasion)).await?;
                let generated = hooks::before(self, &fresh, occasion).await?;
                let afresh = wanted.map_or(Afresh::None, |key| Afresh::In(key.dir.clone()));
                let catalog = self.discover(tree, generated, occasion, afresh).await?.map(Arc::new);
                catalog.inspect(|catalog| *locked(last) = Some((key, Instant::now(), catalog.clone())))
            }
        };
        let missing = contents.missing;
        let survey = move || match catalog {
            Ok(catalog) => Ok(Survey { needs: Needs::of(&missing, &catalog), catalog, missing }),
            Err(error) => Err(explain(error, &missing)),
        };
        Ok(spawn_blocking(survey).await?)
    }

    /// It too completes the checkout and runs the hooks in it. `since` is in the mirror.
    pub async fn difference_in(
        self,
        fresh: Untouched<'_>,
        since: &CommitId,
        occasion: &Occasion,
    ) -> Result<Difference> {
        let later = self.complete(&fresh, occasion.pull.as_ref()).await?;
        let difference = self.difference(since, &later, occasion).await?;
        self.with_generated(difference, since, occasion, hooks::before(self, &fresh, occasion).await?).await
    }

    async fn discover(
        self,
        tree: Result<Tree, ManifestError>,
        generated: Result<Generated, ManifestError>,
        occasion: &Occasion,
        afresh: Afresh,
    ) -> Surveyed<Catalog> {
        let tree = match tree.and_then(|tree| Ok(tree.overlaid(&generated?))) {
            Ok(tree) => self.with_workspaces(tree, occasion, afresh).await?,
            Err(error) => return Ok(Err(error)),
        };
        Ok(spawn_blocking(move || Catalog::discover(&tree)).await?)
    }

    /// Both commits go by one answer, so that a workspace is never taken for one that the change adds or removes.
    async fn with_workspaces_in_both(self, trees: Trees, occasion: &Occasion) -> Result<Trees> {
        let Trees { mut before, after, changed } = trees;
        let after = self.with_workspaces(after, occasion, Afresh::AffectedBy(changed.clone())).await?;
        before.outlook.workspaces.clone_from(&after.outlook.workspaces);
        let before = self.with_workspaces(before, occasion, Afresh::None).await?;
        Ok(Trees { before, after, changed })
    }

    pub(super) async fn complete(self, fresh: &Untouched<'_>, pull: Option<&TrackedPull>) -> Result<Contents> {
        fresh.checkout.complete(fresh.commit, &self.fetcher(fresh.commit, pull)).await
    }

    async fn contents_at(self, commit: &CommitId, pull: Option<&TrackedPull>) -> Result<Contents> {
        Contents::for_discovery(&self.mirror().objects, commit, &self.fetcher(commit, pull)).await
    }

    async fn difference(self, since: &CommitId, later: &Contents, occasion: &Occasion) -> Result<Difference> {
        let earlier = self.contents_at(since, occasion.pull.as_ref()).await?;
        Difference::between(&earlier, later, &self.outlook(occasion)).await
    }

    /// A hook that fails on the earlier commit is no obstacle, or it could never be mended.
    async fn with_generated(
        self,
        mut difference: Difference,
        since: &CommitId,
        occasion: &Occasion,
        later: Result<Generated, ManifestError>,
    ) -> Result<Difference> {
        let earlier = Occasion::of(self.name, &occasion.branch, since, None);
        let earlier = self.generated_at(&earlier, occasion.pull.as_ref()).await?.unwrap_or_default();
        let trees = difference.trees.and_then(|Trees { before, after, changed }| {
            Ok(Trees { before: before.overlaid(&earlier), after: after.overlaid(&later?), changed })
        });
        difference.trees = match trees {
            Ok(trees) => Ok(self.with_workspaces_in_both(trees, occasion).await?),
            Err(error) => Err(error),
        };
        Ok(difference)
    }

    /// `pull` is the one that wants to know, which the hooks need not be told of.
    async fn generated_at(self, occasion: &Occasion, pull: Option<&TrackedPull>) -> Surveyed<Generated> {
        if self.config.before.is_empty() {
            return Ok(Ok(Generated::new()));
        }
        let (known, commit) = (&self.app.surveys.generated, &occasion.commit);
        let key = key(occasion, commit);
        if let Some((_, generated)) = locked(known).iter().find(|(of, _)| *of == key) {
            return Ok(Ok(generated.clone()));
        }
        let folder = self.app.data_dir.new_plan_folder()?;
        let checkout = Checkout::create(&folder.checkout(), &self.mirror().objects, commit).await?;
        let fresh = Untouched { checkout: &checkout, folder: folder.path(), commit, cancel: &self.app.stopping };
        let is_whole = self.complete(&fresh, pull).await?.missing.is_empty();
        let generated = hooks::before(self, &fresh, occasion).await?;
        if is_whole && let Ok(generated) = &generated {
            let mut known = locked(known);
            known.push_front((key, generated.clone()));
            known.truncate(MOST_REMEMBERED);
        }
        Ok(generated)
    }

    fn outlook(self, occasion: &Occasion) -> Outlook {
        Outlook {
            branch: Some(occasion.branch.clone()),
            atlantis_file: self.config.atlantis_file.clone(),
            ..Outlook::default()
        }
    }
}
