//! `plan`: an open pull again, a rollout's trouble again, or the apply branch.

use anyhow::{Result, ensure};

use super::act::Done;
use super::call::{Call, keys};
use super::{apply, branch};
use crate::domain::command::ApplyOptions;
use crate::domain::engine_args;
use crate::domain::job::Job;
use crate::domain::operation::Operation;
use crate::domain::project::Project;
use crate::domain::pull::TrackedPull;
use crate::domain::refusal::Refusal;
use crate::domain::request::Way;
use crate::domain::run::{RunResults, RunScope, RunState};
use crate::domain::target::{Intent, Target};
use crate::render::view::NoticeKind;

pub async fn plan<'a>(call: &Call<'a>, args: Vec<String>) -> Result<Done<'a>> {
    if let Some(tracked) = call.open_pull() {
        return open_pull(call, tracked, args).await;
    }
    if let Some(rollout) = call.branch_rollout()?.filter(|_| args.is_empty()) {
        let targets = call.scope.read().await?.targets(&rollout.id).await?;
        if call
            .select(targets, |target| &target.project)
            .is_ok_and(|targets| targets.iter().any(Target::can_be_taken_up))
        {
            return apply::take_up(call, &ApplyOptions::default(), &rollout.id, Intent::Plan).await;
        }
    }
    branch::request(call, Intent::Plan, Operation::Apply { args }).await
}

async fn open_pull<'a>(call: &Call<'a>, tracked: &TrackedPull, args: Vec<String>) -> Result<Done<'a>> {
    // A button is bound to its head. Forges count whole seconds.
    let was_seen = call.stamp.is_some()
        || tracked.head_since <= call.sent_at + if call.actor.way == Way::Comment { 999 } else { 0 };
    ensure!(was_seen || !tracked.pull.is_fork, Refusal::HeadIsNew);
    let (projects, is_of_pull) = chosen_projects(call, tracked).await?;
    let notice = NoticeKind::Planning { args: engine_args::shown(&args) };
    let scope = match (keys(&projects), args) {
        (projects, args) if !is_of_pull || !args.is_empty() => RunScope::Aside { projects, args },
        (projects, _) if projects.is_empty() => RunScope::Asked,
        (projects, _) => RunScope::Again { projects },
    };

    let mut act = call.begin().await?;
    act.name_projects(&projects);
    act.audience.is_quiet = call.actor.way == Way::Comment;
    let (repo, pull) = (act.repo.name.clone(), tracked.id.clone());
    let earlier = act.tx.unfinished_runs(&pull).await?;
    let run = act.tx.add_run(tracked, &scope).await?;
    if run.is_aside() {
        act.tx.enqueue(&Job::PlanAside { repo, pull, run: run.id }).await?;
        return Ok(act.finish(notice));
    }
    if scope == RunScope::Asked {
        act.tx.forget_inputs_of(&pull, None).await?;
    }
    for mut earlier in earlier.into_iter().filter(|earlier| !earlier.is_aside()) {
        earlier.state = RunState::Superseded;
        act.tx.save_run(&earlier).await?;
    }
    act.tx.enqueue(&Job::Plan { repo, pull }).await?;
    Ok(act.finish(notice))
}

/// Also says whether they are all among the pull's own. With no selector there are none, which stands for all.
async fn chosen_projects(call: &Call<'_>, tracked: &TrackedPull) -> Result<(Vec<Project>, bool)> {
    if call.selector.is_empty() {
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
