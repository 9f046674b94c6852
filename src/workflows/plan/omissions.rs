//! Sets aside the affected projects that a run is not to plan.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::Planning;
use crate::domain::project::Project;
use crate::domain::pull::Pull;
use crate::domain::refusal::Obstacle;
use crate::domain::run::{Omissions, RunScope};
use crate::domain::wishes::{Requirement, Rules};

const MERGEABLE_PATIENCE: Duration = Duration::from_secs(60);
const MERGEABLE_PAUSE: Duration = Duration::from_secs(2);

impl Planning<'_> {
    /// Once a project has been asked for, later pushes plan it too.
    pub(super) async fn sort_out(
        &self,
        mut affected: Vec<Project>,
        mut unhonoured: Vec<String>,
    ) -> Result<(Vec<Project>, Omissions)> {
        let (scope, config) = (self.scope, self.scope.config);
        // Anyone who can push can write the base of a stacked pull, so that cannot loosen the server's rules either.
        let has_rules = affected.iter().any(|project| project.wishes.rules != Rules::default());
        if has_rules && self.run.base_branch != scope.follow().await?.apply_branch {
            affected.iter_mut().for_each(|it| it.wishes.rules = it.wishes.rules.no_looser_than(Rules::default()));
        }
        unhonoured.extend(config.overruled(&affected));
        let mut asked = match affected.iter().any(|project| project.wishes.waits_to_be_asked) {
            true => scope.read().await?.projects_planned_for(self.pull).await?,
            false => Vec::new(),
        };
        match &self.run.scope {
            RunScope::Whole => {}
            RunScope::Again { projects } => asked.extend(projects.iter().cloned()),
            RunScope::Asked | RunScope::Aside { .. } => {
                asked.extend(affected.iter().map(|project| project.key.clone()))
            }
        }
        let is_unasked = |project: &mut Project| project.wishes.waits_to_be_asked && !asked.contains(&project.key);
        let unasked = affected.extract_if(.., is_unasked).collect();

        let mut unmet = Vec::new();
        if let Some(tracked) = &self.occasion.pull {
            unmet.extend((!tracked.is_approved || tracked.approved_at.is_none()).then_some(Requirement::Approved));
            if affected.iter().any(|project| config.plan_needs(project, Requirement::Mergeable)) {
                unmet.extend(self.obstacle(&tracked.pull).await?.map(|_| Requirement::Mergeable));
            }
        }
        let is_unready =
            |project: &mut Project| unmet.iter().any(|&requirement| config.plan_needs(project, requirement));
        let unready = affected.extract_if(.., is_unready).map(|project| project.name).collect();
        Ok((affected, Omissions { unasked, unready, unhonoured }))
    }

    /// A plan starts just after a push, when the forge is least likely to know yet.
    async fn obstacle(&self, pull: &Pull) -> Result<Option<Obstacle>> {
        let started = Instant::now();
        loop {
            let obstacle = self.scope.forge.obstacle(self.scope.name, pull, &self.scope.config.status_names()).await?;
            if obstacle != Some(Obstacle::Undecided) || started.elapsed() > MERGEABLE_PATIENCE {
                return Ok(obstacle);
            }
            let pause = self.cancel.run_until_cancelled(tokio::time::sleep(MERGEABLE_PAUSE));
            pause.await.context("the run was cancelled")?;
        }
    }
}
