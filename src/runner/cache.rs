//! What discovery remembers, so that many questions about one commit do not each repeat its work.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::domain::commit::CommitId;
use crate::domain::project::Workspaces;
use crate::domain::pull::RepoName;
use crate::domain::pull::run_context::RunContext;
use crate::projects::{Catalog, GeneratedFile};

/// How long the last catalog, and a backend's list of workspaces, are reused.
///
/// A cached list is used only for a root that nothing is about to be done to. Its workspaces then
/// only bear on the order of other projects.
const LIFETIME: Duration = Duration::from_secs(600);
const MAX_COMMITS: usize = 8;

/// The manifests that are in a checkout once the hooks have run, by path.
pub type Generated = Vec<(String, Vec<u8>)>;

/// A commit, with all else that its hooks can tell apart: the repository, the branch and the pull.
#[derive(Clone, PartialEq)]
pub struct CommitKey {
    repo: RepoName,
    commit: CommitId,
    branch: String,
    pull: Option<u64>,
}

#[derive(Clone, PartialEq)]
pub struct CatalogKey {
    pub commit: CommitKey,
    pub missing_paths: Vec<String>,
}

#[derive(Default)]
pub struct DiscoveryCache {
    /// The catalog that was made last. One is enough, as the projects of a rollout share a commit.
    last_catalog: Mutex<Option<(CatalogKey, Instant, Arc<Catalog>)>>,
    /// What the hooks generated for the latest few commits. Every pull asks about the tip of its
    /// base.
    pub generated: ByCommit<Generated>,
    /// What Terragrunt generated from the stacks of the latest few commits.
    pub stack_files: ByCommit<Arc<Vec<GeneratedFile>>>,
    /// The workspaces of each backend. The key is a digest of all that the engine was given, so
    /// that no pull can change the answer for another commit.
    workspaces: Mutex<HashMap<String, (Instant, Workspaces)>>,
}

/// A value for each of the latest few commits.
#[derive(Default)]
pub struct ByCommit<T>(Mutex<VecDeque<(CommitKey, T)>>);

impl<T: Clone> ByCommit<T> {
    pub fn get(&self, key: &CommitKey) -> Option<T> {
        let all = self.0.lock();
        let (_, value) = all.iter().find(|(known, _)| known == key)?;
        Some(value.clone())
    }

    pub fn insert(&self, key: CommitKey, value: T) {
        let mut all = self.0.lock();
        all.push_front((key, value));
        all.truncate(MAX_COMMITS);
    }
}

impl CommitKey {
    pub fn of(run_context: &RunContext, commit: &CommitId) -> Self {
        Self {
            repo: run_context.repo.clone(),
            commit: commit.clone(),
            branch: run_context.branch.clone(),
            pull: run_context.pull.as_ref().map(|tracked| tracked.pull.number),
        }
    }
}

impl DiscoveryCache {
    pub fn catalog(&self, key: &CatalogKey) -> Option<Arc<Catalog>> {
        let (known, since, catalog) = self.last_catalog.lock().clone()?;
        (known == *key && since.elapsed() < LIFETIME).then_some(catalog)
    }

    pub fn set_catalog(&self, key: CatalogKey, catalog: Arc<Catalog>) {
        *self.last_catalog.lock() = Some((key, Instant::now(), catalog));
    }

    pub fn workspaces(&self, digest: &str) -> Option<Workspaces> {
        let (since, workspaces) = self.workspaces.lock().get(digest)?.clone();
        (since.elapsed() < LIFETIME).then_some(workspaces)
    }

    /// Replaces the cached workspaces for `digest`. Pass `None` for a backend that could not be
    /// listed, which drops the entry.
    pub fn set_workspaces(&self, digest: String, workspaces: Option<Workspaces>) {
        let mut all = self.workspaces.lock();
        all.retain(|known, (since, _)| *known != digest && since.elapsed() < LIFETIME);
        all.extend(workspaces.map(|workspaces| (digest, (Instant::now(), workspaces))));
    }
}
