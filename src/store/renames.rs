//! Recognises and renames a repository whose own name, or whose forge's name, has changed.

use std::time::Duration;

use anyhow::Result;
use sqlx::{Row, query};

use super::columns::{Columns, json};
use super::repos::read;
use super::{Priority, ReadTx, Tx};
use crate::domain::RepoId;
use crate::domain::outbox::message::Message;
use crate::domain::pull::{Repo, RepoName};
use crate::domain::queue::job::Job;

impl ReadTx {
    /// Returns every repository, each with the URL of its forge if that is on record.
    pub async fn repos_with_addresses(&mut self) -> Result<Vec<(Repo, Option<String>)>> {
        self.all(query("SELECT * FROM repos"), |row| {
            Ok((read(row)?, row.text("forge_url")?))
        })
        .await
    }

    /// Finds the repository that has the forge's own `id` on the forge at `forge_url`. One with no
    /// URL on record matches only if it also has the path of `name`.
    pub async fn repo_with_remote_id(
        &mut self,
        name: &RepoName,
        forge_url: &str,
        id: i64,
    ) -> Result<Option<Repo>> {
        let sql = "SELECT * FROM repos WHERE remote_id = $1 AND (forge_url = $2 OR (forge_url IS NULL AND path = $3))
                   ORDER BY forge <> $4";
        self.optional(
            query(sql)
                .bind(id)
                .bind(forge_url)
                .bind(&name.path)
                .bind(&name.forge),
            read,
        )
        .await
    }
}

impl Tx {
    pub async fn set_remote_id(&mut self, repo: &RepoId, id: i64) -> Result<()> {
        self.execute(
            query("UPDATE repos SET remote_id = $2 WHERE id = $1")
                .bind(&repo.0)
                .bind(id),
        )
        .await
        .map(drop)
    }

    pub async fn set_forge_url(&mut self, repo: &RepoId, url: &str) -> Result<()> {
        self.execute(
            query("UPDATE repos SET forge_url = $2 WHERE id = $1")
                .bind(&repo.0)
                .bind(url),
        )
        .await
        .map(drop)
    }

    /// Renames a repository, and the other things that hold its name: its jobs and its buttons.
    /// Does nothing and returns false while a plan, an apply or a delivery is running under the old
    /// name.
    pub async fn rename_repo(&mut self, old: &RepoName, new: &RepoName) -> Result<bool> {
        let running = "SELECT job FROM jobs
                       WHERE repo_forge = $1 AND repo_path = $2 AND claim IS NOT NULL AND queue <> 'sync'";
        if self
            .exists(query(running).bind(&old.forge).bind(&old.path))
            .await?
        {
            return Ok(false);
        }
        let sql = "UPDATE repos SET forge = $3, path = $4 WHERE forge = $1 AND path = $2";
        self.execute(
            query(sql)
                .bind(&old.forge)
                .bind(&old.path)
                .bind(&new.forge)
                .bind(&new.path),
        )
        .await?;
        self.rename_in_jobs(old, new).await?;
        self.rename_in_buttons(new).await?;
        Ok(true)
    }

    async fn rename_in_jobs(&mut self, old: &RepoName, new: &RepoName) -> Result<()> {
        let sql =
            "DELETE FROM jobs WHERE repo_forge = $1 AND repo_path = $2 RETURNING job, priority";
        let delete = query(sql).bind(&old.forge).bind(&old.path);
        let jobs = self
            .all(delete, |row| {
                Ok((row.json::<Job>("job")?, row.try_get::<i64, _>("priority")?))
            })
            .await?;
        for (job, rank) in jobs {
            self.schedule(&job.renamed(new), Duration::ZERO, Priority::of_rank(rank))
                .await?;
        }
        Ok(())
    }

    async fn rename_in_buttons(&mut self, name: &RepoName) -> Result<()> {
        let sql = "SELECT message_key, lane, body FROM messages
                   WHERE retracted = 0 AND repo_id = (SELECT id FROM repos WHERE forge = $1 AND path = $2)";
        let select = query(sql).bind(&name.forge).bind(&name.path);
        let messages: Vec<(String, String, Message)> = self
            .all(select, |row| {
                Ok((
                    row.text("message_key")?,
                    row.text("lane")?,
                    row.json("body")?,
                ))
            })
            .await?;
        for (key, lane, message) in messages {
            let Message::Slack(mut message) = message else {
                continue;
            };
            if message.buttons.is_empty() {
                continue;
            }
            for button in &mut message.buttons {
                button.binding.repo = name.clone();
            }
            let sql = "UPDATE messages SET body = $2, version = version + 1 WHERE message_key = $1";
            self.execute(query(sql).bind(key).bind(json(&Message::Slack(message))?))
                .await?;
            self.enqueue(&Job::Deliver {
                repo: name.clone(),
                lane,
            })
            .await?;
        }
        Ok(())
    }

    /// Moves people's links to a forge's new name.
    pub async fn rename_forge_of_links(&mut self, old: &str, new: &str) -> Result<()> {
        let sql = "INSERT INTO links (forge, login, slack_user, linked_at)
                   SELECT $2, login, slack_user, linked_at FROM links WHERE forge = $1 ON CONFLICT DO NOTHING";
        self.execute(query(sql).bind(old).bind(new)).await?;
        self.execute(query("DELETE FROM links WHERE forge = $1").bind(old))
            .await
            .map(drop)
    }
}
