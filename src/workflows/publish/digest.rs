//! One message a day, in place of a thread for each pull that changes nothing.

use anyhow::Result;

use super::Publisher;
use crate::domain::Timestamp;
use crate::domain::message::Message;
use crate::domain::no_op::NoOp;
use crate::domain::pull::TrackedPull;
use crate::render::{Page, view};

impl Publisher<'_> {
    /// For a no-op. One that has a thread already goes on using it.
    pub(super) async fn digest_speaks_for(&mut self, tracked: &TrackedPull) -> Result<bool> {
        Ok(self.scope.config.digest_at().is_some() && !self.has_thread(tracked).await?)
    }

    /// Tells of what was approved before `due`.
    pub async fn digest(&mut self, due: Timestamp) -> Result<()> {
        let mut pulls = Vec::new();
        for no_op in self.tx.undigested(&self.repo.id).await?.into_iter().filter(|it| it.approved_at < Some(due)) {
            let tracked = self.tx.pull(&no_op.pull).await?;
            if no_op.stands_behind(&tracked.pull.head) {
                pulls.push(self.pull_view(&tracked.pull).await?);
            }
            self.tx.save_no_op(&NoOp { is_digested: true, ..no_op }).await?;
        }
        if pulls.is_empty() {
            return Ok(());
        }
        let sections = self.renderer().slack_single(Page::Digest(&view::Digest::of(self.repo, pulls)));
        self.put_in_channel(&format!("digest:{due}"), Message::Slack(self.in_channel(sections, Vec::new()))).await
    }
}
