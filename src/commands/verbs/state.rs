//! `state list` and `output`, which read a project's state with the code of the apply branch.

use anyhow::{Result, ensure};

use super::branch;
use crate::commands::context::CommandContext;
use crate::commands::reply::Reply;
use crate::domain::actor::CommandSource;
use crate::domain::command::refusal::Refusal;
use crate::domain::plan::address::ResourceAddress;
use crate::domain::plan::state::StateContents;
use crate::domain::pull::run_context::RunContext;
use crate::domain::queue::fair_queue::{RunPriority, Waiter};
use crate::render::{excerpt, view};

pub async fn list(cmd: &CommandContext<'_>, address: Option<&ResourceAddress>) -> Result<Reply> {
    let (project, StateContents { mut addresses, .. }) = read(cmd).await?;
    if let Some(address) = address {
        addresses.retain(|it| address.contains(it));
        let given = address.as_str().to_owned();
        ensure!(
            !addresses.is_empty(),
            Refusal::NotInState { project, given }
        );
    }
    Ok(Reply::State(view::State::of_addresses(project, addresses)))
}

pub async fn output(cmd: &CommandContext<'_>, name: Option<&str>) -> Result<Reply> {
    let (project, StateContents { mut outputs, .. }) = read(cmd).await?;
    if let Some(name) = name {
        outputs.retain(|own, _| own == name);
        let given = format!("output.{name}");
        ensure!(!outputs.is_empty(), Refusal::NotInState { project, given });
    }
    Ok(Reply::State(view::State::of_outputs(project, outputs)))
}

/// Returns the name of the project that is meant, and what its state holds.
async fn read(cmd: &CommandContext<'_>) -> Result<(String, StateContents)> {
    ensure!(
        cmd.actor.way != CommandSource::Comment,
        Refusal::OnlyInSlack { verb: cmd.verb }
    );
    let projects = match cmd.open_pull() {
        Some(_) => cmd.branch_catalog().await?.all(),
        None => branch::chosen_projects(cmd).await?,
    };
    let project = cmd.select_one(projects)?;
    let run_context = RunContext::of(cmd.ctx.name, &cmd.repo.apply_branch, &cmd.repo.cursor, None);
    let turn = Waiter {
        owner: cmd.actor.login.clone(),
        urgency: RunPriority::High,
    };
    match cmd
        .ctx
        .runner()
        .read_state(&run_context, &project.key, Some(turn))
        .await?
    {
        Ok(state) => Ok((project.name, state)),
        Err(error) => Err(Refusal::UnreadableState {
            project: project.name,
            error: excerpt(&error),
        }
        .into()),
    }
}
