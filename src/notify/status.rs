//! Puts commit statuses in the outbox. A status belongs to a commit, which several pulls can share,
//! and the commit gets the worst of their statuses.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Notifier;
use crate::domain::commit_status::{Status, StatusState};
use crate::domain::outbox::lane::Lane;
use crate::domain::outbox::message::Message;
use crate::domain::pull::TrackedPull;
use crate::domain::pull::merge_queue::Group;
use crate::domain::signed_url::Detail;
use crate::domain::status::{group_status, plan_status, policy_status};
use crate::domain::summary::PullSummary;
use crate::render::{Template, view};

impl Notifier<'_> {
    pub(super) async fn put_head_statuses(
        &mut self,
        tracked: &TrackedPull,
        summary: &PullSummary,
        view: &view::Thread,
    ) -> Result<()> {
        let mut statuses = Vec::new();
        for other in self
            .tx
            .open_pulls_at(&self.repo.id, &tracked.pull.head)
            .await?
        {
            statuses.extend(match other.id == tracked.id {
                true => self.head_statuses(tracked, summary, view),
                false => {
                    let summary = self.queries().pull_summary(&other).await?;
                    let view = self.queries().thread_view(&other, &summary).await?;
                    self.head_statuses(&other, &summary, &view)
                }
            });
        }
        if statuses.is_empty() && summary.current.is_some() {
            statuses = self.head_statuses(tracked, summary, view);
        }
        self.put_worst(statuses).await?;
        let queue = self.tx.merge_queue(&self.repo.id).await?;
        if queue.iter().any(|group| group.pull == tracked.pull.number) {
            self.put_group_statuses(&queue).await?;
        }
        Ok(())
    }

    /// Puts the statuses of each group in a merge queue. A group's commit gets the worst of the
    /// statuses of the pulls in it.
    pub async fn put_group_statuses(&mut self, queue: &[Group]) -> Result<()> {
        let mut by_pull = BTreeMap::new();
        for group in queue {
            // Once a pull has merged, its group's commit is on the branch, and the landing sets
            // that commit's status.
            let tracked = self.tx.pull_numbered(&self.repo.id, group.pull).await?;
            let Some(tracked) = tracked.filter(|tracked| tracked.pull.is_open()) else {
                continue;
            };
            let summary = self.queries().pull_summary(&tracked).await?;
            let view = self.queries().thread_view(&tracked, &summary).await?;
            let is_at_work = summary.is_at_work(&tracked.pull);
            let statuses = self.head_statuses(&tracked, &summary, &view).into_iter();
            let for_group = |status: Status| Status {
                state: group_status(status.state, is_at_work),
                ..status
            };
            by_pull.insert(group.pull, statuses.map(for_group).collect::<Vec<_>>());
        }
        for group in queue
            .iter()
            .filter(|group| by_pull.contains_key(&group.pull))
        {
            // A branch that only looks like a group's must not lend its statuses to the head of
            // another pull.
            if self
                .tx
                .open_pulls_at(&self.repo.id, &group.commit)
                .await?
                .is_empty()
            {
                let statuses = group
                    .pulls(queue)
                    .into_iter()
                    .filter_map(|pull| by_pull.get(&pull))
                    .flatten();
                let on_group = |status: &Status| Status {
                    commit: group.commit.clone(),
                    ..status.clone()
                };
                self.put_worst(statuses.map(on_group).collect()).await?;
            }
        }
        Ok(())
    }

    async fn put_worst(&mut self, statuses: Vec<Status>) -> Result<()> {
        for context in self.ctx.config.status_names().all() {
            let named = statuses.iter().filter(|status| status.context == context);
            if let Some(worst) = named.clone().min_by_key(|status| status.state) {
                self.put_status(Status {
                    pulls: named
                        .clone()
                        .flat_map(|status| status.pulls.clone())
                        .collect(),
                    pipelines: named.flat_map(|status| status.pipelines.clone()).collect(),
                    ..worst.clone()
                })
                .await?;
            }
        }
        Ok(())
    }

    pub(super) async fn put_status(&mut self, status: Status) -> Result<()> {
        let lane = Lane::status(&self.repo.id, &status.commit, &status.context);
        self.tx
            .put_message(&self.repo.name, &lane, &lane.name, &Message::Status(status))
            .await
    }

    fn head_statuses(
        &self,
        TrackedPull { pull, .. }: &TrackedPull,
        summary: &PullSummary,
        view: &view::Thread,
    ) -> Vec<Status> {
        let status = |context: &str, state, page| Status {
            commit: pull.head.clone(),
            context: context.to_owned(),
            state,
            description: self.renderer().status(page),
            url: Some(pull.url.clone()),
            page_url: summary
                .current
                .as_ref()
                .and_then(|current| self.ctx.plan_url(&current.run, Detail::Full)),
            pulls: vec![pull.number],
            pipelines: Vec::from_iter(pull.pipeline),
            branch: None,
        };
        // With green beside Planwire's stale approval, the forge could merge what nobody has seen.
        let best = if summary.is_withdrawing {
            StatusState::Pending
        } else {
            StatusState::Success
        };
        let state = plan_status(pull, summary.current.as_ref()).min(best);
        let config = self.ctx.config;
        let names = self.ctx.config.status_names();
        let mut statuses = vec![status(&names.plan, state, Template::Plan(view))];
        if !config.policies.is_empty() {
            let state = policy_status(state, summary.current.as_ref(), &config.policies);
            statuses.push(status(
                &names.policy,
                state,
                Template::Policy {
                    state,
                    thread: view,
                },
            ));
        }
        // The apply status is set only where an open pull can be applied. Elsewhere it could never
        // pass.
        let is_applied_open =
            config.apply_before_merge && !config.apply_on_merge && !config.is_shadow();
        if is_applied_open && pull.is_open() && pull.parent_branch() == self.repo.apply_branch {
            let status = status(
                &names.apply,
                summary.head_apply_status(),
                Template::HeadApply(view),
            );
            let page_url = summary
                .shown_run()
                .and_then(|(run, from)| self.ctx.app.run_url(&run, Detail::Full, from));
            statuses.push(Status { page_url, ..status });
        }
        statuses
    }
}
