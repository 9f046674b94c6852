//! `planwire runner`: asks the server what to do, plans, waits for the verdict, and applies that
//! same file.

mod apply;
mod client;
mod machine;
mod plan;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use self::client::{Client, Task};
use self::machine::Machine;
use super::protocol::{Answer, Event, Instruction, Order, Work};
use super::workdir::Workdir;
use crate::config::Variables;
use crate::domain::pull::run_context::Purpose;
use crate::util::text::in_full;

/// Carries out the runner's tasks until there is none left. `stopping` ends a plan, and never an
/// apply.
pub async fn run(variables: &Variables, stopping: &CancellationToken) -> Result<()> {
    let client = Client::new(variables)?;
    let mut opened = None;
    // The tasks of one runner have the same code and credentials.
    let mut workdir = None;
    while let Some(order) = stopping
        .run_until_cancelled(client.next())
        .await
        .transpose()?
        .flatten()
    {
        let Order {
            task,
            machine,
            work,
        } = order;
        let task = client.task(task, machine.lease);
        let machine = opened.get_or_insert_with(|| Machine::open(variables, machine));
        match (&*machine, work) {
            (Err(error), _) => drop(task.answer(Answer::Failed(in_full(error))).await?),
            (Ok(machine), None) => drop(task.answer(machine.check().await).await?),
            (Ok(machine), Some(work)) => tokio::select! {
                done = carry_out(machine, &task, work, &mut workdir, stopping) => done?,
                () = machine.keep_renewing_tokens(&task) => {}
            },
        }
    }
    Ok(())
}

async fn carry_out(
    machine: &Machine,
    task: &Task<'_>,
    work: Work,
    workdir: &mut Option<Workdir>,
    stopping: &CancellationToken,
) -> Result<()> {
    let project = work.request.project.name.clone();
    let is_for_apply = work.request.run_context.purpose == Purpose::ForApply;
    tracing::info!(project, "planning");
    let cancel = stopping.child_token();
    let planned = tokio::select! {
        planned = plan::plan(machine, task, work, workdir, &cancel) => planned,
        never = cancel_once_unwanted(task, &cancel) => never,
    };
    if cancel.is_cancelled() {
        tracing::info!(project, "stopped");
        return Ok(());
    }
    let (answer, saved) = planned.unwrap_or_else(|error| (Answer::Failed(in_full(&error)), None));
    let instruction = task.answer(answer).await?;
    match saved.zip(workdir.take_if(|_| is_for_apply)) {
        Some(((saved, report), workdir)) if !matches!(instruction, Instruction::Stop) => {
            apply::apply_if_told(machine, task, saved, report, workdir, stopping).await
        }
        _ => Ok(()),
    }
}

async fn cancel_once_unwanted(task: &Task<'_>, cancel: &CancellationToken) -> ! {
    loop {
        task.pause().await;
        if matches!(
            task.report(Event::Working).await,
            Ok(Instruction::Stop) | Err(_)
        ) {
            cancel.cancel();
        }
    }
}
