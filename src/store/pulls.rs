//! Pulls, as they were last read from the forge.

use anyhow::Result;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::columns::{Columns, json};
use super::{ReadTx, Tx, new_id};
use crate::domain::commit::CommitId;
use crate::domain::pull::AutoMerge;
use crate::domain::pull::{Pull, Repo, TrackedPull};
use crate::domain::rollout::{Rollout, Trigger};
use crate::domain::{PullId, RepoId, Timestamp};

impl ReadTx {
    pub async fn auto_merge(&mut self, pull: &PullId) -> Result<AutoMerge> {
        let select = query("SELECT auto_merge FROM pulls WHERE id = $1").bind(&pull.0);
        let choice: Option<AutoMerge> = self.one(select, |row| row.json("auto_merge")).await?;
        Ok(choice.unwrap_or_default())
    }

    pub async fn pull(&mut self, id: &PullId) -> Result<TrackedPull> {
        self.one(query("SELECT * FROM pulls WHERE id = $1").bind(&id.0), read)
            .await
    }

    /// Returns when the pull was first found to be closed or merged, if that is known.
    pub async fn pull_ended_at(&mut self, id: &PullId) -> Result<Option<Timestamp>> {
        let select = query("SELECT ended_at FROM pulls WHERE id = $1").bind(&id.0);
        self.one(select, |row| Ok(row.try_get("ended_at")?)).await
    }

    /// The pull that a rollout is for, if it is for one.
    pub async fn pull_of(&mut self, rollout: &Rollout) -> Result<Option<TrackedPull>> {
        match &rollout.pull {
            Some(id) => self.pull(id).await.map(Some),
            None => Ok(None),
        }
    }

    /// Returns the pulls, other than its own, that a landing's commit has merged, as when a stack
    /// lands as one merge commit.
    pub async fn merged_with(
        &mut self,
        repo: &Repo,
        landing: &Rollout,
    ) -> Result<Vec<TrackedPull>> {
        let Some(own) = landing
            .pull
            .as_ref()
            .filter(|_| landing.cause == Trigger::Landing)
        else {
            return Ok(Vec::new());
        };
        let mut pulls = self.pulls_merged_at(&repo.id, &landing.commit).await?;
        pulls.retain(|other| other.id != *own && other.pull.base_branch == repo.apply_branch);
        Ok(pulls)
    }

    /// Whether Planwire has merged the pull at its present head, or has tried to and given up.
    pub async fn has_tried_to_merge(&mut self, tracked: &TrackedPull) -> Result<bool> {
        let sql = "SELECT id FROM pulls WHERE id = $1 AND merge_tried_at_head = $2";
        self.exists(
            query(sql)
                .bind(&tracked.id.0)
                .bind(tracked.pull.head.as_str()),
        )
        .await
    }

    pub async fn pull_numbered(
        &mut self,
        repo: &RepoId,
        number: u64,
    ) -> Result<Option<TrackedPull>> {
        let sql = "SELECT * FROM pulls WHERE repo_id = $1 AND number = $2";
        self.optional(query(sql).bind(&repo.0).bind(i64::try_from(number)?), read)
            .await
    }

    pub async fn open_pulls(&mut self, repo: &RepoId) -> Result<Vec<TrackedPull>> {
        self.all(
            query("SELECT * FROM pulls WHERE repo_id = $1 AND is_open = 1").bind(&repo.0),
            read,
        )
        .await
    }

    pub async fn open_pulls_at(
        &mut self,
        repo: &RepoId,
        head: &CommitId,
    ) -> Result<Vec<TrackedPull>> {
        let sql =
            "SELECT * FROM pulls WHERE repo_id = $1 AND head = $2 AND is_open = 1 ORDER BY number";
        self.all(query(sql).bind(&repo.0).bind(head.as_str()), read)
            .await
    }

    pub async fn ended_pulls_with_locks(&mut self, repo: &RepoId) -> Result<Vec<TrackedPull>> {
        let sql = "SELECT * FROM pulls WHERE is_open = 0 AND id IN (SELECT pull_id FROM locks WHERE repo_id = $1)";
        self.all(query(sql).bind(&repo.0), read).await
    }

    pub async fn pulls_merged_at(
        &mut self,
        repo: &RepoId,
        commit: &CommitId,
    ) -> Result<Vec<TrackedPull>> {
        let sql = "SELECT * FROM pulls WHERE repo_id = $1 AND merge_commit = $2 ORDER BY number";
        self.all(query(sql).bind(&repo.0).bind(commit.as_str()), read)
            .await
    }
}

impl Tx {
    pub async fn set_auto_merge(&mut self, pull: &PullId, choice: AutoMerge) -> Result<()> {
        let update = query("UPDATE pulls SET auto_merge = $2 WHERE id = $1").bind(&pull.0);
        self.execute(update.bind(json(&choice)?)).await.map(drop)
    }

    pub async fn save_pull(
        &mut self,
        repo: &RepoId,
        pull: &Pull,
        approved_at: Option<Timestamp>,
    ) -> Result<TrackedPull> {
        let sql =
            "INSERT INTO pulls (id, repo_id, number, is_open, head, merge_commit, details, approved_at, head_since)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
                   ON CONFLICT (repo_id, number) DO UPDATE
                       SET is_open = $4, head = $5, merge_commit = $6, details = $7, approved_at = $8,
                           head_since = CASE WHEN pulls.head = $5 THEN pulls.head_since ELSE $9 END,
                           ended_at = CASE WHEN $4 = 0 THEN COALESCE(pulls.ended_at, $9) END
                   RETURNING *";
        let upsert = query(sql)
            .bind(new_id())
            .bind(&repo.0)
            .bind(i64::try_from(pull.number)?)
            .bind(i64::from(pull.is_open()))
            .bind(pull.head.as_str())
            .bind(
                pull.merge()
                    .and_then(|merge| merge.commit.as_ref())
                    .map(CommitId::as_str),
            )
            .bind(json(pull)?)
            .bind(approved_at)
            .bind(self.now);
        self.one(upsert, read).await
    }

    pub async fn mark_merge_tried(&mut self, tracked: &TrackedPull) -> Result<()> {
        let sql = "UPDATE pulls SET merge_tried_at_head = $2 WHERE id = $1";
        self.execute(
            query(sql)
                .bind(&tracked.id.0)
                .bind(tracked.pull.head.as_str()),
        )
        .await
        .map(drop)
    }

    pub async fn set_approved(
        &mut self,
        tracked: TrackedPull,
        is_approved: bool,
        approvers: Vec<String>,
    ) -> Result<TrackedPull> {
        let update = query("UPDATE pulls SET is_approved = $2, approvers = $3 WHERE id = $1")
            .bind(&tracked.id.0)
            .bind(i64::from(is_approved))
            .bind(json(&approvers)?);
        self.execute(update).await?;
        Ok(TrackedPull {
            is_approved,
            approvers,
            ..tracked
        })
    }

    pub async fn rename_base_of_pulls(
        &mut self,
        repo: &RepoId,
        from: &str,
        to: &str,
    ) -> Result<()> {
        let pulls = self
            .all(
                query("SELECT * FROM pulls WHERE repo_id = $1").bind(&repo.0),
                read,
            )
            .await?;
        for tracked in pulls
            .into_iter()
            .filter(|tracked| tracked.pull.base_branch == from)
        {
            let renamed = Pull {
                base_branch: to.to_owned(),
                ..tracked.pull
            };
            self.save_pull(repo, &renamed, tracked.approved_at).await?;
        }
        Ok(())
    }
}

pub(super) fn read(row: &AnyRow) -> Result<TrackedPull> {
    Ok(TrackedPull {
        id: row.text("id")?,
        pull: row.json("details")?,
        approved_at: row.try_get("approved_at")?,
        is_approved: row.flag("is_approved")?,
        approvers: row.json("approvers")?,
        head_since: row.try_get("head_since")?,
    })
}
