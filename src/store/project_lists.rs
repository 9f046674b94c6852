//! The list of each apply branch's projects, and how those projects stand.

use std::collections::BTreeMap;

use anyhow::Result;
use sqlx::query;

use super::columns::{Columns, json, storable};
use super::statement::Statement;
use super::{ReadTx, Tx, projects};
use crate::domain::project::ProjectKey;
use crate::domain::project::listed::ListedProject;
use crate::domain::pull::{Pull, Repo};
use crate::domain::{RepoId, RolloutId};

pub struct ProjectList {
    pub projects: Vec<ListedProject>,
    /// Why the latest commit cannot be read. The projects are then those of an earlier one.
    pub error: Option<String>,
}

impl ReadTx {
    /// Returns the lists of those repositories that have one yet.
    pub async fn project_lists(&mut self, repos: &[Repo]) -> Result<BTreeMap<RepoId, ProjectList>> {
        let select = Statement::new("SELECT * FROM project_lists WHERE repo_id IN ")
            .list(repos.iter().map(|repo| repo.id.0.as_str()));
        let lists = self.all(select.query(), |row| {
            let list = ProjectList {
                projects: row.json("projects")?,
                error: row.text("error")?,
            };
            Ok((row.text("repo_id")?, list))
        });
        Ok(lists.await?.into_iter().collect())
    }

    /// Whether the list is of the commit that the repository's cursor is at.
    pub async fn has_current_project_list(&mut self, repo: &Repo) -> Result<bool> {
        let sql = "SELECT 1 FROM project_lists WHERE repo_id = $1 AND listed_commit = $2";
        self.exists(query(sql).bind(&repo.id.0).bind(repo.cursor.as_str()))
            .await
    }

    /// Returns each project that an unfinished rollout has not got through, with the kind of its
    /// state there. The oldest rollout counts, as it holds up the others.
    pub async fn unsettled_projects(
        &mut self,
        repo: &RepoId,
    ) -> Result<BTreeMap<ProjectKey, (String, RolloutId)>> {
        let sql = "SELECT dir, workspace, state_kind, rollout_id FROM rollouts
                   JOIN targets ON rollout_id = rollouts.id JOIN projects ON projects.id = project_id
                   WHERE rollouts.repo_id = $1 AND resolved = 0
                     AND state_kind IN ('queued', 'waiting', 'locked', 'unpromoted', 'running', 'held', 'failed', 'unknown')
                   ORDER BY number DESC";
        let rows = self.all(query(sql).bind(&repo.0), |row| {
            Ok((
                projects::key(row)?,
                (row.text("state_kind")?, row.text("rollout_id")?),
            ))
        });
        Ok(rows.await?.into_iter().collect())
    }

    /// Returns each project in these directories with each open pull whose latest run plans it.
    pub async fn open_pulls_in(
        &mut self,
        repo: &RepoId,
        dirs: &[&str],
    ) -> Result<Vec<(ProjectKey, Pull)>> {
        let select = Statement::new(
            "SELECT dir, workspace, details FROM pulls JOIN plans ON run_id = (
                 SELECT id FROM runs WHERE pull_id = pulls.id AND is_aside = 0 ORDER BY number DESC LIMIT 1)
             WHERE is_open = 1 AND repo_id = ",
        )
        .bind(repo.0.as_str())
        .sql(" AND dir IN ")
        .list(dirs.iter().copied())
        .sql(" ORDER BY number");
        self.all(select.query(), |row| {
            Ok((projects::key(row)?, row.json("details")?))
        })
        .await
    }
}

impl Tx {
    /// Stores the projects at the repository's cursor, or why they could not be worked out.
    pub async fn save_project_list(
        &mut self,
        repo: &Repo,
        found: Result<&[ListedProject], &str>,
    ) -> Result<()> {
        let sql = "INSERT INTO project_lists (repo_id, listed_commit, projects, error) VALUES ($1, $2, $3, $4)
                   ON CONFLICT (repo_id) DO UPDATE SET listed_commit = $2, error = $4,
                       projects = CASE WHEN excluded.error IS NULL THEN $3 ELSE project_lists.projects END";
        let upsert = query(sql)
            .bind(&repo.id.0)
            .bind(repo.cursor.as_str())
            .bind(json(&found.unwrap_or_default())?)
            .bind(found.err().map(storable));
        self.execute(upsert).await.map(drop)
    }
}
