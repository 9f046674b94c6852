//! `history`, which says what has last changed a repository, a project or a resource.

use anyhow::Result;

use crate::commands::context::{CommandContext, keys};
use crate::commands::reply::Reply;
use crate::domain::Timestamp;
use crate::domain::plan::address::ResourceAddress;
use crate::domain::project::ProjectKey;
use crate::domain::rollout::applied::{Applied, SearchTerm};
use crate::render::view;
use crate::store::ApplySearch;

const APPLIES_SHOWN: usize = 10;
const PAGE: usize = 200;

pub async fn history(cmd: &CommandContext<'_>, address: Option<&ResourceAddress>) -> Result<Reply> {
    let projects = selected(cmd).await?;
    let is_meant = |it: &Applied| projects.as_ref().is_none_or(|keys| keys.contains(&it.key));
    let mut search = ApplySearch {
        repos: std::slice::from_ref(&cmd.repo),
        terms: Vec::from_iter(address.map(|it| SearchTerm::Address(it.as_str()))),
        since: None,
        before: (Timestamp::MAX, String::new().into()),
        limit: PAGE,
    };
    let mut found = Vec::new();
    while found.len() <= APPLIES_SHOWN {
        let page = cmd.ctx.read().await?.search_applies(&search).await?;
        let Some(last) = page.last() else { break };
        search.before = (last.started_at, last.id.clone());
        found.extend(page.into_iter().filter(is_meant));
    }
    Ok(Reply::History(view::History {
        repo: cmd.repo.name.path.clone(),
        address: address.map(|it| it.as_str().to_owned()),
        has_more: found.len() > APPLIES_SHOWN,
        applies: found
            .iter()
            .take(APPLIES_SHOWN)
            .map(|it| view::HistoryEntry::of(it, address))
            .collect(),
    }))
}

/// Returns the projects that the command selects, among today's and those that are gone. `None` if
/// it selects none.
async fn selected(cmd: &CommandContext<'_>) -> Result<Option<Vec<ProjectKey>>> {
    if cmd.selector.is_empty() {
        return Ok(None);
    }
    let mut projects = cmd.branch_catalog().await?.all();
    projects.extend(cmd.ctx.read().await?.applied_projects(&cmd.repo.id).await?);
    Ok(Some(keys(&cmd.select(projects, |project| project)?)))
}
