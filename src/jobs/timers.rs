//! Does what time alone calls for: it ends locks and held plans, raises overdue waits and
//! reminders, sends digests, and has drift looked for.

use std::time::Duration;

use anyhow::Result;

use super::drift;
use crate::app::repo_context::RepoContext;
use crate::domain::no_op::NoOp;
use crate::domain::pull::Repo;
use crate::domain::queue::job::Job;
use crate::domain::rollout::Trigger;
use crate::domain::rollout::incident::Subject;
use crate::domain::{Timestamp, later};
use crate::notify::Audience;
use crate::render::view::{Notice, NoticeKind};
use crate::store::Priority;
use crate::transaction::RepoTx;

/// After this, a repair or a plan of the apply branch that someone asked for can no longer be confirmed or
/// promoted.
const REQUESTED_PLAN_LIFE: Duration = Duration::from_secs(24 * 3600);

struct Sweep<'a> {
    ctx: RepoContext<'a>,
    tx: RepoTx<'a>,
    repo: &'a Repo,
    next: Option<Timestamp>,
}

pub async fn sweep(ctx: RepoContext<'_>) -> Result<()> {
    ctx.repo().await?;
    let (tx, repo) = ctx.lock().await?;
    let mut sweep = Sweep {
        ctx,
        tx,
        repo: &repo,
        next: None,
    };
    sweep.begin_freezes().await?;
    sweep.end_locks().await?;
    sweep.look_at_rollouts().await?;
    sweep.remind().await?;
    sweep.digest().await?;
    sweep.look_for_drift().await?;
    let Sweep { mut tx, next, .. } = sweep;
    if let Some(next) = next {
        let delay = Duration::from_millis(next.abs_diff(tx.now));
        tx.schedule(
            &Job::Sweep {
                repo: repo.name.clone(),
            },
            delay,
            Priority::Normal,
        )
        .await?;
    }
    tx.commit().await?;
    ctx.discard_held_plans().await
}

impl Sweep<'_> {
    /// Returns whether a time has come. If it is still ahead, the job will run again no later.
    fn has_come(&mut self, time: Option<Timestamp>) -> bool {
        let now = self.tx.now;
        self.next = self
            .next
            .into_iter()
            .chain(time.filter(|time| *time > now))
            .min();
        time.is_some_and(|time| time <= now)
    }

    async fn begin_freezes(&mut self) -> Result<()> {
        for freeze in &self.ctx.config.freezes {
            self.has_come(freeze.window_at(self.tx.now).map(|window| window.start));
        }
        self.tx.begin_due_freezes().await
    }

    async fn end_locks(&mut self) -> Result<()> {
        let mut expired = self.tx.locks(&self.repo.id).await?;
        expired.retain(|lock| self.has_come(lock.holder.expires_at));
        for together in
            expired.chunk_by(|a, b| (&a.pull, &a.holder.login) == (&b.pull, &b.holder.login))
        {
            let audience = match &together[0].pull {
                Some(pull) => Audience::of_pull(&self.tx.pull(pull).await?),
                None => Audience::default(),
            };
            let locks = self.tx.queries().lock_views(together).await?;
            let notice = Notice::of(NoticeKind::Expired { locks }, self.repo);
            self.tx
                .notify()
                .announce(&format!("expired:{}", together[0].id), &audience, &notice)
                .await?;
        }
        for lock in &expired {
            self.tx.release_lock(lock).await?;
        }
        Ok(())
    }

    async fn look_at_rollouts(&mut self) -> Result<()> {
        let repo = self.repo;
        let overdue_after = self.ctx.app.settings.overdue_after.0;
        for rollout in self.tx.live_rollouts(&repo.id).await? {
            let targets = self.tx.targets(&rollout.id).await?;
            let subject = Subject::Rollout(rollout.id.clone());
            if rollout.cause.is_owed()
                && targets.iter().any(|target| target.state.is_expected_wait())
                && self
                    .tx
                    .current_incident(&repo.id, &subject)
                    .await?
                    .is_none()
                && self.has_come(Some(later(rollout.created_at, overdue_after)))
            {
                self.tx.mark_overdue(&rollout.id);
            }
            for target in targets
                .iter()
                .filter(|target| target.cause == Trigger::Branch || target.repair().is_some())
            {
                let unpromoted = target
                    .fresh_plan
                    .as_ref()
                    .filter(|_| target.state.is_unpromoted());
                let Some(plan) = target.held_plan().or(unpromoted) else {
                    continue;
                };
                let planned_at = self.tx.planned_at(plan).await?;
                if self.has_come(Some(later(planned_at, REQUESTED_PLAN_LIFE))) {
                    self.tx.set_state(target, &target.voided()).await?;
                }
            }
        }
        Ok(())
    }

    async fn digest(&mut self) -> Result<()> {
        let Some(time) = self.ctx.config.digest_at() else {
            return Ok(());
        };
        let mut is_due = false;
        for no_op in self.tx.undigested(&self.repo.id).await? {
            is_due |= self.has_come(no_op.approved_at.map(|at| time.first_after(at)));
        }
        if !is_due {
            return Ok(());
        }
        let due = time.last_before(self.tx.now);
        let mut pulls = Vec::new();
        for no_op in self
            .tx
            .undigested(&self.repo.id)
            .await?
            .into_iter()
            .filter(|it| it.approved_at < Some(due))
        {
            let tracked = self.tx.pull(&no_op.pull).await?;
            if no_op.stands_behind(&tracked.pull.head) {
                pulls.push(tracked);
            }
            self.tx
                .save_no_op(&NoOp {
                    is_digested: true,
                    ..no_op
                })
                .await?;
        }
        self.tx.notify().digest(due, &pulls).await
    }

    async fn look_for_drift(&mut self) -> Result<()> {
        let ctx = self.ctx;
        let repo = self.repo;
        self.tx
            .close_drift_unless(|project| ctx.config.watches_for_drift(project))
            .await?;
        let next = drift::next_check(ctx, &mut self.tx, repo).await?;
        if self.has_come(next) {
            let job = Job::Drift {
                repo: repo.name.clone(),
                project: None,
            };
            self.tx
                .schedule(&job, Duration::ZERO, Priority::Low)
                .await?;
        }
        Ok(())
    }

    async fn remind(&mut self) -> Result<()> {
        let first_silence = self.ctx.app.settings.remind_after.0;
        for incident in self.tx.current_incidents(&self.repo.id).await? {
            if self.has_come(incident.next_reminder(first_silence)) {
                let incident = self.tx.remind_of(incident).await?;
                self.has_come(incident.next_reminder(first_silence));
            }
        }
        Ok(())
    }
}
