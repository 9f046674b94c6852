//! Sets aside the affected projects that a run is not to plan.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::Planning;
use crate::domain::project::Project;
use crate::domain::project::config::{ProjectRules, Requirement};
use crate::domain::pull::Pull;
use crate::domain::pull::merge_blocker::MergeBlocker;
use crate::domain::pull::run::{ProjectPlan, RunScope, Skipped};

const MERGEABLE_TIMEOUT: Duration = Duration::from_secs(60);
const MERGEABLE_PAUSE: Duration = Duration::from_secs(2);

impl Planning<'_> {
    /// Splits off the projects that are not to be planned. Once a project has been asked for, later
    /// pushes plan it too.
    pub(super) async fn filter_projects(
        &self,
        mut affected: Vec<Project>,
        mut unhonoured: Vec<String>,
    ) -> Result<(Vec<Project>, Skipped)> {
        let ctx = self.ctx;
        let config = self.ctx.config;
        // Anyone who can push can write the base of a stacked pull, so that cannot loosen the
        // server's rules either.
        let has_rules = affected
            .iter()
            .any(|project| project.config.rules != ProjectRules::default());
        if has_rules && self.run.base_branch != ctx.repo().await?.apply_branch {
            affected.iter_mut().for_each(|it| {
                it.config.rules = it.config.rules.no_looser_than(ProjectRules::default())
            });
        }
        unhonoured.extend(config.overruled(&affected));
        let waits_to_be_asked =
            |project: &Project| project.config.waits_to_be_asked || !config.autoplan;
        let mut asked = match affected.iter().any(waits_to_be_asked) {
            true => ctx.read().await?.projects_planned_for(self.pull).await?,
            false => Vec::new(),
        };
        match &self.run.scope {
            RunScope::Whole => {}
            RunScope::Again { projects } => asked.extend(projects.iter().cloned()),
            RunScope::Asked | RunScope::Aside { .. } => {
                asked.extend(affected.iter().map(|project| project.key.clone()))
            }
        }
        let is_unasked =
            |project: &mut Project| waits_to_be_asked(project) && !asked.contains(&project.key);
        let unasked = affected.extract_if(.., is_unasked).collect();

        let mut unmet = Vec::new();
        if let Some(tracked) = &self.run_context.pull {
            unmet.extend(
                (!tracked.is_approved || tracked.approved_at.is_none())
                    .then_some(Requirement::Approved),
            );
            if affected
                .iter()
                .any(|project| config.plan_needs(project, Requirement::Mergeable))
            {
                unmet.extend(
                    self.merge_blocker(&tracked.pull)
                        .await?
                        .map(|_| Requirement::Mergeable),
                );
            }
        }
        let is_unready = |project: &mut Project| {
            unmet
                .iter()
                .any(|&requirement| config.plan_needs(project, requirement))
        };
        let unready = affected
            .extract_if(.., is_unready)
            .map(|project| project.name)
            .collect();
        Ok((
            affected,
            Skipped {
                unasked,
                unready,
                unhonoured,
            },
        ))
    }

    /// Whether a dependent is left without a look-ahead: it is planned only on request, or has a
    /// requirement that none of the projects in `planned` has had to meet.
    pub(super) fn is_withheld(&self, dependent: &Project, planned: &[ProjectPlan]) -> bool {
        let config = self.ctx.config;
        let is_unchecked = |&requirement: &Requirement| {
            let needs_it = |project| config.plan_needs(project, requirement);
            needs_it(dependent) && !planned.iter().any(|plan| needs_it(&plan.project))
        };
        dependent.config.waits_to_be_asked
            || [Requirement::Approved, Requirement::Mergeable]
                .iter()
                .any(is_unchecked)
    }

    /// Returns what keeps the pull from merging. It may wait for the answer, as a plan starts just
    /// after a push, when the forge is least likely to know yet.
    async fn merge_blocker(&self, pull: &Pull) -> Result<Option<MergeBlocker>> {
        let started = Instant::now();
        loop {
            let blocker = self
                .ctx
                .forge
                .merge_blocker(self.ctx.name, pull, &self.ctx.config.status_names())
                .await?;
            if blocker != Some(MergeBlocker::Undecided) || started.elapsed() > MERGEABLE_TIMEOUT {
                return Ok(blocker);
            }
            let pause = self
                .cancel
                .run_until_cancelled(tokio::time::sleep(MERGEABLE_PAUSE));
            pause.await.context("the run was cancelled")?;
        }
    }
}
