//! Connects the runner to the rest of the server.

use anyhow::{Context, Result};
use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::runners;
use crate::app::App;
use crate::app::repo_context::RepoContext;
use crate::config::RunnerSettings;
use crate::domain::oidc::claims::Claims;
use crate::domain::project::ProjectKey;
use crate::domain::pull::{Repo, RepoName};
use crate::domain::signed_url::RunRef;
use crate::runner::protocol::{Answer, Request};
use crate::runner::{Host, RepoRunner, Server, WantedTask};

impl<'a> RepoContext<'a> {
    /// Returns the runner for this repository. What it runs is cancelled when the server stops.
    pub fn runner(self) -> RepoRunner<'a> {
        RepoRunner {
            runner: &self.app.runner,
            server: self.app,
            name: self.name,
            config: self.config,
            forge: self.forge,
            cancel: &self.app.stopping,
        }
    }

    /// Deletes the files of the held plans that are too old, or that nothing can apply any more.
    pub async fn discard_held_plans(self) -> Result<()> {
        let held_plans = &self.app.runner.held_plans;
        if !held_plans.has_any_of(self.name) {
            return Ok(());
        }
        // Under the lock, as a plan is kept just before the transaction that holds it commits.
        let (mut tx, repo) = self.lock().await?;
        let mut live = tx.live_targets(&repo.id).await?;
        live.retain(|target| target.held_plan().is_some() || target.state.is_under_way());
        let wanted: Vec<_> = live.iter().flat_map(|target| &target.fresh_plan).collect();
        let deletion = held_plans.retain(self.name, &wanted);
        drop(tx);
        deletion.await
    }
}

#[async_trait]
impl Server for App {
    async fn repo(&self, name: &RepoName) -> Result<Repo> {
        self.repo_context(name)
            .context("the repository is no longer in the configuration")?
            .repo()
            .await
    }

    async fn ask_runner(
        &self,
        runner: &RunnerSettings,
        request: &Request,
        share_key: Option<&str>,
        cancel: &CancellationToken,
    ) -> Result<(Answer, WantedTask)> {
        let asking = runners::ask(self, runner, request, share_key);
        cancel
            .run_until_cancelled(asking)
            .await
            .context("the run was cancelled")?
    }
}

#[async_trait]
impl Host for App {
    async fn sign(&self, claims: &Claims) -> Result<String> {
        let issuer = self.issuer().context("the settings have no [oidc] table")?;
        issuer.sign(claims).await
    }

    async fn save_log(&self, run: &RunRef, project: &ProjectKey, text: &str) -> Result<()> {
        let mut tx = self.store.write().await?;
        tx.save_log(run, project, text).await?;
        tx.commit().await
    }

    fn describe(&self, error: &anyhow::Error) -> String {
        App::describe(self, error)
    }
}
