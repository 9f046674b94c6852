//! The messages about locks: a pull's wait for them, and the backlog that a freeze leaves.

use anyhow::Result;

use super::Notifier;
use super::notice::Audience;
use crate::domain::PullId;
use crate::domain::command::button::{About, Action, backlog_stamp};
use crate::domain::outbox::lane::Lane;
use crate::domain::outbox::message::Message;
use crate::domain::pull::TrackedPull;
use crate::domain::rollout::holder::LockKind;
use crate::domain::rollout::lock::{Lock, wanted_by};
use crate::domain::summary::PullSummary;
use crate::render::view::{Notice, NoticeKind};
use crate::render::{Template, view};

const BACKLOG: &str = "backlog";

impl Notifier<'_> {
    /// Tells a pull whose locks it is waiting for. It does nothing while an apply of the pull is
    /// pending, as that says so in its own result.
    pub(super) async fn waiting(
        &mut self,
        tracked: &TrackedPull,
        summary: &PullSummary,
    ) -> Result<()> {
        let is_applying = summary
            .targets()
            .iter()
            .any(|target| target.state.is_pending());
        let Some(first) = wanted_by(&tracked.id, &summary.locks).next() else {
            return Ok(());
        };
        if is_applying || summary.waits_for.is_empty() {
            return Ok(());
        }
        let locks = view::Lock::grouped(summary.waits_for.iter().map(|lock| &lock.holder));
        let notice = Notice::of(NoticeKind::Waiting { locks }, self.repo);
        self.announce(&waiting_name(first), &Audience::of_pull(tracked), &notice)
            .await
    }

    /// Tells a pull that it has got its locks, if it was told earlier that it had to wait. `before`
    /// is all the locks as they stood before it got them.
    pub async fn granted(&mut self, pull: &PullId, before: &[Lock]) -> Result<()> {
        let tracked = self.tx.pull(pull).await?;
        let wanted = wanted_by(pull, before).collect::<Vec<_>>();
        let Some(first) = wanted.first() else {
            return Ok(());
        };
        if !self.has_announced(&waiting_name(first), &tracked).await? {
            return Ok(());
        }
        let notice = Notice {
            by: Some(self.queries().person(&tracked.pull.author).await?),
            projects: wanted
                .iter()
                .filter_map(|lock| lock.holder.project.clone())
                .collect(),
            ..Notice::of(NoticeKind::Granted, self.repo)
        };
        self.announce(
            &format!("granted:{}", first.id),
            &Audience::of_pull(&tracked),
            &notice,
        )
        .await
    }

    /// Lists what waited behind a freeze, and asks for confirmation before that is applied. It asks
    /// again whenever the list changes.
    pub async fn backlog(&mut self, locks: &[Lock]) -> Result<()> {
        let Some(lock) = locks
            .iter()
            .find(|lock| lock.holder.kind == LockKind::Backlog)
        else {
            return Ok(());
        };
        let mut targets = self.tx.live_targets(&self.repo.id).await?;
        targets.retain(|target| target.is_in_backlog());
        let mut entries = Vec::new();
        let mut all_reviewed = Vec::new();
        for together in targets.chunk_by(|a, b| a.rollout == b.rollout) {
            let rollout = self.tx.rollout(&together[0].rollout).await?;
            let earlier = all_reviewed.len();
            for plan in together
                .iter()
                .flat_map(|target| &target.reviewed_plan)
                .collect::<Vec<_>>()
            {
                all_reviewed.push(self.tx.report(plan).await?);
            }
            entries.push(view::BacklogEntry::of(
                self.queries().rollout_view(&rollout, together).await?,
                &all_reviewed[earlier..],
            ));
        }
        if entries.is_empty() {
            return Ok(());
        }
        let stamp = backlog_stamp(&targets);
        let lifted_by = self.queries().person(&lock.holder.login).await?;
        let view = view::Backlog {
            repo: self.repo.name.path.clone(),
            stamp: stamp.clone(),
            lifted_by,
            entries,
        };
        let buttons = self.buttons(
            &[Action::Confirm],
            About::Repo,
            &stamp,
            &view::Question::of_backlog(&targets, &all_reviewed),
        );
        let message = self.in_channel(
            self.renderer().slack_single(Template::Backlog(&view)),
            buttons,
        );
        let name = format!("{BACKLOG}:{}:{stamp}", lock.id);
        self.retire_backlogs(Some(&name)).await?;
        self.put_in_channel(&name, Message::Slack(message)).await
    }

    /// Takes the request for confirmation off each list of a backlog, but for the one called
    /// `current`.
    pub async fn retire_backlogs(&mut self, current: Option<&str>) -> Result<()> {
        let prefix = format!("{}:{BACKLOG}:", self.repo.id);
        let is_past =
            |key: &str| key.starts_with(&prefix) && current.is_none_or(|name| !key.ends_with(name));
        self.retire(&Lane::slack(&self.repo.id), is_past, None)
            .await
    }
}

fn waiting_name(wanted: &Lock) -> String {
    format!("waiting:{}", wanted.id)
}
