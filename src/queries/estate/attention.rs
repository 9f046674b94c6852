//! What needs attention: incidents, holds, locks and queues.

use anyhow::Result;

use super::Estate;
use crate::domain::pull::Repo;
use crate::domain::rollout::incident::Subject;
use crate::domain::rollout::target::{Target, TargetState};
use crate::render::view;

/// The most items in each list.
const MAX_SHOWN: usize = 50;

impl<'a> Estate<'a> {
    pub async fn attention(&mut self) -> Result<view::Attention> {
        let mut page = view::Attention::default();
        let mut incidents = Vec::new();
        for repo in self.unsettled_repos().await? {
            let open = self.tx.current_incidents(&repo.id).await?;
            let subjects = Vec::from_iter(open.iter().map(|incident| &incident.subject));
            self.add_rollouts(&mut page, repo, &subjects).await?;
            incidents.extend(open.into_iter().map(|incident| (repo, incident)));

            let locks = self.tx.locks(&repo.id).await?;
            for (list, is_held) in [(&mut page.locks, true), (&mut page.waiters, false)] {
                let holders = locks
                    .iter()
                    .filter(|it| it.is_held == is_held)
                    .map(|it| &it.holder);
                let views = view::Lock::grouped(holders)
                    .into_iter()
                    .map(|lock| view::HomeLock {
                        repo: repo.name.path.clone(),
                        lock,
                    });
                list.extend(views);
            }
        }
        for list in [&mut page.locks, &mut page.waiters] {
            page.more += list.len().saturating_sub(MAX_SHOWN);
            list.truncate(MAX_SHOWN);
        }

        // There can be much drift, which must not push a failed apply off the page.
        incidents.sort_by_key(|(_, it)| (matches!(it.subject, Subject::Drift(_)), it.opened_at));
        page.more += incidents.len().saturating_sub(MAX_SHOWN);
        for (repo, incident) in incidents.iter().take(MAX_SHOWN) {
            page.incidents
                .push(self.queries(&repo.id)?.incident_json(incident).await?.0);
        }
        Ok(page)
    }

    /// Adds the repository's unfinished rollouts, other than those that have an incident.
    async fn add_rollouts(
        &mut self,
        page: &mut view::Attention,
        repo: &Repo,
        incidents: &[&Subject],
    ) -> Result<()> {
        for rollout in self.tx.live_rollouts(&repo.id).await? {
            if incidents.contains(&&Subject::Rollout(rollout.id.clone())) {
                continue;
            }
            let targets = self.tx.targets(&rollout.id).await?;
            let is_held = |it: &Target| {
                matches!(
                    it.state,
                    TargetState::Held(_) | TargetState::Unpromoted { .. }
                )
            };
            let list = if targets.iter().any(is_held) {
                &mut page.holds
            } else {
                &mut page.queued
            };
            if list.len() == MAX_SHOWN {
                page.more += 1;
                continue;
            }
            let run = self
                .queries(&repo.id)?
                .apply_json(&rollout, &targets)
                .await?;
            list.push(view::UnfinishedRun::of(run, &targets));
        }
        Ok(())
    }

    pub(super) async fn unsettled_repos(&mut self) -> Result<Vec<&'a Repo>> {
        let ids = self.tx.unsettled_repos().await?;
        Ok(self
            .repos
            .iter()
            .filter(|repo| ids.contains(&repo.id))
            .collect())
    }
}
