//! Pages of past applies.

use anyhow::Result;

use super::{Estate, Paging};
use crate::domain::Timestamp;
use crate::domain::rollout::applied::SearchTerm;
use crate::render::json::{self, Page};
use crate::store::ApplySearch;

pub struct HistoryFilter<'a> {
    pub terms: Vec<SearchTerm<'a>>,
    pub since: Option<Timestamp>,
    /// Only the applies that started before this.
    pub until: Option<Timestamp>,
}

impl Estate<'_> {
    /// Lists the applies that had changes, newest first. `None` if the cursor is not one of this list's.
    pub async fn history(
        &mut self,
        filter: HistoryFilter<'_>,
        paging: Paging<'_>,
    ) -> Result<Option<Page<json::Apply>>> {
        let mut before = (filter.until.unwrap_or(Timestamp::MAX), String::new().into());
        if let Some(cursor) = paging.cursor {
            let Some((Ok(time), id)) = cursor.split_once('-').map(|(time, id)| (time.parse(), id))
            else {
                return Ok(None);
            };
            before = before.min((time, id.to_owned().into()));
        }
        let search = ApplySearch {
            repos: self.repos,
            terms: filter.terms,
            since: filter.since,
            before,
            limit: paging.limit + 1,
        };
        let mut found = self.tx.search_applies(&search).await?;
        let next_cursor = paging.cut(&mut found, |it| format!("{}-{}", it.started_at, it.id));
        let items = found.iter().map(json::Apply::of).collect();
        Ok(Some(Page { items, next_cursor }))
    }
}
