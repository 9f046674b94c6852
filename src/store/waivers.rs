//! Stores waivers, which let a plan be applied in spite of a policy.

use anyhow::Result;
use sqlx::query;

use super::columns::{Columns, json};
use super::{ReadTx, Tx, new_id};
use crate::domain::plan::Reviewed;
use crate::domain::plan::policy::{PolicyFinding, Waiver};
use crate::domain::pull::TrackedPull;
use crate::domain::{PlanId, RolloutId};

/// Where a waiver holds.
#[derive(Clone, Copy)]
pub enum Waived<'a> {
    /// On a pull: for its current head, and for the merge of that head.
    OnPull(&'a TrackedPull),
    InRollout(&'a RolloutId),
}

impl Waived<'_> {
    fn place(self) -> String {
        match self {
            Self::OnPull(tracked) => format!("{}:{}", tracked.id, tracked.pull.head),
            Self::InRollout(id) => id.to_string(),
        }
    }
}

impl ReadTx {
    pub async fn waivers(&mut self, at: Waived<'_>) -> Result<Vec<Waiver>> {
        let sql = "SELECT dir, workspace, effects, finding, login FROM waivers JOIN plans ON plans.id = plan_id
                   WHERE place = $1 AND effects IS NOT NULL ORDER BY waivers.id";
        self.all(query(sql).bind(at.place()), |row| {
            Ok(Waiver {
                project: super::projects::key(row)?,
                finding: row.json("finding")?,
                plan: Reviewed {
                    effects: row.json("effects")?,
                    has_failed: false,
                },
                login: row.text("login")?,
            })
        })
        .await
    }
}

impl Tx {
    pub async fn add_waiver(
        &mut self,
        at: Waived<'_>,
        plan: &PlanId,
        finding: &PolicyFinding,
        login: &str,
    ) -> Result<()> {
        let sql = "INSERT INTO waivers (id, place, plan_id, finding, login, waived_at) VALUES ($1, $2, $3, $4, $5, $6)";
        let insert = query(sql)
            .bind(new_id())
            .bind(at.place())
            .bind(&plan.0)
            .bind(json(finding)?);
        self.execute(insert.bind(login).bind(self.now))
            .await
            .map(drop)
    }
}
