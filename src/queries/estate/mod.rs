//! What the console and the API show. It reads across repositories, and only in those that it is given.

mod attention;
mod history;
mod lists;
mod projects;

use anyhow::{Context, Result};

pub use self::history::HistoryFilter;
pub use self::lists::Paging;
use super::Queries;
use crate::app::App;
use crate::domain::RepoId;
use crate::domain::pull::Repo;
use crate::store::ReadTx;

pub struct Estate<'a> {
    app: &'a App,
    tx: ReadTx,
    repos: &'a [Repo],
}

impl<'a> Estate<'a> {
    pub async fn of(app: &'a App, repos: &'a [Repo]) -> Result<Self> {
        let tx = app.store.read().await?;
        Ok(Self { app, tx, repos })
    }

    fn repo(&self, id: &RepoId) -> Result<&'a Repo> {
        let found = self.repos.iter().find(|repo| repo.id == *id);
        found.context("the repository was not asked for")
    }

    fn queries(&mut self, id: &RepoId) -> Result<Queries<'_>> {
        let repo = self.repo(id)?;
        let ctx = self.app.repo_context(&repo.name);
        Ok(ctx
            .context("the repository is not in the configuration")?
            .queries(&mut self.tx, repo))
    }
}
