//! Stores incidents. At most one is open for each subject in a repository.

use anyhow::Result;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::columns::{Columns, json};
use super::{ReadTx, Tx, new_id};
use crate::domain::rollout::incident::{Incident, Subject};
use crate::domain::{IncidentId, RepoId};

impl ReadTx {
    /// Returns the open incident about `subject`, if there is one.
    pub async fn current_incident(
        &mut self,
        repo: &RepoId,
        subject: &Subject,
    ) -> Result<Option<Incident>> {
        let sql =
            "SELECT * FROM incidents WHERE repo_id = $1 AND closed_at IS NULL AND subject = $2";
        self.optional(query(sql).bind(&repo.0).bind(json(subject)?), read)
            .await
    }

    /// Returns the repository's open incidents, oldest first.
    pub async fn current_incidents(&mut self, repo: &RepoId) -> Result<Vec<Incident>> {
        let sql =
            "SELECT * FROM incidents WHERE repo_id = $1 AND closed_at IS NULL ORDER BY opened_at";
        self.all(query(sql).bind(&repo.0), read).await
    }

    pub async fn incident(&mut self, repo: &RepoId, id: &IncidentId) -> Result<Option<Incident>> {
        self.optional(
            query("SELECT * FROM incidents WHERE repo_id = $1 AND id = $2")
                .bind(&repo.0)
                .bind(&id.0),
            read,
        )
        .await
    }
}

impl Tx {
    pub async fn open_incident(&mut self, repo: &RepoId, subject: &Subject) -> Result<Incident> {
        let sql = "INSERT INTO incidents (id, repo_id, subject, opened_at, rollout_id)
                   VALUES ($1, $2, $3, $4, $5) RETURNING *";
        let rollout = match subject {
            Subject::Rollout(id) => Some(id.0.as_str()),
            Subject::Rewritten | Subject::Stalled | Subject::Drift(_) => None,
        };
        let insert = query(sql)
            .bind(new_id())
            .bind(&repo.0)
            .bind(json(subject)?)
            .bind(self.now);
        self.one(insert.bind(rollout), read).await
    }

    pub async fn save_incident(&mut self, incident: &Incident) -> Result<()> {
        let sql = "UPDATE incidents SET recovering = $2, acknowledged_by = $3, reminders = $4, reminded_at = $5 WHERE id = $1";
        let update = query(sql)
            .bind(&incident.id.0)
            .bind(i64::from(incident.recovering))
            .bind(incident.acknowledged_by.as_deref())
            .bind(i64::from(incident.reminders))
            .bind(incident.announced_at);
        self.execute(update).await.map(drop)
    }

    pub async fn close_incident(&mut self, id: &IncidentId) -> Result<()> {
        self.execute(
            query("UPDATE incidents SET closed_at = $2 WHERE id = $1")
                .bind(&id.0)
                .bind(self.now),
        )
        .await
        .map(drop)
    }
}

pub(super) fn read(row: &AnyRow) -> Result<Incident> {
    let opened_at = row.try_get("opened_at")?;
    Ok(Incident {
        id: row.text("id")?,
        subject: row.json("subject")?,
        recovering: row.flag("recovering")?,
        acknowledged_by: row.text("acknowledged_by")?,
        reminders: row.try_get::<i64, _>("reminders")?.try_into()?,
        plan: row.text("plan_id")?,
        opened_at,
        closed_at: row.try_get("closed_at")?,
        announced_at: row
            .try_get::<Option<i64>, _>("reminded_at")?
            .unwrap_or(opened_at),
    })
}
