//! The outbox. It holds what each message should say, not a list of calls to make, so a burst of
//! edits costs one call.
//!
//! Messages in one lane are delivered one at a time, in the order in which they were first put.

use std::time::Duration;

use anyhow::Result;
use sqlx::{Row, query};

use super::columns::{Columns, json, storable};
use super::{Priority, ReadTx, Tx};
use crate::domain::outbox::lane::Lane;
use crate::domain::outbox::message::Message;
use crate::domain::pull::RepoName;
use crate::domain::queue::job::Job;
use crate::domain::rollout::recovery::RecordedStatus;
use crate::domain::{RepoId, RunId, Timestamp};

/// A message whose current version has not been delivered yet.
#[derive(Debug)]
pub struct Due {
    pub key: String,
    pub message: Message,
    /// Whether the message is to be deleted.
    pub retracted: bool,
    pub remote_id: Option<String>,
    /// When posting was first tried. If this is set while `remote_id` is not, the message may have
    /// been posted without the service's answer arriving.
    pub tried_at: Option<Timestamp>,
    pub created_at: Timestamp,
    version: i64,
    sent_version: i64,
}

/// A count of a repository's messages that have not been delivered, all for the same reason.
#[derive(Debug, PartialEq, Eq)]
pub struct Undelivered {
    pub count: usize,
    pub error: String,
    /// Whether the service has refused them for good, so that they are not tried again.
    pub is_refused: bool,
}

impl ReadTx {
    /// Whether the outbox has a message under this key that is not retracted, delivered or not.
    pub async fn has_message(&mut self, key: &str) -> Result<bool> {
        let sql = "SELECT version FROM messages WHERE message_key = $1 AND retracted = 0";
        self.exists(query(sql).bind(key)).await
    }

    /// Whether the outbox has a message under this key, even a retracted one.
    pub async fn has_ever_had_message(&mut self, key: &str) -> Result<bool> {
        let select = query("SELECT version FROM messages WHERE message_key = $1").bind(key);
        self.exists(select).await
    }

    /// Returns the commit status that was put under this key, and whether it has been delivered.
    /// `None` if no status has been put there.
    pub async fn recorded_status(&mut self, key: &str) -> Result<Option<RecordedStatus>> {
        let sql =
            "SELECT body, version - sent_version AS unsent FROM messages WHERE message_key = $1";
        let found = self
            .optional(query(sql).bind(key), |row| {
                Ok((row.json("body")?, row.flag("unsent")?))
            })
            .await?;
        Ok(match found {
            Some((Message::Status(status), is_unsent)) => Some(RecordedStatus {
                state: status.state,
                is_delivered: !is_unsent,
            }),
            _ => None,
        })
    }

    /// The keys of a lane's messages that have not been retracted.
    pub async fn keys_in(&mut self, lane: &Lane) -> Result<Vec<String>> {
        let sql = "SELECT message_key FROM messages WHERE lane = $1 AND retracted = 0";
        self.all(query(sql).bind(&lane.name), |row| row.text("message_key"))
            .await
    }

    /// A lane's messages that have not been retracted, with their keys.
    pub async fn messages_in(&mut self, lane: &Lane) -> Result<Vec<(String, Message)>> {
        let sql = "SELECT message_key, body FROM messages WHERE lane = $1 AND retracted = 0";
        self.all(query(sql).bind(&lane.name), |row| {
            Ok((row.text("message_key")?, row.json("body")?))
        })
        .await
    }

    /// Returns the service's own id for a message, once it has been posted.
    pub async fn remote_id(&mut self, key: &str) -> Result<Option<String>> {
        let sql = "SELECT remote_id FROM messages WHERE message_key = $1";
        Ok(self
            .optional(query(sql).bind(key), |row| row.text("remote_id"))
            .await?
            .flatten())
    }

    /// Returns the first message of a lane that has to be sent and has not been refused. Without
    /// `with_edits`, messages that are already posted are passed over.
    pub async fn next_due(&mut self, lane: &str, with_edits: bool) -> Result<Option<Due>> {
        let sql =
            "SELECT * FROM messages WHERE lane = $1 AND sent_version < version AND refusal IS NULL
                     AND (remote_id IS NULL OR $2 = 1)
                   ORDER BY lane_order LIMIT 1";
        self.optional(query(sql).bind(lane).bind(i64::from(with_edits)), |row| {
            Ok(Due {
                key: row.text("message_key")?,
                message: row.json("body")?,
                retracted: row.flag("retracted")?,
                remote_id: row.text("remote_id")?,
                tried_at: row.try_get("tried_at")?,
                created_at: row.try_get("created_at")?,
                version: row.try_get("version")?,
                sent_version: row.try_get("sent_version")?,
            })
        })
        .await
    }

    /// Counts the repository's undelivered messages by reason, with the most common reason first. A
    /// message that waits behind one that has failed is counted with it.
    pub async fn undelivered(&mut self, repo: &RepoId) -> Result<Vec<Undelivered>> {
        let sql = "WITH due AS (SELECT lane, refusal, last_error FROM messages WHERE repo_id = $1 AND sent_version < version)
                   SELECT COUNT(*) AS count, refusal AS error, CAST(1 AS BIGINT) AS is_refused
                   FROM due WHERE refusal IS NOT NULL GROUP BY refusal
                   UNION ALL
                   SELECT CAST(SUM(waiting) AS BIGINT), error, 0
                   FROM (SELECT COUNT(*) AS waiting, MAX(last_error) AS error FROM due WHERE refusal IS NULL GROUP BY lane) AS lanes
                   WHERE error IS NOT NULL GROUP BY error
                   ORDER BY count DESC, error";
        self.all(query(sql).bind(&repo.0), |row| {
            let count = row.try_get::<i64, _>("count")?.try_into()?;
            Ok(Undelivered {
                count,
                error: row.text("error")?,
                is_refused: row.flag("is_refused")?,
            })
        })
        .await
    }

    /// How many comments in a lane show `run` on the forge right now.
    pub async fn parts_shown(&mut self, lane: &str, run: &RunId) -> Result<usize> {
        let sql = "SELECT version FROM messages WHERE lane = $1 AND shown_run = $2";
        Ok(self
            .all(query(sql).bind(lane).bind(&run.0), |_| Ok(()))
            .await?
            .len())
    }
}

impl Tx {
    /// Posts the message called `key`, or edits it. Putting the same content again does nothing.
    pub async fn put_message(
        &mut self,
        repo: &RepoName,
        lane: &Lane,
        key: &str,
        message: &Message,
    ) -> Result<()> {
        self.put_message_within(Duration::ZERO, repo, lane, key, message)
            .await
    }

    /// Like `put_message`, but delivery may wait for up to `delay`, by when the message may have
    /// changed again. It goes sooner if something else in its lane is delivered sooner.
    pub async fn put_message_within(
        &mut self,
        delay: Duration,
        repo: &RepoName,
        lane: &Lane,
        key: &str,
        message: &Message,
    ) -> Result<()> {
        let sql =
            "INSERT INTO messages (message_key, lane, lane_order, body, created_at, changed_at, repo_id, owner_id)
                   VALUES ($1, $2, (SELECT COALESCE(MAX(lane_order), 0) + 1 FROM messages WHERE lane = $2), $3, $4, $4,
                           (SELECT id FROM repos WHERE forge = $5 AND path = $6), $7)
                   ON CONFLICT (message_key) DO UPDATE
                       SET body = $3, retracted = 0, refusal = NULL, version = messages.version + 1, changed_at = $4
                       WHERE messages.body <> $3 OR messages.retracted = 1";
        let upsert = query(sql)
            .bind(key)
            .bind(&lane.name)
            .bind(json(message)?)
            .bind(self.now);
        if self
            .execute(upsert.bind(&repo.forge).bind(&repo.path).bind(&lane.owner))
            .await?
        {
            self.schedule(
                &Job::Deliver {
                    repo: repo.clone(),
                    lane: lane.name.clone(),
                },
                delay,
                Priority::Normal,
            )
            .await?;
        }
        Ok(())
    }

    /// Marks a message to be deleted from its service. Returns whether there was one to retract.
    pub async fn retract_message(&mut self, repo: &RepoName, key: &str) -> Result<bool> {
        let sql = "UPDATE messages SET retracted = 1, refusal = NULL, version = version + 1
                   WHERE message_key = $1 AND retracted = 0 RETURNING lane";
        let Some(lane) = self
            .optional(query(sql).bind(key), |row| row.text("lane"))
            .await?
        else {
            return Ok(false);
        };
        self.enqueue(&Job::Deliver {
            repo: repo.clone(),
            lane,
        })
        .await
        .map(|()| true)
    }

    /// Records that the message is about to be posted, so that a later try knows to look for it
    /// first. Any earlier `remote_id` is cleared.
    pub async fn mark_tried(&mut self, due: &Due) -> Result<()> {
        let sql = "UPDATE messages SET remote_id = NULL, tried_at = COALESCE(tried_at, $2) WHERE message_key = $1";
        self.execute(query(sql).bind(&due.key).bind(self.now))
            .await
            .map(drop)
    }

    /// Takes back the last `mark_tried`.
    pub async fn unmark_tried(&mut self, due: &Due) -> Result<()> {
        let sql = "UPDATE messages SET tried_at = $2 WHERE message_key = $1";
        self.execute(query(sql).bind(&due.key).bind(due.tried_at))
            .await
            .map(drop)
    }

    /// Records that this version of the message has been delivered. `remote_id` is `None` for a
    /// message that cannot be edited, or has been deleted.
    ///
    /// Returns false, and records nothing, if another server has sent the message since it was
    /// read.
    pub async fn mark_sent(&mut self, due: &Due, remote_id: Option<&str>) -> Result<bool> {
        let shown_run = due
            .message
            .shown_run()
            .filter(|_| !due.retracted)
            .map(|(_, shown)| shown.run.0.as_str());
        let sql =
            "UPDATE messages SET sent_version = $2, remote_id = $3, shown_run = $4, tried_at = NULL, last_error = NULL
                   WHERE message_key = $1 AND sent_version = $5";
        let update = query(sql)
            .bind(&due.key)
            .bind(due.version)
            .bind(remote_id)
            .bind(shown_run);
        self.execute(update.bind(due.sent_version)).await
    }

    /// Queues a message to be sent again unchanged. `is_gone` means that it has to be posted anew,
    /// and not edited.
    pub async fn resend_message(
        &mut self,
        repo: &RepoName,
        key: &str,
        is_gone: bool,
    ) -> Result<()> {
        let sql = "UPDATE messages SET version = version + 1, remote_id = CASE WHEN $2 = 0 THEN remote_id END
                   WHERE message_key = $1 RETURNING lane";
        match self
            .optional(query(sql).bind(key).bind(i64::from(is_gone)), |row| {
                row.text("lane")
            })
            .await?
        {
            Some(lane) => {
                self.enqueue(&Job::Deliver {
                    repo: repo.clone(),
                    lane,
                })
                .await
            }
            None => Ok(()),
        }
    }

    pub async fn mark_failed(&mut self, due: &Due, error: &str) -> Result<()> {
        let sql = "UPDATE messages SET last_error = $2 WHERE message_key = $1";
        self.execute(query(sql).bind(&due.key).bind(storable(error)))
            .await
            .map(drop)
    }

    /// Records that this version of the message can never be delivered, so that it does not hold up
    /// those behind it.
    pub async fn mark_refused(&mut self, due: &Due, refusal: &str) -> Result<()> {
        let sql = "UPDATE messages SET refusal = $3, last_error = NULL WHERE message_key = $1 AND version = $2";
        self.execute(
            query(sql)
                .bind(&due.key)
                .bind(due.version)
                .bind(storable(refusal)),
        )
        .await
        .map(drop)
    }
}
