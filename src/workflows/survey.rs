//! Works out the projects of a commit, with the manifest that the server's hooks generate for it, if they do.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::hooks::{self, Generated};
use super::scope::Scope;
use crate::domain::commit::CommitId;
use crate::domain::locked;
use crate::domain::occasion::Occasion;
use crate::domain::project::Project;
use crate::domain::pull::RepoName;
use crate::git::Checkout;
use crate::projects::{Catalog, Impact, ManifestError, Outlook, Trees};

const MOST_REMEMBERED: usize = 8;

/// The inner error is the repository's fault, and trying again would not mend it.
pub type Surveyed<T> = Result<Result<T, ManifestError>>;

#[derive(Default)]
pub struct Surveys {
    /// The targets of a rollout share a commit, and each would otherwise work out every project again.
    last_catalog: Mutex<Option<(Key, Arc<Catalog>)>>,
    /// Every pull asks about the tip of its base.
    generated: Mutex<VecDeque<(Key, Generated)>>,
}

type Key = (RepoName, CommitId, String, Option<u64>);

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

impl Scope<'_> {
    /// That of the occasion's commit, which is in the mirror.
    pub async fn catalog_at(self, occasion: &Occasion) -> Surveyed<Catalog> {
        let tree = self.mirror().objects.tree(&occasion.commit, &self.outlook(occasion)).await?;
        let generated = self.generated_at(occasion).await?;
        Ok(spawn_blocking(move || Catalog::discover(&tree?.overlaid(&generated?))).await?)
    }

    /// From `since` to the occasion's commit, with `more` projects counted as affected.
    pub async fn impact_since(self, since: &CommitId, occasion: &Occasion, more: Vec<Project>) -> Surveyed<Impact> {
        let trees = self.mirror().objects.trees(since, &occasion.commit, &self.outlook(occasion)).await?;
        let trees = self.with_generated(trees, since, occasion, self.generated_at(occasion).await?).await?;
        Ok(spawn_blocking(move || trees?.impact(more)).await?)
    }

    /// It runs the hooks in the checkout, which is then ready to be planned.
    pub async fn catalog_in(self, fresh: Untouched<'_>, occasion: &Occasion) -> Surveyed<Arc<Catalog>> {
        let (last, key) = (&self.app.surveys.last_catalog, key(occasion, fresh.commit));
        let known = locked(last).clone().filter(|(of, _)| *of == key);
        if let Some((_, catalog)) = known {
            return Ok(hooks::before(self, &fresh, occasion).await?.map(|_| catalog));
        }
        let tree = fresh.checkout.objects.tree(fresh.commit, &self.outlook(occasion)).await?;
        let generated = hooks::before(self, &fresh, occasion).await?;
        let catalog = spawn_blocking(move || Catalog::discover(&tree?.overlaid(&generated?))).await?.map(Arc::new);
        Ok(catalog.inspect(|catalog| *locked(last) = Some((key, catalog.clone()))))
    }

    /// It too runs the hooks in the checkout.
    pub async fn trees_in(self, fresh: Untouched<'_>, since: &CommitId, occasion: &Occasion) -> Surveyed<Trees> {
        let trees = fresh.checkout.objects.trees(since, fresh.commit, &self.outlook(occasion)).await?;
        self.with_generated(trees, since, occasion, hooks::before(self, &fresh, occasion).await?).await
    }

    /// A hook that fails on the earlier commit is no obstacle, or it could never be mended.
    async fn with_generated(
        self,
        trees: Result<Trees, ManifestError>,
        since: &CommitId,
        occasion: &Occasion,
        later: Result<Generated, ManifestError>,
    ) -> Surveyed<Trees> {
        let earlier = Occasion::of(self.name, &occasion.branch, since, None);
        let earlier = self.generated_at(&earlier).await?.unwrap_or_default();
        Ok(trees.and_then(|Trees { before, after, changed }| {
            Ok(Trees { before: before.overlaid(&earlier), after: after.overlaid(&later?), changed })
        }))
    }

    async fn generated_at(self, occasion: &Occasion) -> Surveyed<Generated> {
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
        Ok(hooks::before(self, &fresh, occasion).await?.inspect(|generated| {
            let mut known = locked(known);
            known.push_front((key, generated.clone()));
            known.truncate(MOST_REMEMBERED);
        }))
    }

    fn outlook(self, occasion: &Occasion) -> Outlook {
        Outlook { branch: Some(occasion.branch.clone()), atlantis_file: self.config.atlantis_file.clone() }
    }
}
