//! Stores what the page of a run needs besides its plans: each engine's progress, and the
//! repository and pull that the run belongs to.

use std::collections::BTreeMap;

use anyhow::Result;
use sqlx::query;

use super::columns::{Columns, storable};
use super::{ReadTx, Tx};
use crate::domain::project::ProjectKey;
use crate::domain::pull::RepoName;
use crate::domain::signed_url::RunRef;
use crate::domain::{PullId, Timestamp};

impl ReadTx {
    /// Returns the progress log of each project in a run, by the project's key as a string.
    pub async fn logs(&mut self, run: &RunRef) -> Result<BTreeMap<String, String>> {
        let select = query("SELECT project, progress FROM logs WHERE run_id = $1").bind(run.id());
        Ok(self
            .all(select, |row| {
                Ok((row.text("project")?, row.text("progress")?))
            })
            .await?
            .into_iter()
            .collect())
    }

    /// Returns the repository that a run belongs to, and its pull if it has one. `None` once the
    /// run has been deleted.
    pub async fn owner_of(&mut self, run: &RunRef) -> Result<Option<(RepoName, Option<PullId>)>> {
        let sql = match run {
            RunRef::Plan(_) => {
                "SELECT forge, path, pull_id FROM runs JOIN pulls ON pulls.id = pull_id JOIN repos ON repos.id = repo_id
                 WHERE runs.id = $1"
            }
            RunRef::Apply(_) => {
                "SELECT forge, path, pull_id FROM rollouts JOIN repos ON repos.id = repo_id WHERE rollouts.id = $1"
            }
        };
        self.optional(query(sql).bind(storable(run.id())), |row| {
            Ok((super::repos::name(row)?, row.text("pull_id")?))
        })
        .await
    }

    /// Returns the plan or the apply with this id, and its repository.
    pub async fn find_run(&mut self, id: &str) -> Result<Option<(RunRef, RepoName)>> {
        for run in [
            RunRef::Plan(id.to_owned().into()),
            RunRef::Apply(id.to_owned().into()),
        ] {
            if let Some((repo, _)) = self.owner_of(&run).await? {
                return Ok(Some((run, repo)));
            }
        }
        Ok(None)
    }
}

impl Tx {
    pub async fn save_log(
        &mut self,
        run: &RunRef,
        project: &ProjectKey,
        progress: &str,
    ) -> Result<()> {
        let sql = "INSERT INTO logs (run_id, project, progress, changed_at) VALUES ($1, $2, $3, $4)
                   ON CONFLICT (run_id, project) DO UPDATE SET progress = $3, changed_at = $4";
        self.execute(
            query(sql)
                .bind(run.id())
                .bind(project.to_string())
                .bind(progress)
                .bind(self.now),
        )
        .await
        .map(drop)
    }

    pub async fn delete_logs(&mut self, before: Timestamp) -> Result<()> {
        self.execute(query("DELETE FROM logs WHERE changed_at < $1").bind(before))
            .await
            .map(drop)
    }
}
