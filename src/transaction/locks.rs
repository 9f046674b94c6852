//! Takes, hands out and frees locks.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::RepoTx;
use crate::domain::project::Project;
use crate::domain::pull::TrackedPull;
use crate::domain::rollout::holder::{Holder, LockKind};
use crate::domain::rollout::lock::{Lock, grant};
use crate::domain::rollout::schedule::next_states;
use crate::domain::rollout::target::{Target, TargetState};
use crate::domain::{ProjectId, PullId};
use crate::notify::Audience;
use crate::render::view::{self, Notice, NoticeKind};
use crate::store::new_id;

impl RepoTx<'_> {
    /// Makes a lock, without storing it. With no project it is a freeze.
    pub async fn new_lock(
        &mut self,
        project: Option<&Project>,
        pull: Option<&TrackedPull>,
        kind: LockKind,
        login: &str,
    ) -> Result<Lock> {
        let project_id = match project {
            Some(project) => Some(self.tx.project_id(&self.repo.id, &project.key).await?),
            None => None,
        };
        let holder = Holder {
            kind,
            project: project.map(|project| project.name.clone()),
            pull: pull.map(|tracked| tracked.pull.number),
            login: login.to_owned(),
            reason: None,
            expires_at: None,
        };
        Ok(Lock {
            id: new_id().into(),
            project: project_id,
            pull: pull.map(|tracked| tracked.id.clone()),
            is_held: !matches!(kind, LockKind::Planned | LockKind::Automatic),
            holder,
        })
    }

    /// Stores a lock, and has the pulls that plan its project say who holds it.
    pub async fn take_lock(&mut self, lock: &Lock) -> Result<()> {
        self.tx.save_lock(&self.repo.id, lock).await?;
        self.refresh_pulls_under(lock).await
    }

    /// Takes each weekly freeze whose time it is. Whatever may start an apply calls this, so that a
    /// timer which is late lets nothing through.
    pub async fn begin_due_freezes(&mut self) -> Result<()> {
        let now = self.tx.now;
        let freezes = self.ctx.config.freezes.iter();
        let mut due = Vec::from_iter(freezes.filter_map(|it| Some((it.window_at(now)?, it))));
        due.retain(|(window, _)| window.start <= now);
        due.sort_by_key(|(window, _)| (window.start, std::cmp::Reverse(window.end)));
        for (window, freeze) in due {
            if !self.tx.begin_freeze(&self.repo.id, window.start).await? {
                continue;
            }
            let mut lock = self.new_lock(None, None, LockKind::Scheduled, "").await?;
            lock.holder.reason.clone_from(&freeze.reason);
            lock.holder.expires_at = Some(window.end);
            self.take_lock(&lock).await?;
            let locks = view::Lock::grouped([&lock.holder]);
            let notice = Notice::of(NoticeKind::Frozen { locks }, &self.repo);
            self.notify()
                .announce(
                    &format!("frozen:{}", lock.id),
                    &Audience::default(),
                    &notice,
                )
                .await?;
            self.queue_sweep().await?;
        }
        Ok(())
    }

    /// Puts a pull in the queue for each project that it neither holds nor waits for. Returns the
    /// projects' ids.
    pub async fn queue_for_locks(
        &mut self,
        pull: &TrackedPull,
        projects: &[&Project],
        kind: LockKind,
        login: &str,
    ) -> Result<Vec<ProjectId>> {
        let known = self.tx.locks(&self.repo.id).await?;
        let mut ids = Vec::new();
        for project in projects {
            let mut lock = self
                .new_lock(Some(project), Some(pull), kind, login)
                .await?;
            ids.extend(lock.project.clone());
            match known
                .iter()
                .find(|own| own.is_of(&pull.id) && own.project == lock.project)
            {
                Some(own)
                    if own.holder.kind == LockKind::Automatic && kind == LockKind::Planned =>
                {
                    lock = Lock {
                        id: own.id.clone(),
                        is_held: own.is_held,
                        ..lock
                    };
                }
                Some(own) if own.is_held => continue,
                Some(own) => {
                    lock.id = own.id.clone();
                    lock.holder.kind = own.holder.kind;
                }
                None => {}
            }
            self.tx.save_lock(&self.repo.id, &lock).await?;
        }
        Ok(ids)
    }

    /// Frees those of a pull's locks that `is_done` picks.
    pub async fn release_locks_of(
        &mut self,
        pull: &PullId,
        is_done: impl Fn(&Lock) -> bool,
    ) -> Result<()> {
        for lock in self
            .tx
            .locks(&self.repo.id)
            .await?
            .iter()
            .filter(|lock| lock.is_of(pull) && is_done(lock))
        {
            self.release_lock(lock).await?;
        }
        Ok(())
    }

    /// Frees all locks of a pull that has landed. Returns the projects in which its code was live.
    pub async fn release_landed_pull(&mut self, pull: &PullId) -> Result<Vec<ProjectId>> {
        self.release_locks_of(pull, |_| true).await?;
        self.tx.land_live_pull(pull, &self.repo.cursor).await
    }

    /// Frees a lock. A freeze leaves one on each project that something waited for, until a person
    /// confirms that backlog.
    pub async fn release_lock(&mut self, lock: &Lock) -> Result<()> {
        self.tx.remove_lock(&lock.id).await?;
        self.dirty.pulls.extend(lock.pull.clone());
        self.refresh_pulls_under(lock).await?;
        if !lock.is_freeze() {
            return Ok(());
        }
        let live = self.tx.live_targets(&self.repo.id).await?;
        let is_frozen = |target: &&Target| matches!(&target.state, TargetState::Locked(holder) if holder.project.is_none());
        let frozen: BTreeMap<_, _> = live
            .iter()
            .filter(is_frozen)
            .map(|target| (&target.project_id, &target.project))
            .collect();
        for project in frozen.into_values() {
            let backlog = self
                .new_lock(Some(project), None, LockKind::Backlog, &lock.holder.login)
                .await?;
            self.tx.save_lock(&self.repo.id, &backlog).await?;
        }
        Ok(())
    }

    /// Frees the locks that have lost their purpose, and gives waiting pulls those that they can
    /// have now.
    pub(super) async fn hand_out_locks(
        &mut self,
        targets: &[Target],
        locks: &mut Vec<Lock>,
    ) -> Result<()> {
        let is_needless = |lock: &mut Lock| {
            let mut users = targets
                .iter()
                .filter(|target| lock.covers(&target.project_id) && !target.is_over());
            match lock.holder.kind {
                LockKind::Automatic => {
                    !users.any(|target| target.applied_pull() == lock.pull.as_ref())
                }
                LockKind::Backlog => !users.any(|target| target.state.is_pending()),
                _ => false,
            }
        };
        for lock in locks.extract_if(.., is_needless).collect::<Vec<_>>() {
            self.release_lock(&lock).await?;
        }

        let waiting: BTreeSet<PullId> = locks
            .iter()
            .filter(|lock| !lock.is_held)
            .filter_map(|lock| lock.pull.clone())
            .collect();
        if waiting.is_empty() {
            return Ok(());
        }
        let is_merging = |(target, next): &(&Target, TargetState)| {
            target.cause.is_owed() && matches!(next, TargetState::Queued | TargetState::Running)
        };
        let busy: BTreeSet<&ProjectId> = targets
            .iter()
            .zip(next_states(targets, locks, &self.ctx.config.stages))
            .filter(is_merging)
            .map(|(target, _)| &target.project_id)
            .collect();
        let before = locks.clone();
        let granted = grant(locks, |project| busy.contains(project));
        for (lock, _) in locks
            .iter()
            .zip(&before)
            .filter(|(now, before)| now != before)
        {
            self.take_lock(lock).await?;
        }
        for pull in &granted {
            self.notify().granted(pull, &before).await?;
        }
        self.dirty.pulls.extend(waiting);
        Ok(())
    }

    async fn refresh_pulls_under(&mut self, lock: &Lock) -> Result<()> {
        if lock.is_shown() {
            self.dirty.pulls.extend(
                self.tx
                    .pulls_planning(&self.repo.id, lock.project.as_ref())
                    .await?,
            );
        }
        Ok(())
    }
}
