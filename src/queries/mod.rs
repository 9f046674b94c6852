//! Reads what is on record about a repository, and makes summaries and views of it. Nothing here
//! writes.

pub mod annotate;
pub mod estate;
mod json;
mod pull;
mod related;
pub mod reviewed;
mod rollout;
mod routing;
mod run_page;
pub mod waivers;

use anyhow::Result;

use crate::app::identity;
use crate::app::repo_context::RepoContext;
use crate::domain::pull::Repo;
use crate::domain::rollout::lock::Lock;
use crate::render::view;
use crate::store::ReadTx;

/// The queries about one repository, within a transaction.
pub struct Queries<'a> {
    ctx: RepoContext<'a>,
    tx: &'a mut ReadTx,
    repo: &'a Repo,
}

impl<'a> RepoContext<'a> {
    pub fn queries(self, tx: &'a mut ReadTx, repo: &'a Repo) -> Queries<'a> {
        Queries {
            ctx: self,
            tx,
            repo,
        }
    }
}

impl Queries<'_> {
    /// A forge account, with the Slack user to mention for it.
    pub async fn person(&mut self, login: &str) -> Result<view::Person> {
        let slack_id =
            identity::slack_user_of(self.ctx.app, self.tx, &self.repo.name.forge, login).await?;
        Ok(view::Person {
            login: login.to_owned(),
            slack_id,
        })
    }

    /// Returns locks with their holders' Slack ids, for a message that mentions them.
    pub async fn lock_views(&mut self, locks: &[Lock]) -> Result<Vec<view::Lock>> {
        let mut views = view::Lock::grouped(locks.iter().map(|lock| &lock.holder));
        for view in &mut views {
            view.holder = self.person(&view.holder.login.clone()).await?;
        }
        Ok(views)
    }
}
