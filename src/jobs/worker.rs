//! Takes jobs from the queues and runs them, again and again until they succeed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::task::TaskTracker;
use tracing::{Instrument, Span, field};

use super::{
    apply, auto_approve, automerge, comment_sync, deliver, drift, hooks, merge_queue, plan, poll,
    project_list, retention, timers,
};
use crate::app::App;
use crate::app::repo_context::RepoContext;
use crate::commands;
use crate::domain::queue::job::{Job, Queue};
use crate::domain::remote::RemoteError;
use crate::services::{heartbeat, landings, pulls, repos};
use crate::store::{Claim, Claimant, Retry};

/// The longest that a worker sleeps. Only another replica's jobs, and claims that ran out, are
/// found by looking again: our own wake the worker.
const MAX_SLEEP: Duration = Duration::from_secs(5);
const PAUSE_WITHOUT_DATABASE: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(300);
/// How many jobs run at a time for each queue and forge. The work mostly waits on a service.
const WORKERS: usize = 8;
/// This many pulls share the engine slots, each with a checkout. Any more wait for one of them to
/// end.
const PLAN_WORKERS: usize = 32;

/// Runs jobs until the server is stopping and every job and apply that was running has ended. After
/// an error nothing takes jobs, so the server has to exit.
pub async fn work(app: Arc<App>) -> Result<()> {
    heartbeat::beat(&app)
        .await
        .context("cannot record this server's start in the database")?;
    app.store.wake_parked_jobs().await?;

    let running = TaskTracker::new();
    let drained = async {
        futures_util::future::join_all(Queue::ALL.map(|queue| serve_queue(&app, queue, &running)))
            .await;
        running.close();
        running.wait().await;
        apply::drain(&app).await
    };
    // A task each, so that no long step of another makes this server seem silent.
    let mut chores = JoinSet::<()>::new();
    let own = app.clone();
    chores.spawn(async move { heartbeat::keep_beating(&own).await });
    let own = app.clone();
    chores.spawn(async move { apply::keep_monitoring(&own).await });
    let own = app.clone();
    chores.spawn(async move { retention::keep_deleting(&own).await });
    let own = app.clone();
    chores.spawn(async move { own.runner.keep_renewing_tokens(&*own).await });
    let own = app.clone();
    chores.spawn(async move { apply::keep_monitoring_runners(&own).await });
    tokio::select! {
        drained = drained => drained,
        Some(ended) = chores.join_next() => ended.context("a task that the server needs has stopped"),
    }
}

/// Runs the jobs of one queue. Each forge has workers of its own, so that one that is slow to
/// answer keeps only its own jobs waiting.
async fn serve_queue(app: &Arc<App>, queue: Queue, running: &TaskTracker) {
    let workers = match queue {
        // No more than can run, so that priority decides which apply is next.
        Queue::Apply => app.runner.total_parallelism().get(),
        Queue::Plan => PLAN_WORKERS,
        _ => WORKERS,
    };
    let (ended, mut endings) = mpsc::unbounded_channel::<String>();
    let mut at_work: HashMap<String, usize> = HashMap::new();
    while !app.stopping.is_cancelled() {
        let busy: Vec<String> = at_work
            .iter()
            .filter(|(_, jobs)| **jobs >= workers)
            .map(|(forge, _)| forge.clone())
            .collect();
        let pause = match next_job(app, queue, &busy).await {
            Ok(Next::Run(claim)) => {
                let forge = claim.forge.clone();
                *at_work.entry(forge.clone()).or_default() += 1;
                let app = app.clone();
                let ended = ended.clone();
                let span = span_of(&claim.job);
                let job = async move {
                    run_claimed(app, claim).await;
                    // Nobody listens once the server is stopping.
                    let _ = ended.send(forge);
                };
                running.spawn(job.instrument(span));
                continue;
            }
            Ok(Next::Wait(pause)) => pause,
            Err(error) => {
                tracing::error!(error = app.describe(&error), "cannot read the job queue");
                longest_sleep(app)
            }
        };
        let first_ended = tokio::select! {
            () = app.stopping.cancelled() => None,
            _ = tokio::time::timeout(pause, app.store.woken(queue)) => None,
            forge = endings.recv() => forge,
        };
        for forge in first_ended
            .into_iter()
            .chain(std::iter::from_fn(|| endings.try_recv().ok()))
        {
            at_work.entry(forge).and_modify(|jobs| *jobs -= 1);
        }
    }
}

/// Makes a job's tracing span. A job that has to look up its pull or its run fills those in.
fn span_of(job: &Job) -> Span {
    let pull = if let Job::SyncPull { number, .. } | Job::SyncRemarks { number, .. } = job {
        Some(number)
    } else {
        None
    };
    tracing::info_span!("job", repo = job.repo().map(field::display), work = %job, pull, run = field::Empty)
}

enum Next {
    Run(Claim),
    Wait(Duration),
}

async fn next_job(app: &App, queue: Queue, busy: &[String]) -> Result<Next> {
    let mut tx = app.store.write().await?;
    let takes_over = heartbeat::may_take_over(app, &mut tx).await?;
    let claimant = Claimant {
        host: &app.data_dir.host,
        term: app.lease(),
        takes_over,
    };
    let next = match tx.claim_job(queue, busy, &claimant).await? {
        Some(claim) => Next::Run(claim),
        None => Next::Wait(
            tx.next_job_in(queue, busy)
                .await?
                .unwrap_or(Duration::MAX)
                .min(longest_sleep(app)),
        ),
    };
    tx.commit().await?;
    Ok(next)
}

fn longest_sleep(app: &App) -> Duration {
    MAX_SLEEP.min(app.lease() / 4)
}

/// Runs a job, keeps its claim alive meanwhile, and records how it went.
async fn run_claimed(app: Arc<App>, claim: Claim) {
    let claim = Arc::new(claim);
    // A task of its own, so that a panic is one more failure of this job.
    let mut task = tokio::spawn(run(app.clone(), claim.clone()).in_current_span());
    let outcome = loop {
        match tokio::time::timeout(app.lease() / 4, &mut task).await {
            Ok(ended) => break ended.unwrap_or_else(|panic| Err(panic.into())),
            Err(_) => {
                if let Err(error) = extend(&app, &claim).await {
                    tracing::warn!(
                        error = app.describe(&error),
                        "cannot extend the claim on a job"
                    );
                }
            }
        }
    };
    // Otherwise the job would stay claimed for a while after the database is back.
    while let Err(error) = record(&app, &claim, &outcome).await {
        tracing::debug!(
            error = app.describe(&error),
            "cannot record the end of a job"
        );
        if app
            .stopping
            .run_until_cancelled(tokio::time::sleep(PAUSE_WITHOUT_DATABASE))
            .await
            .is_none()
        {
            return;
        }
    }
}

async fn run(app: Arc<App>, claim: Arc<Claim>) -> Result<()> {
    let job = &claim.job;
    let failures = claim.failures;
    let ctx = job
        .repo()
        .and_then(|repo| app.repo_context(repo))
        .map(|ctx| RepoContext {
            claim: Some(&claim),
            ..ctx
        });
    match (job, ctx) {
        (Job::Attend { asker }, _) => commands::run_next(&app, asker, failures).await,
        (Job::Answer { request }, _) => commands::send_reply(&app, request).await,
        (Job::Home { user }, _) => commands::show_home(&app, user, failures).await,
        (Job::Discover { forge }, _) => repos::discover(&app, forge).await,
        // Each poll asks for these again.
        (Job::Poll { .. } | Job::Reconcile { .. }, None) => Ok(()),
        (_, None) => park(&app, &claim).await,
        (Job::Adopt { .. }, Some(ctx)) => repos::register(ctx).await,
        (Job::Poll { .. }, Some(ctx)) => poll::poll(ctx).await,
        (Job::SyncQueue { .. }, Some(ctx)) => merge_queue::sync(ctx).await,
        (Job::SyncPull { number, .. }, Some(ctx)) => pulls::sync(ctx, *number).await,
        (Job::SyncRemarks { number, .. }, Some(ctx)) => {
            comment_sync::sync_comments(ctx, *number).await
        }
        (Job::SyncReplies { pull, .. }, Some(ctx)) => comment_sync::sync_replies(ctx, pull).await,
        (Job::Reconcile { .. }, Some(ctx)) => landings::reconcile(ctx, failures).await,
        (Job::Plan { pull, .. }, Some(ctx)) => plan::plan(ctx, pull, None, failures).await,
        (Job::PlanAside { pull, run, .. }, Some(ctx)) => {
            plan::plan(ctx, pull, Some(run), failures).await
        }
        (Job::Apply { target, .. }, Some(ctx)) => apply::apply(ctx, target, failures).await,
        (Job::Merge { pull, .. }, Some(ctx)) => automerge::merge(ctx, pull, failures).await,
        (Job::FinishNoOp { pull, .. }, Some(ctx)) => {
            auto_approve::finish(ctx, pull, failures).await
        }
        (Job::Report { rollout, .. }, Some(ctx)) => apply::report_progress(ctx, rollout).await,
        (Job::Drift { project, .. }, Some(ctx)) => drift::check(ctx, project.as_ref()).await,
        (Job::AfterApply { rollout, .. }, Some(ctx)) => hooks::after_apply(ctx, rollout).await,
        (Job::ListProjects { .. }, Some(ctx)) => project_list::update(ctx).await,
        (Job::Sweep { .. }, Some(ctx)) => timers::sweep(ctx).await,
        (Job::Deliver { lane, .. }, Some(ctx)) => deliver::deliver(ctx, lane, failures).await,
    }
}

/// Sets a job aside, because its repository has left the configuration and may come back.
async fn park(app: &App, claim: &Claim) -> Result<()> {
    let mut tx = app.store.write().await?;
    tx.park_job(claim).await?;
    tx.commit().await
}

async fn extend(app: &App, claim: &Claim) -> Result<()> {
    let mut tx = app.store.write().await?;
    tx.extend_claim(claim, app.lease()).await?;
    tx.commit().await
}

async fn record(app: &App, claim: &Claim, outcome: &Result<()>) -> Result<()> {
    let mut tx = app.store.write().await?;
    match outcome {
        Ok(()) => tx.finish_job(claim).await?,
        // It was interrupted, not at fault.
        Err(_) if app.stopping.is_cancelled() => {
            tx.enqueue(&claim.job).await?;
            tx.finish_job(claim).await?;
        }
        Err(error) => {
            let (delay, is_strict) = match error.downcast_ref() {
                Some(RemoteError::RateLimited(pause)) => (*pause, true),
                _ => (
                    Duration::from_secs(2_u64.saturating_pow(claim.failures)).min(MAX_BACKOFF),
                    false,
                ),
            };
            let retry = Retry {
                delay,
                is_strict,
                error: app.describe(error),
            };
            // A webhook or a poll brings a retry forward, unless it waits for a rate limit.
            tracing::warn!(
                error = retry.error,
                "failed; trying again {} {} s",
                if is_strict { "in" } else { "within" },
                delay.as_secs()
            );
            tx.retry_job(claim, &retry).await?;
        }
    }
    tx.commit().await
}
