//! Lists a project's workspaces in the sandbox, with the engine and the variables that its plan
//! would have.

use anyhow::anyhow;

use super::Planner;
use crate::domain::project::{Project, Workspaces};
use crate::engine::init::workspaces;
use crate::engine::process::command_env::CommandEnv;
use crate::engine::source::declared_secrets;

impl Planner {
    /// Lists the workspaces of the project's backend. It rewrites the project's files, so the
    /// checkout must not be used for anything else.
    pub async fn workspaces(&self, project: &Project) -> Result<Workspaces, String> {
        let planner = self.clone();
        let project = project.clone();
        let site = CommandEnv {
            dir: self.checkout.join(&project.key.dir),
            folder: self.scratch.clone(),
            environment: self.environment.clone(),
            limits: self.limits.clone(),
        };
        let list = async move |site: &CommandEnv| {
            let secrets = declared_secrets(&site.dir, &project.var_files, |name| {
                site.environment.input(name)
            });
            let chosen = planner
                .engines
                .choose(&planner.checkout, &site.dir, &project, true)
                .await?;
            let engine = site.engine(chosen.binary)?;
            let listed = workspaces::of_backend(
                &engine,
                &project,
                chosen.identity.as_ref(),
                &planner.cancel,
            )
            .await;
            listed.map_err(|error| anyhow!(secrets.redactor().redact(&format!("{error:#}"))))
        };
        site.confined(list).await
    }
}
