//! The plans that a later push may reuse. A plan has its inputs from before its engine starts, and loses them to
//! whatever could make it untrue.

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

    /// For all the plans of a pull, but for those of one run.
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

    /// For every pull's plans of a project, and of whatever has it among its upstream.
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
