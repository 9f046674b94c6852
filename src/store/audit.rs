//! Stores each command as it arrives, and keeps it with its outcome as the audit trail.

use anyhow::Result;
use serde::Serialize;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::columns::{Columns, json, storable, word};
use super::{ReadTx, Tx, new_id};
use crate::domain::command::Verb;
use crate::domain::command::request::{Request, Sender};
use crate::domain::pull::RepoName;
use crate::domain::queue::job::Job;
use crate::domain::{RequestId, RolloutId, Timestamp};

const PAGE: i64 = 500;

/// A stored command, with its id, that has yet to be carried out or answered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PendingRequest {
    pub id: RequestId,
    pub request: Request,
}

/// What has been worked out about a command.
#[derive(Default)]
pub struct AuditEntry {
    pub verb: Option<Verb>,
    pub login: Option<String>,
    pub repo: Option<RepoName>,
    pub pull: Option<u64>,
    pub rollout: Option<RolloutId>,
}

/// A row of the audit trail. The fields after `received_at` are filled in only as far as the
/// command has got.
pub struct Audited {
    pub id: RequestId,
    pub request: Request,
    pub received_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    pub verb: Option<String>,
    pub login: Option<String>,
    /// The repository, as `forge:path`.
    pub repo: Option<String>,
    pub pull: Option<i64>,
    pub outcome: Option<String>,
    pub detail: serde_json::Value,
    /// The sealed answer, if it came through the API.
    pub api_answer: Option<String>,
    pub rollout: Option<RolloutId>,
}

/// How a command ended, as the audit trail records it.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    Answered,
    Refused,
}

impl ReadTx {
    pub async fn last_request(&mut self, asker: &str) -> Result<Option<Request>> {
        let sql =
            "SELECT request FROM audit WHERE asker = $1 ORDER BY received_at DESC, id DESC LIMIT 1";
        self.optional(query(sql).bind(asker), |row| row.json("request"))
            .await
    }

    /// How many requests the same asker sent in the minute before this one.
    pub async fn requests_before(&mut self, id: &RequestId) -> Result<usize> {
        let sql = "SELECT COUNT(*) AS count FROM audit AS own JOIN audit AS other ON other.asker = own.asker
                   WHERE own.id = $1 AND other.received_at > own.received_at - 60000
                     AND (other.received_at, other.id) < (own.received_at, own.id)";
        self.one(query(sql).bind(&id.0), |row| {
            Ok(row.try_get::<i64, _>("count")?.try_into()?)
        })
        .await
    }

    /// Returns the asker's oldest request that is not finished.
    pub async fn next_request(&mut self, asker: &str) -> Result<Option<PendingRequest>> {
        let sql = "SELECT id, request FROM audit WHERE asker = $1 AND finished_at IS NULL ORDER BY received_at, id LIMIT 1";
        self.optional(query(sql).bind(asker), |row| {
            Ok(PendingRequest {
                id: row.text("id")?,
                request: row.json("request")?,
            })
        })
        .await
    }

    /// Returns the next page of the audit trail, oldest first: the rows after the one with this
    /// `received_at` time and id.
    pub async fn audit_after(&mut self, time: Timestamp, id: &RequestId) -> Result<Vec<Audited>> {
        let sql = "SELECT * FROM audit WHERE received_at >= $1 AND (received_at > $1 OR id > $2)
                   ORDER BY received_at, id LIMIT $3";
        self.all(query(sql).bind(time).bind(&id.0).bind(PAGE), read)
            .await
    }

    pub async fn audited(&mut self, id: &RequestId) -> Result<Option<Audited>> {
        let select = query("SELECT * FROM audit WHERE id = $1").bind(storable(&id.0));
        self.optional(select, read).await
    }

    pub async fn audited_delivery(&mut self, delivery_id: &str) -> Result<Audited> {
        let select = query("SELECT * FROM audit WHERE delivery_id = $1").bind(delivery_id);
        self.one(select, read).await
    }

    /// Returns a request with the private Slack messages that are still to be sent in answer to it,
    /// each as its sections. `None` if there are none.
    pub async fn answer(
        &mut self,
        id: &RequestId,
    ) -> Result<Option<(PendingRequest, Vec<Vec<String>>)>> {
        let select =
            query("SELECT request, answer FROM audit WHERE id = $1 AND answer IS NOT NULL")
                .bind(&id.0);
        self.optional(select, |row| {
            Ok((
                PendingRequest {
                    id: id.clone(),
                    request: row.json("request")?,
                },
                row.json("answer")?,
            ))
        })
        .await
    }
}

impl Tx {
    /// Stores a request with the job that attends to it. Returns false for a repeat.
    pub async fn add_request(&mut self, delivery_id: &str, request: &Request) -> Result<bool> {
        let sql = "INSERT INTO audit (id, delivery_id, asker, request, received_at) VALUES ($1, $2, $3, $4, $5)
                   ON CONFLICT DO NOTHING";
        let asker = request.asker();
        let insert = query(sql)
            .bind(new_id())
            .bind(delivery_id)
            .bind(&asker)
            .bind(json(request)?)
            .bind(self.now);
        let is_new = self.execute(insert).await?;
        if is_new {
            self.enqueue(&Job::Attend { asker }).await?;
        }
        Ok(is_new)
    }

    /// Deletes a request whose text turned out not to be a command.
    pub async fn delete_request(&mut self, id: &RequestId) -> Result<()> {
        self.execute(query("DELETE FROM audit WHERE id = $1").bind(&id.0))
            .await
            .map(drop)
    }

    /// Records a request's outcome in the audit trail. Returns false if it was finished already.
    pub async fn finish_request(
        &mut self,
        id: &RequestId,
        entry: &AuditEntry,
        outcome: Outcome,
        detail: &str,
    ) -> Result<bool> {
        let sql = "UPDATE audit SET finished_at = $2, verb = $3, login = $4, repo = $5, pull = $6, rollout_id = $7,
                                    outcome = $8, detail = $9
                   WHERE id = $1 AND finished_at IS NULL";
        let update = query(sql)
            .bind(&id.0)
            .bind(self.now)
            .bind(entry.verb.map(Verb::word))
            .bind(entry.login.as_deref())
            .bind(entry.repo.as_ref().map(ToString::to_string))
            .bind(entry.pull.map(i64::try_from).transpose()?)
            .bind(entry.rollout.as_ref().map(|rollout| rollout.0.as_str()))
            .bind(word(&outcome)?)
            .bind(detail);
        self.execute(update).await
    }

    pub async fn set_api_answer(&mut self, id: &RequestId, sealed: &str) -> Result<()> {
        let update = query("UPDATE audit SET api_answer = $2 WHERE id = $1").bind(&id.0);
        self.execute(update.bind(sealed)).await.map(drop)
    }

    /// Sets the private messages that are still to be sent in answer to a request. With none left,
    /// the request's `response_url` is erased too, as anyone who has it can post as the bot.
    pub async fn set_answer(
        &mut self,
        pending: &PendingRequest,
        messages: &[Vec<String>],
    ) -> Result<()> {
        let mut request = pending.request.clone();
        if let (Sender::Slack(sender), []) = (&mut request.sender, messages) {
            sender.response_url = None;
        }
        let answer = (!messages.is_empty())
            .then(|| json(&messages))
            .transpose()?;
        let sql = "UPDATE audit SET request = $2, answer = $3 WHERE id = $1";
        self.execute(
            query(sql)
                .bind(&pending.id.0)
                .bind(json(&request)?)
                .bind(answer),
        )
        .await
        .map(drop)
    }
}

fn read(row: &AnyRow) -> Result<Audited> {
    Ok(Audited {
        id: row.text("id")?,
        request: row.json("request")?,
        received_at: row.try_get("received_at")?,
        finished_at: row.try_get("finished_at")?,
        verb: row.text("verb")?,
        login: row.text("login")?,
        repo: row.text("repo")?,
        pull: row.try_get("pull")?,
        outcome: row.text("outcome")?,
        detail: row.json("detail")?,
        rollout: row.text("rollout_id")?,
        api_answer: row.text("api_answer")?,
    })
}
