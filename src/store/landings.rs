//! Landings.

use anyhow::Result;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::Tx;
use super::columns::Columns;
use crate::domain::landing::Landing;
use crate::domain::{LandingId, PullId, RepoId};

impl Tx {
    pub async fn add_landing(&mut self, repo: &RepoId, landing: &Landing) -> Result<()> {
        let sql = "INSERT INTO landings
                       (id, repo_id, number, since_commit, landed_commit, pull_id, commit_author, problem, created_at)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)";
        let insert = query(sql)
            .bind(&landing.id.0)
            .bind(&repo.0)
            .bind(landing.number)
            .bind(landing.since.as_str())
            .bind(landing.commit.as_str())
            .bind(landing.pull.as_ref().map(|pull| pull.0.as_str()))
            .bind(&landing.commit_author)
            .bind(landing.problem.as_ref().map(|problem| problem.replace('\0', "")))
            .bind(self.now);
        self.execute(insert).await.map(drop)
    }

    pub async fn resolve_landing(&mut self, id: &LandingId) -> Result<()> {
        self.execute(query("UPDATE landings SET resolved = 1 WHERE id = $1").bind(&id.0)).await.map(drop)
    }

    pub async fn landing(&mut self, id: &LandingId) -> Result<Landing> {
        self.one(query("SELECT * FROM landings WHERE id = $1").bind(&id.0), read).await
    }

    pub async fn last_landing(&mut self, repo: &RepoId) -> Result<Option<Landing>> {
        self.optional(
            query("SELECT * FROM landings WHERE repo_id = $1 ORDER BY number DESC LIMIT 1").bind(&repo.0),
            read,
        )
        .await
    }

    pub async fn landing_of(&mut self, pull: &PullId) -> Result<Option<Landing>> {
        self.optional(query("SELECT * FROM landings WHERE pull_id = $1 ORDER BY number DESC").bind(&pull.0), read).await
    }
}

fn read(row: &AnyRow) -> Result<Landing> {
    Ok(Landing {
        id: row.text("id")?,
        number: row.try_get("number")?,
        since: row.text("since_commit")?,
        commit: row.text("landed_commit")?,
        pull: row.text("pull_id")?,
        commit_author: row.text("commit_author")?,
        problem: row.text("problem")?,
        resolved: row.flag("resolved")?,
    })
}
