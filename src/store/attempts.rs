//! The record of every engine that was started to apply something.

use std::time::Duration;

use anyhow::Result;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::columns::{Columns, json};
use super::{ReadTx, Tx};
use crate::domain::commit::CommitId;
use crate::domain::project::ProjectKey;
use crate::domain::pull::RepoName;
use crate::domain::rollout::target::TargetState;
use crate::domain::{AttemptId, PlanId, RepoId, TargetId, TaskId, Timestamp};

/// The `host` of an attempt on a runner. Its `folder` is the id of the runner's task.
pub const ON_A_RUNNER: &str = "runner";

/// One engine that was started to apply a target. It is committed before the engine starts.
#[derive(Debug, PartialEq, Eq)]
pub struct Attempt {
    pub id: AttemptId,
    pub target: TargetId,
    pub plan: PlanId,
    pub commit: CommitId,
    pub host: String,
    pub folder: String,
    /// When the transaction that recorded it began. Its engine starts within `lease_time` of that,
    /// or never.
    pub started_at: Timestamp,
}

impl Attempt {
    /// Returns the task that it is, if it is on a runner.
    pub fn task(&self) -> Option<TaskId> {
        (self.host == ON_A_RUNNER).then(|| self.folder.clone().into())
    }
}

/// How the attempt in a folder ended.
pub struct AttemptEnd {
    /// The attempt's outcome, and when it finished. `None` if that is not on record yet.
    pub outcome: Option<(TargetState, Timestamp)>,
    /// The current state of the attempt's target.
    pub state: TargetState,
}

impl ReadTx {
    /// How many of a target's attempts have ended without the engine being started.
    pub async fn false_starts(&mut self, target: &TargetId) -> Result<usize> {
        let select =
            query("SELECT id FROM attempts WHERE target_id = $1 AND outcome = $2").bind(&target.0);
        Ok(self
            .all(select.bind(json(&TargetState::Queued)?), |_| Ok(()))
            .await?
            .len())
    }

    /// Whether an apply that ran on the authority of this reviewed plan has ended in trouble:
    /// failed, held, or with an unknown outcome.
    pub async fn has_failed_under(&mut self, reviewed: &PlanId) -> Result<bool> {
        let sql =
            "SELECT outcome FROM attempts WHERE reviewed_plan_id = $1 AND outcome IS NOT NULL";
        let outcomes = self
            .all(query(sql).bind(&reviewed.0), |row| {
                row.json::<TargetState>("outcome")
            })
            .await?;
        Ok(outcomes.iter().any(TargetState::is_troubled))
    }

    /// The repository's projects on which an engine has been started since `plan` was made.
    pub async fn started_since(&mut self, repo: &RepoId, plan: &PlanId) -> Result<Vec<ProjectKey>> {
        let sql = "SELECT dir, workspace FROM projects WHERE repo_id = $1 AND id IN (
                       SELECT project_id FROM targets JOIN attempts ON attempts.target_id = targets.id
                       WHERE started_at >= (SELECT created_at FROM plans WHERE id = $2))";
        self.all(query(sql).bind(&repo.0).bind(&plan.0), super::projects::key)
            .await
    }

    /// The plans that an engine was started on for a target, at `since` or later.
    pub async fn attempted_plans(
        &mut self,
        target: &TargetId,
        since: Timestamp,
    ) -> Result<Vec<PlanId>> {
        let sql = "SELECT plan_id FROM attempts WHERE target_id = $1 AND started_at >= $2";
        self.all(query(sql).bind(&target.0).bind(since), |row| {
            row.text("plan_id")
        })
        .await
    }

    pub async fn unfinished_attempt(&mut self, target: &TargetId) -> Result<Option<Attempt>> {
        let sql = "SELECT * FROM attempts WHERE target_id = $1 AND finished_at IS NULL";
        self.optional(query(sql).bind(&target.0), read).await
    }

    pub async fn unfinished_attempts_on(&mut self, host: &str) -> Result<Vec<(RepoName, Attempt)>> {
        let sql = "SELECT attempts.*, forge, path FROM attempts
                   JOIN targets ON targets.id = target_id JOIN projects ON projects.id = project_id
                   JOIN repos ON repos.id = repo_id
                   WHERE host = $1 AND finished_at IS NULL";
        let with_repo = |row: &AnyRow| Ok((super::repos::name(row)?, read(row)?));
        self.all(query(sql).bind(host), with_repo).await
    }

    /// Returns how the attempt that ran in `folder` on `host` ended, or `None` if there is no such
    /// attempt.
    pub async fn attempt_in(&mut self, host: &str, folder: &str) -> Result<Option<AttemptEnd>> {
        let sql = "SELECT outcome, finished_at, state FROM attempts JOIN targets ON targets.id = target_id
                   WHERE host = $1 AND folder = $2";
        self.optional(query(sql).bind(host).bind(folder), |row| {
            let outcome = row
                .json::<Option<_>>("outcome")?
                .zip(row.try_get::<Option<i64>, _>("finished_at")?);
            Ok(AttemptEnd {
                outcome,
                state: row.json("state")?,
            })
        })
        .await
    }
}

impl Tx {
    pub async fn add_attempt(&mut self, attempt: &Attempt) -> Result<()> {
        let sql =
            "INSERT INTO attempts (id, target_id, plan_id, applied_commit, host, folder, started_at, reviewed_plan_id)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, (SELECT reviewed_plan_id FROM targets WHERE id = $2))";
        let Attempt {
            id,
            target,
            plan,
            commit,
            host,
            folder,
            started_at,
        } = attempt;
        let insert = query(sql)
            .bind(&id.0)
            .bind(&target.0)
            .bind(&plan.0)
            .bind(commit.as_str())
            .bind(host)
            .bind(folder)
            .bind(started_at);
        self.execute(insert).await.map(drop)
    }

    pub async fn set_attempt_pid(&mut self, id: &AttemptId, pid: u32) -> Result<()> {
        self.execute(
            query("UPDATE attempts SET pid = $2 WHERE id = $1")
                .bind(&id.0)
                .bind(i64::from(pid)),
        )
        .await
        .map(drop)
    }

    /// Records an attempt's outcome, where `Queued` means that its engine was never started.
    /// Returns how long the attempt took, or `None` if it was finished already.
    pub async fn finish_attempt(
        &mut self,
        id: &AttemptId,
        outcome: &TargetState,
    ) -> Result<Option<Duration>> {
        let sql = "UPDATE attempts SET finished_at = $2, outcome = $3 WHERE id = $1 AND finished_at IS NULL
                   RETURNING finished_at - started_at AS time";
        let time = |row: &AnyRow| {
            Ok(Duration::from_millis(
                row.try_get::<i64, _>("time")?.try_into().unwrap_or(0),
            ))
        };
        let update = query(sql).bind(&id.0).bind(self.now).bind(json(outcome)?);
        let time = self.optional(update, time).await?;
        if time.is_some() {
            self.finish_apply(id, outcome, self.now).await?;
        }
        Ok(time)
    }
}

pub(super) fn read(row: &AnyRow) -> Result<Attempt> {
    Ok(Attempt {
        id: row.text("id")?,
        target: row.text("target_id")?,
        plan: row.text("plan_id")?,
        commit: row.text("applied_commit")?,
        host: row.text("host")?,
        folder: row.text("folder")?,
        started_at: row.try_get("started_at")?,
    })
}
