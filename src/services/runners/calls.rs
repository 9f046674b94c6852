//! Answers the calls of runners. A runner is told only of its own tasks.

use std::fs::File;

use anyhow::{Context, Result};

use super::{hash, status_of};
use crate::app::App;
use crate::app::task_news::LOOK_AGAIN;
use crate::domain::oidc::claims::Claims;
use crate::domain::runner_task::{Stage, TaskStatus};
use crate::domain::{TaskId, earlier, later};
use crate::runner::protocol::{
    Code, Event, Instruction, Order, Report, Request, VERSION, Work, heartbeat_interval,
};
use crate::runner::{Grant, Host};
use crate::store::{StartedRunner, TaskText};

const UNCONFIGURED: &str = "its repository or its [[runner]] has left the settings";

/// A runner that has proved who it is.
pub struct Caller<'a> {
    app: &'a App,
    runner: StartedRunner,
    instance_hash: String,
}

impl<'a> Caller<'a> {
    /// Returns the runner with this token, and notes that it is alive. `None` if there is none, or
    /// another process has used the token.
    pub async fn identify(app: &'a App, token: &str, instance: &str) -> Result<Option<Self>> {
        let mut tx = app.store.read().await?;
        let now = tx.now;
        let Some(runner) = tx.runner_with_token(&hash(token)).await? else {
            return Ok(None);
        };
        drop(tx);
        let instance_hash = hash(instance);
        let is_fresh = runner.instance_hash.as_ref() == Some(&instance_hash)
            && now < later(runner.seen_at, app.heartbeat_interval());
        if !is_fresh {
            let mut tx = app.store.write().await?;
            if !tx.hear_runner(&runner.id, &instance_hash).await? {
                return Ok(None);
            }
            tx.commit().await?;
        }
        Ok(Some(Self {
            app,
            runner,
            instance_hash,
        }))
    }

    /// Returns the runner's next task. Once there is none, no other can join it.
    pub async fn next(&self, version: &str) -> Result<Option<Order>> {
        let Self { app, runner, .. } = self;
        let mut tx = app.store.write().await?;
        // This locks the runner's row against a task that is joining.
        tx.hear_runner(&runner.id, &self.instance_hash).await?;
        let wanted_since = earlier(tx.now, app.lease());
        let mut task = tx.next_task(&runner.id, wanted_since).await?;
        if version != VERSION {
            let why = format!("it is Planwire {version:.20}, and the server is {VERSION}");
            tx.fail_runner(&runner.id, &why).await?;
            task = None;
        }
        if task.is_none() {
            tx.close_runner(&runner.id).await?;
        }
        tx.commit().await?;
        let Some(task) = task else {
            return Ok(None);
        };
        app.task_news.announce(&task);
        let settings = app.settings.runner(&runner.name).context(UNCONFIGURED)?;
        Ok(Some(Order {
            machine: app.runner.machine_settings(settings),
            work: self.work(&task).await?,
            task,
        }))
    }

    /// Returns how one of the runner's tasks stands. `None` if nobody wants it of this runner.
    pub async fn own_task(&self, task: &TaskId) -> Result<Option<TaskStatus>> {
        let (status, now) = status_of(self.app, task).await?;
        Ok(status
            .filter(|it| it.runner == self.runner.id && !it.is_abandoned(now, self.app.lease())))
    }

    pub async fn code(&self, task: &TaskId) -> Result<File> {
        let Request::Project(
            request,
            Code::Commit {
                source, missing, ..
            },
        ) = self.request(task).await?
        else {
            anyhow::bail!("the task has no code");
        };
        let run = &request.run_context;
        let ctx = self.app.repo_context(&run.repo).context(UNCONFIGURED)?;
        ctx.runner().archive(&source, &missing, run).await
    }

    /// Signs an OIDC token. `None` unless the task may have one with just these claims now.
    pub async fn sign(
        &self,
        task: &TaskId,
        status: &TaskStatus,
        claims: &Claims,
    ) -> Result<Option<String>> {
        let grants = match status.stage {
            Stage::Started => vec![self.apply_grant(task).await?.map(|grant| *grant)],
            Stage::Ended => Vec::new(),
            Stage::Planning | Stage::Answered | Stage::Approved => {
                let work = self.work(task).await?.into_iter();
                let all = work
                    .flat_map(|work| work.hook_credentials.into_iter().chain([work.credentials]));
                all.map(|credentials| credentials.grant).collect()
            }
        };
        match grants.iter().flatten().any(|grant| grant.claims == *claims) {
            true => self.app.sign(claims).await.map(Some),
            false => Ok(None),
        }
    }

    pub async fn report(
        &self,
        task: &TaskId,
        status: &TaskStatus,
        report: Report,
    ) -> Result<Instruction> {
        let app = self.app;
        // A log is a convenience, and must not keep an outcome from being recorded.
        if let Some(text) = &report.log
            && let Err(error) = self.save_log(task, text).await
        {
            tracing::debug!(
                error = app.describe(&error),
                "cannot store an engine's progress"
            );
        }
        match &report.event {
            Event::Working if status.is_cancelled => return Ok(Instruction::Cancel),
            Event::Working => return Ok(Instruction::Continue),
            Event::AwaitingVerdict => return self.verdict(task).await,
            Event::Answered(answer) => {
                let answer = app.shared.seal(answer)?;
                let mut tx = app.store.write().await?;
                tx.answer_task(task, &answer).await?;
                tx.commit().await?;
            }
            Event::Ended(ending) => {
                let ending = app.shared.seal(ending)?;
                let mut tx = app.store.write().await?;
                tx.end_task(task, Stage::Started, &ending).await?;
                tx.commit().await?;
            }
        }
        app.task_news.announce(task);
        Ok(Instruction::Continue)
    }

    async fn save_log(&self, task: &TaskId, text: &str) -> Result<()> {
        if self.app.settings.public_url.is_some()
            && let Request::Project(request, _) = self.request(task).await?
            && let Some(run) = &request.run
        {
            self.app.save_log(run, &request.project.key, text).await?;
        }
        Ok(())
    }

    /// Waits a moment for the verdict on a task's plan. The runner is on record as having started
    /// before it is told to.
    async fn verdict(&self, task: &TaskId) -> Result<Instruction> {
        let app = self.app;
        let mut news = app.task_news.listen(task);
        // Read again now that it is listening, so that a verdict given just before is not missed.
        let status = self.own_task(task).await?;
        if status.is_some_and(|status| status.stage == Stage::Answered) {
            news.changed(heartbeat_interval(app.lease()).min(LOOK_AGAIN))
                .await;
            // It may have died meanwhile. Only a new call shows that it is there to be told.
            return Ok(Instruction::Continue);
        }
        let mut tx = app.store.write().await?;
        if !tx.start_task(task).await? {
            return Ok(Instruction::Stop);
        }
        tx.commit().await?;
        Ok(Instruction::Apply(self.apply_grant(task).await?))
    }

    async fn apply_grant(&self, task: &TaskId) -> Result<Option<Box<Grant>>> {
        let text = self
            .app
            .store
            .read()
            .await?
            .task_text(task, TaskText::ApplyGrant)
            .await?;
        Ok(serde_json::from_str(&text)?)
    }

    async fn request(&self, task: &TaskId) -> Result<Request> {
        let sealed = self
            .app
            .store
            .read()
            .await?
            .task_text(task, TaskText::Request)
            .await?;
        self.app.shared.open(&sealed)
    }

    async fn work(&self, task: &TaskId) -> Result<Option<Work>> {
        let Request::Project(request, code) = self.request(task).await? else {
            return Ok(None);
        };
        let repo = request.run_context.repo.clone();
        let ctx = self.app.repo_context(&repo).context(UNCONFIGURED)?;
        Ok(Some(ctx.runner().work(*request, code)))
    }
}
