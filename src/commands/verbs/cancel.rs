//! `cancel`: stops plans and applies, gracefully.

use anyhow::{Result, ensure};

use crate::commands::context::CommandContext;
use crate::commands::transaction::CommandResult;
use crate::domain::command::refusal::Refusal;
use crate::domain::pull::run::RunState;
use crate::domain::rollout::target::Stop;
use crate::render::view::NoticeKind;

pub async fn cancel<'a>(cmd: &CommandContext<'a>) -> Result<CommandResult<'a>> {
    let mut change = cmd.begin().await?;
    let runs = match cmd.open_pull().filter(|_| cmd.selector.is_empty()) {
        Some(tracked) => change.tx.unfinished_runs(&tracked.id).await?,
        None => Vec::new(),
    };
    let mut targets = cmd.live_targets(&mut change.tx).await?;
    // A held plan of a merge is an incident, which cancelling must not make go away.
    targets.retain(|it| {
        it.state.is_under_way()
            || it.is_applying()
            || (it.held_plan().is_some() && !it.must_be_settled())
    });
    targets.retain(|target| !matches!(target.stop, Some(Stop::Cancelled { .. })));
    ensure!(
        !runs.is_empty() || !targets.is_empty(),
        Refusal::NothingToCancel
    );

    for mut run in runs {
        run.state = RunState::Cancelled;
        change.tx.save_run(&run).await?;
    }
    let stop = Stop::Cancelled {
        login: cmd.actor.login.clone(),
    };
    for target in &targets {
        change.tx.stop_target(target, &stop).await?;
    }
    let running = targets.iter().filter(|target| target.is_applying());
    let still_applying = running.map(|target| target.project.name.clone()).collect();
    change.name_projects(targets.iter().map(|target| &target.project));
    change.tell_rollouts_of(&targets).await?;
    Ok(change.finish(NoticeKind::Cancelled { still_applying }))
}
