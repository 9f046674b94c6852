//! Pages of pulls, runs, locks and incidents.

use anyhow::Result;

use super::Estate;
use crate::domain::pull::Repo;
use crate::domain::pull::run::current_run;
use crate::domain::signed_url::RunRef;
use crate::render::json::{self, Page};
use crate::store::ListFilter;

/// Which page of a list is wanted. A cursor names the last item of the page before, so that no item is
/// repeated or passed over when others are added.
#[derive(Clone, Copy)]
pub struct Paging<'a> {
    pub cursor: Option<&'a str>,
    pub limit: usize,
}

impl Paging<'_> {
    /// Cuts `items` down to a page, and returns the cursor of the next if there were more.
    pub(super) fn cut<T>(
        self,
        items: &mut Vec<T>,
        cursor_of: impl Fn(&T) -> String,
    ) -> Option<String> {
        let has_more = items.len() > self.limit;
        items.truncate(self.limit);
        items.last().filter(|_| has_more).map(cursor_of)
    }
}

impl<'a> Estate<'a> {
    pub async fn pulls(
        &mut self,
        is_open: Option<bool>,
        paging: Paging<'a>,
    ) -> Result<Page<json::Pull>> {
        let mut found = self.tx.list_pulls(&self.filter(paging), is_open).await?;
        let next_cursor = paging.cut(&mut found, |(_, tracked)| tracked.id.0.clone());
        let mut items = Vec::new();
        for (repo, tracked) in found {
            let runs = self.tx.runs(&tracked.id).await?;
            let run = current_run(&tracked.pull, &runs).map(|run| &run.id);
            items.push(json::Pull::of(&self.repo(&repo)?.name, &tracked, run));
        }
        Ok(Page { items, next_cursor })
    }

    pub async fn runs(&mut self, pull: Option<u32>, paging: Paging<'a>) -> Result<Page<json::Run>> {
        let mut found = self.tx.list_runs(&self.filter(paging), pull).await?;
        let next_cursor = paging.cut(&mut found, |(_, run)| run.id().to_owned());
        let mut items = Vec::new();
        for (repo, run) in found {
            items.push(self.queries(&repo)?.run_json(&run).await?);
        }
        Ok(Page { items, next_cursor })
    }

    pub async fn run(&mut self, repo: &Repo, run: &RunRef) -> Result<json::RunWithProjects> {
        let mut queries = self.queries(&repo.id)?;
        Ok(json::RunWithProjects {
            run: queries.run_json(run).await?,
            projects: queries.run_projects_json(run).await?,
        })
    }

    pub async fn incidents(
        &mut self,
        is_open: Option<bool>,
        paging: Paging<'a>,
    ) -> Result<Page<json::Incident>> {
        let mut found = self
            .tx
            .list_incidents(&self.filter(paging), is_open)
            .await?;
        let next_cursor = paging.cut(&mut found, |(_, incident)| incident.id.0.clone());
        let mut items = Vec::new();
        for (repo, incident) in found {
            items.push(self.queries(&repo)?.incident_json(&incident).await?.0);
        }
        Ok(Page { items, next_cursor })
    }

    /// Lists locks and places in their queues, oldest first.
    pub async fn locks(&mut self, paging: Paging<'_>) -> Result<Page<json::Lock>> {
        let mut items = Vec::new();
        for repo in self.unsettled_repos().await? {
            let locks = self.tx.locks(&repo.id).await?;
            items.extend(locks.iter().map(|lock| json::Lock::of(&repo.name, lock)));
        }
        items.retain(|lock| Some(lock.id.as_str()) > paging.cursor);
        items.sort_by(|a, b| a.id.cmp(&b.id));
        let next_cursor = paging.cut(&mut items, |lock| lock.id.clone());
        Ok(Page { items, next_cursor })
    }

    fn filter(&self, paging: Paging<'a>) -> ListFilter<'a> {
        ListFilter {
            repos: self.repos,
            before: paging.cursor,
            limit: paging.limit + 1,
        }
    }
}
