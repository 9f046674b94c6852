//! Records which projects' states a target or a plan depends on: its own, and those upstream.

use anyhow::Result;

use super::Tx;
use super::statement::{MAX_ROWS_PER_INSERT, Parameter, Statement};
use crate::domain::project::{Project, ProjectKey};
use crate::domain::{PlanId, TargetId};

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
            let row = |key: &&ProjectKey| [id, &key.dir, &key.workspace].map(Parameter::from);
            let insert = Statement::new("INSERT INTO ")
                .sql(table)
                .sql(" VALUES ")
                .rows(chunk.iter().map(row))
                .sql(" ON CONFLICT DO NOTHING")
                .query();
            self.execute(insert).await?;
        }
        Ok(())
    }
}
