//! Links to a pull's thread, in the channels of other projects that it changes.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Notifier, place_of, root_key};
use crate::config::ChannelId;
use crate::domain::outbox::lane::Lane;
use crate::domain::outbox::message::{Message, SlackMessage, ThreadLink};
use crate::domain::pull::TrackedPull;
use crate::domain::pull::run::RunState;
use crate::domain::summary::PullSummary;
use crate::render::{Template, view};

const CROSS_POST: &str = ":pointer@";

/// Whether a message's key is that of a link to a pull's thread from another channel.
pub fn is_cross_post(key: &str) -> bool {
    key.contains(CROSS_POST)
}

impl Notifier<'_> {
    /// Posts a link to the pull's thread in the channel of each project that the pull changes,
    /// other than the thread's own channel. A pull has one thread, which stays where it began.
    pub(super) async fn put_cross_posts(
        &mut self,
        tracked: &TrackedPull,
        summary: &PullSummary,
        home: &ChannelId,
    ) -> Result<()> {
        let Some(current) = summary
            .current
            .as_ref()
            .filter(|current| current.run.state == RunState::Planned)
        else {
            return Ok(());
        };
        if self.ctx.config.routes().next().is_none() {
            return Ok(());
        }
        let posted = place_of(self.tx, &root_key(&tracked.id)).await?;
        let home = posted.as_ref().map_or(&home.0, |posted| &posted.channel);
        let mut by_channel: BTreeMap<&ChannelId, Vec<String>> = BTreeMap::new();
        for plan in current.plans.iter().filter(|plan| plan.has_effect()) {
            by_channel
                .entry(self.ctx.channel_of(&plan.project))
                .or_default()
                .push(plan.project.name.clone());
        }
        for (ChannelId(channel), names) in by_channel
            .into_iter()
            .filter(|(channel, _)| channel.0 != *home)
        {
            let view = view::CrossPost {
                pull: self.queries().pull_view(tracked).await?,
                projects: names.into_iter().collect(),
            };
            let message = SlackMessage {
                channel: channel.clone(),
                thread_link: Some(ThreadLink {
                    root: root_key(&tracked.id),
                    fallback_url: tracked.pull.url.clone(),
                }),
                ..self.in_channel(
                    self.renderer().slack_single(Template::Pointer(&view)),
                    Vec::new(),
                )
            };
            // It gets a lane of its own, so that a channel that refuses it does not hold up the
            // thread.
            let key = format!("{}{CROSS_POST}{channel}", tracked.id);
            self.tx
                .put_message(
                    &self.repo.name,
                    &Lane::slack_aside(&tracked.id, &format!("{CROSS_POST}{channel}")),
                    &key,
                    &Message::Slack(message),
                )
                .await?;
        }
        Ok(())
    }
}
