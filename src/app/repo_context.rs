//! The app as it applies to one repository.

use anyhow::Result;

use super::App;
use crate::config::{ForgeKind, RepoSettings};
use crate::domain::pull::RepoName;
use crate::forge::Forge;
use crate::git::Mirror;
use crate::store::{Claim, Priority, ReadTx};

#[derive(Clone, Copy)]
pub struct RepoContext<'a> {
    pub app: &'a App,
    pub name: &'a RepoName,
    pub config: &'a RepoSettings,
    pub forge: &'a dyn Forge,
    /// The job that it is for, if the work is void once another server has taken that over.
    pub claim: Option<&'a Claim>,
}

impl<'a> RepoContext<'a> {
    pub async fn read(self) -> Result<ReadTx> {
        self.app.store.read().await
    }

    /// Drops the claim, for recording what has happened outside. That is true whoever has the job
    /// now.
    pub fn unfenced(self) -> Self {
        Self {
            claim: None,
            ..self
        }
    }

    pub fn priority(self) -> Priority {
        self.claim.map_or(Priority::Normal, |claim| claim.priority)
    }

    /// Returns the names that start a command in a comment.
    pub fn names<'n>(self, own_login: &'n str) -> Vec<&'n str>
    where
        'a: 'n,
    {
        let others = self.config.other_names().iter().map(String::as_str);
        [self.app.settings.command_name.as_str(), own_login]
            .into_iter()
            .chain(others)
            .collect()
    }

    pub fn forge_url(self) -> &'a str {
        self.app
            .settings
            .forge(&self.name.forge)
            .map_or("", |forge| forge.url())
    }

    pub fn is_on_github(self) -> bool {
        let forge = self.app.settings.forge(&self.name.forge);
        forge.is_some_and(|forge| forge.kind == ForgeKind::Github)
    }

    pub fn mirror(self) -> Mirror<'a> {
        self.app.runner.mirror(self.name, self.forge)
    }
}
