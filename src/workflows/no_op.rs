//! Approves a pull that changes nothing, merges it, and takes the approval back if that stops being so.

use std::time::Duration;

use anyhow::Result;

use super::automerge;
use super::clearance;
use super::notify::Audience;
use super::scope::Scope;
use crate::domain::job::Job;
use crate::domain::no_op::{NoOp, Step, Task, is_way_clear};
use crate::domain::pull::{Repo, TrackedPull};
use crate::domain::remote::{RemoteError, unless_gone};
use crate::domain::run::ProjectPlan;
use crate::domain::{PullId, Timestamp, later};
use crate::render::Page;
use crate::render::view::{Notice, NoticeKind};
use crate::store::Priority;
use crate::workflows::transaction::RepoTx;

/// A forge declines until it has taken in the approval, and the status of the plan.
const QUIET_FAILURES: u32 = 4;
/// No webhook says that a check has passed. Each pause is half the wait so far, within these bounds.
const PAUSES: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(15 * 60));

struct Finishing<'a> {
    scope: Scope<'a>,
    repo: Repo,
    tracked: TrackedPull,
    no_op: NoOp,
    plans: Vec<ProjectPlan>,
}

pub async fn finish(scope: Scope<'_>, pull: &PullId, failures: u32) -> Result<()> {
    let (mut tx, repo) = scope.lock().await?;
    let due = Finishing::due(scope, &mut tx, repo, pull).await?;
    tx.commit().await?;
    let Some((task, finishing)) = due else { return Ok(()) };
    let done = match task {
        Task::Approve => finishing.approve().await,
        Task::Merge => finishing.merge().await,
        Task::Withdraw => finishing.withdraw().await,
    };
    let Err(error) = done else { return Ok(()) };
    let is_refusal = matches!(
        error.downcast_ref(),
        Some(RemoteError::Denied(_) | RemoteError::Declined(_) | RemoteError::Invalid(_))
    );
    if !is_refusal || failures < QUIET_FAILURES {
        return Err(error);
    }
    let description = scope.app.describe(&error);
    if task == Task::Withdraw {
        finishing
            .record(|no_op, _| no_op, Some(("NoOpNotWithdrawn", NoticeKind::NoOpNotWithdrawn { error: description })))
            .await?;
        return Err(error);
    }
    finishing
        .record(
            |no_op, _| NoOp { step: Step::GivenUp, ..no_op },
            Some(("NoOpStuck", NoticeKind::NoOpStuck { error: description })),
        )
        .await
}

impl<'a> Finishing<'a> {
    async fn due(scope: Scope<'a>, tx: &mut RepoTx<'_>, repo: Repo, pull: &PullId) -> Result<Option<(Task, Self)>> {
        let tracked = tx.pull(pull).await?;
        let summary = tx.queries().pull_summary(&tracked).await?;
        let task = tx.no_op_task(&tracked, &summary).await?;
        let plans = summary.current.map(|current| current.plans).unwrap_or_default();
        Ok(task.map(|(task, no_op)| (task, Self { scope, repo, tracked, no_op, plans })))
    }

    async fn approve(&self) -> Result<()> {
        let (Scope { forge, name, config, .. }, pull) = (self.scope, &self.tracked.pull);
        if !self.is_unchanged_and_unopposed().await? || !self.begin(Task::Approve, Step::Approving).await? {
            return Ok(());
        }
        if !forge.is_approving(name, pull).await? {
            forge.approve(name, pull).await?;
        }
        let merges = config.no_op().is_some_and(|rule| rule.merge);
        let commit = self.commit();
        let notice = if merges {
            ("NoOpToMerge", NoticeKind::NoOpToMerge { commit })
        } else {
            ("NoOpApproved", NoticeKind::NoOpApproved { commit })
        };
        self.record(|no_op, now| NoOp { step: Step::Approved, approved_at: Some(now), ..no_op }, Some(notice)).await
    }

    /// What is likeliest to be in the way is asked first, as many pulls may be waiting.
    async fn merge(&self) -> Result<()> {
        let (Scope { forge, name, config, .. }, pull) = (self.scope, &self.tracked.pull);
        let checks = forge.unpassed_checks(name, pull, &config.status_names()).await?;
        if !checks.is_empty() || !self.is_way_clear().await? {
            return self.look_again(checks).await;
        }
        if !self.is_unchanged_and_unopposed().await? {
            return Ok(());
        }
        if !forge.is_approving(name, pull).await? {
            return self.leave_to_people().await;
        }
        if forge.obstacle(name, pull, &config.status_names()).await?.is_some() {
            return self.look_again(Vec::new()).await;
        }
        let method = automerge::chosen_method(self.scope, &self.repo).await?;
        if self.begin(Task::Merge, Step::Merging).await? {
            automerge::merge_now(self.scope, pull, method).await?;
            self.record(|no_op, _| NoOp { step: Step::HandedOver, ..no_op }, None).await?;
            self.wake(Job::SyncPull { repo: name.clone(), number: pull.number }, Duration::ZERO).await?;
        }
        Ok(())
    }

    async fn withdraw(&self) -> Result<()> {
        let (Scope { app, forge, name, .. }, pull) = (self.scope, &self.tracked.pull);
        // After a push it may have been the forge that took the approval away.
        if self.no_op.step == Step::Approved && self.no_op.head == pull.head && !forge.is_approving(name, pull).await? {
            return self.leave_to_people().await;
        }
        let kind = || NoticeKind::NoOpWithdrawn { commit: self.commit() };
        let why = app.renderer_for(Some(name)).terminal(Page::Notice(&self.notice(kind())));
        unless_gone(forge.withdraw_approval(name, pull.number, &why).await)?;
        self.record(|no_op, _| no_op.withdrawn(), self.no_op.approved_at.map(|_| ("NoOpWithdrawn", kind()))).await
    }

    async fn leave_to_people(&self) -> Result<()> {
        let notice = ("NoOpDismissed", NoticeKind::NoOpDismissed { commit: self.commit() });
        self.record(|no_op, _| NoOp { step: Step::Dismissed, ..no_op }, Some(notice)).await
    }

    /// Whatever makes this false also has the pull looked at again once it is over.
    async fn is_unchanged_and_unopposed(&self) -> Result<bool> {
        let (Scope { forge, name, .. }, pull) = (self.scope, &self.tracked.pull);
        if forge.pull(name, pull.number).await? != *pull {
            self.wake(Job::SyncPull { repo: name.clone(), number: pull.number }, Duration::ZERO).await?;
            return Ok(false);
        }
        Ok(!clearance::writers_reviews(self.scope, pull).await?.iter().any(|review| review.objects))
    }

    async fn is_way_clear(&self) -> Result<bool> {
        let (repo, mut tx) = (&self.repo, self.scope.read().await?);
        let (live, mut locks) = (tx.live_targets(&repo.id).await?, Vec::new());
        for lock in tx.locks(&repo.id).await? {
            let key = match &lock.project {
                Some(project) => Some(tx.project_key(project).await?),
                None => None,
            };
            locks.push((lock, key));
        }
        drop(tx);
        if repo.rewritten || !is_way_clear(&self.tracked.id, &self.plans, &live, &locks) {
            return Ok(false);
        }
        let has_moved = self.scope.mirror().fetch_branch(&repo.apply_branch).await? != repo.cursor;
        if has_moved {
            self.wake(Job::Reconcile { repo: repo.name.clone() }, Duration::ZERO).await?;
        }
        Ok(!has_moved)
    }

    /// Records a step before the forge is asked to take it, if the task is still the one that is due.
    async fn begin(&self, task: Task, step: Step) -> Result<bool> {
        let (mut tx, repo) = self.scope.lock().await?;
        match Self::due(self.scope, &mut tx, repo, &self.tracked.id).await? {
            Some((due, now)) if due == task && now.no_op.head == self.no_op.head => {
                tx.save_no_op(&NoOp { step, ..now.no_op }).await?;
                tx.commit().await.map(|()| true)
            }
            _ => Ok(false),
        }
    }

    /// Stores a change, and posts its notice. A notice of one name is posted once for a run, so the names are stored.
    async fn record(
        &self,
        change: impl FnOnce(NoOp, Timestamp) -> NoOp,
        notice: Option<(&str, NoticeKind)>,
    ) -> Result<()> {
        let (mut tx, repo) = self.scope.lock().await?;
        let stored = tx.no_op(&self.tracked.id).await?.filter(|stored| stored.head == self.no_op.head);
        let no_op = change(stored.unwrap_or_else(|| self.no_op.clone()), tx.now);
        tx.save_no_op(&no_op).await?;
        tx.enqueue(&Job::Sweep { repo: repo.name.clone() }).await?;
        let tracked = tx.pull(&no_op.pull).await?;
        if let Some((name, kind)) = notice {
            let needs_person = matches!(
                kind,
                NoticeKind::NoOpStuck { .. } | NoticeKind::NoOpOverdue { .. } | NoticeKind::NoOpNotWithdrawn { .. }
            );
            let audience = Audience { is_quiet: !needs_person, ..Audience::of_pull(&tracked) };
            tx.notify().announce(&format!("no-op:{}:{name}", self.no_op.run), &audience, &self.notice(kind)).await?;
        }
        if no_op != self.no_op {
            tx.refresh_pull(&tracked.id);
        }
        tx.commit().await
    }

    fn notice(&self, kind: NoticeKind) -> Notice {
        let projects = self.plans.iter().map(|plan| plan.project.name.clone()).collect();
        Notice { projects, ..Notice::of(kind, &self.repo) }
    }

    fn commit(&self) -> String {
        self.no_op.head.short().to_owned()
    }

    async fn look_again(&self, checks: Vec<String>) -> Result<()> {
        let (since, now) = (self.no_op.approved_at.unwrap_or_default(), self.scope.read().await?.now);
        if later(since, self.scope.app.settings.overdue_after.0) <= now {
            let notice =
                NoticeKind::NoOpOverdue { commit: self.commit(), unpassed_checks: checks.into_iter().collect() };
            self.record(|no_op, _| no_op, Some(("NoOpOverdue", notice))).await?;
        }
        let pause = Duration::from_millis(now.abs_diff(since) / 2).clamp(PAUSES.0, PAUSES.1);
        self.wake(Job::FinishNoOp { repo: self.scope.name.clone(), pull: self.tracked.id.clone() }, pause).await
    }

    async fn wake(&self, job: Job, delay: Duration) -> Result<()> {
        let mut tx = self.scope.app.store.write().await?;
        tx.schedule(&job, delay, Priority::Normal).await?;
        tx.commit().await
    }
}
