//! Plans the dependents of a pull's projects with those projects' planned outputs, layer by layer.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use parking_lot::Mutex;

use super::Planning;
use crate::domain::plan::look_ahead::Upstream;
use crate::domain::plan::{PlanOutcome, Report};
use crate::domain::project::{Project, ProjectKey, in_layers};
use crate::domain::pull::run::look_ahead::{Ordinary, conclude};
use crate::domain::pull::run::{ProjectPlan, RunState};
use crate::engine::in_parallel;
use crate::git::Needs;
use crate::projects::Catalog;
use crate::queries::annotate::{annotate, mark_pending};
use crate::runner::{PlanRequest, SharedWorkdir, SharedWorkdirs, with_retries};

/// What the plans of a run have said of their outputs so far. A project that changes none has no
/// entry, and one that may change any has `None`.
#[derive(Default)]
pub(super) struct Outputs(Mutex<BTreeMap<ProjectKey, Option<Upstream>>>);

/// What one project is to be planned with.
struct Inputs {
    upstream: BTreeMap<ProjectKey, Upstream>,
    /// Whether those are all the upstream projects whose outputs may change.
    is_complete: bool,
}

impl Outputs {
    pub fn note(&self, project: &Project, outcome: &PlanOutcome) {
        let mut all = self.0.lock();
        match &outcome.details {
            Some(details) if details.outputs.changed.is_empty() => all.remove(&project.key),
            Some(details) if !outcome.report.used_mocks && !outcome.report.throwaway_state => {
                let upstream = Upstream {
                    name: project.name.clone(),
                    state: details.backend.current.clone(),
                    outputs: details.outputs.clone(),
                    references: Vec::new(),
                };
                all.insert(project.key.clone(), Some(upstream))
            }
            _ => all.insert(project.key.clone(), None),
        };
    }

    /// Returns the projects whose planned outputs are known.
    fn known(&self) -> Vec<ProjectKey> {
        let all = self.0.lock();
        let known = all.iter().filter(|(_, upstream)| upstream.is_some());
        known.map(|(key, _)| key.clone()).collect()
    }

    /// Returns what to plan a project with. `None` if it reads no output that is known to change.
    fn for_project(&self, project: &Project, catalog: &Catalog) -> Option<Inputs> {
        let all = self.0.lock();
        let mut inputs = Inputs {
            upstream: BTreeMap::new(),
            is_complete: true,
        };
        for (key, known) in all.iter().filter(|(key, _)| project.upstream.contains(key)) {
            let given = known.as_ref().and_then(|upstream| {
                let references =
                    catalog.references(&project.key, key, &upstream.outputs.names())?;
                Some(Upstream {
                    references,
                    ..upstream.clone()
                })
            });
            inputs.is_complete &= given.is_some();
            inputs.upstream.extend(given.map(|it| (key.clone(), it)));
        }
        let reads_any = inputs.upstream.values().any(|it| !it.references.is_empty());
        reads_any.then_some(inputs)
    }
}

/// Whether a look-ahead would need this plan's outputs. They are not stored, so it cannot be reused.
pub(super) fn feeds_look_ahead(plan: &ProjectPlan, catalog: &Catalog) -> bool {
    let outputs = plan.report.as_ref().map(Report::changed_outputs);
    let outputs = outputs.unwrap_or_default();
    !outputs.is_empty()
        && !catalog
            .dependents_reading(&plan.project.key, &outputs)
            .is_empty()
}

impl Planning<'_> {
    /// Makes the look-aheads, once the pull's own `plans` have ended.
    pub(super) async fn look_ahead(
        &self,
        catalog: &Catalog,
        plans: &[ProjectPlan],
        workdirs: &SharedWorkdirs<'_>,
    ) -> Result<()> {
        let own: BTreeMap<_, _> = plans.iter().map(|it| (&it.project.key, it)).collect();
        let candidates = self.candidates(catalog, plans, workdirs);
        let limit = self.ctx.app.settings.limits.projects_per_pull.get();
        let mut room = limit.saturating_sub(plans.len());
        for layer in in_layers(candidates, |project| project).chunk_by(|a, b| a.0 == b.0) {
            let mut work = Vec::new();
            for (_, project) in layer {
                let ordinary = own.get(&project.key).copied();
                let inputs = self.outputs.for_project(project, catalog);
                let Some(inputs) = inputs.filter(|_| ordinary.is_some() || room > 0) else {
                    continue;
                };
                room -= usize::from(ordinary.is_none());
                // This future is large, so it is made only when the project's turn comes.
                let planning = async move {
                    Box::pin(self.plan_ahead(project, ordinary, inputs, workdirs)).await
                };
                work.push((project.name.as_str(), planning));
            }
            let parallelism = self.parallelism(layer.iter().map(|(_, project)| project));
            in_parallel(work, parallelism).await?;
        }
        Ok(())
    }

    /// Returns the projects that come after one whose outputs change. It leaves out a dependent
    /// that is planned only on request, or only for a pull that meets some requirement.
    fn candidates(
        &self,
        catalog: &Catalog,
        plans: &[ProjectPlan],
        workdirs: &SharedWorkdirs<'_>,
    ) -> Vec<Project> {
        let needs = Needs::of(workdirs.missing, catalog);
        let candidate =
            |mut project: Project| match plans.iter().find(|it| it.project.key == project.key) {
                Some(plan) => Some(plan.project.clone()),
                None => {
                    needs.mark(&mut project);
                    Some(project).filter(|project| !self.is_withheld(project, plans))
                }
            };
        let downstream = catalog.downstream_of(&self.outputs.known());
        downstream.into_iter().filter_map(candidate).collect()
    }

    async fn plan_ahead(
        &self,
        project: &Project,
        ordinary: Option<&ProjectPlan>,
        inputs: Inputs,
        workdirs: &SharedWorkdirs<'_>,
    ) -> Result<()> {
        let upstream: BTreeSet<ProjectKey> = inputs.upstream.keys().cloned().collect();
        let request = PlanRequest {
            look_ahead: inputs.upstream.into_values().collect(),
            reuses_init_of: None,
            ..self.request(project)
        };
        // The code is rewritten, so each try has a checkout to itself.
        let checkout = Mutex::new(SharedWorkdir::default());
        let try_once = |_| async {
            let alone = SharedWorkdir::default();
            *checkout.lock() = alone.clone();
            self.runner()
                .plan(workdirs.open(&alone).await?, &request)
                .await
        };
        let mut outcome = with_retries(&self.cancel, try_once).await?.outcome;
        let checkout = checkout.into_inner();
        let workdir = workdirs.open(&checkout).await?;
        self.outputs.note(project, &outcome);

        let (mut tx, repo) = self.ctx.lock().await?;
        if tx.run(&self.run.id).await?.state != RunState::Planning {
            return Ok(());
        }
        let pull = Some(self.pull);
        annotate(&mut tx, &repo, pull, workdir, &project.key, &mut outcome).await?;
        mark_pending(&mut tx, &repo, &project.key, &mut outcome.report).await?;
        let (id, ordinary) = match ordinary {
            Some(plan) => {
                let report = tx.report(&plan.id).await?;
                let effects = tx.effects(&plan.id).await?;
                (plan.id.clone(), Some(Ordinary { report, effects }))
            }
            None => (tx.add_plan(Some(&self.run.id), project).await?, None),
        };
        let (report, effects) = conclude(ordinary, &outcome, upstream, inputs.is_complete);
        tx.replace_plan(&id, &report, effects.as_ref()).await?;
        tx.commit().await
    }
}
