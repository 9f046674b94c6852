//! `waive`: a policy's owner lets a plan be applied in spite of it.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::commands::context::{CommandContext, keys};
use crate::commands::transaction::CommandResult;
use crate::domain::PlanId;
use crate::domain::command::refusal::Refusal;
use crate::domain::plan::policy::PolicyFinding;
use crate::domain::project::Project;
use crate::domain::pull::review::last_shown_before;
use crate::domain::pull::run::RunState;
use crate::domain::rollout::Trigger;
use crate::domain::rollout::target::Target;
use crate::queries::reviewed;
use crate::render::view::NoticeKind;
use crate::services::authorization;
use crate::services::authorization::unless_refused;
use crate::store::{ReadTx, Waived};

struct Violation {
    plan: PlanId,
    project: Project,
    finding: PolicyFinding,
    /// The target that is held for it, unless the plan is an open pull's own.
    target: Option<Target>,
}

/// Waives the policies in the way that the asker owns. A held apply then goes on, on the authority
/// that it had.
pub async fn waive<'a>(
    cmd: &CommandContext<'a>,
    policy: Option<&str>,
    reason: Option<String>,
) -> Result<CommandResult<'a>> {
    let found = violations(cmd, policy, &mut cmd.ctx.read().await?).await?;
    let own = own_among(cmd, found).await?;
    let of_branch = own
        .iter()
        .flat_map(|it| &it.target)
        .filter(|target| target.cause != Trigger::Pull);
    let of_branch = keys(of_branch.map(|target| &target.project));
    if !of_branch.is_empty() {
        cmd.require_branch_unmoved(&of_branch).await?;
    }

    let mut change = cmd.begin().await?;
    let now = violations(cmd, policy, &mut change.tx).await?;
    let still_stands = |old: &Violation| {
        now.iter()
            .any(|it| (&it.plan, &it.finding) == (&old.plan, &old.finding))
    };
    ensure!(own.iter().all(still_stands), Refusal::OutOfDate);
    for Violation {
        plan,
        finding,
        target,
        ..
    } in &own
    {
        let at = match (target, &cmd.focus.pull) {
            (Some(target), _) if target.cause != Trigger::Pull => {
                Waived::InRollout(&target.rollout)
            }
            (_, Some(tracked)) => Waived::OnPull(tracked),
            (Some(target), None) => Waived::InRollout(&target.rollout),
            (None, None) => continue,
        };
        change
            .tx
            .add_waiver(at, plan, finding, &cmd.actor.login)
            .await?;
    }
    let mut rollouts = BTreeSet::new();
    for target in own.iter().flat_map(|it| &it.target) {
        change
            .tx
            .requeue_target(
                &target.id,
                target.order.as_ref(),
                target.reviewed_plan.as_ref(),
            )
            .await?;
        if rollouts.insert(&target.rollout) {
            let rollout = change.tx.rollout(&target.rollout).await?;
            change.start_round(rollout, None).await?;
        }
    }
    change.name_projects(own.iter().map(|it| &it.project));
    let policies: BTreeSet<String> = own.into_iter().map(|it| it.finding.policy).collect();
    Ok(change.finish(NoticeKind::Waived {
        policies: policies.into_iter().collect(),
        reason: reason.unwrap_or_default(),
    }))
}

/// Returns the violations to waive: those of held plans, if there are any. A plan that came after
/// the command is not one that the asker has seen.
async fn violations(
    cmd: &CommandContext<'_>,
    policy: Option<&str>,
    tx: &mut ReadTx,
) -> Result<Vec<Violation>> {
    let mut plans = Vec::new();
    for target in unless_refused(cmd.live_targets(tx).await)?
        .unwrap_or_default()
        .into_iter()
        .filter(Target::is_blocked_by_policy)
    {
        let Some(id) = target.held_plan().cloned() else {
            continue;
        };
        ensure!(
            cmd.stamp.is_some() || reviewed::is_after_plan(tx, cmd.sent_at, &id).await?,
            Refusal::OutOfDate
        );
        plans.push((tx.plan(&id).await?, Some(target)));
    }
    if let Some(tracked) = cmd.open_pull().filter(|_| plans.is_empty()) {
        let current = cmd
            .current_plans(tx, tracked)
            .await?
            .ok_or(Refusal::NoPlan)?;
        ensure!(
            current.run.state != RunState::Planning,
            Refusal::StillPlanning
        );
        let was_shown = last_shown_before(
            &tracked.pull,
            cmd.sent_at,
            std::slice::from_ref(&current.run),
        )
        .is_some();
        ensure!(cmd.stamp.is_some() || was_shown, Refusal::OutOfDate);
        plans.extend(
            cmd.select(current.plans, |plan| &plan.project)?
                .into_iter()
                .map(|plan| (plan, None)),
        );
    }
    let is_meant =
        |finding: &PolicyFinding| finding.blocks() && policy.is_none_or(|it| it == finding.policy);
    let mut found = Vec::new();
    for (plan, target) in plans {
        for finding in plan
            .report
            .into_iter()
            .flat_map(|report| report.findings)
            .filter(is_meant)
        {
            found.push(Violation {
                plan: plan.id.clone(),
                project: plan.project.clone(),
                finding,
                target: target.clone(),
            });
        }
    }
    Ok(found)
}

async fn own_among(cmd: &CommandContext<'_>, mut found: Vec<Violation>) -> Result<Vec<Violation>> {
    let login = &cmd.actor.login;
    let mut own = Vec::new();
    let mut refusal = Refusal::NothingToWaive;
    let authors = authors_behind(cmd, &found).await?;
    for policy in &cmd.ctx.config.policies {
        let mut of_policy: Vec<Violation> = found
            .extract_if(.., |it| it.finding.policy == policy.name)
            .collect();
        if of_policy.is_empty() {
            continue;
        }
        if !authorization::is_among(cmd.ctx, login, &policy.owners).await? {
            let owners = policy.owners.iter().map(ToString::to_string).collect();
            refusal = Refusal::NotOwner {
                login: login.clone(),
                policy: policy.name.clone(),
                owners,
            };
        } else if !policy.author_may_waive && authors.iter().any(|author| cmd.actor.is(author)) {
            refusal = Refusal::OwnPull {
                policy: policy.name.clone(),
            };
        } else {
            own.append(&mut of_policy);
        }
    }
    ensure!(!own.is_empty(), refusal);
    Ok(own)
}

/// Returns the authors of the changes that the violations are in. A command about the repository
/// reaches the merges of any pull, and an apply of the branch takes in all that wait.
async fn authors_behind(cmd: &CommandContext<'_>, found: &[Violation]) -> Result<Vec<String>> {
    let mut tx = cmd.ctx.read().await?;
    let mut authors = Vec::from_iter(cmd.focus.pull.iter().map(|it| it.pull.author.clone()));
    for target in found.iter().flat_map(|it| &it.target) {
        let others = if target.cause == Trigger::Branch {
            tx.live_targets_on(&target.project_id).await?
        } else {
            Vec::new()
        };
        let waiting = others
            .into_iter()
            .filter(|it| it.is_owed() && !it.is_over());
        for pull in waiting.filter_map(|it| it.pull).chain(target.pull.clone()) {
            authors.push(tx.pull(&pull).await?.pull.author);
        }
    }
    Ok(authors)
}
