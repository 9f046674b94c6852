//! Approves a pull that changes nothing, merges it, and takes the approval back if that stops being so.

use std::time::Duration;

use anyhow::Result;

use super::app::Scope;
use super::clearance;
use super::publish::{Audience, Publisher, Standing};
use crate::domain::PullId;
use crate::domain::job::Job;
use crate::domain::no_op::{NoOp, Step, Task, Verdict, next_task};
use crate::domain::pull::{Repo, TrackedPull};
use crate::domain::remote::{RemoteError, unless_gone};
use crate::domain::run::RunResults;
use crate::render::Page;
use crate::render::view::{Deed, Notice};
use crate::store::{Priority, Tx};

/// A forge declines until it has taken in the approval, and the status of the plan.
const QUIET_FAILURES: u32 = 4;
/// No webhook says that a check has passed. Each pause is a tenth of the wait so far, within these bounds.
const PAUSES: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(15 * 60));

struct Finishing<'a> {
    scope: Scope<'a>,
    tracked: TrackedPull,
    no_op: NoOp,
    plans: Option<RunResults>,
}

pub async fn consider(publisher: &mut Publisher<'_>, tracked: &TrackedPull, standing: &Standing) -> Result<()> {
    if due(publisher, tracked, standing).await?.is_some() {
        publisher.tx.enqueue(&Job::FinishNoOp { repo: publisher.repo.name.clone(), pull: tracked.id.clone() }).await?;
    }
    Ok(())
}

pub async fn finish(scope: Scope<'_>, pull: &PullId, failures: u32) -> Result<()> {
    let Some((task, finishing)) = Finishing::load(scope, pull).await? else { return Ok(()) };
    let done = match task {
        Task::Withdraw => return finishing.withdraw().await,
        Task::Approve => finishing.approve().await,
        Task::Merge => finishing.merge().await,
    };
    let Err(error) = done else { return Ok(()) };
    let is_refusal = matches!(
        error.downcast_ref(),
        Some(RemoteError::Denied(_) | RemoteError::Declined(_) | RemoteError::Invalid(_))
    );
    if !is_refusal || failures < QUIET_FAILURES {
        return Err(error);
    }
    let notice = |repo: &Repo| Some(Notice { detail: scope.app.describe(&error), ..Notice::of(Deed::NoOpStuck, repo) });
    finishing.record(|no_op, _| NoOp { step: Step::GivenUp, ..no_op }, notice).await
}

/// The task, with the record that it is about. An approval stands for the latest run that has met the rule.
async fn due(
    publisher: &mut Publisher<'_>,
    tracked: &TrackedPull,
    standing: &Standing,
) -> Result<Option<(Task, NoOp)>> {
    let (TrackedPull { id, pull, .. }, mut so_far) = (tracked, publisher.tx.no_op(&tracked.id).await?);
    let run =
        standing.current.as_ref().filter(|_| standing.no_op == Verdict::Yes).map(|current| current.run.id.clone());
    if let Some((no_op, run)) =
        so_far.as_mut().zip(run.as_ref()).filter(|(it, run)| it.head == pull.head && it.run != **run)
    {
        no_op.run = run.clone();
        publisher.tx.save_no_op(no_op).await?;
    }
    let merges = publisher.scope.config.no_op.as_ref().is_some_and(|rule| rule.merge);
    let new = |run| NoOp {
        pull: id.clone(),
        head: pull.head.clone(),
        run,
        step: Step::Approving,
        approved_at: None,
        is_digested: false,
    };
    Ok(match next_task(standing.no_op, merges, &pull.head, so_far.as_ref()).filter(|_| pull.is_open()) {
        Some(Task::Approve) => run.map(|run| (Task::Approve, new(run))),
        task => task.zip(so_far),
    })
}

impl<'a> Finishing<'a> {
    async fn load(scope: Scope<'a>, pull: &PullId) -> Result<Option<(Task, Self)>> {
        let (mut tx, repo) = scope.lock().await?;
        let (tracked, publisher) = (tx.pull(pull).await?, &mut Publisher { scope, tx: &mut tx, repo: &repo });
        let standing = publisher.standing(&tracked).await?;
        let due = due(publisher, &tracked, &standing).await?;
        tx.commit().await?;
        Ok(due.map(|(task, no_op)| (task, Self { scope, tracked, no_op, plans: standing.current })))
    }

    async fn approve(&self) -> Result<()> {
        let (Scope { forge, name, config, .. }, pull) = (self.scope, &self.tracked.pull);
        if !self.is_unchanged_and_unopposed().await? || !self.begin(Task::Approve, Step::Approving).await? {
            return Ok(());
        }
        if !forge.is_approving(name, pull).await? {
            forge.approve(name, pull).await?;
        }
        let deed =
            if config.no_op.as_ref().is_some_and(|rule| rule.merge) { Deed::NoOpToMerge } else { Deed::NoOpApproved };
        let approved = |no_op, now| NoOp { step: Step::Approved, approved_at: Some(now), ..no_op };
        self.record(approved, |repo| Some(self.notice(deed, repo))).await
    }

    async fn merge(&self) -> Result<()> {
        let (Scope { forge, name, config, .. }, pull) = (self.scope, &self.tracked.pull);
        if !self.is_unchanged_and_unopposed().await? {
            return Ok(());
        }
        if !forge.is_approving(name, pull).await? {
            // Someone has dismissed the approval, which is their way to say no.
            return self.record(|no_op, _| NoOp { step: Step::GivenUp, ..no_op }, |_| None).await;
        }
        let is_ready = forge.unpassed_checks(name, pull).await?.is_empty()
            && forge.obstacle(name, pull).await?.is_none()
            && self.is_way_clear().await?;
        if !is_ready {
            return self.look_again().await;
        }
        if self.begin(Task::Merge, Step::Merging).await? {
            forge.merge(name, pull, config.merge_method).await?;
            self.record(|no_op, _| NoOp { step: Step::HandedOver, ..no_op }, |_| None).await?;
            self.wake(Job::SyncPull { repo: name.clone(), number: pull.number }, Duration::ZERO).await?;
        }
        Ok(())
    }

    async fn withdraw(&self) -> Result<()> {
        let Scope { app, forge, name, .. } = self.scope;
        let why = app
            .renderer_for(Some(name))
            .terminal(Page::Notice(&self.notice(Deed::NoOpWithdrawn, &self.scope.follow().await?)));
        unless_gone(forge.withdraw_approval(name, self.tracked.pull.number, &why).await)?;
        let notice = |repo: &Repo| self.no_op.approved_at.map(|_| self.notice(Deed::NoOpWithdrawn, repo));
        self.record(|no_op, _| no_op.withdrawn(), notice).await
    }

    /// Whatever makes this false also has the pull looked at again once it is over.
    async fn is_unchanged_and_unopposed(&self) -> Result<bool> {
        let (Scope { forge, name, .. }, pull) = (self.scope, &self.tracked.pull);
        if forge.pull(name, pull.number).await? != *pull {
            return self
                .wake(Job::SyncPull { repo: name.clone(), number: pull.number }, Duration::ZERO)
                .await
                .map(|()| false);
        }
        Ok(!clearance::writers_reviews(self.scope, pull).await?.iter().any(|review| review.objects))
    }

    /// Its plans are up to date only once every earlier merge has had its effect. Nor does it merge into a lock.
    async fn is_way_clear(&self) -> Result<bool> {
        let repo = self.scope.follow().await?;
        if self.scope.mirror().fetch_branch(&repo.apply_branch).await? != repo.cursor {
            return self.wake(Job::Reconcile { repo: repo.name }, Duration::ZERO).await.map(|()| false);
        }
        let (mut tx, projects) =
            (self.scope.read().await?, self.plans.iter().flat_map(|run| &run.plans).map(|plan| &plan.project));
        let is_behind = tx
            .live_targets(&repo.id)
            .await?
            .iter()
            .filter(|target| target.is_owed() && !target.is_over())
            .any(|target| {
                projects.clone().any(|own| own.key == target.project.key || own.upstream.contains(&target.project.key))
            });
        let is_locked =
            tx.locks(&repo.id).await?.iter().filter(|lock| lock.is_held && !lock.is_of(&self.tracked.id)).any(|lock| {
                lock.is_freeze() || projects.clone().any(|own| lock.holder.project.as_ref() == Some(&own.name))
            });
        Ok(!is_behind && !is_locked && !repo.rewritten)
    }

    /// Records a step before the forge is asked to take it, if the task is still the one that is due.
    async fn begin(&self, task: Task, step: Step) -> Result<bool> {
        let (mut tx, repo) = self.scope.lock().await?;
        let (tracked, publisher) =
            (tx.pull(&self.tracked.id).await?, &mut Publisher { scope: self.scope, tx: &mut tx, repo: &repo });
        let standing = publisher.standing(&tracked).await?;
        let due = due(publisher, &tracked, &standing).await?;
        let Some((_, no_op)) = due.filter(|(now, no_op)| *now == task && no_op.head == self.no_op.head) else {
            return Ok(false);
        };
        tx.save_no_op(&NoOp { step, ..no_op }).await?;
        tx.commit().await.map(|()| true)
    }

    async fn record(
        &self,
        change: impl FnOnce(NoOp, i64) -> NoOp,
        notice: impl FnOnce(&Repo) -> Option<Notice>,
    ) -> Result<()> {
        let (mut tx, repo) = self.scope.lock().await?;
        let no_op = change(self.stored(&mut tx).await?, tx.now);
        tx.save_no_op(&no_op).await?;
        tx.enqueue(&Job::Sweep { repo: repo.name.clone() }).await?;
        let (tracked, mut publisher) =
            (tx.pull(&no_op.pull).await?, Publisher { scope: self.scope, tx: &mut tx, repo: &repo });
        if let Some(notice) = notice(&repo) {
            let audience = Audience { is_quiet: no_op.step != Step::GivenUp, ..Audience::of_pull(&tracked) };
            publisher.announce(&format!("no-op:{}:{:?}", no_op.run, no_op.step), &audience, &notice).await?;
        }
        publisher.pull(&tracked).await?;
        tx.commit().await
    }

    async fn stored(&self, tx: &mut Tx) -> Result<NoOp> {
        let stored = tx.no_op(&self.tracked.id).await?.filter(|stored| stored.head == self.no_op.head);
        Ok(stored.unwrap_or_else(|| self.no_op.clone()))
    }

    fn notice(&self, deed: Deed, repo: &Repo) -> Notice {
        let projects = self.plans.iter().flat_map(|run| &run.plans).map(|plan| plan.project.name.clone()).collect();
        Notice { projects, detail: self.no_op.head.short().to_owned(), ..Notice::of(deed, repo) }
    }

    async fn look_again(&self) -> Result<()> {
        let waited = self.scope.read().await?.now.abs_diff(self.no_op.approved_at.unwrap_or_default());
        let pause = Duration::from_millis(waited / 10).clamp(PAUSES.0, PAUSES.1);
        self.wake(Job::FinishNoOp { repo: self.scope.name.clone(), pull: self.tracked.id.clone() }, pause).await
    }

    async fn wake(&self, job: Job, delay: Duration) -> Result<()> {
        let mut tx = self.scope.app.store.write().await?;
        tx.schedule(&job, delay, Priority::Normal).await?;
        tx.commit().await
    }
}
