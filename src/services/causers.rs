//! Works out who is behind a plan that destroys something.
//!
//! That is everyone who has had a hand in the project's code since it was last in line with the
//! apply branch. Otherwise one person could push a change, resolve its alert, and then ask for the
//! branch to be applied.

use anyhow::Result;

use crate::app::repo_context::RepoContext;
use crate::domain::plan::{Effects, Reviewed, uncovered};
use crate::domain::pull::TrackedPull;
use crate::domain::pull::review::last_shown_before;
use crate::domain::remote::RemoteError;
use crate::domain::rollout::destruction::Causers;
use crate::domain::rollout::target::{Target, TargetState};
use crate::domain::rollout::{Rollout, Trigger};
use crate::queries::reviewed;
use crate::store::ReadTx;

pub async fn of(ctx: RepoContext<'_>, target: &Target, plan: &Effects) -> Result<Causers> {
    let mut causers = Causers::default();
    if target.repair().is_some() {
        target.causer().iter().for_each(|login| causers.add(login));
        return Ok(causers);
    }
    let repo = ctx.repo().await?;
    let mut tx = ctx.read().await?;
    let mut history = tx.targets_on(&target.project_id).await?;
    let is_in_line = |it: &&Target| {
        matches!(
            it.state,
            TargetState::Applied { .. } | TargetState::Unchanged
        ) && it.is_full_branch_run()
    };
    let last_in_line = history
        .iter()
        .filter(is_in_line)
        .map(|it| it.rollout_number)
        .max()
        .unwrap_or(0);
    history.retain(|it| it.rollout_number > last_in_line || it.id == target.id);
    // The arguments of another request count only through the outputs that they have changed.
    let asked = history
        .iter()
        .filter(|it| it.id == target.id || it.is_dependent);
    asked
        .filter_map(Target::causer)
        .for_each(|login| causers.add(&login));

    let mut rollouts = tx.unreadable_landings_after(&repo.id, last_in_line).await?;
    for other in history.iter().filter(|it| {
        // A removal can outlast the landing that it came from.
        let has_own_code = matches!(it.cause, Trigger::Pull | Trigger::Removal);
        it.cause == Trigger::Landing || (it.id == target.id && has_own_code)
    }) {
        rollouts.push(tx.rollout(&other.rollout).await?);
    }
    let mut authors = Vec::new();
    let mut approved = Vec::new();
    for rollout in &rollouts {
        let Some(pull) = &rollout.pull else { continue };
        let own = tx.pull(pull).await?;
        let others = tx.merged_with(&repo, rollout).await?;
        // The plan of a pull in a stack has the changes of those below it, whose authors may have
        // approved it.
        let has_own_plan = own.pull.parent_branch() == own.pull.base_branch;
        for tracked in others.iter().chain(has_own_plan.then_some(&own)) {
            approved.extend(approved_plan(&mut tx, tracked, target).await?);
        }
        authors.extend(
            others
                .into_iter()
                .chain([own])
                .map(|tracked| tracked.pull.author),
        );
    }
    drop(tx);
    if !approved.is_empty() && uncovered(&approved, plan).is_empty() {
        return Ok(causers);
    }
    authors.iter().for_each(|author| causers.add(author));
    rollouts.retain(|rollout| rollout.pull.is_none());
    add_pushers(ctx, &repo.apply_branch, &rollouts, &mut causers).await;
    Ok(causers)
}

/// Returns the plan of the target's project that was on the pull when someone other than its author
/// approved.
async fn approved_plan(
    tx: &mut ReadTx,
    tracked: &TrackedPull,
    target: &Target,
) -> Result<Option<Reviewed>> {
    let runs = tx.runs(&tracked.id).await?;
    let Some(run) = tracked
        .approved_at
        .and_then(|at| last_shown_before(&tracked.pull, at, &runs))
    else {
        return Ok(None);
    };
    match tx.results(run).await?.plan_of(&target.project.key) {
        Some(plan) => reviewed::effects_of(tx, &plan.id).await,
        None => Ok(None),
    }
}

/// Adds whoever pushed the landings. Where the forge does not answer, they are unknown.
async fn add_pushers(
    ctx: RepoContext<'_>,
    branch: &str,
    landings: &[Rollout],
    causers: &mut Causers,
) {
    if landings.is_empty() {
        return;
    }
    let pushes = ctx
        .forge
        .pushes(ctx.name, branch)
        .await
        .unwrap_or_else(|error: RemoteError| {
            tracing::warn!(
                error = ctx.app.describe(&error.into()),
                "cannot tell who has pushed to the apply branch"
            );
            Vec::new()
        });
    landings
        .iter()
        .for_each(|landing| causers.add_pushers(&pushes, &landing.since, &landing.commit));
}
