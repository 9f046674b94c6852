//! Records the webhook deliveries and comments that have been seen, so that repeats are recognised.

use anyhow::Result;
use sqlx::{Row, query};

use super::columns::json;
use super::{ReadTx, Tx};
use crate::domain::pull::event::Event;
use crate::domain::{RepoId, Timestamp};

impl ReadTx {
    pub async fn has_seen_comment(&mut self, repo: &RepoId, comment_id: &str) -> Result<bool> {
        let sql = "SELECT seen_at FROM seen_comments WHERE repo_id = $1 AND comment_id = $2";
        self.exists(query(sql).bind(&repo.0).bind(comment_id)).await
    }

    pub async fn last_webhook(&mut self, forge: &str) -> Result<Option<Timestamp>> {
        let sql =
            "SELECT received_at FROM events WHERE source = $1 ORDER BY received_at DESC LIMIT 1";
        self.optional(
            query(sql).bind(forge),
            |row| Ok(row.try_get("received_at")?),
        )
        .await
    }
}

impl Tx {
    /// Records that a comment has been seen. Returns false if it had been already.
    pub async fn mark_comment_seen(&mut self, repo: &RepoId, comment_id: &str) -> Result<bool> {
        let sql = "INSERT INTO seen_comments (repo_id, comment_id, seen_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        self.execute(query(sql).bind(&repo.0).bind(comment_id).bind(self.now))
            .await
    }

    /// Records a webhook delivery. Returns false if it had been recorded already.
    pub async fn record_event(&mut self, delivery_id: &str, event: &Event) -> Result<bool> {
        let sql = "INSERT INTO events (source, delivery_id, event, received_at) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        self.execute(
            query(sql)
                .bind(&event.repo().forge)
                .bind(delivery_id)
                .bind(json(event)?)
                .bind(self.now),
        )
        .await
    }
}
