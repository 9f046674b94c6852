//! Approves a pull that changes nothing, merges it, and takes the approval back if that stops being
//! so.

use std::time::Duration;

use anyhow::Result;

use super::automerge;
use crate::app::repo_context::RepoContext;
use crate::domain::no_op::{NoOp, NoOpState, NoOpTask, is_way_clear};
use crate::domain::pull::run::ProjectPlan;
use crate::domain::pull::{Repo, TrackedPull};
use crate::domain::queue::job::Job;
use crate::domain::remote::{RemoteError, unless_gone};
use crate::domain::{PullId, Timestamp, later};
use crate::notify::Audience;
use crate::render::Template;
use crate::render::view::{Notice, NoticeKind};
use crate::services::authorization;
use crate::store::Priority;
use crate::transaction::RepoTx;

/// How often a declined merge is tried again. A forge declines until it has taken in the approval,
/// and the status of the plan.
const MAX_RETRIES: u32 = 4;
/// The shortest and longest pause between looks at a pull's checks, as no webhook says that one has
/// passed. Each pause is half the wait so far.
const PAUSES: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(15 * 60));

struct AutoApproval<'a> {
    ctx: RepoContext<'a>,
    repo: Repo,
    tracked: TrackedPull,
    no_op: NoOp,
    plans: Vec<ProjectPlan>,
}

pub async fn finish(ctx: RepoContext<'_>, pull: &PullId, failures: u32) -> Result<()> {
    let (mut tx, repo) = ctx.lock().await?;
    let due = AutoApproval::due(ctx, &mut tx, repo, pull).await?;
    tx.commit().await?;
    let Some((task, approval)) = due else {
        return Ok(());
    };
    let done = match task {
        NoOpTask::Approve => approval.approve().await,
        NoOpTask::Merge => approval.merge().await,
        NoOpTask::Withdraw => approval.withdraw().await,
    };
    let Err(error) = done else { return Ok(()) };
    let is_refusal = matches!(
        error.downcast_ref(),
        Some(RemoteError::Denied(_) | RemoteError::Declined(_) | RemoteError::Invalid(_))
    );
    if !is_refusal || failures < MAX_RETRIES {
        return Err(error);
    }
    let description = ctx.app.describe(&error);
    if task == NoOpTask::Withdraw {
        approval
            .record(
                |no_op, _| no_op,
                Some((
                    "NoOpNotWithdrawn",
                    NoticeKind::NoOpNotWithdrawn { error: description },
                )),
            )
            .await?;
        return Err(error);
    }
    approval
        .record(
            |no_op, _| NoOp {
                step: NoOpState::GivenUp,
                ..no_op
            },
            Some(("NoOpStuck", NoticeKind::NoOpStuck { error: description })),
        )
        .await
}

impl<'a> AutoApproval<'a> {
    async fn due(
        ctx: RepoContext<'a>,
        tx: &mut RepoTx<'_>,
        repo: Repo,
        pull: &PullId,
    ) -> Result<Option<(NoOpTask, Self)>> {
        let tracked = tx.pull(pull).await?;
        let summary = tx.queries().pull_summary(&tracked).await?;
        let task = tx.no_op_task(&tracked, &summary).await?;
        let plans = summary
            .current
            .map(|current| current.plans)
            .unwrap_or_default();
        Ok(task.map(|(task, no_op)| {
            (
                task,
                Self {
                    ctx,
                    repo,
                    tracked,
                    no_op,
                    plans,
                },
            )
        }))
    }

    async fn approve(&self) -> Result<()> {
        let RepoContext {
            forge,
            name,
            config,
            ..
        } = self.ctx;
        let pull = &self.tracked.pull;
        if !self.is_unchanged_and_unopposed().await?
            || !self.begin(NoOpTask::Approve, NoOpState::Approving).await?
        {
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
        self.record(
            |no_op, now| NoOp {
                step: NoOpState::Approved,
                approved_at: Some(now),
                ..no_op
            },
            Some(notice),
        )
        .await
    }

    /// Merges the pull if nothing is in the way. The likeliest obstacle is asked about first, as
    /// many pulls may be waiting.
    async fn merge(&self) -> Result<()> {
        let RepoContext {
            forge,
            name,
            config,
            ..
        } = self.ctx;
        let pull = &self.tracked.pull;
        let checks = forge
            .unpassed_checks(name, pull, &config.status_names())
            .await?;
        if !checks.is_empty() || !self.is_way_clear().await? {
            return self.look_again(checks).await;
        }
        if !self.is_unchanged_and_unopposed().await? {
            return Ok(());
        }
        if !forge.is_approving(name, pull).await? {
            return self.leave_to_people().await;
        }
        if forge
            .merge_blocker(name, pull, &config.status_names())
            .await?
            .is_some()
        {
            return self.look_again(Vec::new()).await;
        }
        let method = automerge::chosen_method(self.ctx, &self.repo).await?;
        if self.begin(NoOpTask::Merge, NoOpState::Merging).await? {
            automerge::merge_now(self.ctx, pull, method).await?;
            self.record(
                |no_op, _| NoOp {
                    step: NoOpState::HandedOver,
                    ..no_op
                },
                None,
            )
            .await?;
            self.sync_pull().await?;
        }
        Ok(())
    }

    async fn withdraw(&self) -> Result<()> {
        let RepoContext {
            app, forge, name, ..
        } = self.ctx;
        let pull = &self.tracked.pull;
        // After a push it may have been the forge that took the approval away.
        if self.no_op.step == NoOpState::Approved
            && self.no_op.head == pull.head
            && !forge.is_approving(name, pull).await?
        {
            return self.leave_to_people().await;
        }
        let kind = || NoticeKind::NoOpWithdrawn {
            commit: self.commit(),
        };
        let why = app
            .renderer_for(Some(name))
            .terminal(Template::Notice(&self.notice(kind())));
        unless_gone(forge.withdraw_approval(name, pull.number, &why).await)?;
        self.record(
            |no_op, _| no_op.withdrawn(),
            self.no_op.approved_at.map(|_| ("NoOpWithdrawn", kind())),
        )
        .await
    }

    async fn leave_to_people(&self) -> Result<()> {
        let notice = (
            "NoOpDismissed",
            NoticeKind::NoOpDismissed {
                commit: self.commit(),
            },
        );
        self.record(
            |no_op, _| NoOp {
                step: NoOpState::Dismissed,
                ..no_op
            },
            Some(notice),
        )
        .await
    }

    /// Returns whether the pull is still as it was judged, and nobody objects. Whatever makes this
    /// false also has the pull looked at again once it is over.
    async fn is_unchanged_and_unopposed(&self) -> Result<bool> {
        let RepoContext { forge, name, .. } = self.ctx;
        let pull = &self.tracked.pull;
        if forge.pull(name, pull.number).await? != *pull {
            self.sync_pull().await?;
            return Ok(false);
        }
        Ok(!authorization::writers_reviews(self.ctx, pull)
            .await?
            .iter()
            .any(|review| review.objects))
    }

    async fn is_way_clear(&self) -> Result<bool> {
        let repo = &self.repo;
        let mut tx = self.ctx.read().await?;
        let live = tx.live_targets(&repo.id).await?;
        let mut locks = Vec::new();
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
        let has_moved = self.ctx.mirror().fetch_branch(&repo.apply_branch).await? != repo.cursor;
        if has_moved {
            let repo = repo.name.clone();
            self.ctx.app.store.enqueue(&Job::Reconcile { repo }).await?;
        }
        Ok(!has_moved)
    }

    /// Records a step before the forge is asked to take it, if the task is still the one that is
    /// due.
    async fn begin(&self, task: NoOpTask, step: NoOpState) -> Result<bool> {
        let (mut tx, repo) = self.ctx.lock().await?;
        match Self::due(self.ctx, &mut tx, repo, &self.tracked.id).await? {
            Some((due, now)) if due == task && now.no_op.head == self.no_op.head => {
                tx.save_no_op(&NoOp { step, ..now.no_op }).await?;
                tx.commit().await.map(|()| true)
            }
            _ => Ok(false),
        }
    }

    /// Stores a change, and posts its notice. A notice of one name is posted once for a run. The names
    /// are in the keys of stored messages, so they must not change.
    async fn record(
        &self,
        change: impl FnOnce(NoOp, Timestamp) -> NoOp,
        notice: Option<(&str, NoticeKind)>,
    ) -> Result<()> {
        let (mut tx, repo) = self.ctx.lock().await?;
        let stored = tx
            .no_op(&self.tracked.id)
            .await?
            .filter(|stored| stored.head == self.no_op.head);
        let no_op = change(stored.unwrap_or_else(|| self.no_op.clone()), tx.now);
        tx.save_no_op(&no_op).await?;
        tx.enqueue(&Job::Sweep {
            repo: repo.name.clone(),
        })
        .await?;
        let tracked = tx.pull(&no_op.pull).await?;
        if let Some((name, kind)) = notice {
            let needs_person = matches!(
                kind,
                NoticeKind::NoOpStuck { .. }
                    | NoticeKind::NoOpOverdue { .. }
                    | NoticeKind::NoOpNotWithdrawn { .. }
            );
            let audience = Audience {
                is_quiet: !needs_person,
                ..Audience::of_pull(&tracked)
            };
            tx.notify()
                .announce(
                    &format!("no-op:{}:{name}", self.no_op.run),
                    &audience,
                    &self.notice(kind),
                )
                .await?;
        }
        if no_op != self.no_op {
            tx.refresh_pull(&tracked.id);
        }
        tx.commit().await
    }

    fn notice(&self, kind: NoticeKind) -> Notice {
        let projects = self
            .plans
            .iter()
            .map(|plan| plan.project.name.clone())
            .collect();
        Notice {
            projects,
            ..Notice::of(kind, &self.repo)
        }
    }

    fn commit(&self) -> String {
        self.no_op.head.short().to_owned()
    }

    async fn look_again(&self, checks: Vec<String>) -> Result<()> {
        let since = self.no_op.approved_at.unwrap_or_default();
        let now = self.ctx.read().await?.now;
        if later(since, self.ctx.app.settings.overdue_after.0) <= now {
            let notice = NoticeKind::NoOpOverdue {
                commit: self.commit(),
                unpassed_checks: checks.into_iter().collect(),
            };
            self.record(|no_op, _| no_op, Some(("NoOpOverdue", notice)))
                .await?;
        }
        let pause = Duration::from_millis(now.abs_diff(since) / 2).clamp(PAUSES.0, PAUSES.1);
        let again = Job::FinishNoOp {
            repo: self.ctx.name.clone(),
            pull: self.tracked.id.clone(),
        };
        let mut tx = self.ctx.app.store.write().await?;
        tx.schedule(&again, pause, Priority::Normal).await?;
        tx.commit().await
    }

    async fn sync_pull(&self) -> Result<()> {
        let job = Job::SyncPull {
            repo: self.ctx.name.clone(),
            number: self.tracked.pull.number,
        };
        self.ctx.app.store.enqueue(&job).await
    }
}
