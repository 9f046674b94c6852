//! Plan records: a report for people, and hashed effects for comparison.

use std::collections::BTreeSet;

use anyhow::Result;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::columns::{Columns, json, optional_json};
use super::statement::Statement;
use super::{ReadTx, Tx, new_id};
use crate::domain::plan::{Effects, Report};
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::run::{ProjectPlan, Run, RunResults};
use crate::domain::{PlanId, PullId, RunId, Timestamp};

impl ReadTx {
    /// A run with its plans, layer by layer and then by name.
    pub async fn results(&mut self, run: &Run) -> Result<RunResults> {
        let select =
            query("SELECT id, project, report, first_made_at FROM plans WHERE run_id = $1")
                .bind(&run.id.0);
        Ok(RunResults::new(run.clone(), self.all(select, read).await?))
    }

    /// Whether the run that a plan belongs to showed it as provisional, or as waiting.
    pub async fn was_provisional(&mut self, id: &PlanId) -> Result<bool> {
        let select = query("SELECT run_id, project FROM plans WHERE id = $1").bind(&id.0);
        let (run, project): (Option<RunId>, Project) = self
            .one(select, |row| {
                Ok((row.text("run_id")?, row.json("project")?))
            })
            .await?;
        let Some(run) = run else {
            return Ok(self.report(id).await?.used_mocks);
        };
        // Only the project's upstream plans affect the answer, and the run may have thousands of
        // others.
        let dirs: BTreeSet<&String> = project
            .upstream
            .iter()
            .chain([&project.key])
            .map(|key| &key.dir)
            .collect();
        let select =
            Statement::new("SELECT id, project, report, first_made_at FROM plans WHERE run_id = ")
                .bind(run.0.as_str())
                .sql(" AND dir IN ")
                .list(dirs.into_iter().map(String::as_str))
                .query();
        let results = RunResults::new(self.run(&run).await?, self.all(select, read).await?);
        Ok(results
            .plans
            .iter()
            .any(|plan| plan.id == *id && plan.is_provisional()))
    }

    pub async fn plan(&mut self, id: &PlanId) -> Result<ProjectPlan> {
        self.one(
            query("SELECT id, project, report, first_made_at FROM plans WHERE id = $1").bind(&id.0),
            read,
        )
        .await
    }

    /// Returns the plan of `project` in the run that `other` belongs to.
    pub async fn plan_beside(
        &mut self,
        other: &PlanId,
        project: &ProjectKey,
    ) -> Result<ProjectPlan> {
        let sql = "SELECT id, project, report, first_made_at FROM plans
                   WHERE run_id = (SELECT run_id FROM plans WHERE id = $1) AND dir = $2 AND workspace = $3";
        let select = query(sql)
            .bind(&other.0)
            .bind(&project.dir)
            .bind(&project.workspace);
        self.one(select, read).await
    }

    /// Every project that the pull has had a plan of.
    pub async fn projects_planned_for(&mut self, pull: &PullId) -> Result<Vec<ProjectKey>> {
        let sql = "SELECT DISTINCT dir, workspace FROM plans JOIN runs ON runs.id = run_id
                   WHERE pull_id = $1 AND is_aside = 0";
        self.all(query(sql).bind(&pull.0), super::projects::key)
            .await
    }

    /// The plans whose applies were started from the pull's head, before it merged.
    pub async fn plans_started_by(&mut self, pull: &PullId) -> Result<Vec<ProjectPlan>> {
        let sql = "SELECT plans.id, plans.project, report, first_made_at FROM attempts
                   JOIN plans ON plans.id = attempts.plan_id JOIN targets ON targets.id = attempts.target_id
                   JOIN rollouts ON rollouts.id = targets.rollout_id
                   WHERE rollouts.pull_id = $1 AND rollouts.cause = 'pull'";
        self.all(query(sql).bind(&pull.0), read).await
    }

    pub async fn report(&mut self, id: &PlanId) -> Result<Report> {
        self.one(
            query("SELECT report FROM plans WHERE id = $1").bind(&id.0),
            |row| row.json("report"),
        )
        .await
    }

    pub async fn planned_at(&mut self, id: &PlanId) -> Result<Timestamp> {
        self.one(
            query("SELECT created_at FROM plans WHERE id = $1").bind(&id.0),
            |row| Ok(row.try_get("created_at")?),
        )
        .await
    }

    /// Returns a plan's hashed effects, or `None` if the plan failed or has not finished.
    pub async fn effects(&mut self, id: &PlanId) -> Result<Option<Effects>> {
        self.one(
            query("SELECT effects FROM plans WHERE id = $1").bind(&id.0),
            |row| row.json("effects"),
        )
        .await
    }

    /// Returns the effects of the pull's latest plan that has any.
    pub async fn latest_effects(&mut self, pull: &PullId) -> Result<Option<Effects>> {
        let sql = "SELECT effects FROM plans JOIN runs ON runs.id = run_id
                   WHERE pull_id = $1 AND effects IS NOT NULL ORDER BY plans.id DESC LIMIT 1";
        self.optional(query(sql).bind(&pull.0), |row| row.json("effects"))
            .await
    }
}

impl Tx {
    /// Adds a plan that is expected, and has no result yet. `run` is `None` for the fresh plan of
    /// an apply, which belongs to no run.
    pub async fn add_plan(&mut self, run: Option<&RunId>, project: &Project) -> Result<PlanId> {
        let id = new_id();
        let sql = "INSERT INTO plans (id, run_id, dir, workspace, project, created_at) VALUES ($1, $2, $3, $4, $5, $6)";
        let insert = query(sql)
            .bind(&id)
            .bind(run.map(|run| run.0.as_str()))
            .bind(&project.key.dir)
            .bind(&project.key.workspace);
        self.execute(insert.bind(json(project)?).bind(self.now))
            .await?;
        Ok(id.into())
    }

    /// Stores a plan's result. Does nothing if it has one already.
    pub async fn finish_plan(
        &mut self,
        id: &PlanId,
        report: &Report,
        effects: Option<&Effects>,
    ) -> Result<()> {
        let sql = "UPDATE plans SET report = $2, effects = $3, key_id = $4 WHERE id = $1 AND report IS NULL";
        let update = query(sql)
            .bind(&id.0)
            .bind(json(report)?)
            .bind(optional_json(effects)?);
        self.execute(update.bind(effects.map(|effects| effects.key_id.as_str())))
            .await
            .map(drop)
    }

    /// Stores a plan's result in the place of any that it has. The plan can no longer be reused.
    pub async fn replace_plan(
        &mut self,
        id: &PlanId,
        report: &Report,
        effects: Option<&Effects>,
    ) -> Result<()> {
        let sql =
            "UPDATE plans SET report = NULL, inputs = NULL, first_made_at = NULL WHERE id = $1";
        self.execute(query(sql).bind(&id.0)).await?;
        self.finish_plan(id, report, effects).await
    }

    /// Reuses a plan: copies the result, inputs and dependencies of `from` to `to`, and notes when
    /// the original was made.
    pub async fn copy_plan(&mut self, from: &PlanId, to: &PlanId) -> Result<()> {
        let sql = "UPDATE plans SET (report, effects, key_id, inputs, first_made_at) =
                       (SELECT report, effects, key_id, inputs, COALESCE(first_made_at, created_at) FROM plans WHERE id = $1)
                   WHERE id = $2";
        self.execute(query(sql).bind(&from.0).bind(&to.0)).await?;
        let sql = "INSERT INTO plan_dependencies (plan_id, dir, workspace)
                   SELECT $2, dir, workspace FROM plan_dependencies WHERE plan_id = $1";
        self.execute(query(sql).bind(&from.0).bind(&to.0))
            .await
            .map(drop)
    }

    /// Deletes a run's plans, to drop what an interrupted try at that run had found.
    pub async fn clear_plans(&mut self, run: &RunId) -> Result<()> {
        self.execute(query("DELETE FROM plans WHERE run_id = $1").bind(&run.0))
            .await
            .map(drop)
    }
}

pub(super) fn read(row: &AnyRow) -> Result<ProjectPlan> {
    Ok(ProjectPlan {
        id: row.text("id")?,
        project: row.json("project")?,
        report: row.json("report")?,
        is_reused: row.try_get::<Option<i64>, _>("first_made_at")?.is_some(),
    })
}
