//! Records which projects' states a target or a plan depends on: its own, and those upstream.

use anyhow::Result;
use sqlx::{AssertSqlSafe, query};

use super::Tx;
use crate::domain::project::{Project, ProjectKey};
use crate::domain::{PlanId, TargetId};

/// The most rows in one `INSERT`, as both databases limit the parameters of a statement.
const MAX_ROWS_PER_INSERT: usize = 500;

impl Tx {
    pub(super) async fn add_target_dependencies(
        &mut self,
        target: &TargetId,
        project: &Project,
    ) -> Result<()> {
        self.add_dependencies(
            "target_dependencies (target_id, dir, workspace)",
            &target.0,
            project,
        )
        .await
    }

    pub(super) async fn add_plan_dependencies(
        &mut self,
        plan: &PlanId,
        project: &Project,
    ) -> Result<()> {
        self.add_dependencies(
            "plan_dependencies (plan_id, dir, workspace)",
            &plan.0,
            project,
        )
        .await
    }

    async fn add_dependencies(
        &mut self,
        table: &'static str,
        id: &str,
        project: &Project,
    ) -> Result<()> {
        let keys: Vec<&ProjectKey> = project.upstream.iter().chain([&project.key]).collect();
        for chunk in keys.chunks(MAX_ROWS_PER_INSERT) {
            let rows: Vec<String> = (1..=chunk.len())
                .map(|row| format!("($1, ${}, ${})", 2 * row, 2 * row + 1))
                .collect();
            let sql = format!(
                "INSERT INTO {table} VALUES {} ON CONFLICT DO NOTHING",
                rows.join(", ")
            );
            let mut insert = query(AssertSqlSafe(sql)).bind(id);
            for key in chunk {
                insert = insert.bind(&key.dir).bind(&key.workspace);
            }
            self.execute(insert).await?;
        }
        Ok(())
    }
}
