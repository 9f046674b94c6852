//! Keeps the files of held plans for a while, on the server that made them. They hold secrets, so
//! they do not survive a restart.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;

use super::workdir::Workdir;
use crate::domain::PlanId;
use crate::domain::commit::CommitId;
use crate::domain::project::Project;
use crate::domain::pull::RepoName;
use crate::domain::pull::run_context::RunContext;
use crate::engine::{Planned, end_processes_in};
use crate::projects::Catalog;

const LIFETIME: Duration = Duration::from_secs(3600);
/// The most plans that are kept. Each has a whole checkout, with its providers.
const MAX_PLANS: usize = 16;

/// A plan that was made for an apply, with the checkout that it lives in.
pub struct FreshPlan {
    /// The commit of the apply branch. An open pull's head is merged into it.
    pub commit: CommitId,
    pub catalog: Arc<Catalog>,
    pub run_context: RunContext,
    pub project: Project,
    pub planned: Planned,
    pub workdir: Workdir,
    /// Whether the plan was taken from `HeldPlans`, as opposed to being made just now.
    pub was_held: bool,
}

#[derive(Default)]
pub struct HeldPlans(Mutex<Vec<Held>>);

struct Held {
    repo: RepoName,
    plan: PlanId,
    since: Instant,
    fresh: FreshPlan,
}

impl HeldPlans {
    /// Keeps a plan's files, and ends whatever its run has left running.
    pub fn keep(&self, repo: &RepoName, plan: PlanId, fresh: FreshPlan) {
        end_processes_in(fresh.workdir.folder.path());
        let mut all = self.0.lock();
        all.push(Held {
            repo: repo.clone(),
            plan,
            since: Instant::now(),
            fresh,
        });
        if all.len() > MAX_PLANS {
            // Its checkout takes a while to delete, and the caller has the repository locked.
            let oldest = all.remove(0);
            tokio::task::spawn_blocking(|| drop(oldest));
        }
    }

    /// Removes a held plan and returns it. `None` if this server does not have it, or it is too
    /// old.
    pub fn take(&self, plan: &PlanId) -> Option<FreshPlan> {
        let held = self
            .0
            .lock()
            .extract_if(.., |held| held.plan == *plan)
            .next()?;
        (held.since.elapsed() < LIFETIME).then_some(FreshPlan {
            was_held: true,
            ..held.fresh
        })
    }

    pub fn has_any_of(&self, repo: &RepoName) -> bool {
        self.0.lock().iter().any(|held| held.repo == *repo)
    }

    /// Forgets at once the repository's plans that are too old or not `wanted`. The future that it
    /// returns deletes their files.
    pub fn retain(
        &self,
        repo: &RepoName,
        wanted: &[&PlanId],
    ) -> impl Future<Output = Result<()>> + use<> {
        let is_unwanted = |held: &mut Held| {
            held.repo == *repo
                && (held.since.elapsed() >= LIFETIME || !wanted.contains(&&held.plan))
        };
        let unwanted: Vec<Held> = self.0.lock().extract_if(.., is_unwanted).collect();
        async move { Ok(tokio::task::spawn_blocking(|| drop(unwanted)).await?) }
    }
}
