//! The runners that have been started.

use std::num::NonZeroUsize;

use anyhow::Result;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::columns::{Columns, storable};
use super::{ReadTx, Tx};
use crate::domain::{RunnerId, Timestamp};

pub struct StartedRunner {
    pub id: RunnerId,
    /// The name of its `[[runner]]`.
    pub name: String,
    /// The hash of the secret of the one process that may speak for it. `None` until one has called.
    pub instance_hash: Option<String>,
    pub seen_at: Timestamp,
}

impl ReadTx {
    /// Returns the runners that have no task.
    pub async fn idle_runners(&mut self) -> Result<Vec<StartedRunner>> {
        let sql = "SELECT * FROM runners WHERE id NOT IN (SELECT runner_id FROM runner_tasks)";
        self.all(query(sql), read).await
    }

    pub async fn runner_with_token(&mut self, token_hash: &str) -> Result<Option<StartedRunner>> {
        let select = query("SELECT * FROM runners WHERE token_hash = $1").bind(token_hash);
        self.optional(select, read).await
    }
}

impl Tx {
    pub async fn add_runner(
        &mut self,
        id: &RunnerId,
        name: &str,
        token_hash: &str,
        share_key: Option<&str>,
    ) -> Result<()> {
        let sql = "INSERT INTO runners (id, name, token_hash, share_key, task_count, seen_at)
                   VALUES ($1, $2, $3, NULLIF($4, ''), 1, $5)";
        let insert = query(sql).bind(&id.0).bind(name).bind(token_hash);
        self.execute(insert.bind(share_key.unwrap_or_default()).bind(self.now))
            .await
            .map(drop)
    }

    /// Takes a place on a runner that has this share key, still has a task, and has had fewer than
    /// `most`.
    pub async fn join_runner(
        &mut self,
        share_key: &str,
        most: NonZeroUsize,
    ) -> Result<Option<RunnerId>> {
        let sql = "UPDATE runners SET task_count = task_count + 1
                   WHERE share_key = $1 AND id = (
                       SELECT MIN(runner_id) FROM runner_tasks JOIN runners ON runners.id = runner_id
                       WHERE share_key = $1 AND task_count < $2)
                   RETURNING id";
        let update = query(sql).bind(share_key).bind(i64::try_from(most.get())?);
        self.optional(update, |row| row.text("id")).await
    }

    /// Records that a process has called. Returns false, and records nothing, if another process has
    /// called as this runner before.
    pub async fn hear_runner(&mut self, id: &RunnerId, instance_hash: &str) -> Result<bool> {
        let sql = "UPDATE runners SET instance_hash = $2, seen_at = $3
                   WHERE id = $1 AND COALESCE(instance_hash, $2) = $2";
        self.execute(query(sql).bind(&id.0).bind(instance_hash).bind(self.now))
            .await
    }

    /// Lets no further task join a runner.
    pub async fn close_runner(&mut self, id: &RunnerId) -> Result<()> {
        let update = query("UPDATE runners SET share_key = NULL WHERE id = $1");
        self.execute(update.bind(&id.0)).await.map(drop)
    }

    pub async fn fail_runner(&mut self, id: &RunnerId, trouble: &str) -> Result<()> {
        let update = query("UPDATE runners SET share_key = NULL, trouble = $2 WHERE id = $1");
        self.execute(update.bind(&id.0).bind(storable(trouble)))
            .await
            .map(drop)
    }

    /// Deletes a runner, unless it has a task.
    pub async fn delete_idle_runner(&mut self, id: &RunnerId) -> Result<()> {
        let sql = "DELETE FROM runners WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM runner_tasks WHERE runner_id = $1)";
        self.execute(query(sql).bind(&id.0)).await.map(drop)
    }
}

fn read(row: &AnyRow) -> Result<StartedRunner> {
    Ok(StartedRunner {
        id: row.text("id")?,
        name: row.text("name")?,
        instance_hash: row.text("instance_hash")?,
        seen_at: row.try_get("seen_at")?,
    })
}
