//! The record of every apply, for `history` and for the audit trail.

use anyhow::Result;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::attempts::Attempt;
use super::columns::{Columns, json};
use super::statement::Statement;
use super::{ReadTx, Store, Tx};
use crate::domain::plan::Report;
use crate::domain::project::{Project, ProjectKey};
use crate::domain::rollout::applied::{Applied, AppliedDetails, AppliedOutcome};
use crate::domain::rollout::gate::ApplyVerdict;
use crate::domain::rollout::target::TargetState;
use crate::domain::{AttemptId, RepoId, Timestamp};

const PAGE: i64 = 200;

impl Store {
    /// Records the attempts that an earlier version has made, with what is known of them.
    pub(super) async fn record_earlier_applies(&self) -> Result<()> {
        let sql = "SELECT * FROM attempts WHERE (outcome IS NULL OR outcome <> $1)
                   AND NOT EXISTS (SELECT 1 FROM applies WHERE applies.id = attempts.id) LIMIT $2";
        let with_end = |row: &AnyRow| {
            let outcome: Option<TargetState> = row.json("outcome")?;
            let finished_at: Option<Timestamp> = row.try_get("finished_at")?;
            Ok((super::attempts::read(row)?, outcome.zip(finished_at)))
        };
        loop {
            let mut tx = self.write().await?;
            let select = query(sql).bind(json(&TargetState::Queued)?).bind(PAGE);
            let attempts = tx.all(select, with_end).await?;
            if attempts.is_empty() {
                return Ok(());
            }
            for (attempt, end) in &attempts {
                tx.record_apply(attempt, None).await?;
                if let Some((outcome, at)) = end {
                    tx.finish_apply(&attempt.id, outcome, *at).await?;
                }
            }
            tx.commit().await?;
        }
    }
}

impl ReadTx {
    /// Returns the next page of all applies, oldest first: those after the one with this start and id.
    pub async fn applies_after(&mut self, time: Timestamp, id: &AttemptId) -> Result<Vec<Applied>> {
        let sql = "SELECT applies.*, forge, path FROM applies JOIN repos ON repos.id = repo_id
                   WHERE (started_at, applies.id) > ($1, $2) ORDER BY started_at, applies.id LIMIT $3";
        self.all(query(sql).bind(time).bind(&id.0).bind(PAGE), read)
            .await
    }

    pub async fn apply(&mut self, id: &AttemptId) -> Result<Option<Applied>> {
        let sql = "SELECT applies.*, forge, path FROM applies JOIN repos ON repos.id = repo_id WHERE applies.id = $1";
        self.optional(query(sql).bind(&id.0), read).await
    }

    /// Returns the last apply with changes of each project in these directories.
    pub async fn last_applies(&mut self, repo: &RepoId, dirs: &[&str]) -> Result<Vec<Applied>> {
        let select = Statement::new(
            "SELECT applies.*, forge, path FROM applies JOIN repos ON repos.id = repo_id WHERE applies.id IN (
                 SELECT (SELECT id FROM applies AS own
                         WHERE (own.repo_id, own.dir, own.workspace) = (projects.repo_id, projects.dir, projects.workspace)
                           AND has_changes = 1 ORDER BY started_at DESC LIMIT 1)
                 FROM projects WHERE repo_id = ",
        );
        let select = select
            .bind(repo.0.as_str())
            .sql(" AND dir IN ")
            .list(dirs.iter().copied());
        self.all(select.sql(")").query(), read).await
    }

    /// Returns the name and key of each project that has been applied, even if it is gone now.
    pub async fn applied_projects(&mut self, repo: &RepoId) -> Result<Vec<Project>> {
        let sql = "SELECT DISTINCT project, dir, workspace FROM applies WHERE repo_id = $1";
        let project = |row: &AnyRow| {
            Ok(Project::new(
                row.text("project")?,
                super::projects::key(row)?,
                Vec::new(),
            ))
        };
        self.all(query(sql).bind(&repo.0), project).await
    }

    pub async fn projects_with_imports(&mut self, repo: &RepoId) -> Result<Vec<ProjectKey>> {
        let sql =
            "SELECT DISTINCT dir, workspace FROM applies WHERE repo_id = $1 AND has_imports = 1";
        self.all(query(sql).bind(&repo.0), super::projects::key)
            .await
    }
}

impl Tx {
    /// Records that an attempt starts. Without a `verdict` it is one that an earlier version made.
    pub async fn record_apply(
        &mut self,
        attempt: &Attempt,
        verdict: Option<ApplyVerdict>,
    ) -> Result<()> {
        let mut target = self.target(&attempt.target).await?;
        // The target has only its last request, which may have come after this attempt.
        if target.fresh_plan.as_ref() != Some(&attempt.plan) && !target.is_refresh() {
            target.order = None;
        }
        let rollout = self.rollout(&target.rollout).await?;
        let pull = self.pull_of(&rollout).await?;
        let report = self.plan(&attempt.plan).await?.report;
        let report = report.unwrap_or_else(|| Report::failed(String::new()));
        let details = AppliedDetails {
            verdict,
            ..AppliedDetails::of(&rollout, &target, pull.as_ref(), &attempt.commit, &report)
        };
        let sql = "INSERT INTO applies (id, repo_id, dir, workspace, project, has_changes, has_imports, details, started_at)
                   VALUES ($1, (SELECT repo_id FROM rollouts WHERE id = $2), $3, $4, $5, $6, $7, $8, $9)
                   ON CONFLICT DO NOTHING";
        let insert = query(sql)
            .bind(&attempt.id.0)
            .bind(&rollout.id.0)
            .bind(&target.project.key.dir)
            .bind(&target.project.key.workspace)
            .bind(&target.project.name)
            .bind(i64::from(
                !details.changes.is_empty() || target.only_unlocks(),
            ))
            .bind(i64::from(report.totals().import > 0))
            .bind(json(&details)?)
            .bind(attempt.started_at);
        self.execute(insert).await?;
        self.add_terms(std::slice::from_ref(&attempt.id)).await
    }

    /// Records how an apply has ended. One whose engine never started was none, and is deleted.
    pub(super) async fn finish_apply(
        &mut self,
        id: &AttemptId,
        state: &TargetState,
        at: Timestamp,
    ) -> Result<()> {
        if *state == TargetState::Queued {
            return self.delete_apply(id).await;
        }
        let update = query("UPDATE applies SET outcome = $2, finished_at = $3 WHERE id = $1")
            .bind(&id.0)
            .bind(json(&AppliedOutcome::of(state))?)
            .bind(at);
        self.execute(update).await?;
        self.changes.finished_applies.push(id.clone());
        self.add_terms(std::slice::from_ref(id)).await
    }
}

pub(super) fn read(row: &AnyRow) -> Result<Applied> {
    Ok(Applied {
        id: row.text("id")?,
        repo: super::repos::name(row)?,
        key: super::projects::key(row)?,
        started_at: row.try_get("started_at")?,
        finished_at: row.try_get("finished_at")?,
        details: row.json("details")?,
        outcome: row.json("outcome")?,
    })
}
