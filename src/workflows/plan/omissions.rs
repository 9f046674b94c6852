//! Sets aside the affected projects that a run is not to plan.

use anyhow::Result;

use super::Planning;
use crate::domain::project::Project;
use crate::domain::run::{Omissions, RunScope};
use crate::domain::wishes::{Requirement, Rules};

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
                let obstacle = scope.forge.obstacle(scope.name, &tracked.pull, &config.status_names()).await?;
                unmet.extend(obstacle.map(|_| Requirement::Mergeable));
            }
        }
        let is_unready =
            |project: &mut Project| unmet.iter().any(|&requirement| config.plan_needs(project, requirement));
        let unready = affected.extract_if(.., is_unready).map(|project| project.name).collect();
        Ok((affected, Omissions { unasked, unready, unhonoured }))
    }
}
