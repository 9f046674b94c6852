//! Pages of pulls, runs and incidents across repositories. Each is newest first, as ids grow with time.

use anyhow::Result;

use super::columns::Columns;
use super::statement::Statement;
use super::{ReadTx, incidents, pulls};
use crate::domain::RepoId;
use crate::domain::pull::{Repo, TrackedPull};
use crate::domain::rollout::incident::Incident;
use crate::domain::signed_url::RunRef;

pub struct ListFilter<'a> {
    pub repos: &'a [Repo],
    /// The id of the last item on the page before.
    pub before: Option<&'a str>,
    pub limit: usize,
}

impl ListFilter<'_> {
    /// Ends a statement whose last words are `WHERE` or `AND`.
    fn end(&self, select: Statement) -> Result<Statement> {
        Ok(select
            .sql(" repo_id IN ")
            .list(self.repos.iter().map(|repo| repo.id.0.as_str()))
            .maybe(" AND id < ", self.before)
            .sql(" ORDER BY id DESC LIMIT ")
            .bind(i64::try_from(self.limit)?))
    }
}

impl ReadTx {
    pub async fn list_pulls(
        &mut self,
        filter: &ListFilter<'_>,
        is_open: Option<bool>,
    ) -> Result<Vec<(RepoId, TrackedPull)>> {
        let select = Statement::new("SELECT * FROM pulls WHERE").sql(match is_open {
            Some(true) => " is_open = 1 AND",
            Some(false) => " is_open = 0 AND",
            None => "",
        });
        self.all(filter.end(select)?.query(), |row| {
            Ok((row.text("repo_id")?, pulls::read(row)?))
        })
        .await
    }

    pub async fn list_incidents(
        &mut self,
        filter: &ListFilter<'_>,
        is_open: Option<bool>,
    ) -> Result<Vec<(RepoId, Incident)>> {
        let select = Statement::new("SELECT * FROM incidents WHERE").sql(match is_open {
            Some(true) => " closed_at IS NULL AND",
            Some(false) => " closed_at IS NOT NULL AND",
            None => "",
        });
        self.all(filter.end(select)?.query(), |row| {
            Ok((row.text("repo_id")?, incidents::read(row)?))
        })
        .await
    }

    /// Lists plans and rollouts together: all of them, or those of the pulls with this number.
    pub async fn list_runs(
        &mut self,
        filter: &ListFilter<'_>,
        pull: Option<u32>,
    ) -> Result<Vec<(RepoId, RunRef)>> {
        let select = Statement::new(
            "SELECT * FROM (
                 SELECT runs.id, repo_id, pulls.number, CAST(1 AS BIGINT) AS is_plan FROM runs JOIN pulls ON pulls.id = pull_id
                 UNION ALL
                 SELECT rollouts.id, rollouts.repo_id, pulls.number, 0 FROM rollouts LEFT JOIN pulls ON pulls.id = pull_id
             ) AS all_runs WHERE TRUE",
        )
        .maybe(" AND number = ", pull.map(i64::from))
        .sql(" AND");
        self.all(filter.end(select)?.query(), |row| {
            let run = match row.flag("is_plan")? {
                true => RunRef::Plan(row.text("id")?),
                false => RunRef::Apply(row.text("id")?),
            };
            Ok((row.text("repo_id")?, run))
        })
        .await
    }

    /// Returns the repositories that have an open incident, a lock or an unfinished rollout.
    pub async fn unsettled_repos(&mut self) -> Result<Vec<RepoId>> {
        let sql = "SELECT id FROM repos
                   WHERE EXISTS (SELECT 1 FROM incidents WHERE repo_id = repos.id AND closed_at IS NULL)
                      OR EXISTS (SELECT 1 FROM locks WHERE repo_id = repos.id)
                      OR EXISTS (SELECT 1 FROM rollouts WHERE repo_id = repos.id AND resolved = 0)";
        self.all(sqlx::query(sql), |row| row.text("id")).await
    }
}
