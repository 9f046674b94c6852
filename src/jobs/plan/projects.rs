//! Plans the projects of a run side by side, and stores each result.

use std::cmp::Reverse;
use std::num::NonZeroUsize;
use std::sync::atomic::Ordering;

use anyhow::Result;

use super::Planning;
use crate::domain::later;
use crate::domain::plan::Class;
use crate::domain::plan::last_plan::LastPlan;
use crate::domain::project::Project;
use crate::domain::pull::run::{ProjectPlan, RunState};
use crate::domain::queue::fair_queue::{RunPriority, Waiter};
use crate::domain::remote::rate_limit::progress_interval;
use crate::domain::signed_url::RunRef;
use crate::engine::in_parallel;
use crate::queries::annotate::{annotate, mark_pending};
use crate::runner::{PlanRequest, SharedWorkdir, SharedWorkdirs};
use crate::store::Priority;

/// A pull of more projects frees the locks of its clean ones together, each time that it shows its
/// progress.
const MAX_FREED_SINGLY: usize = 100;

impl Planning<'_> {
    /// Makes those of `plans` that have no result yet. `first` is the checkout that their projects
    /// were found in.
    pub(super) async fn plan_projects(
        &self,
        plans: &[ProjectPlan],
        first: &SharedWorkdir,
        workdirs: &SharedWorkdirs<'_>,
    ) -> Result<()> {
        let mut to_make = Vec::from_iter(plans.iter().filter(|plan| plan.report.is_none()));
        // A long plan that started last would keep the run waiting while other slots were idle.
        to_make.sort_by_key(|plan| Reverse(self.last_plan(&plan.project).resources));
        self.unplanned.store(to_make.len(), Ordering::Relaxed);
        let shared = workdirs.share_out(
            first,
            &Vec::from_iter(to_make.iter().map(|plan| &plan.project.key)),
        );
        let work = to_make.iter().zip(shared).enumerate();
        let work = work.map(|(place, (plan, shared))| {
            // This future is large, so it is made only when the project's turn comes.
            let full = async move {
                Box::pin(self.plan_project(plan, plans.len(), workdirs, shared)).await
            };
            // Each early plan takes a slot that this run would otherwise leave idle.
            let slots = self.runner().parallelism(&plan.project.key).get();
            let has_idle_slot = to_make.len() + place < slots;
            (
                plan.project.key.dir.as_str(),
                self.with_early_plan(&plan.project, has_idle_slot, workdirs, full),
            )
        });
        let parallelism = self.parallelism(plans.iter().map(|plan| &plan.project));
        in_parallel(work.collect(), parallelism).await
    }

    /// Returns how many of these projects to work on at a time. It is one more than can run, so
    /// that a slot is never idle while a result is being stored.
    pub(super) fn parallelism<'p>(
        &self,
        projects: impl Iterator<Item = &'p Project>,
    ) -> NonZeroUsize {
        let mut most = NonZeroUsize::MIN;
        for project in projects {
            if project.config.plans_alone {
                return NonZeroUsize::MIN;
            }
            most = most.max(self.runner().parallelism(&project.key));
        }
        most.saturating_add(1)
    }

    pub(super) fn last_plan(&self, project: &Project) -> LastPlan {
        let known = self.last_plans.get(&project.key);
        known.copied().unwrap_or_default()
    }

    pub(super) fn request(&self, project: &Project) -> PlanRequest {
        let urgency = if self.ctx.priority() == Priority::Low {
            RunPriority::Low
        } else {
            RunPriority::Usual
        };
        PlanRequest {
            turn: Some(Waiter {
                owner: self.pull.0.clone(),
                urgency,
            }),
            run: Some(RunRef::Plan(self.run.id.clone())),
            key_id: self.key_id.clone(),
            reuses_init_of: self.may_reuse.then(|| self.pull.clone()),
            ..PlanRequest::new(project, &self.run_context)
        }
    }

    async fn plan_project(
        &self,
        plan: &ProjectPlan,
        among: usize,
        workdirs: &SharedWorkdirs<'_>,
        shared: SharedWorkdir,
    ) -> Result<()> {
        let workdir = workdirs.open(&shared).await?;
        let request = PlanRequest {
            raises_parallelism: self
                .last_plan(&plan.project)
                .may_raise_parallelism(self.began_at),
            ..self.request(&plan.project)
        };
        let mut outcome = self.runner().plan(workdir, &request).await?.outcome;
        self.outputs.note(&plan.project, &outcome);

        let (mut tx, repo) = self.ctx.lock().await?;
        annotate(
            &mut tx,
            &repo,
            Some(self.pull),
            workdir,
            &plan.project.key,
            &mut outcome,
        )
        .await?;
        mark_pending(&mut tx, &repo, &plan.project.key, &mut outcome.report).await?;
        tx.finish_plan(&plan.id, &outcome.report, outcome.effects())
            .await?;
        if self.run.args().is_empty() {
            tx.update_last_plan(&repo.id, &plan.project.key, &outcome)
                .await?;
        }
        let run = tx.run(&self.run.id).await?;
        let is_news = tx.now
            >= later(
                self.last_progress.load(Ordering::Relaxed),
                progress_interval(among),
            );
        let locks_project = self.may_lock(&repo) && self.ctx.config.locks_on_plan(&plan.project);
        let frees_lock = locks_project && outcome.report.class == Class::Clean;
        // The end of the run is shown in a moment anyway.
        let is_last = self.unplanned.fetch_sub(1, Ordering::Relaxed) == 1;
        if run.state == RunState::Planning
            && !is_last
            && (is_news || (frees_lock && among <= MAX_FREED_SINGLY))
        {
            self.last_progress.store(tx.now, Ordering::Relaxed);
            self.publish(&mut tx, &run, locks_project).await?;
        }
        tx.commit().await
    }
}
