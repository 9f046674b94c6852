//! Plans on a runner, with the same pipeline as on the server.

use std::fs::File;
use std::io::BufReader;

use anyhow::{Context, Result, anyhow};
use tokio_util::sync::CancellationToken;

use super::client::Task;
use super::machine::Machine;
use crate::domain::plan::Report;
use crate::domain::pull::run_context::Purpose;
use crate::engine::{HookCall, SavedPlan, generate_stacks, run_hooks};
use crate::projects::Stack;
use crate::runner::hooks::HookSetup;
use crate::runner::log::Log;
use crate::runner::pipeline::{PolicyChecks, ProjectSetup};
use crate::runner::protocol::{Answer, Code, POLICIES, Work};
use crate::runner::workdir::Workdir;

/// Answers a request. A plan that has not failed comes with its file. `workdir` is filled, unless
/// an earlier task has done that.
pub async fn plan(
    machine: &Machine,
    task: &Task<'_>,
    mut work: Work,
    workdir: &mut Option<Workdir>,
    cancel: &CancellationToken,
) -> Result<(Answer, Option<(SavedPlan, Report)>)> {
    let Machine {
        pipeline, folders, ..
    } = machine;
    let hooks = std::mem::take(&mut work.hooks);
    let workdir = match (workdir, &work.code) {
        (Some(workdir), _) => workdir,
        (empty, Code::Files(files)) => {
            empty.insert(Workdir::with_files(folders.create_for_plan()?, files).await?)
        }
        (empty, Code::Commit { stacks, .. }) => {
            let fetched = cancel
                .run_until_cancelled(fetch(machine, task, &work))
                .await;
            let fetched = fetched.context("the run was cancelled")??;
            prepare(machine, task, &work, &fetched, hooks, stacks, cancel)
                .await
                .map_err(|why| anyhow!(why))?;
            empty.insert(fetched)
        }
    };

    let policies = machine.own.path().join(POLICIES);
    let mut for_policies = machine.limits(&machine.environment);
    if let Some(sandbox) = &mut for_policies.sandbox {
        sandbox.readable.push(policies.clone());
    }
    work.policies
        .iter_mut()
        .for_each(|policy| policy.path = policies.join(&policy.path));
    let request = &work.request;
    let run = request.run.clone().filter(|_| work.has_log);
    let environment = machine.environment_with(&work.credentials);
    let setup = ProjectSetup {
        workflow: work.workflow,
        limits: machine.limits(&environment),
        environment,
        key: (&work.key).into(),
        server_variables: work.server_variables,
        volatile: work.volatile,
        lock_timeout: machine.settings.lock_timeout,
        policies: (!work.policies.is_empty()).then(|| PolicyChecks {
            policies: work.policies,
            folders,
            environment: machine.environment.clone(),
            limits: for_policies,
        }),
        log: run.map(|run| Log::new(task, run, request.project.key.clone())),
        token: machine.token_source(task, &work.credentials),
    };
    if let Code::Files(_) = work.code {
        let listed = pipeline.workspaces(workdir, request, &setup, cancel).await;
        return Ok((listed.map_or_else(Answer::Failed, Answer::Workspaces), None));
    }
    let planned = pipeline.plan(workdir, request, &setup, cancel).await?;
    let saved = planned
        .saved
        .map(|saved| (saved, planned.outcome.report.clone()));
    Ok((
        Answer::Planned(Box::new(planned.outcome), planned.state),
        saved,
    ))
}

/// Gets the code from the server. The policies that come with it are put where no run can change
/// them.
async fn fetch(machine: &Machine, task: &Task<'_>, work: &Work) -> Result<Workdir> {
    let folder = match work.request.run_context.purpose {
        Purpose::Speculative => machine.folders.create_for_plan()?,
        Purpose::ForApply => machine.folders.create_for_apply()?,
    };
    let archive = machine.own.path().join("code.tar");
    let policies = machine.own.path().join(POLICIES);
    task.download(&archive).await?;
    let unpack = move || {
        tar::Archive::new(BufReader::new(File::open(&archive)?)).unpack(folder.path())?;
        std::fs::remove_file(archive)?;
        let unpacked = folder.path().join(POLICIES);
        if unpacked.exists() && !policies.exists() {
            std::fs::rename(unpacked, policies)?;
        }
        anyhow::Ok(Workdir::new(folder))
    };
    tokio::task::spawn_blocking(unpack)
        .await?
        .context("cannot unpack the code")
}

/// Runs the `before` hooks and generates the stacks, as the server has done in its own checkout.
async fn prepare(
    machine: &Machine,
    task: &Task<'_>,
    work: &Work,
    workdir: &Workdir,
    hooks: Vec<HookCall>,
    stacks: &[Stack],
    cancel: &CancellationToken,
) -> Result<(), String> {
    let Some(credentials) = &work.hook_credentials else {
        return Ok(());
    };
    let environment = machine.environment_with(credentials);
    let setup = HookSetup {
        limits: machine.limits(&environment),
        environment,
        token: machine.token_source(task, credentials),
    };
    setup
        .run(workdir, |site| {
            run_hooks(site, hooks, Vec::new(), cancel.clone())
        })
        .await?;
    if !stacks.is_empty() {
        let terragrunt = machine.pipeline.terragrunt.clone();
        let generate = |site| generate_stacks(site, terragrunt, stacks.to_vec(), cancel.clone());
        setup.run(workdir, generate).await?;
    }
    Ok(())
}
