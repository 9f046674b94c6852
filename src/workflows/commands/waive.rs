//! `waive`: a policy's owner lets a plan be applied in spite of it.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::act::Done;
use super::call::{Call, keys};
use crate::domain::PlanId;
use crate::domain::policy::Finding;
use crate::domain::project::Project;
use crate::domain::refusal::Refusal;
use crate::domain::review::last_shown_before;
use crate::domain::rollout::Cause;
use crate::domain::run::RunState;
use crate::domain::target::Target;
use crate::render::view::NoticeKind;
use crate::store::ReadTx;
use crate::store::Waived;
use crate::workflows::clearance;
use crate::workflows::clearance::unless_refused;
use crate::workflows::queries::reviewed;

struct Breach {
    plan: PlanId,
    project: Project,
    finding: Finding,
    /// The one that is held for it, unless the plan is an open pull's own.
    target: Option<Target>,
}

/// It waives whatever the asker owns of what is in the way. A held apply then goes on, on the authority that it had.
pub async fn waive<'a>(call: &Call<'a>, policy: Option<&str>, reason: Option<String>) -> Result<Done<'a>> {
    let found = breaches(call, policy, &mut call.scope.read().await?).await?;
    let own = own_among(call, found).await?;
    let of_branch = own.iter().flat_map(|it| &it.target).filter(|target| target.cause != Cause::Pull);
    let of_branch = keys(of_branch.map(|target| &target.project));
    if !of_branch.is_empty() {
        call.require_branch_unmoved(&of_branch).await?;
    }

    let mut act = call.begin().await?;
    let now = breaches(call, policy, &mut act.tx).await?;
    let still_stands = |old: &Breach| now.iter().any(|it| (&it.plan, &it.finding) == (&old.plan, &old.finding));
    ensure!(own.iter().all(still_stands), Refusal::OutOfDate);
    for Breach { plan, finding, target, .. } in &own {
        let at = match (target, &call.focus.pull) {
            (Some(target), _) if target.cause != Cause::Pull => Waived::InRollout(&target.rollout),
            (_, Some(tracked)) => Waived::OnPull(tracked),
            (Some(target), None) => Waived::InRollout(&target.rollout),
            (None, None) => continue,
        };
        act.tx.add_waiver(at, plan, finding, &call.actor.login).await?;
    }
    let mut rollouts = BTreeSet::new();
    for target in own.iter().flat_map(|it| &it.target) {
        act.tx.reorder_target(&target.id, target.order.as_ref(), target.reviewed_plan.as_ref()).await?;
        if rollouts.insert(&target.rollout) {
            let rollout = act.tx.rollout(&target.rollout).await?;
            act.take_up(rollout, None).await?;
        }
    }
    act.name_projects(own.iter().map(|it| &it.project));
    let policies: BTreeSet<String> = own.into_iter().map(|it| it.finding.policy).collect();
    Ok(act.finish(NoticeKind::Waived { policies: policies.into_iter().collect(), reason: reason.unwrap_or_default() }))
}

/// Those of held plans, if there are any. A plan that came after the command is not one that the asker has seen.
async fn breaches(call: &Call<'_>, policy: Option<&str>, tx: &mut ReadTx) -> Result<Vec<Breach>> {
    let mut plans = Vec::new();
    for target in unless_refused(call.live_targets(tx).await)?
        .unwrap_or_default()
        .into_iter()
        .filter(Target::is_blocked_by_policy)
    {
        let Some(id) = target.held_plan().cloned() else { continue };
        ensure!(call.stamp.is_some() || reviewed::is_after_plan(tx, call.sent_at, &id).await?, Refusal::OutOfDate);
        plans.push((tx.plan(&id).await?, Some(target)));
    }
    if let Some(tracked) = call.open_pull().filter(|_| plans.is_empty()) {
        let current = call.current_plans(tx, tracked).await?.ok_or(Refusal::NoPlan)?;
        ensure!(current.run.state != RunState::Planning, Refusal::StillPlanning);
        let was_shown = last_shown_before(&tracked.pull, call.sent_at, std::slice::from_ref(&current.run)).is_some();
        ensure!(call.stamp.is_some() || was_shown, Refusal::OutOfDate);
        plans.extend(call.select(current.plans, |plan| &plan.project)?.into_iter().map(|plan| (plan, None)));
    }
    let is_meant = |finding: &Finding| finding.blocks() && policy.is_none_or(|it| it == finding.policy);
    let mut found = Vec::new();
    for (plan, target) in plans {
        for finding in plan.report.into_iter().flat_map(|report| report.findings).filter(is_meant) {
            found.push(Breach {
                plan: plan.id.clone(),
                project: plan.project.clone(),
                finding,
                target: target.clone(),
            });
        }
    }
    Ok(found)
}

async fn own_among(call: &Call<'_>, mut found: Vec<Breach>) -> Result<Vec<Breach>> {
    let (login, mut own, mut refusal) = (&call.actor.login, Vec::new(), Refusal::NothingToWaive);
    let authors = authors_behind(call, &found).await?;
    for policy in &call.scope.config.policies {
        let mut of_policy: Vec<Breach> = found.extract_if(.., |it| it.finding.policy == policy.name).collect();
        if of_policy.is_empty() {
            continue;
        }
        if !clearance::is_among(call.scope, login, &policy.owners).await? {
            let owners = policy.owners.iter().map(ToString::to_string).collect();
            refusal = Refusal::NotOwner { login: login.clone(), policy: policy.name.clone(), owners };
        } else if !policy.author_may_waive && authors.iter().any(|author| call.actor.is(author)) {
            refusal = Refusal::OwnPull { policy: policy.name.clone() };
        } else {
            own.append(&mut of_policy);
        }
    }
    ensure!(!own.is_empty(), refusal);
    Ok(own)
}

/// A command about the repository reaches the merges of any pull, and an apply of the branch takes in all that wait.
async fn authors_behind(call: &Call<'_>, found: &[Breach]) -> Result<Vec<String>> {
    let (mut tx, mut authors) =
        (call.scope.read().await?, Vec::from_iter(call.focus.pull.iter().map(|it| it.pull.author.clone())));
    for target in found.iter().flat_map(|it| &it.target) {
        let others =
            if target.cause == Cause::Branch { tx.live_targets_on(&target.project_id).await? } else { Vec::new() };
        let waiting = others.into_iter().filter(|it| it.is_owed() && !it.is_over());
        for pull in waiting.filter_map(|it| it.pull).chain(target.pull.clone()) {
            authors.push(tx.pull(&pull).await?.pull.author);
        }
    }
    Ok(authors)
}
