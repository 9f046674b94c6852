//! The files of held plans, kept for a while on the server that made them. They hold secrets, so they end with it.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::prepare::Fresh;
use crate::domain::pull::RepoName;
use crate::domain::{PlanId, locked};
use crate::workflows::scope::Scope;

const LIFE: Duration = Duration::from_secs(3600);
/// Each has a checkout, with its providers.
const MOST: usize = 16;

#[derive(Default)]
pub struct KeptPlans(Mutex<Vec<Kept>>);

struct Kept {
    repo: RepoName,
    plan: PlanId,
    since: Instant,
    fresh: Fresh,
}

impl KeptPlans {
    pub(super) fn keep(&self, repo: &RepoName, plan: PlanId, fresh: Fresh) {
        let mut all = self.all();
        all.push(Kept { repo: repo.clone(), plan, since: Instant::now(), fresh });
        if all.len() > MOST {
            // Its checkout takes a while to delete, and the caller has the repository locked.
            let oldest = all.remove(0);
            tokio::task::spawn_blocking(|| drop(oldest));
        }
    }

    pub(super) fn take(&self, plan: &PlanId) -> Option<Fresh> {
        let kept = self.all().extract_if(.., |kept| kept.plan == *plan).next()?;
        (kept.since.elapsed() < LIFE).then_some(kept.fresh)
    }

    /// Removes the files that are too old, or that no target of the repository can use any more.
    pub async fn discard_unwanted(&self, scope: Scope<'_>) -> Result<()> {
        if self.all().iter().all(|kept| kept.repo != *scope.name) {
            return Ok(());
        }
        // Under the lock, as a plan is kept just before the transaction that holds it commits.
        let (mut tx, repo) = scope.lock().await?;
        let live = tx.live_targets(&repo.id).await?;
        let is_wanted = |plan: &PlanId| {
            let mut targets = live.iter().filter(|target| target.held_plan().is_some() || target.state.is_under_way());
            targets.any(|target| target.fresh_plan.as_ref() == Some(plan))
        };
        let is_unwanted =
            |kept: &mut Kept| kept.repo == repo.name && (kept.since.elapsed() >= LIFE || !is_wanted(&kept.plan));
        let unwanted: Vec<Kept> = self.all().extract_if(.., is_unwanted).collect();
        drop(tx);
        Ok(tokio::task::spawn_blocking(|| drop(unwanted)).await?)
    }

    fn all(&self) -> MutexGuard<'_, Vec<Kept>> {
        locked(&self.0)
    }
}
