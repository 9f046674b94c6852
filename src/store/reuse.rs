//! Tracks which plans a later push may reuse. A plan can be reused only while it has its `inputs`.
//! They are written before its engine starts, and cleared by whatever could make the plan untrue.

use anyhow::Result;
use sqlx::{Row, query};

use super::columns::Columns;
use super::{ReadTx, Tx};
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::reuse::Candidate;
use crate::domain::{PlanId, PullId, RepoId, RunId};

impl ReadTx {
    pub async fn reusable_plans(&mut self, pull: &PullId) -> Result<Vec<Candidate>> {
        let sql = "SELECT id, project, report, first_made_at, inputs, COALESCE(first_made_at, created_at) AS made_at
                   FROM plans WHERE inputs IS NOT NULL AND run_id IN (SELECT id FROM runs WHERE pull_id = $1)";
        self.all(query(sql).bind(&pull.0), |row| {
            Ok(Candidate {
                plan: super::plans::read(row)?,
                inputs: row.text("inputs")?,
                made_at: row.try_get("made_at")?,
            })
        })
        .await
    }
}

impl Tx {
    /// Makes a plan reusable, by storing the digest of its inputs and the projects that it depends
    /// on.
    pub async fn set_inputs(
        &mut self,
        plan: &PlanId,
        project: &Project,
        inputs: &str,
    ) -> Result<()> {
        self.execute(
            query("UPDATE plans SET inputs = $2 WHERE id = $1")
                .bind(&plan.0)
                .bind(inputs),
        )
        .await?;
        self.add_plan_dependencies(plan, project).await
    }

    /// Stops all of a pull's plans from being reused, except those of the run `except`.
    pub async fn invalidate_plans_of(
        &mut self,
        pull: &PullId,
        except: Option<&RunId>,
    ) -> Result<()> {
        let sql = "UPDATE plans SET inputs = NULL
                   WHERE inputs IS NOT NULL AND run_id IN (SELECT id FROM runs WHERE pull_id = $1 AND id <> $2)";
        self.execute(
            query(sql)
                .bind(&pull.0)
                .bind(except.map_or("", |run| &run.0)),
        )
        .await
        .map(drop)
    }

    /// Stops every pull's plans of a project from being reused, and also the plans of whatever has
    /// that project among its upstream.
    pub async fn invalidate_plans_downstream_of(
        &mut self,
        repo: &RepoId,
        project: &ProjectKey,
    ) -> Result<()> {
        let sql = "UPDATE plans SET inputs = NULL
                   WHERE inputs IS NOT NULL
                     AND EXISTS (SELECT 1 FROM plan_dependencies AS it WHERE plan_id = plans.id AND it.dir = $2 AND it.workspace = $3)
                     AND (SELECT repo_id FROM runs JOIN pulls ON pulls.id = pull_id WHERE runs.id = run_id) = $1";
        self.execute(
            query(sql)
                .bind(&repo.0)
                .bind(&project.dir)
                .bind(&project.workspace),
        )
        .await
        .map(drop)
    }
}
