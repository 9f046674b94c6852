//! Does what time alone calls for: it ends locks and held plans, raises overdue waits and reminders, sends digests,
//! and has drift looked for.

use std::time::Duration;

use anyhow::Result;

use super::progress::{self, Touched};
use super::publish::{Audience, Publisher};
use super::scope::Scope;
use super::{drift, locks};
use crate::domain::incident::Subject;
use crate::domain::job::Job;
use crate::domain::rollout::Cause;
use crate::domain::{Timestamp, later};
use crate::render::view::{Deed, Notice};
use crate::store::Priority;

/// After this, a plan of the apply branch that someone asked for can no longer be confirmed or promoted.
const REQUESTED_PLAN_LIFE: Duration = Duration::from_secs(24 * 3600);

struct Sweep<'a> {
    publisher: Publisher<'a>,
    touched: Touched,
    next: Option<Timestamp>,
}

pub async fn sweep(scope: Scope<'_>) -> Result<()> {
    scope.follow().await?;
    let (mut tx, repo) = scope.lock().await?;
    let mut sweep =
        Sweep { publisher: Publisher { scope, tx: &mut tx, repo: &repo }, touched: Touched::default(), next: None };
    let has_freed = sweep.end_locks().await?;
    sweep.look_at_rollouts().await?;
    sweep.remind().await?;
    sweep.digest().await?;
    sweep.look_for_drift().await?;
    let Sweep { mut publisher, touched, next } = sweep;
    if has_freed || !touched.rollouts.is_empty() {
        progress::advance(&mut publisher, touched).await?;
    }
    if let Some(next) = next {
        let delay = Duration::from_millis(next.abs_diff(tx.now));
        tx.schedule(&Job::Sweep { repo: repo.name.clone() }, delay, Priority::Normal).await?;
    }
    tx.commit().await?;
    scope.app.kept_plans.discard_unwanted(scope).await
}

impl Sweep<'_> {
    /// If the time is yet to come, the next sweep will be no later.
    fn has_come(&mut self, time: Option<Timestamp>) -> bool {
        let now = self.publisher.tx.now;
        self.next = self.next.into_iter().chain(time.filter(|time| *time > now)).min();
        time.is_some_and(|time| time <= now)
    }

    async fn end_locks(&mut self) -> Result<bool> {
        let mut expired = self.publisher.tx.locks(&self.publisher.repo.id).await?;
        expired.retain(|lock| self.has_come(lock.holder.expires_at));
        for together in expired.chunk_by(|a, b| (&a.pull, &a.holder.login) == (&b.pull, &b.holder.login)) {
            let audience = match &together[0].pull {
                Some(pull) => Audience::of_pull(&self.publisher.tx.pull(pull).await?),
                None => Audience::default(),
            };
            let locks = self.publisher.lock_views(together).await?;
            let notice = Notice { locks, ..Notice::of(Deed::Expired, self.publisher.repo) };
            self.publisher.announce(&format!("expired:{}", together[0].id), &audience, &notice).await?;
        }
        for lock in &expired {
            locks::release(&mut self.publisher, lock, &mut self.touched).await?;
        }
        Ok(!expired.is_empty())
    }

    async fn look_at_rollouts(&mut self) -> Result<()> {
        let (repo, overdue_after) = (self.publisher.repo, self.publisher.scope.app.settings.overdue_after.0);
        for rollout in self.publisher.tx.live_rollouts(&repo.id).await? {
            let targets = self.publisher.tx.targets(&rollout.id).await?;
            let subject = Subject::Rollout(rollout.id.clone());
            if rollout.cause.is_owed()
                && targets.iter().any(|target| target.state.is_expected_wait())
                && self.publisher.tx.current_incident(&repo.id, &subject).await?.is_none()
                && self.has_come(Some(later(rollout.created_at, overdue_after)))
            {
                self.publisher.open_incident(&subject).await?;
                self.touched.rollouts.insert(rollout.id.clone());
            }
            for target in targets.iter().filter(|target| target.cause == Cause::Branch) {
                let unpromoted = target.fresh_plan.as_ref().filter(|_| target.state.is_unpromoted());
                let Some(plan) = target.held_plan().or(unpromoted) else { continue };
                let planned_at = self.publisher.tx.planned_at(plan).await?;
                if self.has_come(Some(later(planned_at, REQUESTED_PLAN_LIFE))) {
                    progress::set_state(&mut self.publisher, target, &target.voided(), &mut self.touched).await?;
                }
            }
        }
        Ok(())
    }

    async fn digest(&mut self) -> Result<()> {
        let Some(time) = self.publisher.scope.config.digest_at() else { return Ok(()) };
        let mut is_due = false;
        for no_op in self.publisher.tx.undigested(&self.publisher.repo.id).await? {
            is_due |= self.has_come(no_op.approved_at.map(|at| time.first_after(at)));
        }
        if is_due { self.publisher.digest(time.last_before(self.publisher.tx.now)).await } else { Ok(()) }
    }

    async fn look_for_drift(&mut self) -> Result<()> {
        let (scope, repo) = (self.publisher.scope, self.publisher.repo);
        drift::close_unless(&mut self.publisher, |project| scope.config.watches_for_drift(project)).await?;
        let next = drift::next_check(scope, self.publisher.tx, repo).await?;
        if self.has_come(next) {
            let job = Job::Drift { repo: repo.name.clone(), project: None };
            self.publisher.tx.schedule(&job, Duration::ZERO, Priority::Low).await?;
        }
        Ok(())
    }

    async fn remind(&mut self) -> Result<()> {
        let first_silence = self.publisher.scope.app.settings.remind_after.0;
        for mut incident in self.publisher.tx.current_incidents(&self.publisher.repo.id).await? {
            if self.has_come(incident.next_reminder(first_silence)) {
                (incident.reminders, incident.announced_at) = (incident.reminders + 1, self.publisher.tx.now);
                self.publisher.tx.save_incident(&incident).await?;
                self.publisher.reminder(&incident).await?;
                self.has_come(incident.next_reminder(first_silence));
            }
        }
        Ok(())
    }
}
