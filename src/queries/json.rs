//! The JSON of one repository's incidents and runs.

use anyhow::{Context, Result};

use super::{Queries, waivers};
use crate::domain::RolloutId;
use crate::domain::RunId;
use crate::domain::project::{ProjectKey, in_layers};
use crate::domain::pull::TrackedPull;
use crate::domain::pull::run::Run;
use crate::domain::rollout::Rollout;
use crate::domain::rollout::incident::{Incident, Subject, needing_attention};
use crate::domain::rollout::target::Target;
use crate::domain::signed_url::RunRef;
use crate::render::json;

impl Queries<'_> {
    /// Returns an incident, and all the projects that need a person in it.
    pub async fn incident_json(
        &mut self,
        incident: &Incident,
    ) -> Result<(json::Incident, Vec<ProjectKey>)> {
        match &incident.subject {
            Subject::Rollout(id) => {
                let (rollout, targets) = self.rollout_with_targets(id).await?;
                let projects = needing_attention(&targets).map(Into::into).collect();
                let mut view = json::Incident::of(self.repo, incident, projects);
                view.run = Some(self.apply_json(&rollout, &targets).await?);
                let keys = needing_attention(&targets).map(|it| it.project.key.clone());
                Ok((view, keys.collect()))
            }
            Subject::Drift(project) => {
                let mut projects = Vec::new();
                if let Some(plan) = &incident.plan {
                    projects.push((&self.tx.plan(plan).await?).into());
                }
                Ok((
                    json::Incident::of(self.repo, incident, projects),
                    vec![project.clone()],
                ))
            }
            Subject::Rewritten | Subject::Stalled => Ok((
                json::Incident::of(self.repo, incident, Vec::new()),
                Vec::new(),
            )),
        }
    }

    pub async fn run_json(&mut self, run: &RunRef) -> Result<json::Run> {
        match run {
            RunRef::Plan(id) => {
                let (tracked, run) = self.run_with_pull(id).await?;
                Ok(json::Run::of_plan(&self.repo.name, &tracked.pull, &run))
            }
            RunRef::Apply(id) => {
                let (rollout, targets) = self.rollout_with_targets(id).await?;
                self.apply_json(&rollout, &targets).await
            }
        }
    }

    pub async fn run_projects_json(&mut self, run: &RunRef) -> Result<Vec<json::RunProject>> {
        Ok(match run {
            RunRef::Plan(id) => {
                let (tracked, run) = self.run_with_pull(id).await?;
                let results = waivers::results(self.tx, &tracked, &run).await?;
                results.plans.iter().map(Into::into).collect()
            }
            RunRef::Apply(id) => {
                let targets = in_layers(self.tx.targets(id).await?, |target| &target.project);
                targets.iter().map(|(_, target)| target.into()).collect()
            }
        })
    }

    pub async fn apply_json(&mut self, rollout: &Rollout, targets: &[Target]) -> Result<json::Run> {
        let pull = self.tx.pull_of(rollout).await?.map(|tracked| tracked.pull);
        Ok(json::Run::of_apply(
            &self.repo.name,
            pull.as_ref(),
            rollout,
            targets,
        ))
    }

    pub(super) async fn rollout_with_targets(
        &mut self,
        id: &RolloutId,
    ) -> Result<(Rollout, Vec<Target>)> {
        Ok((self.tx.rollout(id).await?, self.tx.targets(id).await?))
    }

    pub(super) async fn run_with_pull(&mut self, id: &RunId) -> Result<(TrackedPull, Run)> {
        let owner = self.tx.owner_of(&RunRef::Plan(id.clone())).await?;
        let pull = owner
            .and_then(|(_, pull)| pull)
            .context("the run is not stored")?;
        Ok((self.tx.pull(&pull).await?, self.tx.run(id).await?))
    }
}
