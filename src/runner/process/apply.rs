//! Applies a plan on a runner, once the server says so, and reports how that has ended.

use std::time::SystemTime;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::client::Task;
use super::machine::Machine;
use crate::domain::plan::Report;
use crate::domain::rollout::target::{Failure, FailureKind};
use crate::engine::{ApplyFolder, ApplyOutcome, SavedPlan};
use crate::runner::protocol::{Ending, Event, Instruction};
use crate::runner::tokens::Grant;
use crate::runner::workdir::Workdir;
use crate::util::redact::Secrets;
use crate::util::text::in_full;

pub async fn apply_if_told(
    machine: &Machine,
    task: &Task<'_>,
    mut saved: SavedPlan,
    report: Report,
    mut workdir: Workdir,
    stopping: &CancellationToken,
) -> Result<()> {
    let (grant, start_by) = loop {
        // The server gives up on a runner that is silent for a lease. Counting from before the call
        // means that the engine never starts after that.
        let start_by = SystemTime::now() + task.lease();
        match task.report(Event::AwaitingVerdict).await? {
            Instruction::Apply(grant) => break (grant, start_by),
            Instruction::Continue | Instruction::Cancel if !stopping.is_cancelled() => {}
            _ => return Ok(()),
        }
    };
    tracing::info!("applying");
    let path = workdir.folder.path().to_owned();
    let folder = ApplyFolder(&path);
    let applying = async {
        match start(
            machine,
            task,
            &mut saved,
            &report,
            &workdir,
            grant.as_deref(),
            start_by,
        )
        .await
        {
            Ok(()) => folder.until_ended(&Secrets::default()).await,
            Err(error) => ApplyOutcome::Failed(Failure::new(FailureKind::Apply, in_full(&error))),
        }
    };
    let outcome = tokio::select! {
        outcome = applying => outcome,
        never = keep_reporting(task, &folder) => never,
    };
    note_progress(task, &folder);
    let unsaved_state = saved.unsaved_state();
    let is_unknown = matches!(outcome, ApplyOutcome::Unknown);
    let has_state = unsaved_state.is_some();
    tracing::info!(
        succeeded = matches!(outcome, ApplyOutcome::Applied),
        "ended"
    );
    let reported = task
        .report(Event::Ended(Ending {
            outcome,
            unsaved_state,
        }))
        .await;
    // The server may have lost its database, and the folder then has the only copy of the state.
    let is_lost = has_state && matches!(reported, Ok(Instruction::Stop));
    if is_unknown || is_lost || reported.is_err() {
        workdir.folder.keep();
        tracing::warn!("the apply's files are kept in {}", path.display());
    }
    reported.map(drop)
}

async fn start(
    machine: &Machine,
    task: &Task<'_>,
    saved: &mut SavedPlan,
    report: &Report,
    workdir: &Workdir,
    grant: Option<&Grant>,
    start_by: SystemTime,
) -> Result<()> {
    let folder = ApplyFolder(workdir.folder.path());
    let mut armed = folder.arm(saved, report, &Secrets::default(), start_by)?;
    workdir
        .turn_to_apply(saved, &mut armed, task, grant)
        .await?;
    let settings = &machine.settings;
    armed
        .start(saved, settings.lock_timeout, settings.apply_time)
        .await
        .map(drop)
}

/// Tells the server how the apply goes. That goes on whether or not the server can be reached.
async fn keep_reporting(task: &Task<'_>, folder: &ApplyFolder<'_>) -> ! {
    loop {
        note_progress(task, folder);
        if let Ok(Instruction::Cancel) = task.report(Event::Working).await
            && let Err(error) = folder.cancel()
        {
            tracing::warn!(error = in_full(&error), "cannot cancel yet");
        }
        task.pause().await;
    }
}

fn note_progress(task: &Task<'_>, folder: &ApplyFolder<'_>) {
    if let Some(text) = folder
        .progress(&Secrets::default())
        .filter(|text| !text.is_empty())
    {
        task.set_log(&text);
    }
}
