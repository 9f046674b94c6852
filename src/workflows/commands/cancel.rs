//! `cancel`: stops plans and applies, gracefully.

use anyhow::{Result, ensure};

use super::act::Done;
use super::call::Call;
use crate::domain::refusal::Refusal;
use crate::domain::run::RunState;
use crate::domain::target::Stop;
use crate::render::view::NoticeKind;

pub async fn cancel<'a>(call: &Call<'a>) -> Result<Done<'a>> {
    let mut act = call.begin().await?;
    let runs = match call.open_pull().filter(|_| call.selector.is_empty()) {
        Some(tracked) => act.tx.unfinished_runs(&tracked.id).await?,
        None => Vec::new(),
    };
    let mut targets = call.live_targets(&mut act.tx).await?;
    // A held plan of a merge is an incident, which cancelling must not make go away.
    targets.retain(|it| it.state.is_under_way() || it.is_applying() || (it.held_plan().is_some() && !it.is_owed()));
    targets.retain(|target| !matches!(target.stop, Some(Stop::Cancelled { .. })));
    ensure!(!runs.is_empty() || !targets.is_empty(), Refusal::NothingToCancel);

    for mut run in runs {
        run.state = RunState::Cancelled;
        act.tx.save_run(&run).await?;
    }
    let stop = Stop::Cancelled { login: call.actor.login.clone() };
    for target in &targets {
        act.tx.stop_target(target, &stop).await?;
    }
    let running = targets.iter().filter(|target| target.is_applying());
    let still_applying = running.map(|target| target.project.name.clone()).collect();
    act.name_projects(targets.iter().map(|target| &target.project));
    act.tell_rollouts_of(&targets).await?;
    Ok(act.finish(NoticeKind::Cancelled { still_applying }))
}
