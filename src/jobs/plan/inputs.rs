//! Lays out the plans that a run is to have, and fills in those that an earlier run has the answer
//! to.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::Result;

use super::look_ahead::feeds_look_ahead;
use crate::app::repo_context::RepoContext;
use crate::domain::PullId;
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::run::{ProjectPlan, Run, RunScope};
use crate::projects::Catalog;
use crate::store::{ReadTx, Tx};

/// The plans that a run is to have.
pub struct Expected<'a> {
    pub plans: Vec<PlanInput>,
    /// The projects among which it looks ahead. `None` if it does not.
    pub catalog: Option<&'a Catalog>,
}

pub struct PlanInput {
    project: Project,
    /// `None` if its plan can neither be reused, nor be a reused one.
    inputs: Option<String>,
}

impl PlanInput {
    pub fn of(
        ctx: RepoContext<'_>,
        projects: Vec<Project>,
        digests: &BTreeMap<ProjectKey, String>,
    ) -> Vec<Self> {
        let config = ctx.config;
        let tools = ctx.runner().tools_fingerprint();
        let expected = |project: Project| {
            // There is no telling what a script reads, or when another tool has applied the
            // project.
            let is_scripted = !config.before.is_empty()
                || config.workflow_for(&project, &ctx.app.settings.workflows) != Ok(None);
            let files = digests
                .get(&project.key)
                .filter(|_| !is_scripted && config.is_live(&project.key));
            Self {
                inputs: files.map(|files| ctx.runner().inputs_digest(&project, files, &tools)),
                project,
            }
        };
        projects.into_iter().map(expected).collect()
    }
}

pub async fn create_plans(
    tx: &mut Tx,
    pull: &PullId,
    run: &Run,
    expected: &Expected<'_>,
    reuse_for: Duration,
) -> Result<()> {
    tx.clear_plans(&run.id).await?;
    let kept = plans_to_keep(tx, pull, run).await?;
    let candidates = tx.reusable_plans(pull).await?;
    let kept: HashMap<_, _> = kept.iter().map(|plan| (&plan.project.key, plan)).collect();
    let candidates: HashMap<_, _> = candidates
        .iter()
        .map(|it| (&it.plan.project.key, it))
        .collect();
    let is_needed_afresh = |plan: &ProjectPlan| {
        expected
            .catalog
            .is_some_and(|it| feeds_look_ahead(plan, it))
    };
    for PlanInput { project, inputs } in &expected.plans {
        let is_asked_for =
            matches!(&run.scope, RunScope::Again { projects } if projects.contains(&project.key));
        let reused = candidates
            .get(&project.key)
            .zip(inputs.as_ref())
            .filter(|_| !is_asked_for);
        let reused = reused
            .filter(|(it, inputs)| it.stands_for(inputs, tx.now, reuse_for))
            .map(|(it, _)| &it.plan);
        let id = tx.add_plan(Some(&run.id), project).await?;
        let earlier = kept.get(&project.key).copied().or(reused);
        let earlier = earlier.filter(|it| it.project == *project && !is_needed_afresh(it));
        match (earlier, inputs) {
            (Some(earlier), _) => tx.copy_plan(&earlier.id, &id).await?,
            (None, Some(inputs)) => tx.set_inputs(&id, project, inputs).await?,
            (None, None) => {}
        }
    }
    if run.is_aside() {
        Ok(())
    } else {
        tx.invalidate_plans_of(pull, Some(&run.id)).await
    }
}

/// Returns the plans of the run before that still hold, for when only some projects are planned
/// again.
async fn plans_to_keep(tx: &mut ReadTx, pull: &PullId, run: &Run) -> Result<Vec<ProjectPlan>> {
    let RunScope::Again { projects } = &run.scope else {
        return Ok(Vec::new());
    };
    let earlier = tx
        .runs(pull)
        .await?
        .into_iter()
        .rfind(|earlier| earlier.number < run.number);
    let holds = |earlier: &Run| earlier.head == run.head && earlier.is_settled();
    let Some(earlier) = earlier.filter(holds) else {
        return Ok(Vec::new());
    };
    let mut plans = tx.results(&earlier).await?.plans;
    let applied = tx.applied_since(&earlier.id).await?;
    plans.retain(|plan| {
        !projects.contains(&plan.project.key) && !applied.contains(&plan.project.key)
    });
    plans.retain(|plan| !plan.is_provisional() && plan.look_ahead().is_none());
    Ok(plans)
}
