//! `plan`: an open pull again, a rollout's trouble again, or the apply branch.

use anyhow::{Result, ensure};

use super::act::Act;
use super::call::{Call, keys};
use super::{apply, branch};
use crate::domain::engine_args;
use crate::domain::job::Job;
use crate::domain::project::Project;
use crate::domain::pull::TrackedPull;
use crate::domain::refusal::Refusal;
use crate::domain::request::Way;
use crate::domain::run::{RunResults, RunScope, RunState};
use crate::domain::target::{Intent, Target};
use crate::render::view::Deed;

pub async fn plan<'a>(call: &Call<'a>) -> Result<Act<'a>> {
    if let Some(tracked) = call.open_pull() {
        return open_pull(call, tracked).await;
    }
    if let Some(rollout) = call.branch_rollout()?.filter(|_| call.command.args.is_empty()) {
        let targets = call.scope.read().await?.targets(&rollout.id).await?;
        if call
            .select(targets, |target| &target.project)
            .is_ok_and(|targets| targets.iter().any(Target::can_be_taken_up))
        {
            return apply::take_up(call, &rollout.id, Intent::Plan).await;
        }
    }
    branch::request(call, Intent::Plan, &call.command.args).await
}

async fn open_pull<'a>(call: &Call<'a>, tracked: &TrackedPull) -> Result<Act<'a>> {
    // A button is bound to its head. Forges count whole seconds.
    let was_seen = call.stamp.is_some()
        || tracked.head_since <= call.sent_at + if call.actor.way == Way::Comment { 999 } else { 0 };
    ensure!(was_seen || !tracked.pull.is_fork, Refusal::HeadIsNew);
    let (projects, is_of_pull) = chosen_projects(call, tracked).await?;
    let scope = match (keys(&projects), call.command.args.clone()) {
        (projects, args) if !is_of_pull || !args.is_empty() => RunScope::Aside { projects, args },
        (projects, _) if projects.is_empty() => RunScope::Asked,
        (projects, _) => RunScope::Again { projects },
    };

    let mut act = call.begin(Deed::Planning).await?;
    act.name_projects(&projects);
    (act.notice.detail, act.audience.is_quiet) =
        (engine_args::shown(&call.command.args), call.actor.way == Way::Comment);
    let (repo, pull) = (act.repo.name.clone(), tracked.id.clone());
    let earlier = act.tx.unfinished_runs(&pull).await?;
    let run = act.tx.add_run(tracked, &scope).await?;
    if run.is_aside() {
        return act.tx.enqueue(&Job::PlanAside { repo, pull, run: run.id }).await.map(|()| act);
    }
    if scope == RunScope::Asked {
        act.tx.forget_inputs_of(&pull, None).await?;
    }
    for mut earlier in earlier.into_iter().filter(|earlier| !earlier.is_aside()) {
        earlier.state = RunState::Superseded;
        act.tx.save_run(&earlier).await?;
    }
    act.tx.enqueue(&Job::Plan { repo, pull }).await.map(|()| act)
}

/// Also says whether they are all among the pull's own. With no selector there are none, which stands for all.
async fn chosen_projects(call: &Call<'_>, tracked: &TrackedPull) -> Result<(Vec<Project>, bool)> {
    if call.command.selector.is_empty() {
        return Ok((Vec::new(), true));
    }
    let current = call.current_plans(&mut call.scope.read().await?, tracked).await?;
    let affected = |RunResults { run, plans }| plans.into_iter().map(|plan| plan.project).chain(run.omissions.unasked);
    let own = current.into_iter().flat_map(affected).collect();
    if let Ok(projects) = call.select(own, |project| project) {
        return Ok((projects, true));
    }
    let catalog = call.pull_catalog(tracked).await?;
    Ok((call.select(catalog.all(), |project| project)?, false))
}
