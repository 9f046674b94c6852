//! Deletes old rows, for retention. Nothing that is open, unresolved, locked or live is deleted.

use anyhow::Result;
use sqlx::query;

use super::columns::Columns;
use super::{ReadTx, Tx};
use crate::domain::{AttemptId, PullId, RepoId, RolloutId, Timestamp};

/// The most incidents, rollouts or pulls that one transaction deletes, of each kind. It is small
/// because the repository waits for that transaction.
const BATCH_SIZE: usize = 20;

impl ReadTx {
    /// Returns one batch of the ids that `sql` selects.
    async fn old<T: From<String>>(
        &mut self,
        sql: &'static str,
        repo: &RepoId,
        before: Timestamp,
    ) -> Result<Vec<T>> {
        let select = query(sql)
            .bind(&repo.0)
            .bind(before)
            .bind(BATCH_SIZE as i64);
        self.all(select, |row| Ok(row.text::<String>("id")?.into()))
            .await
    }
}

impl Tx {
    /// Deletes one batch of the repository's incidents, rollouts, pulls and messages that date from
    /// before `before`. Returns whether there may be more to delete.
    pub async fn delete_history(&mut self, repo: &RepoId, before: Timestamp) -> Result<bool> {
        // Brings `ended_at` in line with `is_open` wherever the two disagree.
        let stamp = "UPDATE pulls SET ended_at = CASE WHEN is_open = 0 THEN $2 END
                     WHERE repo_id = $1 AND (is_open = 0) = (ended_at IS NULL)";
        self.execute(query(stamp).bind(&repo.0).bind(self.now))
            .await?;

        let incidents = "SELECT id FROM incidents WHERE repo_id = $1 AND closed_at < $2 LIMIT $3";
        let incidents: Vec<String> = self.old(incidents, repo, before).await?;
        for id in &incidents {
            self.forget(repo, id, &["DELETE FROM incidents WHERE id = $1"])
                .await?;
        }
        let rollouts: Vec<RolloutId> = self.old(OLD_ROLLOUTS, repo, before).await?;
        for id in &rollouts {
            self.forget(repo, &id.0, &DELETE_ROLLOUT).await?;
        }
        let pulls: Vec<PullId> = self.old(OLD_PULLS, repo, before).await?;
        for id in &pulls {
            self.forget(repo, &id.0, &DELETE_PULL).await?;
        }
        let of_repo = "DELETE FROM messages WHERE owner_id = $1 AND changed_at < $2";
        self.execute(query(of_repo).bind(&repo.0).bind(before))
            .await?;
        Ok([incidents.len(), rollouts.len(), pulls.len()].contains(&BATCH_SIZE))
    }

    /// Deletes the old fresh plans that nothing refers to: their rollout is gone, or a recheck has
    /// put another plan in their place.
    pub async fn delete_fresh_plans(&mut self, before: Timestamp) -> Result<()> {
        let sql = "DELETE FROM plans WHERE run_id IS NULL AND created_at < $1 AND id NOT IN (
                       SELECT fresh_plan_id FROM targets WHERE fresh_plan_id IS NOT NULL
                       UNION SELECT reviewed_plan_id FROM targets WHERE reviewed_plan_id IS NOT NULL
                       UNION SELECT plan_id FROM attempts
                       UNION SELECT plan_id FROM incidents WHERE plan_id IS NOT NULL)";
        self.execute(query(sql).bind(before)).await.map(drop)
    }

    /// Deletes old webhook deliveries, seen comments, link codes and answers of the API. It also deletes
    /// the servers that were last seen before `before` and have no unfinished attempt.
    pub async fn delete_events(&mut self, before: Timestamp) -> Result<()> {
        self.execute(query("DELETE FROM events WHERE received_at < $1").bind(before))
            .await?;
        self.execute(query("DELETE FROM seen_comments WHERE seen_at < $1").bind(before))
            .await?;
        self.execute(query("DELETE FROM link_codes WHERE expires_at < $1").bind(before))
            .await?;
        let answers =
            "UPDATE audit SET api_answer = NULL WHERE received_at < $1 AND api_answer IS NOT NULL";
        self.execute(query(answers).bind(before)).await?;
        let gone = "DELETE FROM servers WHERE seen_at < $1
                                          AND host NOT IN (SELECT host FROM attempts WHERE finished_at IS NULL)";
        self.execute(query(gone).bind(before)).await.map(drop)
    }

    /// Deletes old commands, and one batch of old applies. Returns whether there may be more.
    pub async fn delete_audit(&mut self, before: Timestamp) -> Result<bool> {
        let sql = "DELETE FROM audit WHERE received_at < $1 AND finished_at IS NOT NULL";
        self.execute(query(sql).bind(before)).await?;
        let sql = "SELECT id FROM applies WHERE started_at < $1 AND finished_at < $1
                   AND id NOT IN (SELECT id FROM attempts) LIMIT $2";
        let select = query(sql).bind(before).bind(BATCH_SIZE as i64);
        let old: Vec<AttemptId> = self.all(select, |row| row.text("id")).await?;
        for id in &old {
            self.delete_apply(id).await?;
        }
        Ok(old.len() == BATCH_SIZE)
    }

    /// Runs each statement with `id`, and deletes the messages whose owner has that id.
    async fn forget(&mut self, repo: &RepoId, id: &str, statements: &[&'static str]) -> Result<()> {
        for sql in statements {
            self.execute(query(*sql).bind(id)).await?;
        }
        let sql = "DELETE FROM messages WHERE repo_id = $1 AND owner_id = $2";
        self.execute(query(sql).bind(&repo.0).bind(id))
            .await
            .map(drop)
    }
}

/// Selects the rollouts that may be deleted. The latest rollout is kept because the next one is
/// numbered after it, and the latest landing because it says where the next one begins.
const OLD_ROLLOUTS: &str = "
    SELECT id FROM rollouts WHERE repo_id = $1 AND resolved = 1 AND created_at < $2
      AND number < (SELECT MAX(number) FROM rollouts WHERE repo_id = $1)
      AND number <> (SELECT COALESCE(MAX(number), 0) FROM rollouts WHERE repo_id = $1 AND cause = 'landing')
      AND NOT EXISTS (SELECT 1 FROM pulls WHERE id = rollouts.pull_id AND (ended_at IS NULL OR ended_at >= $2))
      AND NOT EXISTS (SELECT 1 FROM incidents WHERE rollout_id = rollouts.id)
      AND NOT EXISTS (SELECT 1 FROM targets JOIN attempts ON target_id = targets.id
                      WHERE rollout_id = rollouts.id AND COALESCE(finished_at, started_at) >= $2)
    LIMIT $3";

const DELETE_ROLLOUT: [&str; 3] = [
    "DELETE FROM attempts WHERE target_id IN (SELECT id FROM targets WHERE rollout_id = $1)",
    "DELETE FROM targets WHERE rollout_id = $1",
    "DELETE FROM rollouts WHERE id = $1",
];

const OLD_PULLS: &str = "
    SELECT id FROM pulls WHERE repo_id = $1 AND ended_at < $2
      AND NOT EXISTS (SELECT 1 FROM rollouts WHERE pull_id = pulls.id)
      AND NOT EXISTS (SELECT 1 FROM locks WHERE pull_id = pulls.id)
      AND NOT EXISTS (SELECT 1 FROM projects WHERE repo_id = $1 AND live_pull_id = pulls.id)
      AND NOT EXISTS (SELECT 1 FROM runs JOIN plans ON run_id = runs.id JOIN targets ON reviewed_plan_id = plans.id
                      WHERE pull_id = pulls.id)
    LIMIT $3";

const DELETE_PULL: [&str; 6] = [
    "DELETE FROM jobs WHERE claim IS NULL AND pull_id = $1",
    "DELETE FROM no_ops WHERE pull_id = $1",
    "DELETE FROM thread_replies WHERE pull_id = $1",
    "DELETE FROM plans WHERE run_id IN (SELECT id FROM runs WHERE pull_id = $1)",
    "DELETE FROM runs WHERE pull_id = $1",
    "DELETE FROM pulls WHERE id = $1",
];
