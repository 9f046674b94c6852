//! Counts across all repositories, for monitoring.

use anyhow::Result;
use sqlx::{Row, query};

use super::ReadTx;
use crate::domain::queue::job::Queue;

/// The jobs of a queue that are due, and that no worker has.
pub struct Backlog {
    pub jobs: i64,
    pub longest_wait_ms: i64,
}

impl ReadTx {
    pub async fn backlog(&mut self, queue: Queue) -> Result<Backlog> {
        // A `run_at` of 0 is not a real time, so it does not count towards the wait.
        let sql = "SELECT COUNT(*) AS jobs, COALESCE(MIN(NULLIF(run_at, 0)), $2) AS since
                   FROM jobs WHERE queue = $1 AND run_at <= $2 AND claimed_until <= $2";
        let now = self.now;
        self.one(query(sql).bind(queue.name()).bind(now), |row| {
            Ok(Backlog {
                jobs: row.try_get("jobs")?,
                longest_wait_ms: now - row.try_get::<i64, _>("since")?,
            })
        })
        .await
    }

    pub async fn count_failing_jobs(&mut self) -> Result<i64> {
        self.count("SELECT COUNT(*) FROM jobs WHERE failures > 0")
            .await
    }

    pub async fn count_waiting_messages(&mut self) -> Result<i64> {
        self.count("SELECT COUNT(*) FROM messages WHERE sent_version < version AND refusal IS NULL")
            .await
    }

    pub async fn count_refused_messages(&mut self) -> Result<i64> {
        self.count(
            "SELECT COUNT(*) FROM messages WHERE sent_version < version AND refusal IS NOT NULL",
        )
        .await
    }

    pub async fn count_open_incidents(&mut self) -> Result<i64> {
        self.count("SELECT COUNT(*) FROM incidents WHERE closed_at IS NULL")
            .await
    }

    async fn count(&mut self, sql: &'static str) -> Result<i64> {
        self.one(query(sql), |row| Ok(row.try_get(0)?)).await
    }
}
