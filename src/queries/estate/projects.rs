//! The projects of the apply branches, and how each stands.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Estate, Paging};
use crate::domain::project::ProjectKey;
use crate::domain::project::listed::{ListedProject, ProjectFilter};
use crate::domain::pull::Repo;
use crate::domain::rollout::incident::Subject;
use crate::domain::{RolloutId, Timestamp};
use crate::render::json::{self, Page, Time};
use crate::render::view;

/// What is not in order among the projects of one repository.
struct Troubles {
    unsettled: BTreeMap<ProjectKey, (String, RolloutId)>,
    drifted: BTreeMap<ProjectKey, Timestamp>,
}

impl Estate<'_> {
    /// Lists projects by repository and name. It also describes each repository's list, and if there
    /// is only one, draws it.
    pub async fn projects(
        &mut self,
        filter: &ProjectFilter,
        paging: Paging<'_>,
    ) -> Result<view::Estate> {
        let lists = self.tx.project_lists(self.repos).await?;
        let mut repos = Vec::new();
        let mut found = Vec::new();
        for repo in self.repos {
            let list = lists.get(&repo.id);
            let all = list.map_or(&[][..], |list| &list.projects);
            let chosen = filter.choose(all);
            repos.push(view::EstateRepo {
                repository: (&repo.name).into(),
                count: chosen.len(),
                is_listed: list.is_some(),
                error: list.and_then(|list| list.error.clone()),
            });
            found.extend(chosen.into_iter().map(|at| (repo, all, at)));
        }

        let mut graph = None;
        if let ([repo], Some((_, all, _))) = (self.repos, found.first()) {
            let troubles = self.troubles(repo).await?;
            let chosen = found
                .iter()
                .map(|(.., at)| (*at, troubles.tone(&all[*at].key)));
            graph = view::Graph::of(all, &chosen.collect());
        }

        // A space sorts before all that a repository's name can go on with.
        let cursor_of = |(repo, all, at): &(&Repo, &[ListedProject], usize)| {
            format!("{} {}", repo.name, all[*at].name)
        };
        let total = found.len();
        found.drain(..found.partition_point(|it| Some(cursor_of(it).as_str()) <= paging.cursor));
        let next_cursor = paging.cut(&mut found, cursor_of);
        let mut items = Vec::new();
        for together in found.chunk_by(|a, b| a.0.id == b.0.id) {
            let (repo, all, _) = together[0];
            let chosen = Vec::from_iter(together.iter().map(|(.., at)| &all[*at]));
            items.extend(self.describe(repo, all, &chosen).await?);
        }
        Ok(view::Estate {
            repos,
            graph,
            total,
            projects: Page { items, next_cursor },
        })
    }

    async fn troubles(&mut self, repo: &Repo) -> Result<Troubles> {
        let incidents = self.tx.current_incidents(&repo.id).await?.into_iter();
        let drifted = incidents.filter_map(|incident| match incident.subject {
            Subject::Drift(project) => Some((project, incident.opened_at)),
            _ => None,
        });
        Ok(Troubles {
            drifted: drifted.collect(),
            unsettled: self.tx.unsettled_projects(&repo.id).await?,
        })
    }

    async fn describe(
        &mut self,
        repo: &Repo,
        all: &[ListedProject],
        chosen: &[&ListedProject],
    ) -> Result<Vec<json::Project>> {
        let dirs = Vec::from_iter(chosen.iter().map(|project| project.key.dir.as_str()));
        let applies = self.tx.last_applies(&repo.id, &dirs).await?;
        let pulls = self.tx.open_pulls_in(&repo.id, &dirs).await?;
        let troubles = self.troubles(repo).await?;
        let mut locks = self.tx.locks(&repo.id).await?;
        locks.retain(|lock| lock.is_held);
        locks.sort_by_key(|lock| lock.is_freeze());

        let describe = |ListedProject {
                            name,
                            key,
                            layer,
                            after,
                        }: &ListedProject| {
            let lock = locks
                .iter()
                .find(|lock| lock.holder.project.as_ref().is_none_or(|it| it == name));
            let open_pulls = pulls.iter().filter(|(own, _)| own == key);
            json::Project {
                repository: (&repo.name).into(),
                name: name.clone(),
                dir: key.dir.clone(),
                workspace: key.workspace.clone(),
                layer: layer + 1,
                depends_on: after.iter().map(|at| all[*at].name.clone()).collect(),
                last_apply: applies.iter().find(|it| it.key == *key).map(Into::into),
                unsettled: troubles
                    .unsettled
                    .get(key)
                    .map(|(state, run)| json::Unsettled {
                        run: run.0.clone(),
                        state: state.clone(),
                    }),
                drifted_at: troubles.drifted.get(key).copied().map(Time),
                lock: lock.map(|lock| json::Lock::of(&repo.name, lock)),
                open_pulls: open_pulls.map(|(_, pull)| pull.into()).collect(),
            }
        };
        Ok(chosen.iter().copied().map(describe).collect())
    }
}

impl Troubles {
    fn tone(&self, project: &ProjectKey) -> view::Tone {
        match self.unsettled.get(project).map(|(state, _)| state.as_str()) {
            Some("failed" | "unknown") => view::Tone::Danger,
            Some("held" | "unpromoted") => view::Tone::Changes,
            _ if self.drifted.contains_key(project) => view::Tone::Changes,
            Some(_) => view::Tone::Busy,
            None => view::Tone::Done,
        }
    }
}
