//! The runs of a pull.

use std::collections::BTreeSet;

use anyhow::Result;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::columns::{Columns, json, optional_json, word};
use super::{ReadTx, Tx, new_id};
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::TrackedPull;
use crate::domain::pull::run::{Run, RunScope, RunState};
use crate::domain::{ProjectId, PullId, RepoId, RunId};

macro_rules! mark_stale_where {
    ($condition:literal) => {
        query(concat!(
            "UPDATE runs SET stale = 1
             WHERE stale = 0
               AND pull_id IN (SELECT id FROM pulls WHERE repo_id = $1 AND is_open = 1)
               AND number = (SELECT MAX(number) FROM runs AS others WHERE others.pull_id = runs.pull_id AND is_aside = 0)
               AND ",
            $condition,
            " RETURNING pull_id"
        ))
    };
}

impl ReadTx {
    pub async fn run(&mut self, id: &RunId) -> Result<Run> {
        self.one(query("SELECT * FROM runs WHERE id = $1").bind(&id.0), read)
            .await
    }

    /// Returns the pull's runs that can be reviewed, oldest first. Asides, which are only for
    /// information, are left out.
    pub async fn runs(&mut self, pull: &PullId) -> Result<Vec<Run>> {
        self.all(
            query("SELECT * FROM runs WHERE pull_id = $1 AND is_aside = 0 ORDER BY number")
                .bind(&pull.0),
            read,
        )
        .await
    }

    /// Returns the pull's runs that are still planning, including the asides.
    pub async fn unfinished_runs(&mut self, pull: &PullId) -> Result<Vec<Run>> {
        let sql = "SELECT * FROM runs WHERE pull_id = $1 AND state = $2 ORDER BY number";
        self.all(
            query(sql).bind(&pull.0).bind(word(&RunState::Planning)?),
            read,
        )
        .await
    }

    /// Returns the open pulls that have planned the project, or with `None`, that have planned any
    /// project.
    pub async fn pulls_planning(
        &mut self,
        repo: &RepoId,
        project: Option<&ProjectId>,
    ) -> Result<Vec<PullId>> {
        let sql = "SELECT id FROM pulls WHERE repo_id = $1 AND is_open = 1 AND EXISTS (
                       SELECT 1 FROM runs JOIN plans ON plans.run_id = runs.id WHERE runs.pull_id = pulls.id
                       AND ($2 = '' OR (plans.dir, plans.workspace) IN (SELECT dir, workspace FROM projects WHERE id = $2)))";
        self.all(
            query(sql)
                .bind(&repo.0)
                .bind(project.map_or("", |id| &id.0)),
            |row| row.text("id"),
        )
        .await
    }

    /// The projects that open pulls plan, and that depend on `upstream`.
    pub async fn planned_downstream(
        &mut self,
        repo: &RepoId,
        upstream: &ProjectKey,
    ) -> Result<BTreeSet<ProjectKey>> {
        let sql =
            "SELECT plans.project FROM plans JOIN runs ON runs.id = plans.run_id JOIN pulls ON pulls.id = runs.pull_id
                   WHERE pulls.repo_id = $1 AND pulls.is_open = 1 AND runs.head = pulls.head AND runs.stale = 0";
        let planned: Vec<Project> = self
            .all(query(sql).bind(&repo.0), |row| row.json("project"))
            .await?;
        Ok(planned
            .into_iter()
            .filter(|project| project.upstream.contains(upstream))
            .map(|project| project.key)
            .collect())
    }
}

impl Tx {
    pub async fn add_run(&mut self, tracked: &TrackedPull, scope: &RunScope) -> Result<Run> {
        let sql = "INSERT INTO runs (id, pull_id, number, head, base_branch, state, created_at, scope, is_aside)
                   VALUES ($1, $2, (SELECT COALESCE(MAX(number), 0) + 1 FROM runs WHERE pull_id = $2),
                           $3, $4, $5, $6, $7, $8)
                   RETURNING *";
        let TrackedPull { id, pull, .. } = tracked;
        let insert = query(sql)
            .bind(new_id())
            .bind(&id.0)
            .bind(pull.head.as_str())
            .bind(&pull.base_branch);
        let insert = insert
            .bind(word(&RunState::Planning)?)
            .bind(self.now)
            .bind(json(scope)?);
        self.one(
            insert.bind(i64::from(matches!(scope, RunScope::Aside { .. }))),
            read,
        )
        .await
    }

    pub async fn save_run(&mut self, run: &Run) -> Result<()> {
        let sql = "UPDATE runs SET state = $2, problem = $3, removed = $4, stale = $5, visible_at = $6, summary = $7,
                                   changed_files = $8, omissions = $9, orphans = $10, early_plans = $11
                   WHERE id = $1";
        let update = query(sql)
            .bind(&run.id.0)
            .bind(word(&run.state)?)
            .bind(optional_json(run.problem.as_ref())?)
            .bind(json(&run.removed)?)
            .bind(i64::from(run.stale))
            .bind(run.visible_at)
            .bind(run.summary)
            .bind(optional_json(run.changed_files.as_ref())?)
            .bind(json(&run.skipped)?)
            .bind(json(&run.orphans)?)
            .bind(json(&run.early_plans)?);
        self.execute(update).await.map(drop)
    }

    pub async fn rename_base_of_runs(&mut self, repo: &RepoId, from: &str, to: &str) -> Result<()> {
        let sql = "UPDATE runs SET base_branch = $3
                   WHERE base_branch = $2 AND pull_id IN (SELECT id FROM pulls WHERE repo_id = $1)";
        self.execute(query(sql).bind(&repo.0).bind(from).bind(to))
            .await
            .map(drop)
    }

    /// Marks as stale the latest run of each open pull that plans the project, other than the pull
    /// `except`. Returns the pulls whose runs it marked.
    pub async fn mark_stale(
        &mut self,
        repo: &RepoId,
        project: &ProjectKey,
        except: Option<&PullId>,
    ) -> Result<Vec<PullId>> {
        let update = mark_stale_where!(
            "pull_id <> $4 AND EXISTS (SELECT 1 FROM plans WHERE run_id = runs.id AND dir = $2 AND workspace = $3)"
        );
        let update = update
            .bind(&repo.0)
            .bind(&project.dir)
            .bind(&project.workspace);
        self.all(update.bind(except.map_or("", |pull| &pull.0)), |row| {
            row.text("pull_id")
        })
        .await
    }

    /// Marks as stale the latest run of every open pull. Returns the pulls whose runs it marked.
    pub async fn mark_all_stale(&mut self, repo: &RepoId) -> Result<Vec<PullId>> {
        self.all(mark_stale_where!("TRUE").bind(&repo.0), |row| {
            row.text("pull_id")
        })
        .await
    }

    /// Marks as stale the latest run of each open pull, where that run has a `problem`, such as a
    /// merge conflict. Returns the pulls whose runs it marked.
    pub async fn mark_problems_stale(&mut self, repo: &RepoId) -> Result<Vec<PullId>> {
        self.all(
            mark_stale_where!("problem IS NOT NULL").bind(&repo.0),
            |row| row.text("pull_id"),
        )
        .await
    }
}

fn read(row: &AnyRow) -> Result<Run> {
    Ok(Run {
        id: row.text("id")?,
        number: row.try_get("number")?,
        head: row.text("head")?,
        base_branch: row.text("base_branch")?,
        state: row.text("state")?,
        problem: row.json("problem")?,
        removed: row.json("removed")?,
        orphans: row.json("orphans")?,
        early_plans: row.json("early_plans")?,
        stale: row.flag("stale")?,
        visible_at: row.try_get("visible_at")?,
        summary: row.try_get("summary")?,
        scope: row.json("scope")?,
        changed_files: row.json("changed_files")?,
        skipped: row.json("omissions")?,
        created_at: row.try_get("created_at")?,
    })
}
