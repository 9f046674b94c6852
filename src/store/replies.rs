//! Stores the replies in Slack threads until they have been copied to the pull.

use anyhow::Result;
use sqlx::query;

use super::columns::{Columns, json};
use super::{ReadTx, Tx};
use crate::domain::PullId;
use crate::domain::pull::comment::ThreadReply;

impl ReadTx {
    /// Returns the oldest reply in the pull's thread that has not been copied to the pull yet.
    pub async fn next_reply(&mut self, pull: &PullId) -> Result<Option<ThreadReply>> {
        let sql = "SELECT reply FROM thread_replies WHERE pull_id = $1 AND reply IS NOT NULL ORDER BY ts LIMIT 1";
        self.optional(query(sql).bind(&pull.0), |row| row.json("reply"))
            .await
    }
}

impl Tx {
    /// Stores a reply to be copied to the pull. Returns false if this version of it, or a later
    /// one, has been stored before.
    pub async fn add_reply(&mut self, pull: &PullId, reply: &ThreadReply) -> Result<bool> {
        let sql = "INSERT INTO thread_replies (pull_id, ts, version, reply) VALUES ($1, $2, $3, $4)
                   ON CONFLICT (pull_id, ts) DO UPDATE SET version = $3, reply = $4 WHERE thread_replies.version < $3";
        self.execute(
            query(sql)
                .bind(&pull.0)
                .bind(&reply.ts)
                .bind(reply.version)
                .bind(json(reply)?),
        )
        .await
    }

    /// Records that this version of a reply has been dealt with, and erases its text.
    pub async fn finish_reply(&mut self, pull: &PullId, reply: &ThreadReply) -> Result<()> {
        let sql = "UPDATE thread_replies SET reply = NULL WHERE pull_id = $1 AND ts = $2 AND version = $3";
        self.execute(query(sql).bind(&pull.0).bind(&reply.ts).bind(reply.version))
            .await
            .map(drop)
    }
}
