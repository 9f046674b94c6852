//! Which channels hear of which projects.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::standing::Standing;
use super::{Publisher, place_of, root_key, slack_lane};
use crate::config::ChannelId;
use crate::domain::message::{Message, SlackMessage, ThreadLink};
use crate::domain::project::Project;
use crate::domain::pull::TrackedPull;
use crate::domain::run::RunState;
use crate::domain::target::Target;
use crate::render::{Page, view};

const POINTER: &str = ":pointer@";

pub fn is_pointer(key: &str) -> bool {
    key.contains(POINTER)
}

impl<'a> Publisher<'a> {
    /// A thread is in the channel that all its projects share, or else in the repository's.
    pub(super) fn thread_channel<'p>(&self, projects: impl Iterator<Item = &'p Project>) -> &'a ChannelId {
        let mut channels: BTreeSet<_> = projects.map(|project| self.channel_of(project)).collect();
        channels
            .pop_first()
            .filter(|_| channels.is_empty())
            .unwrap_or(self.scope.app.settings.channel(self.scope.config))
    }

    /// A pull has one thread, which stays where it began. The channels of other projects that it changes get a link.
    pub(super) async fn put_pointers(
        &mut self,
        tracked: &TrackedPull,
        standing: &Standing,
        home: &ChannelId,
    ) -> Result<()> {
        let Some(current) = standing.current.as_ref().filter(|current| current.run.state == RunState::Planned) else {
            return Ok(());
        };
        if self.scope.config.routes().next().is_none() {
            return Ok(());
        }
        let posted = place_of(self.tx, &root_key(&tracked.id)).await?;
        let home = posted.as_ref().map_or(&home.0, |posted| &posted.channel);
        let mut by_channel: BTreeMap<&ChannelId, Vec<String>> = BTreeMap::new();
        for plan in current.plans.iter().filter(|plan| plan.has_effect()) {
            by_channel.entry(self.channel_of(&plan.project)).or_default().push(plan.project.name.clone());
        }
        for (ChannelId(channel), names) in by_channel.into_iter().filter(|(channel, _)| channel.0 != *home) {
            let view =
                view::Pointer { pull: self.pull_view(&tracked.pull).await?, projects: names.into_iter().collect() };
            let message = SlackMessage {
                channel: channel.clone(),
                thread_link: Some(ThreadLink { root: root_key(&tracked.id), fallback_url: tracked.pull.url.clone() }),
                ..self.in_channel(self.renderer().slack_single(Page::Pointer(&view)), Vec::new())
            };
            // In a lane of its own, so that a channel that refuses it does not hold up the thread.
            let key = format!("{}{POINTER}{channel}", tracked.id);
            self.tx.put_message(&self.repo.name, &slack_lane(&key), &key, &Message::Slack(message)).await?;
        }
        Ok(())
    }

    pub(super) fn alerts_channels(&self, targets: &[Target]) -> BTreeSet<&'a ChannelId> {
        let (settings, config) = (&self.scope.app.settings, self.scope.config);
        let routed = |target: &Target| config.routed(&target.project.key, |route| &route.alerts_channel);
        needing_attention(targets).map(|target| routed(target).unwrap_or(settings.alerts_channel(config))).collect()
    }

    /// With no `targets`, that of the repository.
    pub(super) fn alerts_mention(&self, targets: &[Target]) -> Option<String> {
        let (config, own) = (self.scope.config, self.scope.config.alerts_mention.as_ref());
        let routed = |target: &Target| config.routed(&target.project.key, |route| &route.alerts_mention).or(own);
        let mut mentions: Vec<_> = needing_attention(targets).map(routed).collect();
        if mentions.is_empty() {
            mentions.push(own);
        }
        let mentions: BTreeSet<&str> = mentions.into_iter().flatten().map(|mention| mention.0.as_str()).collect();
        (!mentions.is_empty()).then(|| Vec::from_iter(mentions).join(" "))
    }

    fn channel_of(&self, project: &Project) -> &'a ChannelId {
        let (settings, config) = (&self.scope.app.settings, self.scope.config);
        config.routed(&project.key, |route| &route.channel).unwrap_or(settings.channel(config))
    }
}

/// Those in trouble, or where there is none, those that wait for a person.
fn needing_attention(targets: &[Target]) -> impl Iterator<Item = &Target> {
    let has_trouble = targets.iter().any(Target::is_alarming);
    targets
        .iter()
        .filter(move |target| if has_trouble { target.is_alarming() } else { target.state.is_expected_wait() })
}
