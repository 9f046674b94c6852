//! Finds what a Slack thread is about.

use anyhow::Result;
use sqlx::{Row, query};

use super::ReadTx;
use super::columns::Columns;
use crate::domain::command::button::About;
use crate::domain::pull::RepoName;

/// What a Slack thread is about, and in which repository.
#[derive(Debug, PartialEq, Eq)]
pub struct ThreadOwner {
    pub repo: RepoName,
    pub about: About,
}

impl ReadTx {
    /// Finds the pull, rollout or incident that a thread is about. `remote_id` is that of the
    /// thread's root message.
    pub async fn thread_owner(&mut self, remote_id: &str) -> Result<Option<ThreadOwner>> {
        let select = query("SELECT owner_id FROM messages WHERE remote_id = $1").bind(remote_id);
        let Some(id) = self
            .optional(select, |row| row.text::<Option<String>>("owner_id"))
            .await?
            .flatten()
        else {
            return Ok(None);
        };
        let sql = "SELECT forge, path, kind, number FROM repos JOIN (
                       SELECT repo_id, 'pull' AS kind, number FROM pulls WHERE id = $1
                       UNION ALL SELECT repo_id, 'rollout', number FROM rollouts WHERE id = $1
                       UNION ALL SELECT repo_id, 'incident', 0 FROM incidents WHERE id = $1
                   ) AS owners ON owners.repo_id = repos.id";
        self.optional(query(sql).bind(&id), |row| {
            let about = match row.text::<String>("kind")?.as_str() {
                "pull" => About::Pull(row.try_get::<i64, _>("number")?.try_into()?),
                "rollout" => About::Rollout(id.clone().into()),
                _ => About::Incident(id.clone().into()),
            };
            Ok(ThreadOwner {
                repo: super::repos::name(row)?,
                about,
            })
        })
        .await
    }
}
