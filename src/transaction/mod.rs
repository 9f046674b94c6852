//! The unit of work: one change to a repository, made under its lock.
//!
//! A caller changes what it came to change, and commits. The commit works out all that follows, so
//! no caller has to.

mod follow_ups;
mod incidents;
mod locks;
mod outcomes;
mod removals;
mod scheduler;

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};

use anyhow::{Result, ensure};

use crate::app::repo_context::RepoContext;
use crate::domain::pull::{Repo, TrackedPull};
use crate::domain::queue::job::Job;
use crate::domain::rollout::incident::IncidentEvent;
use crate::domain::rollout::target::Target;
use crate::domain::{PullId, RolloutId};
use crate::notify::Notifier;
use crate::queries::Queries;
use crate::store::Tx;

/// A database transaction that holds one repository's lock. Dropping it rolls it back.
pub struct RepoTx<'a> {
    tx: Tx,
    ctx: RepoContext<'a>,
    repo: Repo,
    dirty: Dirty,
}

/// What the commit has to look at, besides what the store has noted.
#[derive(Default)]
struct Dirty {
    /// The pulls whose messages may have to change.
    pulls: BTreeSet<PullId>,
    /// The rollouts in which a target has stopped being in progress, and may have been the last to.
    maybe_ended: BTreeSet<RolloutId>,
    /// The rollouts that have waited so long that they become incidents.
    overdue: BTreeSet<RolloutId>,
    /// The target that has just been applied, or found clean.
    succeeded: Option<Target>,
    incidents: Vec<IncidentEvent>,
}

impl<'a> RepoContext<'a> {
    /// Takes the repository's lock, under which every change to its rows is made. Also returns its
    /// row as it is now.
    pub async fn lock(self) -> Result<(RepoTx<'a>, Repo)> {
        let (mut tx, repo) = self.app.store.lock_repo(self.name).await?;
        if let Some(claim) = self.claim {
            ensure!(
                tx.holds(claim).await?,
                "another server has taken this job over"
            );
        }
        Ok((RepoTx::new(self, tx, repo.clone()), repo))
    }
}

impl<'a> RepoTx<'a> {
    /// Wraps a transaction that has locked the repository's row, or has just made it.
    pub fn new(ctx: RepoContext<'a>, tx: Tx, repo: Repo) -> Self {
        Self {
            tx,
            ctx,
            repo,
            dirty: Dirty::default(),
        }
    }

    /// Runs the scheduler, moves incidents on, queues follow-up jobs and writes messages. Then it
    /// commits all of that together with the change itself.
    pub async fn commit(mut self) -> Result<()> {
        if !self.put_off_scheduler().await? {
            let locks = self.run_scheduler().await?;
            self.queue_after_apply_hooks().await?;
            for id in std::mem::take(&mut self.tx.changes.rollouts) {
                self.follow_up_rollout(&id).await?;
            }
            for id in std::mem::take(&mut self.dirty.pulls) {
                self.follow_up_pull(&id).await?;
            }
            self.notify().backlog(&locks).await?;
        }
        for apply in std::mem::take(&mut self.tx.changes.finished_applies) {
            self.notify().apply_event(&apply).await?;
        }
        for event in std::mem::take(&mut self.dirty.incidents) {
            self.notify().incident(&event).await?;
            self.notify().incident_events(&event).await?;
        }
        self.tx.commit().await
    }

    async fn follow_up_rollout(&mut self, id: &RolloutId) -> Result<()> {
        let mut rollout = self.tx.rollout(id).await?;
        let targets = self.tx.targets(id).await?;
        if rollout.problem.is_none() && targets.iter().all(Target::is_over) {
            if !rollout.resolved {
                self.offer_to_destroy(&rollout, &targets).await?;
            }
            rollout.resolved = true;
            self.tx.save_rollout(&rollout).await?;
        }
        let incident = self.update_rollout_incident(&rollout, &targets).await?;
        self.dirty
            .pulls
            .extend(targets.first().and_then(Target::applied_pull).cloned());
        self.notify()
            .rollout(&rollout, &targets, incident.as_ref())
            .await
    }

    async fn follow_up_pull(&mut self, id: &PullId) -> Result<()> {
        let tracked = self.tx.pull(id).await?;
        let summary = self.queries().pull_summary(&tracked).await?;
        self.queue_merge_or_approval(&tracked, &summary).await?;
        self.notify().pull(&tracked, &summary).await
    }

    /// Has the commit bring a pull's messages up to date, and see whether it is to be approved or
    /// merged.
    pub fn refresh_pull(&mut self, pull: &PullId) {
        self.dirty.pulls.insert(pull.clone());
    }

    /// Has the commit look at a rollout though none of its rows has changed.
    pub fn refresh_rollout(&mut self, rollout: &RolloutId) {
        self.tx.changes.rollouts.insert(rollout.clone());
    }

    /// Writes the messages of a pull at once, for a head that it is about to leave.
    pub async fn notify_of_old_head(&mut self, tracked: &TrackedPull) -> Result<()> {
        let summary = self.queries().pull_summary(tracked).await?;
        self.notify().pull(tracked, &summary).await
    }

    /// Queues the job that sees to the repository's timers, as one of them may have been set.
    pub async fn queue_sweep(&mut self) -> Result<()> {
        let repo = self.repo.name.clone();
        self.tx.enqueue(&Job::Sweep { repo }).await
    }

    pub async fn save_repo(&mut self, repo: &Repo) -> Result<()> {
        self.repo = repo.clone();
        self.tx.update_repo(repo).await
    }

    pub fn queries(&mut self) -> Queries<'_> {
        self.ctx.queries(&mut self.tx, &self.repo)
    }

    /// Returns a writer for the messages that do not follow from stored state, such as notices and
    /// answers.
    pub fn notify(&mut self) -> Notifier<'_> {
        Notifier::new(self.ctx, &mut self.tx, &self.repo)
    }
}

impl Deref for RepoTx<'_> {
    type Target = Tx;

    fn deref(&self) -> &Tx {
        &self.tx
    }
}

impl DerefMut for RepoTx<'_> {
    fn deref_mut(&mut self) -> &mut Tx {
        &mut self.tx
    }
}
