//! Stores rollouts, each of which takes some projects to one commit.

use anyhow::Result;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::columns::{Columns, optional_json, storable, word};
use super::{ReadTx, Tx};
use crate::domain::commit::CommitId;
use crate::domain::rollout::Rollout;
use crate::domain::{PullId, RepoId, RolloutId};

impl ReadTx {
    pub async fn rollout(&mut self, id: &RolloutId) -> Result<Rollout> {
        self.one(
            query("SELECT * FROM rollouts WHERE id = $1").bind(&id.0),
            read,
        )
        .await
    }

    /// Returns the rollout with this id, if the repository has one. Use it for an id that came from
    /// outside.
    pub async fn rollout_in(&mut self, repo: &RepoId, id: &RolloutId) -> Result<Option<Rollout>> {
        self.optional(
            query("SELECT * FROM rollouts WHERE repo_id = $1 AND id = $2")
                .bind(&repo.0)
                .bind(&id.0),
            read,
        )
        .await
    }

    pub async fn last_landing(&mut self, repo: &RepoId) -> Result<Option<Rollout>> {
        let sql = "SELECT * FROM rollouts WHERE repo_id = $1 AND cause = 'landing' ORDER BY number DESC LIMIT 1";
        self.optional(query(sql).bind(&repo.0), read).await
    }

    pub async fn landing_at(
        &mut self,
        repo: &RepoId,
        commit: &CommitId,
    ) -> Result<Option<Rollout>> {
        let sql =
            "SELECT * FROM rollouts WHERE repo_id = $1 AND cause = 'landing' AND landed_commit = $2
                   ORDER BY number DESC LIMIT 1";
        self.optional(query(sql).bind(&repo.0).bind(commit.as_str()), read)
            .await
    }

    /// Returns a pull's rollouts, oldest first.
    pub async fn rollouts_of(&mut self, pull: &PullId) -> Result<Vec<Rollout>> {
        self.all(
            query("SELECT * FROM rollouts WHERE pull_id = $1 ORDER BY number").bind(&pull.0),
            read,
        )
        .await
    }

    /// Returns the landings whose projects could not be worked out, among those after the rollout
    /// with this number.
    pub async fn unreadable_landings_after(
        &mut self,
        repo: &RepoId,
        number: i64,
    ) -> Result<Vec<Rollout>> {
        let sql =
            "SELECT * FROM rollouts WHERE repo_id = $1 AND number > $2 AND problem IS NOT NULL";
        self.all(query(sql).bind(&repo.0).bind(number), read).await
    }

    /// Returns the repository's rollouts that are not resolved, oldest first.
    pub async fn live_rollouts(&mut self, repo: &RepoId) -> Result<Vec<Rollout>> {
        self.all(
            query("SELECT * FROM rollouts WHERE repo_id = $1 AND resolved = 0 ORDER BY number")
                .bind(&repo.0),
            read,
        )
        .await
    }
}

impl Tx {
    pub async fn add_rollout(&mut self, repo: &RepoId, rollout: &Rollout) -> Result<()> {
        let sql =
            "INSERT INTO rollouts (id, repo_id, number, cause, since_commit, landed_commit, pull_id, commit_author,
                                         problem, asked_by, created_at, recovered)
                   VALUES ($1, $2, (SELECT COALESCE(MAX(number), 0) + 1 FROM rollouts WHERE repo_id = $2),
                           $3, $4, $5, $6, $7, $8, $9, $10, $11)";
        let insert = query(sql)
            .bind(&rollout.id.0)
            .bind(&repo.0)
            .bind(word(&rollout.cause)?)
            .bind(rollout.since.as_str())
            .bind(rollout.commit.as_str())
            .bind(rollout.pull.as_ref().map(|pull| pull.0.as_str()))
            .bind(&rollout.commit_author)
            .bind(rollout.problem.as_deref().map(storable))
            .bind(optional_json(rollout.asked_by.as_ref())?)
            .bind(rollout.created_at)
            .bind(rollout.recovered.as_ref().map(word).transpose()?);
        self.changes.rollouts.insert(rollout.id.clone());
        self.execute(insert).await.map(drop)
    }

    pub async fn save_rollout(&mut self, rollout: &Rollout) -> Result<()> {
        self.changes.rollouts.insert(rollout.id.clone());
        let sql = "UPDATE rollouts SET resolved = $2, round = $3, asked_by = $4, recovered = $5 WHERE id = $1";
        let update = query(sql)
            .bind(&rollout.id.0)
            .bind(i64::from(rollout.resolved))
            .bind(rollout.round);
        let update = update.bind(optional_json(rollout.asked_by.as_ref())?);
        self.execute(update.bind(rollout.recovered.as_ref().map(word).transpose()?))
            .await
            .map(drop)
    }
}

fn read(row: &AnyRow) -> Result<Rollout> {
    Ok(Rollout {
        id: row.text("id")?,
        cause: row.text("cause")?,
        since: row.text("since_commit")?,
        commit: row.text("landed_commit")?,
        pull: row.text("pull_id")?,
        commit_author: row.text("commit_author")?,
        problem: row.text("problem")?,
        recovered: row.text("recovered")?,
        resolved: row.flag("resolved")?,
        round: row.try_get("round")?,
        asked_by: row.json("asked_by")?,
        created_at: row.try_get("created_at")?,
    })
}
