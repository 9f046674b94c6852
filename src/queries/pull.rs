//! The summary of a pull, and the views that are made from it.

use anyhow::Result;

use super::reviewed::beyond_approval;
use super::{Queries, waivers};
use crate::app::repo_context::RepoContext;
use crate::domain::command::button::pull_stamp;
use crate::domain::no_op::{NoOpTask, NoOpVerdict, next_task};
use crate::domain::pull::review::reviewed_run;
use crate::domain::pull::run::{Run, RunResults, current_run};
use crate::domain::pull::{Pull, TrackedPull};
use crate::domain::rollout::lock::{Lock, ahead_of, rivals_of};
use crate::domain::rollout::target::{Target, TargetState};
use crate::domain::rollout::{Rollout, Trigger};
use crate::domain::signed_url::{Detail, RunRef};
use crate::domain::summary::{ApplyRules, PullSummary};
use crate::render::view;

/// The most projects for which a request to approve again says what has changed.
const UNAPPROVED_SHOWN: usize = 8;

impl Queries<'_> {
    pub async fn pull_summary(&mut self, tracked: &TrackedPull) -> Result<PullSummary> {
        let TrackedPull {
            id,
            pull,
            approved_at,
            ..
        } = tracked;
        let config = self.ctx.config;
        let apply_branch = &self.repo.apply_branch;

        let runs = self.tx.runs(id).await?;
        let mut current = None;
        let mut applied = Vec::new();
        if let Some(run) = current_run(pull, &runs) {
            current = Some(waivers::results(self.tx, tracked, run).await?);
            applied = self.tx.applied_since(&run.id).await?;
        }
        let beyond_approval = match (reviewed_run(pull, *approved_at, &runs), &current) {
            (Some(approved), Some(current)) if pull.is_open() => {
                beyond_approval(self.tx, approved, current).await?
            }
            _ => Vec::new(),
        };

        let rollouts = self.tx.rollouts_of(id).await?;
        let stamp = pull_stamp(pull, runs.last(), rollouts.last());
        let rollout = self.last_rollout(pull, rollouts).await?;
        let shows_rollout = rollout.as_ref().is_some_and(|(rollout, targets)| {
            let is_dropped = |target: &Target| matches!(target.state, TargetState::Dropped { .. });
            (targets.is_empty() || !targets.iter().all(is_dropped))
                && !self.ctx.leaves_to_other_tool(rollout, targets)
        });

        let locks = self.tx.locks(&self.repo.id).await?;
        let mut locked_by_others = Vec::new();
        if let Some(current) = current
            .as_ref()
            .filter(|_| pull.is_open() && pull.base_branch == *apply_branch)
        {
            let changed = current
                .left_to_apply(&applied)
                .map(|plan| plan.project.name.as_str())
                .collect();
            locked_by_others.extend(ahead_of(id, &changed, &locks).cloned());
        }

        let no_op = config.no_op().map_or(NoOpVerdict::No, |rule| {
            rule.judge(pull, apply_branch, current.as_ref())
        });
        let task = next_task(no_op, false, &pull.head, self.tx.no_op(id).await?.as_ref());
        let summary = PullSummary {
            runs,
            current,
            applied,
            rollout,
            shows_rollout,
            waits_for: rivals_of(id, &locks).into_iter().cloned().collect(),
            locks: locks.into_iter().filter(|lock| lock.is_of(id)).collect(),
            locked_by_others,
            beyond_approval,
            no_op,
            is_withdrawing: pull.is_open() && task == Some(NoOpTask::Withdraw),
            stamp,
            next_step: None,
        };
        let rules = ApplyRules {
            apply_branch,
            apply_before_merge: config.apply_before_merge,
            required_approvals: config.required_approvals,
            approvals_needed: config
                .approvals_needed(summary.left_to_apply().map(|plan| &plan.project)),
            has_live_project: summary
                .projects()
                .any(|project| config.is_live(&project.key)),
        };
        Ok(PullSummary {
            next_step: summary.find_next_step(tracked, &rules),
            ..summary
        })
    }

    /// Returns the last of a pull's rollouts that still says something about it, with its targets.
    async fn last_rollout(
        &mut self,
        pull: &Pull,
        rollouts: Vec<Rollout>,
    ) -> Result<Option<(Rollout, Vec<Target>)>> {
        let mut telling = Vec::new();
        for rollout in rollouts {
            // A repair says nothing of whether the pull is applied, unless it has paused its project.
            let is_repair = rollout.cause == Trigger::Pull
                && self
                    .tx
                    .targets(&rollout.id)
                    .await?
                    .iter()
                    .any(|it| it.repair().is_some() && !it.state.pauses_project());
            telling.extend((!is_repair).then_some(rollout));
        }
        let mut last = telling.into_iter().rfind(|rollout| match rollout.cause {
            Trigger::Landing => true,
            Trigger::Abandoned => !pull.is_open(),
            Trigger::Pull => pull.is_open() && rollout.commit == pull.head,
            Trigger::Branch | Trigger::Removal => false,
        });
        // A stack can land as one commit, whose landing is that of the pull at the top.
        if let Some(commit) = pull
            .landed_at(&self.repo.apply_branch)
            .filter(|_| last.is_none())
        {
            last = self
                .tx
                .landing_at(&self.repo.id, commit)
                .await?
                .filter(|landing| landing.pull.is_some());
        }
        let Some(last) = last else { return Ok(None) };
        let targets = self.tx.targets(&last.id).await?;
        Ok(Some((last, targets)))
    }

    /// Returns all that templates can show of a pull.
    pub async fn thread_view(
        &mut self,
        tracked: &TrackedPull,
        summary: &PullSummary,
    ) -> Result<view::Thread> {
        let grouped = |locks: &[Lock]| view::Lock::grouped(locks.iter().map(|lock| &lock.holder));
        let held = summary.locks.iter().filter(|lock| lock.is_held);
        let detail = self.ctx.config.slack_detail;
        let beyond = summary
            .beyond_approval
            .iter()
            .filter_map(|(key, differences)| {
                Some((summary.current.as_ref()?.plan_of(key)?, differences))
            });
        let mut view = view::Thread {
            locks: view::Lock::grouped(held.map(|lock| &lock.holder)),
            waits_for: grouped(&summary.waits_for),
            locked_by_others: grouped(&summary.locked_by_others),
            beyond_approval: beyond
                .clone()
                .map(|(plan, _)| plan.project.name.clone())
                .collect(),
            unapproved: beyond
                .take(UNAPPROVED_SHOWN)
                .filter_map(|(plan, differences)| view::Unapproved::of(plan, differences, detail))
                .collect(),
            left_to_apply: summary
                .left_to_apply()
                .map(|plan| plan.project.name.clone())
                .collect(),
            is_withdrawing: summary.is_withdrawing,
            next: summary.next_step,
            ..self.run_view(tracked, summary.current.as_ref()).await?
        };
        if let Some((rollout, targets)) = summary.rollout.as_ref().filter(|_| summary.shows_rollout)
        {
            let slot = if rollout.cause == Trigger::Landing {
                &mut view.landing
            } else {
                &mut view.rollout
            };
            *slot = Some(self.rollout_view(rollout, targets).await?);
            view.run_url = self.ctx.rollout_url(rollout, Detail::AsInSlack);
        }
        Ok(view)
    }

    /// Returns the view of a pull for an answer to one person, whose link is to the full page.
    pub async fn private_thread_view(
        &mut self,
        tracked: &TrackedPull,
        summary: &PullSummary,
    ) -> Result<view::Thread> {
        let run_url = summary
            .shown_run()
            .and_then(|(run, _)| self.ctx.app.private_run_url(&run, self.tx.now));
        Ok(view::Thread {
            run_url,
            ..self.thread_view(tracked, summary).await?
        })
    }

    /// Returns the view of a pull with one run of it, and nothing else.
    pub async fn run_view(
        &mut self,
        tracked: &TrackedPull,
        results: Option<&RunResults>,
    ) -> Result<view::Thread> {
        let plan = results.map(|results| view::Plan::of(results, self.ctx.config.slack_detail));
        let shadowed = results.map(|it| self.shadowed(it)).unwrap_or_default();
        let run_url =
            results.and_then(|results| self.ctx.plan_url(&results.run, Detail::AsInSlack));
        Ok(view::Thread {
            shadowed,
            run_url,
            ..view::Thread::of(Some(self.pull_view(tracked).await?), plan)
        })
    }

    /// Returns the projects of a run that Planwire plans, and leaves to another tool.
    pub(super) fn shadowed(&self, results: &RunResults) -> view::Names {
        let projects = results.plans.iter().map(|plan| &plan.project);
        projects
            .filter(|it| !self.ctx.config.is_live(&it.key))
            .map(|it| it.name.clone())
            .collect()
    }

    pub async fn pull_view(&mut self, tracked: &TrackedPull) -> Result<view::Pull> {
        let pull = &tracked.pull;
        let merged_by = match pull.merge().and_then(|merge| merge.by.as_ref()) {
            Some(login) => Some(self.person(login).await?),
            None => None,
        };
        let author = self.person(&pull.author).await?;
        let mut view = view::Pull::of(self.repo, pull, author, merged_by);
        for login in &tracked.approvers {
            view.approvers.push(self.person(login).await?);
        }
        Ok(view)
    }
}

impl RepoContext<'_> {
    /// Returns the signed link to a plan's page, if the server has a public URL.
    pub fn plan_url(self, run: &Run, detail: Detail) -> Option<String> {
        self.app
            .run_url(&RunRef::Plan(run.id.clone()), detail, run.created_at)
    }
}
