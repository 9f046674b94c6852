//! Repositories, and the lock that orders all changes to one.

use anyhow::{Context, Result};
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::columns::{Columns, json};
use super::{ReadTx, Store, Tx, new_id};
use crate::domain::commit::CommitId;
use crate::domain::pull::merge_queue::Group;
use crate::domain::pull::polling::QuietPulls;
use crate::domain::pull::{Repo, RepoName};
use crate::domain::{RepoId, Timestamp};

/// A tip of the apply branch, and when Planwire saw it. The grace period of commits that have no
/// pull runs from that time.
#[derive(Debug, PartialEq, Eq)]
pub struct FirstSeen {
    pub tip: CommitId,
    pub at: Timestamp,
}

impl Store {
    /// Begins a transaction that has the repository, and everything in it, to itself.
    pub async fn lock_repo(&self, name: &RepoName) -> Result<(Tx, Repo)> {
        let mut tx = self.write().await?;
        let sql =
            "UPDATE repos SET rewritten = rewritten WHERE forge = $1 AND path = $2 RETURNING *";
        let repo = tx
            .optional(query(sql).bind(&name.forge).bind(&name.path), read)
            .await?;
        Ok((
            tx,
            repo.context(
                "the repository is not followed under this name; it may just have been renamed",
            )?,
        ))
    }
}

impl ReadTx {
    pub async fn repo(&mut self, name: &RepoName) -> Result<Option<Repo>> {
        self.optional(
            query("SELECT * FROM repos WHERE forge = $1 AND path = $2")
                .bind(&name.forge)
                .bind(&name.path),
            read,
        )
        .await
    }

    pub async fn repos(&mut self) -> Result<Vec<Repo>> {
        self.all(query("SELECT * FROM repos"), read).await
    }

    /// Returns when a command was last carried out, or an apply last started, in the repository. A
    /// server keeps a copy in `data_dir`, and so can tell when a backup has been restored.
    pub async fn changed_at(&mut self, repo: &RepoId) -> Result<Timestamp> {
        self.one(
            query("SELECT changed_at FROM repos WHERE id = $1").bind(&repo.0),
            |row| Ok(row.try_get("changed_at")?),
        )
        .await
    }

    pub async fn comments_polled_at(&mut self, repo: &RepoId) -> Result<Option<Timestamp>> {
        let select = query("SELECT comments_polled_at FROM repos WHERE id = $1").bind(&repo.0);
        self.one(select, |row| Ok(row.try_get("comments_polled_at")?))
            .await
    }

    pub async fn quiet_pulls(&mut self, repo: &RepoId) -> Result<QuietPulls> {
        self.one(
            query("SELECT quiet_pulls FROM repos WHERE id = $1").bind(&repo.0),
            |row| row.json("quiet_pulls"),
        )
        .await
    }

    pub async fn merge_queue(&mut self, repo: &RepoId) -> Result<Vec<Group>> {
        self.one(
            query("SELECT merge_queue FROM repos WHERE id = $1").bind(&repo.0),
            |row| row.json("merge_queue"),
        )
        .await
    }

    /// Returns the tip of the apply branch that `record_first_seen` last stored, and when it did.
    pub async fn first_seen(&mut self, repo: &RepoId) -> Result<Option<FirstSeen>> {
        let sql =
            "SELECT sighted_tip, sighted_at FROM repos WHERE id = $1 AND sighted_tip IS NOT NULL";
        let read = |row: &AnyRow| {
            Ok(FirstSeen {
                tip: row.text("sighted_tip")?,
                at: row.try_get("sighted_at")?,
            })
        };
        self.optional(query(sql).bind(&repo.0), read).await
    }
}

impl Tx {
    /// Notes that the weekly freeze which starts at `start` has begun. Returns false if it had already.
    pub async fn begin_freeze(&mut self, repo: &RepoId, start: Timestamp) -> Result<bool> {
        let sql = "UPDATE repos SET frozen_since = $2 WHERE id = $1 AND frozen_since < $2";
        self.execute(query(sql).bind(&repo.0).bind(start)).await
    }

    /// Adds a repository. Does nothing, and returns false, if it is there already.
    pub async fn add_repo(
        &mut self,
        name: &RepoName,
        apply_branch: &str,
        cursor: &CommitId,
    ) -> Result<bool> {
        let sql = "INSERT INTO repos (id, forge, path, apply_branch, cursor_commit) VALUES ($1, $2, $3, $4, $5)
                   ON CONFLICT DO NOTHING";
        let insert = query(sql)
            .bind(new_id())
            .bind(&name.forge)
            .bind(&name.path)
            .bind(apply_branch)
            .bind(cursor.as_str());
        self.execute(insert).await
    }

    pub async fn update_repo(&mut self, repo: &Repo) -> Result<()> {
        self.changes.locks_or_repo = true;
        let sql = "UPDATE repos SET apply_branch = $2, cursor_commit = $3, rewritten = $4, recovering_to = $5 WHERE id = $1";
        let update = query(sql)
            .bind(&repo.id.0)
            .bind(&repo.apply_branch)
            .bind(repo.cursor.as_str());
        let recovering_to = repo.recovering_to.as_ref().map(CommitId::as_str);
        self.execute(update.bind(i64::from(repo.rewritten)).bind(recovering_to))
            .await
            .map(drop)
    }

    pub async fn set_changed_at(&mut self, repo: &RepoId, at: Timestamp) -> Result<()> {
        self.execute(
            query("UPDATE repos SET changed_at = $2 WHERE id = $1")
                .bind(&repo.0)
                .bind(at),
        )
        .await
        .map(drop)
    }

    pub async fn set_comments_polled_at(&mut self, repo: &RepoId, at: Timestamp) -> Result<()> {
        self.execute(
            query("UPDATE repos SET comments_polled_at = $2 WHERE id = $1")
                .bind(&repo.0)
                .bind(at),
        )
        .await
        .map(drop)
    }

    pub async fn set_quiet_pulls(&mut self, repo: &RepoId, pulls: &QuietPulls) -> Result<()> {
        self.execute(
            query("UPDATE repos SET quiet_pulls = $2 WHERE id = $1")
                .bind(&repo.0)
                .bind(json(pulls)?),
        )
        .await
        .map(drop)
    }

    pub async fn set_merge_queue(&mut self, repo: &RepoId, groups: &[Group]) -> Result<()> {
        let update = query("UPDATE repos SET merge_queue = $2 WHERE id = $1")
            .bind(&repo.0)
            .bind(json(&groups)?);
        self.execute(update).await.map(drop)
    }

    pub async fn record_first_seen(&mut self, repo: &RepoId, tip: &CommitId) -> Result<()> {
        let sql = "UPDATE repos SET sighted_tip = $2, sighted_at = $3 WHERE id = $1";
        self.execute(query(sql).bind(&repo.0).bind(tip.as_str()).bind(self.now))
            .await
            .map(drop)
    }
}

pub(super) fn name(row: &AnyRow) -> Result<RepoName> {
    Ok(RepoName {
        forge: row.text("forge")?,
        path: row.text("path")?,
    })
}

pub(super) fn read(row: &AnyRow) -> Result<Repo> {
    Ok(Repo {
        id: row.text("id")?,
        name: name(row)?,
        apply_branch: row.text("apply_branch")?,
        cursor: row.text("cursor_commit")?,
        rewritten: row.flag("rewritten")?,
        recovering_to: row.text("recovering_to")?,
    })
}
