//! The tasks of runners. All that a runner and a server tell each other goes through these rows, so
//! that any replica can answer.

use anyhow::Result;
use sqlx::{Row, query};

use super::columns::{Columns, word};
use super::{ReadTx, Tx};
use crate::domain::runner_task::{Stage, TaskStatus};
use crate::domain::{RunnerId, TaskId, Timestamp};

/// The texts that a task gains, one at each step.
#[derive(Clone, Copy)]
pub enum TaskText {
    Request,
    Answer,
    ApplyGrant,
    Outcome,
}

impl ReadTx {
    pub async fn task_status(&mut self, id: &TaskId) -> Result<Option<TaskStatus>> {
        let sql = "SELECT stage, is_cancelled, wanted_at, runner_id, name, instance_hash, seen_at, trouble
                   FROM runner_tasks JOIN runners ON runners.id = runner_id WHERE runner_tasks.id = $1";
        self.optional(query(sql).bind(&id.0), |row| {
            Ok(TaskStatus {
                stage: row.text("stage")?,
                is_cancelled: row.flag("is_cancelled")?,
                wanted_at: row.try_get("wanted_at")?,
                runner: row.text("runner_id")?,
                runner_name: row.text("name")?,
                has_dialled: row.text::<Option<String>>("instance_hash")?.is_some(),
                seen_at: row.try_get("seen_at")?,
                trouble: row.text("trouble")?,
            })
        })
        .await
    }

    pub async fn task_text(&mut self, id: &TaskId, text: TaskText) -> Result<String> {
        let sql = match text {
            TaskText::Request => "SELECT request AS text FROM runner_tasks WHERE id = $1",
            TaskText::Answer => "SELECT answer AS text FROM runner_tasks WHERE id = $1",
            TaskText::ApplyGrant => "SELECT apply_grant AS text FROM runner_tasks WHERE id = $1",
            TaskText::Outcome => "SELECT outcome AS text FROM runner_tasks WHERE id = $1",
        };
        self.one(query(sql).bind(&id.0), |row| row.text("text"))
            .await
    }

    /// Returns a runner's oldest task that is still to be planned, and was wanted after `since`.
    pub async fn next_task(
        &mut self,
        runner: &RunnerId,
        since: Timestamp,
    ) -> Result<Option<TaskId>> {
        let sql = "SELECT id FROM runner_tasks WHERE runner_id = $1 AND stage = 'planning' AND wanted_at > $2 ORDER BY id LIMIT 1";
        self.optional(query(sql).bind(&runner.0).bind(since), |row| row.text("id"))
            .await
    }
}

impl Tx {
    pub async fn add_task(
        &mut self,
        id: &TaskId,
        runner: &RunnerId,
        host: &str,
        request: &str,
    ) -> Result<()> {
        let sql = "INSERT INTO runner_tasks (id, runner_id, host, stage, wanted_at, request)
                   VALUES ($1, $2, $3, 'planning', $4, $5)";
        let insert = query(sql).bind(&id.0).bind(&runner.0).bind(host);
        self.execute(insert.bind(self.now).bind(request))
            .await
            .map(drop)
    }

    /// Records a runner's answer, unless it has answered already.
    pub async fn answer_task(&mut self, id: &TaskId, answer: &str) -> Result<()> {
        let sql = "UPDATE runner_tasks SET stage = 'answered', answer = $2 WHERE id = $1 AND stage = 'planning'";
        self.execute(query(sql).bind(&id.0).bind(answer))
            .await
            .map(drop)
    }

    /// Lets a task's plan be applied. Returns false if the task is no longer waiting for that.
    pub async fn approve_task(&mut self, id: &TaskId, grant: &str) -> Result<bool> {
        let sql = "UPDATE runner_tasks SET stage = 'approved', apply_grant = $2 WHERE id = $1 AND stage = 'answered'";
        self.execute(query(sql).bind(&id.0).bind(grant)).await
    }

    /// Records that the runner is being told to apply. Returns false if it may not.
    pub async fn start_task(&mut self, id: &TaskId) -> Result<bool> {
        let sql = "UPDATE runner_tasks SET stage = 'started' WHERE id = $1 AND stage IN ('approved', 'started')";
        self.execute(query(sql).bind(&id.0)).await
    }

    /// Records the outcome of a task's apply, if the task is at the stage `from`.
    pub async fn end_task(&mut self, id: &TaskId, from: Stage, outcome: &str) -> Result<()> {
        let sql =
            "UPDATE runner_tasks SET stage = 'ended', outcome = $3 WHERE id = $1 AND stage = $2";
        self.execute(query(sql).bind(&id.0).bind(word(&from)?).bind(outcome))
            .await
            .map(drop)
    }

    pub async fn cancel_task(&mut self, id: &TaskId) -> Result<()> {
        let update = query("UPDATE runner_tasks SET is_cancelled = 1 WHERE id = $1");
        self.execute(update.bind(&id.0)).await.map(drop)
    }

    pub async fn still_want_task(&mut self, id: &TaskId) -> Result<()> {
        let update = query("UPDATE runner_tasks SET wanted_at = $2 WHERE id = $1");
        self.execute(update.bind(&id.0).bind(self.now))
            .await
            .map(drop)
    }

    pub async fn delete_task(&mut self, id: &TaskId) -> Result<()> {
        let delete = query("DELETE FROM runner_tasks WHERE id = $1");
        self.execute(delete.bind(&id.0)).await.map(drop)
    }

    /// Deletes a task, unless an attempt has been recorded for it.
    pub async fn withdraw_task(&mut self, id: &TaskId) -> Result<()> {
        let sql = "DELETE FROM runner_tasks WHERE id = $1 AND stage IN ('planning', 'answered')";
        self.execute(query(sql).bind(&id.0)).await.map(drop)
    }

    /// Withdraws the tasks that nobody has wanted since `before`, and those that the server on
    /// `host` asked for before it was `started`.
    pub async fn withdraw_abandoned_tasks(
        &mut self,
        before: Timestamp,
        host: &str,
        started: Timestamp,
    ) -> Result<()> {
        let sql = "DELETE FROM runner_tasks WHERE stage IN ('planning', 'answered')
                   AND (wanted_at < $1 OR (host = $2 AND wanted_at < $3))";
        self.execute(query(sql).bind(before).bind(host).bind(started))
            .await
            .map(drop)
    }

    /// Deletes the tasks of the runners that have been silent since `before`.
    pub async fn delete_tasks_of_silent_runners(&mut self, before: Timestamp) -> Result<()> {
        let sql = "DELETE FROM runner_tasks WHERE runner_id IN (SELECT id FROM runners WHERE seen_at < $1)";
        self.execute(query(sql).bind(before)).await.map(drop)
    }
}
