//! Locks, and the queue for them.

use anyhow::Result;
use sqlx::query;

use super::columns::{Columns, json};
use super::{ReadTx, Tx};
use crate::domain::rollout::lock::Lock;
use crate::domain::{LockId, RepoId};

impl ReadTx {
    /// Returns the repository's locks, both held and waited for, in the order in which they were
    /// asked for.
    pub async fn locks(&mut self, repo: &RepoId) -> Result<Vec<Lock>> {
        self.all(
            query("SELECT * FROM locks WHERE repo_id = $1 ORDER BY lock_order").bind(&repo.0),
            |row| {
                Ok(Lock {
                    id: row.text("id")?,
                    project: row.text("project_id")?,
                    pull: row.text("pull_id")?,
                    is_held: row.flag("is_held")?,
                    holder: row.json("holder")?,
                })
            },
        )
        .await
    }
}

impl Tx {
    /// Adds or updates a lock. A new lock goes to the back of the queue, and a known one keeps its
    /// place.
    pub async fn save_lock(&mut self, repo: &RepoId, lock: &Lock) -> Result<()> {
        let sql = "INSERT INTO locks (id, repo_id, lock_order, project_id, pull_id, is_held, holder)
                   VALUES ($1, $2, (SELECT COALESCE(MAX(lock_order), 0) + 1 FROM locks WHERE repo_id = $2), $3, $4, $5, $6)
                   ON CONFLICT (id) DO UPDATE SET is_held = $5, holder = $6";
        let upsert = query(sql)
            .bind(&lock.id.0)
            .bind(&repo.0)
            .bind(lock.project.as_ref().map(|project| project.0.as_str()))
            .bind(lock.pull.as_ref().map(|pull| pull.0.as_str()))
            .bind(i64::from(lock.is_held))
            .bind(json(&lock.holder)?);
        self.changes.locks_or_repo = true;
        self.execute(upsert).await.map(drop)
    }

    pub async fn remove_lock(&mut self, id: &LockId) -> Result<()> {
        self.changes.locks_or_repo = true;
        self.execute(query("DELETE FROM locks WHERE id = $1").bind(&id.0))
            .await
            .map(drop)
    }
}
