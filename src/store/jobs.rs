//! The job queue. A worker claims a job for a limited time, and holds no transaction while it
//! works.

use std::time::Duration;

use anyhow::Result;
use sqlx::{AssertSqlSafe, Row, query};

use super::columns::{Columns, json, storable};
use super::{Database, ReadTx, Store, Tx, new_id};
use crate::domain::queue::job::{Job, Queue};
use crate::domain::{Timestamp, later};

/// How long a worker waits when a job is due but could not be claimed. Such a job has its row
/// locked, and a frozen server can keep it locked for as long as a lease.
const PAUSE_FOR_A_LOCKED_JOB: Duration = Duration::from_millis(50);
/// The `run_at` of a parked job.
const NEVER: Timestamp = Timestamp::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    Normal,
    Low,
}

/// A job that a worker has claimed, and may run until the claim ends.
#[derive(Debug)]
pub struct Claim {
    pub job: Job,
    /// The forge whose workers the job was claimed for.
    pub forge: String,
    /// How many times in a row the job has failed.
    pub failures: u32,
    pub priority: Priority,
    token: String,
}

/// The server that is claiming a job, and for how long (`term`).
pub struct Claimant<'a> {
    pub host: &'a str,
    pub term: Duration,
    /// Whether it may take over jobs whose claims have run out.
    pub takes_over: bool,
}

/// When to try a failed job again, and why it failed.
pub struct Retry {
    pub delay: Duration,
    /// Whether the delay must be kept even if the job is asked for again, as after a rate limit.
    pub is_strict: bool,
    pub error: String,
}

impl Priority {
    /// Reads the `priority` column, where -1 is for a job that goes first, 0 is normal and 1 is low.
    pub(super) fn of_rank(rank: i64) -> Self {
        if rank > 0 { Self::Low } else { Self::Normal }
    }
}

impl Store {
    /// Queues a job in a transaction of its own. This is for a job that follows from no change to
    /// the database.
    pub async fn enqueue(&self, job: &Job) -> Result<()> {
        let mut tx = self.write().await?;
        tx.enqueue(job).await?;
        tx.commit().await
    }

    /// Makes the jobs that `park_job` set aside due at once. A server calls this as it starts.
    pub async fn wake_parked_jobs(&self) -> Result<()> {
        let mut tx = self.write().await?;
        tx.execute(
            query("UPDATE jobs SET run_at = $1 WHERE run_at = $2")
                .bind(tx.now)
                .bind(NEVER),
        )
        .await?;
        tx.commit().await
    }
}

impl ReadTx {
    /// Returns how long a worker that got no job should wait before it tries again, or `None` if no
    /// job is waiting. The jobs of `busy` forges do not count.
    pub async fn next_job_in(&mut self, queue: Queue, busy: &[String]) -> Result<Option<Duration>> {
        let sql = format!(
            "SELECT CASE WHEN run_at > not_before THEN run_at ELSE not_before END AS due
             FROM jobs WHERE queue = $1 AND claim IS NULL {} ORDER BY due LIMIT 1",
            not_among(busy, 2)
        );
        let select = busy.iter().fold(
            query(AssertSqlSafe(sql)).bind(queue.name()),
            |select, forge| select.bind(forge),
        );
        let due = self
            .optional(select, |row| Ok(row.try_get::<i64, _>("due")?))
            .await?;
        Ok(due.map(|due| match u64::try_from(due - self.now) {
            Ok(wait @ 1..) => Duration::from_millis(wait),
            _ => PAUSE_FOR_A_LOCKED_JOB,
        }))
    }

    /// Whether the claim still stands: its job has not been finished, released or taken over.
    pub async fn holds(&mut self, claim: &Claim) -> Result<bool> {
        let select =
            query("SELECT queue FROM jobs WHERE job = $1 AND claim = $2").bind(json(&claim.job)?);
        self.exists(select.bind(&claim.token)).await
    }

    fn after(&self, delay: Duration) -> Timestamp {
        later(self.now, delay)
    }
}

impl Tx {
    pub async fn enqueue(&mut self, job: &Job) -> Result<()> {
        self.schedule(job, Duration::ZERO, Priority::Normal).await
    }

    /// Makes sure that `job` starts after this transaction commits, and is due within `delay`.
    pub async fn schedule(&mut self, job: &Job, delay: Duration, priority: Priority) -> Result<()> {
        let sql =
            "INSERT INTO jobs (job, queue, priority, run_at, forge, repo_forge, repo_path, pull_id)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
                   ON CONFLICT (job) DO UPDATE SET
                       forge = $5, repo_forge = $6, repo_path = $7,
                       priority = CASE WHEN jobs.priority < $3 THEN jobs.priority ELSE $3 END,
                       run_at = CASE WHEN jobs.run_at < $4 THEN jobs.run_at ELSE $4 END,
                       again_at = CASE WHEN jobs.again_at < $4 THEN jobs.again_at ELSE $4 END";
        self.to_wake.push(job.queue());
        let rank = if job.goes_first() {
            -1
        } else {
            priority as i64
        };
        let insert = query(sql)
            .bind(json(job)?)
            .bind(job.queue().name())
            .bind(rank)
            .bind(self.after(delay));
        let insert = insert
            .bind(job.forge())
            .bind(job.repo().map(|repo| repo.forge.as_str()))
            .bind(job.repo().map(|repo| repo.path.as_str()))
            .bind(job.pull().map(|pull| pull.0.as_str()));
        self.execute(insert).await.map(drop)
    }

    /// Claims the next job that is due in `queue`, passing over the jobs of `busy` forges.
    ///
    /// A job that an earlier process on this host claimed is free at once, however late that claim
    /// was committed.
    pub async fn claim_job(
        &mut self,
        queue: Queue,
        busy: &[String],
        claimant: &Claimant<'_>,
    ) -> Result<Option<Claim>> {
        let Claimant {
            host,
            term,
            takes_over,
        } = *claimant;
        let is_free = if takes_over {
            "claimed_until <= $5"
        } else {
            "claim IS NULL"
        };
        let has_workers = not_among(busy, 7);
        let skip_locked = if self.store.dialect == Database::Sqlite {
            ""
        } else {
            "FOR UPDATE SKIP LOCKED"
        };
        let sql = format!(
            "UPDATE jobs SET claim = $1, claimed_by = $2, claimed_until = $3, again_at = NULL
             WHERE job = (SELECT job FROM jobs
                          WHERE queue = $4 AND run_at <= $5 AND not_before <= $5 {has_workers}
                            AND ({is_free} OR (claimed_by = $2 AND claim < $6))
                          ORDER BY priority, run_at LIMIT 1 {skip_locked})
             RETURNING job, forge, failures, priority, claim"
        );
        let claim = query(AssertSqlSafe(sql))
            .bind(new_id())
            .bind(host)
            .bind(self.after(term))
            .bind(queue.name())
            .bind(self.now)
            .bind(self.store.first_id.to_string());
        self.optional(
            busy.iter().fold(claim, |claim, forge| claim.bind(forge)),
            |row| {
                let failures = row.try_get::<i64, _>("failures")?.try_into()?;
                let priority = Priority::of_rank(row.try_get("priority")?);
                Ok(Claim {
                    job: row.json("job")?,
                    forge: row.text("forge")?,
                    failures,
                    priority,
                    token: row.text("claim")?,
                })
            },
        )
        .await
    }

    pub async fn extend_claim(&mut self, claim: &Claim, term: Duration) -> Result<()> {
        let sql = "UPDATE jobs SET claimed_until = $3 WHERE job = $1 AND claim = $2";
        self.execute(
            query(sql)
                .bind(json(&claim.job)?)
                .bind(&claim.token)
                .bind(self.after(term)),
        )
        .await
        .map(drop)
    }

    /// Ends a claim after success. The job is deleted, unless it was asked for again while it ran
    /// or was parked, in which case it stays queued.
    pub async fn finish_job(&mut self, claim: &Claim) -> Result<()> {
        let job = json(&claim.job)?;
        self.execute(
            query("DELETE FROM jobs WHERE job = $1 AND claim = $2 AND again_at IS NULL")
                .bind(&job)
                .bind(&claim.token),
        )
        .await?;
        let sql = "UPDATE jobs SET run_at = again_at, failures = 0, last_error = NULL,
                                   claim = NULL, claimed_by = NULL, claimed_until = 0
                   WHERE job = $1 AND claim = $2";
        self.to_wake.push(claim.job.queue());
        self.execute(query(sql).bind(&job).bind(&claim.token))
            .await
            .map(drop)
    }

    /// Sets a claimed job aside. Once it has finished, it waits for the next start of a server.
    pub async fn park_job(&mut self, claim: &Claim) -> Result<()> {
        let sql = "UPDATE jobs SET again_at = $3 WHERE job = $1 AND claim = $2";
        self.execute(
            query(sql)
                .bind(json(&claim.job)?)
                .bind(&claim.token)
                .bind(NEVER),
        )
        .await
        .map(drop)
    }

    /// Ends a claim after a failure, and queues the job to run again.
    pub async fn retry_job(&mut self, claim: &Claim, retry: &Retry) -> Result<()> {
        let sql = "UPDATE jobs SET run_at = CASE WHEN again_at < $3 THEN again_at ELSE $3 END, not_before = $4,
                                   failures = failures + 1, last_error = $5,
                                   claim = NULL, claimed_by = NULL, claimed_until = 0
                   WHERE job = $1 AND claim = $2";
        let run_at = self.after(retry.delay);
        let update = query(sql)
            .bind(json(&claim.job)?)
            .bind(&claim.token)
            .bind(run_at);
        self.to_wake.push(claim.job.queue());
        self.execute(
            update
                .bind(if retry.is_strict { run_at } else { 0 })
                .bind(storable(&retry.error)),
        )
        .await
        .map(drop)
    }
}

/// Returns SQL conditions that exclude these forges, with a parameter for each, numbered from
/// `first`.
fn not_among(forges: &[String], first: usize) -> String {
    (first..first + forges.len())
        .map(|number| format!(" AND forge <> ${number}"))
        .collect()
}
