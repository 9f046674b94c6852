//! The pulls that Planwire approves, and merges, as no-ops.

use anyhow::Result;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::columns::{Columns, word};
use super::{ReadTx, Tx};
use crate::domain::no_op::NoOp;
use crate::domain::{PullId, RepoId};

impl ReadTx {
    pub async fn no_op(&mut self, pull: &PullId) -> Result<Option<NoOp>> {
        self.optional(
            query("SELECT * FROM no_ops WHERE pull_id = $1").bind(&pull.0),
            read,
        )
        .await
    }

    /// Returns the no-ops that were approved and that no digest has listed yet, oldest first.
    pub async fn undigested(&mut self, repo: &RepoId) -> Result<Vec<NoOp>> {
        let sql = "SELECT no_ops.* FROM no_ops JOIN pulls ON pulls.id = no_ops.pull_id
                   WHERE pulls.repo_id = $1 AND is_digested = 0 AND no_ops.approved_at IS NOT NULL
                   ORDER BY no_ops.approved_at";
        self.all(query(sql).bind(&repo.0), read).await
    }
}

impl Tx {
    pub async fn save_no_op(&mut self, no_op: &NoOp) -> Result<()> {
        let sql = "INSERT INTO no_ops (pull_id, head, run_id, step, approved_at, is_digested) VALUES ($1, $2, $3, $4, $5, $6)
                   ON CONFLICT (pull_id) DO UPDATE SET head = $2, run_id = $3, step = $4, approved_at = $5, is_digested = $6";
        let NoOp {
            pull,
            head,
            run,
            step,
            approved_at,
            is_digested,
        } = no_op;
        let upsert = query(sql)
            .bind(&pull.0)
            .bind(head.as_str())
            .bind(&run.0)
            .bind(word(step)?)
            .bind(approved_at);
        self.execute(upsert.bind(i64::from(*is_digested)))
            .await
            .map(drop)
    }
}

fn read(row: &AnyRow) -> Result<NoOp> {
    Ok(NoOp {
        pull: row.text("pull_id")?,
        head: row.text("head")?,
        run: row.text("run_id")?,
        step: row.text("step")?,
        approved_at: row.try_get("approved_at")?,
        is_digested: row.flag("is_digested")?,
    })
}
