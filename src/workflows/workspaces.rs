//! Tells discovery which workspaces the backends of a tree's roots have.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::task::spawn_blocking;

use super::scope::Scope;
use crate::domain::locked;
use crate::domain::occasion::Occasion;
use crate::domain::project::{Project, Workspaces};
use crate::projects::{Catalog, Tree, roots_to_list};

/// For a root that nothing is about to be done to. Its workspaces then only bear on the order of others.
pub const KEPT_FOR: Duration = Duration::from_secs(600);

/// By a digest of all that the engine was given, so that no pull can change what another commit is told.
#[derive(Default)]
pub struct Listings(Mutex<HashMap<String, (Instant, Workspaces)>>);

/// The roots whose backends are asked again, however lately they have answered.
pub enum Afresh {
    None,
    In(String),
    AffectedBy(Vec<String>),
}

struct Root {
    project: Project,
    files: Vec<(String, Vec<u8>)>,
    is_asked_afresh: bool,
}

impl Scope<'_> {
    /// It passes over the roots that the tree's outlook has an answer for already.
    pub async fn with_workspaces(self, tree: Tree, occasion: &Occasion, afresh: Afresh) -> Result<Tree> {
        let (mut tree, mut roots) = spawn_blocking(move || {
            let roots = roots_of(&tree, afresh);
            (tree, roots)
        })
        .await?;
        // Only its steps know how a workflow reaches the backend, and which workspace it selects.
        roots.retain(|root| self.config.workflow_for(&root.project, &self.app.settings.workflows) == Ok(None));
        let listings = Vec::from_iter(roots.into_iter().map(|root| self.list(root, occasion)));
        let listings: Vec<_> = stream::iter(listings).buffered(self.app.parallelism.get()).try_collect().await?;
        tree.outlook.workspaces.extend(listings);
        Ok(tree)
    }

    async fn list(self, root: Root, occasion: &Occasion) -> Result<(String, Result<Workspaces, String>)> {
        let Root { project, files, is_asked_afresh } = root;
        let known = &self.app.surveys.listings.0;
        let key = self.app.keys.current.hash(&format!("{} {project:?} {files:?}", self.powers_of(&project)));
        let kept = locked(known).get(&key).filter(|(at, _)| !is_asked_afresh && at.elapsed() < KEPT_FOR).cloned();
        if let Some((_, workspaces)) = kept {
            return Ok((project.key.dir, Ok(workspaces)));
        }

        let folder = self.app.data_dir.new_plan_folder()?;
        for (path, contents) in files {
            let file = folder.checkout().join(path);
            tokio::fs::create_dir_all(file.parent().unwrap_or(&file)).await?;
            tokio::fs::write(file, contents).await?;
        }
        let for_plans = Occasion { is_apply: false, ..occasion.clone() };
        let planner = self.planner(&project, &for_plans, &folder.checkout(), folder.path());
        let listed = planner.workspaces(&project).await;
        ensure!(!self.app.stopping.is_cancelled(), "the server is stopping");

        let mut known = locked(known);
        known.retain(|other, (at, _)| *other != key && at.elapsed() < KEPT_FOR);
        known.extend(listed.clone().ok().map(|workspaces| (key, (Instant::now(), workspaces))));
        Ok((project.key.dir, listed))
    }
}

fn roots_of(tree: &Tree, afresh: Afresh) -> Vec<Root> {
    let mut projects = roots_to_list(tree);
    projects.retain(|project| !tree.outlook.workspaces.contains_key(&project.key.dir));
    let dirs: BTreeSet<String> = match afresh {
        Afresh::In(dir) => [dir].into(),
        Afresh::AffectedBy(changed) if !projects.is_empty() => {
            let affected = Catalog::discover(tree).map(|catalog| catalog.affected_by(&changed));
            affected.into_iter().flatten().map(|(project, _)| project.key.dir).collect()
        }
        Afresh::AffectedBy(_) | Afresh::None => BTreeSet::new(),
    };
    let root = |project: Project| Root {
        files: tree.files_for_init(&project),
        is_asked_afresh: dirs.contains(&project.key.dir),
        project,
    };
    projects.into_iter().map(root).collect()
}
