//! `plan`: an open pull again, a rollout's trouble again, or the apply branch.

use anyhow::{Result, ensure};

use super::{apply, branch};
use crate::commands::context::{CommandContext, keys};
use crate::commands::transaction::CommandResult;
use crate::domain::actor::CommandSource;
use crate::domain::command::ApplyOptions;
use crate::domain::command::refusal::Refusal;
use crate::domain::plan::engine_args;
use crate::domain::plan::operation::Operation;
use crate::domain::project::Project;
use crate::domain::pull::TrackedPull;
use crate::domain::pull::run::{RunResults, RunScope, RunState};
use crate::domain::queue::job::Job;
use crate::domain::rollout::target::{Intent, Target};
use crate::render::view::NoticeKind;

pub async fn plan<'a>(cmd: &CommandContext<'a>, args: Vec<String>) -> Result<CommandResult<'a>> {
    if let Some(tracked) = cmd.open_pull() {
        return open_pull(cmd, tracked, args).await;
    }
    if let Some(rollout) = cmd.branch_rollout()?.filter(|_| args.is_empty()) {
        let targets = cmd.ctx.read().await?.targets(&rollout.id).await?;
        if cmd
            .select(targets, |target| &target.project)
            .is_ok_and(|targets| targets.iter().any(Target::can_be_retried))
        {
            return apply::retry(cmd, &ApplyOptions::default(), &rollout.id, Intent::Plan).await;
        }
    }
    branch::request(cmd, Intent::Plan, Operation::Apply { args }).await
}

async fn open_pull<'a>(
    cmd: &CommandContext<'a>,
    tracked: &TrackedPull,
    args: Vec<String>,
) -> Result<CommandResult<'a>> {
    // A forge gives a comment's time in whole seconds.
    let sent_by = match cmd.actor.way {
        CommandSource::Comment => cmd.sent_at + 999,
        _ => cmd.sent_at,
    };
    // A button is bound to its head.
    let was_seen = cmd.stamp.is_some() || tracked.head_since <= sent_by;
    ensure!(was_seen || !tracked.pull.is_fork, Refusal::HeadIsNew);
    let (projects, is_of_pull) = chosen_projects(cmd, tracked).await?;
    let notice = NoticeKind::Planning {
        args: engine_args::shown(&args),
    };
    let scope = match (keys(&projects), args) {
        (projects, args) if !is_of_pull || !args.is_empty() => RunScope::Aside { projects, args },
        (projects, _) if projects.is_empty() => RunScope::Asked,
        (projects, _) => RunScope::Again { projects },
    };

    let mut change = cmd.begin().await?;
    change.name_projects(&projects);
    change.audience.is_quiet = cmd.actor.way == CommandSource::Comment;
    let repo = change.repo.name.clone();
    let pull = tracked.id.clone();
    let earlier = change.tx.unfinished_runs(&pull).await?;
    let run = change.tx.add_run(tracked, &scope).await?;
    if run.is_aside() {
        change
            .tx
            .enqueue(&Job::PlanAside {
                repo,
                pull,
                run: run.id,
            })
            .await?;
        return Ok(change.finish(notice));
    }
    if scope == RunScope::Asked {
        change.tx.invalidate_plans_of(&pull, None).await?;
    }
    for mut earlier in earlier.into_iter().filter(|earlier| !earlier.is_aside()) {
        earlier.state = RunState::Superseded;
        change.tx.save_run(&earlier).await?;
    }
    change.tx.enqueue(&Job::Plan { repo, pull }).await?;
    Ok(change.finish(notice))
}

/// Returns the selected projects, and whether they are all among the pull's own. With no selector
/// there are none, which stands for all.
async fn chosen_projects(
    cmd: &CommandContext<'_>,
    tracked: &TrackedPull,
) -> Result<(Vec<Project>, bool)> {
    if cmd.selector.is_empty() {
        return Ok((Vec::new(), true));
    }
    let current = cmd
        .current_plans(&mut cmd.ctx.read().await?, tracked)
        .await?;
    let affected = |RunResults { run, plans }| {
        plans
            .into_iter()
            .map(|plan| plan.project)
            .chain(run.skipped.unasked)
    };
    let own = current.into_iter().flat_map(affected).collect();
    if let Ok(projects) = cmd.select(own, |project| project) {
        return Ok((projects, true));
    }
    let catalog = cmd.pull_catalog(tracked).await?;
    Ok((cmd.select(catalog.all(), |project| project)?, false))
}
