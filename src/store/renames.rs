//! How a repository is known again under another name, its own or its forge's.

use anyhow::Result;
use sqlx::query;

use super::columns::{Columns, json};
use super::repos::read;
use super::{ReadTx, Tx};
use crate::domain::RepoId;
use crate::domain::job::{Job, Queue};
use crate::domain::pull::{Repo, RepoName};

impl ReadTx {
    /// Each with the address of its forge, if that is on record.
    pub async fn repos_with_addresses(&mut self) -> Result<Vec<(Repo, Option<String>)>> {
        self.all(query("SELECT * FROM repos"), |row| Ok((read(row)?, row.text("forge_url")?))).await
    }

    /// The one with this id at this address. Where no address is on record, it has to have the same path.
    pub async fn repo_with_remote_id(&mut self, name: &RepoName, forge_url: &str, id: i64) -> Result<Option<Repo>> {
        let sql = "SELECT * FROM repos WHERE remote_id = $1 AND (forge_url = $2 OR (forge_url IS NULL AND path = $3))
                   ORDER BY forge <> $4";
        self.optional(query(sql).bind(id).bind(forge_url).bind(&name.path).bind(&name.forge), read).await
    }
}

impl Tx {
    pub async fn set_remote_id(&mut self, repo: &RepoId, id: i64) -> Result<()> {
        self.execute(query("UPDATE repos SET remote_id = $2 WHERE id = $1").bind(&repo.0).bind(id)).await.map(drop)
    }

    pub async fn set_forge_url(&mut self, repo: &RepoId, url: &str) -> Result<()> {
        self.execute(query("UPDATE repos SET forge_url = $2 WHERE id = $1").bind(&repo.0).bind(url)).await.map(drop)
    }

    /// Also renames what else goes by the name: its jobs, its buttons, and the record of which comments have been read.
    /// Does nothing and returns false while a plan, an apply or a delivery is running under the old name.
    pub async fn rename_repo(&mut self, old: &RepoName, new: &RepoName) -> Result<bool> {
        let (old_json, new_json) = (json(old)?, json(new)?);
        let running =
            "SELECT job FROM jobs WHERE REPLACE(job, $1, '') <> job AND claim IS NOT NULL AND queue <> 'sync'";
        if self.exists(query(running).bind(&old_json)).await? {
            return Ok(false);
        }
        let doubles =
            "DELETE FROM jobs WHERE REPLACE(job, $1, $2) <> job AND REPLACE(job, $1, $2) IN (SELECT job FROM jobs)";
        self.execute(query(doubles).bind(&old_json).bind(&new_json)).await?;
        let jobs = "UPDATE jobs SET job = REPLACE(job, $1, $2), forge = CASE WHEN forge = '' THEN '' ELSE $3 END,
                                    run_at = 0, claim = NULL, claimed_by = NULL, claimed_until = 0
                    WHERE REPLACE(job, $1, $2) <> job";
        self.execute(query(jobs).bind(&old_json).bind(&new_json).bind(&new.forge)).await?;

        let buttons = "UPDATE messages SET body = REPLACE(body, $1, $2), version = version + 1
                       WHERE REPLACE(body, $1, $2) <> body AND retracted = 0 RETURNING lane";
        for lane in self.all(query(buttons).bind(&old_json).bind(&new_json), |row| row.text("lane")).await? {
            self.enqueue(&Job::Deliver { repo: new.clone(), lane }).await?;
        }
        let on_paths = [
            "INSERT INTO events (source, delivery_id, event, received_at)
             SELECT $4, $3 || SUBSTR(delivery_id, LENGTH($2) + 1), event, received_at FROM events
             WHERE source = $1 AND SUBSTR(delivery_id, 1, LENGTH($2) + 1) = $2 || '/' ON CONFLICT DO NOTHING",
            "UPDATE repos SET path = $3, forge = $4 WHERE forge = $1 AND path = $2",
        ];
        for sql in on_paths {
            self.execute(query(sql).bind(&old.forge).bind(&old.path).bind(&new.path).bind(&new.forge)).await?;
        }
        self.to_wake.extend(Queue::ALL);
        Ok(true)
    }

    /// Moves people's links to a forge's new name.
    pub async fn rename_forge_of_links(&mut self, old: &str, new: &str) -> Result<()> {
        let sql = "INSERT INTO links (forge, login, slack_user, linked_at)
                   SELECT $2, login, slack_user, linked_at FROM links WHERE forge = $1 ON CONFLICT DO NOTHING";
        self.execute(query(sql).bind(old).bind(new)).await?;
        self.execute(query("DELETE FROM links WHERE forge = $1").bind(old)).await.map(drop)
    }
}
