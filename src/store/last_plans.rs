//! The `LastPlan` of each project.

use std::collections::HashMap;

use anyhow::Result;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::{ReadTx, Tx, projects};
use crate::domain::RepoId;
use crate::domain::plan::PlanOutcome;
use crate::domain::plan::last_plan::LastPlan;
use crate::domain::project::ProjectKey;

impl ReadTx {
    pub async fn last_plans(&mut self, repo: &RepoId) -> Result<HashMap<ProjectKey, LastPlan>> {
        let select = query("SELECT * FROM last_plans WHERE repo_id = $1").bind(&repo.0);
        let rows = self.all(select, |row| Ok((projects::key(row)?, read(row)?)));
        Ok(rows.await?.into_iter().collect())
    }

    pub async fn last_plan(&mut self, repo: &RepoId, project: &ProjectKey) -> Result<LastPlan> {
        let select =
            query("SELECT * FROM last_plans WHERE repo_id = $1 AND dir = $2 AND workspace = $3")
                .bind(&repo.0)
                .bind(&project.dir)
                .bind(&project.workspace);
        Ok(self.optional(select, read).await?.unwrap_or_default())
    }
}

impl Tx {
    /// Takes note of a plan of the whole project.
    pub async fn update_last_plan(
        &mut self,
        repo: &RepoId,
        project: &ProjectKey,
        outcome: &PlanOutcome,
    ) -> Result<()> {
        let before = self.last_plan(repo, project).await?;
        let after = before.after(outcome, self.now);
        if after == before {
            return Ok(());
        }
        let sql = "INSERT INTO last_plans (repo_id, dir, workspace, resources, throttled_at) VALUES ($1, $2, $3, $4, $5)
                   ON CONFLICT (repo_id, dir, workspace) DO UPDATE SET resources = $4, throttled_at = $5";
        let upsert = query(sql)
            .bind(&repo.0)
            .bind(&project.dir)
            .bind(&project.workspace)
            .bind(i64::try_from(after.resources)?)
            .bind(after.throttled_at);
        self.execute(upsert).await.map(drop)
    }
}

fn read(row: &AnyRow) -> Result<LastPlan> {
    Ok(LastPlan {
        resources: row.try_get::<i64, _>("resources")?.try_into()?,
        throttled_at: row.try_get("throttled_at")?,
    })
}
