//! The digest: one message a day, in place of a thread for each pull that changes nothing.

use anyhow::Result;

use super::Notifier;
use crate::domain::Timestamp;
use crate::domain::outbox::message::Message;
use crate::domain::pull::TrackedPull;
use crate::render::{Template, view};

impl Notifier<'_> {
    /// Whether a no-op pull is left to the digest, and gets no thread. One that has a thread
    /// already goes on using it.
    pub(super) async fn digest_speaks_for(&mut self, tracked: &TrackedPull) -> Result<bool> {
        Ok(self.ctx.config.digest_at().is_some() && !self.has_thread(tracked).await?)
    }

    /// Posts the digest that is due at `due`, which lists the `approved` pulls. With none, it posts
    /// nothing.
    pub async fn digest(&mut self, due: Timestamp, approved: &[TrackedPull]) -> Result<()> {
        let mut pulls = Vec::new();
        for pull in approved {
            pulls.push(self.queries().pull_view(pull).await?);
        }
        if pulls.is_empty() {
            return Ok(());
        }
        let sections = self
            .renderer()
            .slack_single(Template::Digest(&view::Digest::of(self.repo, pulls)));
        self.put_in_channel(
            &format!("digest:{due}"),
            Message::Slack(self.in_channel(sections, Vec::new())),
        )
        .await
    }
}
