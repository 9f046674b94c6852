//! Starts runners, and waits for their answers. `calls` answers the runners themselves.

pub mod calls;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::heartbeat;
use crate::app::App;
use crate::app::task_news::LOOK_AGAIN;
use crate::config::RunnerSettings;
use crate::data_dir::random_text;
use crate::domain::pull::run_context::Purpose;
use crate::domain::runner_task::{Stage, TaskStatus};
use crate::domain::{RunnerId, TaskId, Timestamp, earlier};
use crate::launcher::{Delay, Launch};
use crate::runner::protocol::{Answer, Request};
use crate::runner::{Host, WantedTask};
use crate::store::{Store, TaskText, new_id};

/// How many runners are started for one request, if they keep vanishing.
const MAX_TRIES: usize = 3;
/// How long a silent runner may still report the outcome of its apply.
const LAST_WORD: Duration = Duration::from_secs(7 * 24 * 3600);

/// Has a runner carry out a request, and returns its answer. A runner that vanishes is replaced,
/// and one that cannot start is a failed answer.
pub async fn ask(
    app: &App,
    runner: &RunnerSettings,
    request: &Request,
    share_key: Option<&str>,
) -> Result<(Answer, WantedTask)> {
    let name = &runner.name;
    let mut tries = 0;
    loop {
        tries += 1;
        let (task, new_runner) = add_task(app, runner, request, share_key).await?;
        if let Some((id, token)) = new_runner {
            let started = start(app, runner, request, &task.id, &id, &token).await;
            // Other tasks may have joined it, and have to know.
            let trouble = match &started {
                Ok(trouble) => trouble.clone(),
                Err(error) => Some(app.describe(error)),
            };
            if let Some(why) = trouble {
                let mut tx = app.shared.store.write().await?;
                tx.fail_runner(&id, &why).await?;
                tx.commit().await?;
            }
            started?;
        }
        let answer = match until_answered(app, runner, &task.id).await? {
            Some(answer) => answer,
            None if tries < MAX_TRIES => {
                tracing::warn!(runner = name, "a runner has vanished; starting another");
                continue;
            }
            None => Answer::Failed(format!(
                "The runner {name} vanished {MAX_TRIES} times before it had planned this. Does it run out of memory?"
            )),
        };
        return Ok((answer, task));
    }
}

/// Stores a task. If no runner has room for it, this also returns the id and token of one to start.
async fn add_task(
    app: &App,
    runner: &RunnerSettings,
    request: &Request,
    share_key: Option<&str>,
) -> Result<(WantedTask, Option<(RunnerId, String)>)> {
    // One at a time, or the projects of a pull would each find no runner to join.
    static ADDING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let most = runner.projects_per_runner;
    let share_key = share_key.filter(|_| most.get() > 1);
    let task = keep_wanted(app, new_id().into());
    let _turn = ADDING.lock().await;
    let mut tx = app.shared.store.write().await?;
    let joined = match share_key {
        Some(key) => tx.join_runner(key, most).await?,
        None => None,
    };
    let (id, token) = match joined {
        Some(id) => (id, None),
        None => {
            let id = new_id().into();
            let token = random_text()?;
            tx.add_runner(&id, &runner.name, &hash(&token), share_key)
                .await?;
            (id, Some(token))
        }
    };
    tx.add_task(
        &task.id,
        &id,
        &app.data_dir.host,
        &app.shared.seal(request)?,
    )
    .await?;
    tx.commit().await?;
    Ok((task, token.map(|token| (id, token))))
}

/// Keeps saying that a task is wanted, and withdraws it once the result is dropped.
fn keep_wanted(app: &App, id: TaskId) -> WantedTask {
    let dropped = CancellationToken::new();
    let task = WantedTask {
        id: id.clone(),
        _wanted: dropped.clone().drop_guard(),
    };
    let store = app.shared.store.clone();
    let pause = app.heartbeat_interval();
    tokio::spawn(async move {
        let mut is_wanted = true;
        while is_wanted {
            is_wanted = dropped
                .run_until_cancelled(tokio::time::sleep(pause))
                .await
                .is_some();
            // After an error the task is soon taken for abandoned, which comes to the same.
            let _ = note_wanted(&store, &id, is_wanted).await;
        }
    });
    task
}

async fn note_wanted(store: &Store, id: &TaskId, is_wanted: bool) -> Result<()> {
    let mut tx = store.write().await?;
    match is_wanted {
        true => tx.still_want_task(id).await?,
        false => tx.withdraw_task(id).await?,
    }
    tx.commit().await
}

/// Starts a runner and waits until it has called. Returns why it has not, if it never does.
async fn start(
    app: &App,
    runner: &RunnerSettings,
    request: &Request,
    task: &TaskId,
    id: &RunnerId,
    token: &str,
) -> Result<Option<String>> {
    let plan = match request {
        Request::Project(plan, _) => Some(plan),
        Request::Check => None,
    };
    let url = app
        .settings
        .runner_url
        .as_ref()
        .context("there is no `runner_url`")?;
    let launch = Launch {
        id,
        url: url.as_str(),
        token,
        is_for_apply: plan.is_some_and(|plan| plan.run_context.purpose == Purpose::ForApply),
    };
    let launcher = app
        .runner
        .launcher(&runner.name)
        .context("there is no such runner")?;
    let mut news = app.task_news.listen(task);
    let began = Instant::now();
    let mut starting = match launcher.start(&launch).await? {
        Ok(starting) => starting,
        Err(refusal) => return Ok(Some(refusal)),
    };
    let mut reason = None;
    while began.elapsed() < runner.start_timeout.0 {
        news.changed(LOOK_AGAIN).await;
        if has_called(app, task).await? {
            return Ok(None);
        }
        let delay = starting.delay().await;
        // It may have called meanwhile, and a runner that has done its work has ended too.
        if has_called(app, task).await? {
            return Ok(None);
        }
        let why = match delay {
            Ok(Delay::Unknown) => continue,
            Ok(Delay::Final(why)) => return Ok(Some(why)),
            Ok(Delay::Passing(why)) => why,
            Err(error) => app.describe(&error),
        };
        if let Some((plan, run)) = plan.and_then(|plan| Some((plan, plan.run.as_ref()?)))
            && reason.as_ref() != Some(&why)
        {
            let text = format!("Waiting for the runner {}: {why}", runner.name);
            app.save_log(run, &plan.project.key, &text).await?;
        }
        reason = Some(why);
    }
    Ok(Some(reason.unwrap_or_else(|| no_call(app))))
}

/// Returns whether the task's runner has called, or the task is gone.
async fn has_called(app: &App, task: &TaskId) -> Result<bool> {
    let (status, _) = status_of(app, task).await?;
    Ok(status.is_none_or(|status| status.has_dialled))
}

/// Waits for a task's answer. `None` if its runner has vanished.
async fn until_answered(
    app: &App,
    runner: &RunnerSettings,
    task: &TaskId,
) -> Result<Option<Answer>> {
    let store = &app.shared.store;
    let cannot_start = |why: &str| {
        let why = app.without_own_secrets(why);
        Answer::Failed(format!("The runner {} could not start: {why}", runner.name))
    };
    // Where this process takes every call, only a runner's silence has to be looked for.
    let look_again = match store.is_shared() || app.is_test_plan {
        true => LOOK_AGAIN,
        false => app.heartbeat_interval(),
    };
    let mut news = app.task_news.listen(task);
    let began = Instant::now();
    loop {
        let (Some(status), now) = status_of(app, task).await? else {
            return Ok(None);
        };
        if status.stage > Stage::Planning {
            let answer = store
                .read()
                .await?
                .task_text(task, TaskText::Answer)
                .await?;
            return app.shared.open(&answer).map(Some);
        }
        if let Some(why) = &status.trouble {
            return Ok(Some(cannot_start(why)));
        }
        // Whoever started it says why it has not called, unless they have been cancelled.
        let is_overdue =
            !status.has_dialled && began.elapsed() > runner.start_timeout.0 + app.lease();
        if is_overdue || status.has_vanished(now, app.lease()) {
            let mut tx = store.write().await?;
            tx.close_runner(&status.runner).await?;
            tx.commit().await?;
            return Ok(is_overdue.then(|| cannot_start(&no_call(app))));
        }
        news.changed(look_again).await;
    }
}

fn no_call(app: &App) -> String {
    let url = app
        .settings
        .runner_url
        .as_ref()
        .map_or("", |url| url.as_str());
    format!("it has not called within its `start_timeout`. Can it reach {url}?")
}

/// Returns how a task stands, and the database's time.
async fn status_of(app: &App, task: &TaskId) -> Result<(Option<TaskStatus>, Timestamp)> {
    let mut tx = app.shared.store.read().await?;
    Ok((tx.task_status(task).await?, tx.now))
}

/// Withdraws the tasks that no server is waiting for, and the runners that are left with none.
pub async fn sweep(app: &App) -> Result<()> {
    let mut tx = app.store.write().await?;
    let now = tx.now;
    let lapsed = match heartbeat::may_take_over(app, &mut tx).await? {
        true => earlier(now, app.lease()),
        false => 0,
    };
    tx.withdraw_abandoned_tasks(lapsed, &app.data_dir.host, app.started_at)
        .await?;
    tx.delete_tasks_of_silent_runners(earlier(now, LAST_WORD))
        .await?;
    let idle = tx.idle_runners().await?;
    tx.commit().await?;
    for runner in idle {
        // Its row stays until then, as a Job that never starts would otherwise wait for ever.
        if let (None, Some(launcher)) = (&runner.instance_hash, app.runner.launcher(&runner.name))
            && let Err(error) = launcher.withdraw(&runner.id).await
        {
            tracing::warn!(error = app.describe(&error), "cannot withdraw a runner yet");
            continue;
        }
        let mut tx = app.store.write().await?;
        tx.delete_idle_runner(&runner.id).await?;
        tx.commit().await?;
    }
    Ok(())
}

fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}
