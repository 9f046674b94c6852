//! The confirmation of a held plan that destroys or replaces something.

use anyhow::{Context, Result, bail, ensure};

use crate::commands::context::{CommandContext, keys};
use crate::commands::transaction::CommandTx;
use crate::domain::TargetId;
use crate::domain::command::ApplyOptions;
use crate::domain::command::refusal::Refusal;
use crate::domain::plan::Report;
use crate::domain::rights::Privilege;
use crate::domain::rollout::destruction::{Causers, Confirmation, Destruction};
use crate::domain::rollout::gate::Hold;
use crate::domain::rollout::target::{Target, TargetState};
use crate::render::view;
use crate::render::view::{NoticeKind, destroyed};
use crate::services::authorization::unless_refused;
use crate::services::{authorization, causers};

/// What the asker's word counts for.
pub enum Weight {
    Enough,
    /// It would not be enough, but for `allow_emergency`.
    Emergency,
    /// With the causers of each plan that takes two people.
    FirstOfTwo(Vec<(TargetId, Causers)>),
}

pub async fn weigh(
    cmd: &CommandContext<'_>,
    options: &ApplyOptions,
    chosen: &[Target],
) -> Result<Weight> {
    let login = &cmd.actor.login;
    let mut short = Vec::new();
    for target in chosen
        .iter()
        .filter(|target| !cmd.ctx.config.lets_one_confirm(&target.project.key))
    {
        let Some(Hold { destruction, .. }) = target.destructive_hold() else {
            continue;
        };
        let causers = causers_of(cmd, target, destruction).await?;
        let confirmation = causers.weigh(login, destruction.confirmed_by.as_deref());
        if confirmation != Confirmation::Enough {
            short.push((target, causers, confirmation));
        }
    }
    if short.is_empty() {
        return Ok(Weight::Enough);
    }
    let may_act_alone =
        may_act_alone(cmd, short.iter().map(|(target, ..)| *target).collect()).await?;
    if may_act_alone && options.reason.is_some() {
        return Ok(Weight::Emergency);
    }
    let refused = short
        .iter()
        .filter(|(.., confirmation)| *confirmation == Confirmation::Refused);
    let projects = Vec::from_iter(refused.map(|(target, ..)| target.project.name.clone()));
    if !projects.is_empty() {
        let stamp = options.plan.clone().unwrap_or_default();
        bail!(Refusal::NeedsSecondPerson {
            login: login.clone(),
            projects,
            may_act_alone,
            stamp
        });
    }
    Ok(Weight::FirstOfTwo(
        short
            .into_iter()
            .map(|(target, causers, _)| (target.id.clone(), causers))
            .collect(),
    ))
}

/// Returns who caused a destruction, working it out again if need be. A forge may have been slow to
/// record a push, and a stored hold may lack them.
async fn causers_of(
    cmd: &CommandContext<'_>,
    target: &Target,
    destruction: &Destruction,
) -> Result<Causers> {
    if let Some(causers) = destruction
        .causers
        .as_ref()
        .filter(|causers| !causers.has_unknown)
    {
        return Ok(causers.clone());
    }
    let plan = cmd
        .ctx
        .read()
        .await?
        .effects(target.held_plan().context("no plan is held")?)
        .await?;
    causers::of(cmd.ctx, target, &plan.context("the held plan has failed")?).await
}

/// Returns whether the asker is on `allow_emergency`. Unlike the other lists, this one lets nobody
/// in where it is not set.
async fn may_act_alone(cmd: &CommandContext<'_>, targets: Vec<&Target>) -> Result<bool> {
    let projects = keys(targets.into_iter().map(|target| &target.project));
    let lists = cmd.ctx.config.allowed(Privilege::Emergency);
    if !projects
        .iter()
        .all(|project| lists.keys().any(|glob| glob.matches_project(project)))
    {
        return Ok(false);
    }
    let is_listed = authorization::require_privilege(
        cmd.ctx,
        &cmd.actor.login,
        Privilege::Emergency,
        Some(&projects),
    );
    Ok(unless_refused(is_listed.await)?.is_some())
}

/// Records the first of two confirmations. Nothing is applied, and the plans stay as they are for
/// the second person.
pub async fn record_first(
    change: &mut CommandTx<'_>,
    login: &str,
    plans: Vec<(TargetId, Causers)>,
) -> Result<()> {
    for (id, causers) in plans {
        let target = change.tx.target(&id).await?;
        let mut hold = target.destructive_hold().ok_or(Refusal::OutOfDate)?.clone();
        ensure!(hold.destruction.confirmed_by.is_none(), Refusal::OutOfDate);
        hold.destruction.causers = Some(causers);
        hold.destruction.confirmed_by = Some(login.to_owned());
        change
            .tx
            .set_target_state(&id, &TargetState::Held(hold))
            .await?;
    }
    Ok(())
}

/// Returns the notice of a confirmation. If that destroys something the channel is told, and in an
/// emergency the alerts channel too.
pub async fn notice(
    cmd: &CommandContext<'_>,
    options: &ApplyOptions,
    change: &mut CommandTx<'_>,
    chosen: &[Target],
    weight: &Weight,
) -> Result<NoticeKind> {
    let destructive = Vec::from_iter(
        chosen
            .iter()
            .filter(|target| target.destructive_hold().is_some()),
    );
    let mut reports = Vec::new();
    for plan in destructive.iter().filter_map(|target| target.held_plan()) {
        reports.push(change.tx.report(plan).await?);
    }
    let confirmation = view::Confirmation {
        pull: cmd.focus.pull.as_ref().map(|tracked| tracked.pull.number),
        destroyed: destroyed(reports.iter()),
        with_remaining: options.remaining,
    };
    change.audience.includes_channel = !destructive.is_empty();
    if matches!(weight, Weight::Emergency) {
        change.audience.alerted = keys(destructive.iter().map(|target| &target.project));
        return Ok(NoticeKind::ConfirmedAlone {
            confirmation,
            reason: options.reason.clone().unwrap_or_default(),
        });
    }
    if let Some(repair) = chosen.iter().find_map(Target::repair) {
        return Ok(NoticeKind::RepairConfirmed {
            verb: repair.verb().to_owned(),
            forgotten: reports.iter().flat_map(Report::forgotten).collect(),
        });
    }
    Ok(NoticeKind::Confirmed(confirmation))
}
