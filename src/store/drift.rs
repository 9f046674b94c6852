//! The queries of the drift check: when it last ran, what was applied since, and the plan it found.

use anyhow::Result;
use sqlx::{Row, query};

use super::{ReadTx, Tx};
use crate::domain::project::ProjectKey;
use crate::domain::{IncidentId, PlanId, RepoId, Timestamp};

impl ReadTx {
    pub async fn drift_checked_at(&mut self, repo: &RepoId) -> Result<Timestamp> {
        let select = query("SELECT drift_checked_at FROM repos WHERE id = $1").bind(&repo.0);
        self.one(select, |row| Ok(row.try_get("drift_checked_at")?))
            .await
    }

    /// Whether an attempt on the project is still unfinished, or finished at `time` or later.
    pub async fn was_applied_since(
        &mut self,
        repo: &RepoId,
        project: &ProjectKey,
        time: Timestamp,
    ) -> Result<bool> {
        let sql = "SELECT attempts.id FROM attempts
                   JOIN targets ON targets.id = target_id JOIN projects ON projects.id = project_id
                   WHERE repo_id = $1 AND dir = $2 AND workspace = $3 AND COALESCE(finished_at, $4) >= $4 LIMIT 1";
        let select = query(sql)
            .bind(&repo.0)
            .bind(&project.dir)
            .bind(&project.workspace)
            .bind(time);
        self.exists(select).await
    }
}

impl Tx {
    pub async fn mark_drift_checked(&mut self, repo: &RepoId) -> Result<()> {
        let update = query("UPDATE repos SET drift_checked_at = $2 WHERE id = $1")
            .bind(&repo.0)
            .bind(self.now);
        self.execute(update).await.map(drop)
    }

    /// Sets the plan that a drift incident shows. The plan that it showed before is deleted, unless
    /// a target has that as its reviewed plan.
    pub async fn set_drift_plan(
        &mut self,
        incident: &IncidentId,
        plan: Option<&PlanId>,
    ) -> Result<()> {
        let sql = "DELETE FROM plans WHERE id = (SELECT plan_id FROM incidents WHERE id = $1)
                       AND NOT EXISTS (SELECT 1 FROM targets WHERE reviewed_plan_id = plans.id)";
        self.execute(query(sql).bind(&incident.0)).await?;
        let update = query("UPDATE incidents SET plan_id = $2 WHERE id = $1").bind(&incident.0);
        self.execute(update.bind(plan.map(|plan| plan.0.as_str())))
            .await
            .map(drop)
    }
}
