//! Incidents: at most one is open for each landing, and one for the repository as a whole.

use anyhow::Result;
use sqlx::query;

use super::columns::Columns;
use super::{Tx, new_id};
use crate::domain::{IncidentId, LandingId, RepoId};

#[derive(Debug, PartialEq, Eq)]
pub struct Incident {
    pub id: IncidentId,
    pub recovering: bool,
}

impl Tx {
    pub async fn open_incident(&mut self, repo: &RepoId, landing: Option<&LandingId>) -> Result<Incident> {
        let id = new_id();
        let sql = "INSERT INTO incidents (id, repo_id, landing_id, opened_at) VALUES ($1, $2, $3, $4)";
        self.execute(query(sql).bind(&id).bind(&repo.0).bind(landing.map(|id| id.0.as_str())).bind(self.now)).await?;
        Ok(Incident { id: id.into(), recovering: false })
    }

    pub async fn current_incident(&mut self, repo: &RepoId, landing: Option<&LandingId>) -> Result<Option<Incident>> {
        let sql = "SELECT id, recovering FROM incidents WHERE repo_id = $1 AND closed_at IS NULL AND COALESCE(landing_id, '') = $2";
        let select = query(sql).bind(&repo.0).bind(landing.map_or("", |id| &id.0));
        self.optional(select, |row| Ok(Incident { id: row.text("id")?, recovering: row.flag("recovering")? })).await
    }

    pub async fn set_recovering(&mut self, id: &IncidentId, recovering: bool) -> Result<()> {
        let sql = "UPDATE incidents SET recovering = $2 WHERE id = $1";
        self.execute(query(sql).bind(&id.0).bind(i64::from(recovering))).await.map(drop)
    }

    pub async fn close_incident(&mut self, id: &IncidentId) -> Result<()> {
        self.execute(query("UPDATE incidents SET closed_at = $2 WHERE id = $1").bind(&id.0).bind(self.now))
            .await
            .map(drop)
    }
}
