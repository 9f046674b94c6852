//! Which Slack channels hear of which projects, and who is mentioned there.

use std::collections::BTreeSet;

use crate::app::repo_context::RepoContext;
use crate::config::ChannelId;
use crate::domain::project::{Project, ProjectKey};
use crate::domain::rollout::incident::needing_attention;
use crate::domain::rollout::target::Target;

impl<'a> RepoContext<'a> {
    /// Returns the channel of a thread: the one that all its projects share, or else the
    /// repository's.
    pub fn thread_channel<'p>(self, projects: impl Iterator<Item = &'p Project>) -> &'a ChannelId {
        let mut channels: BTreeSet<_> = projects.map(|project| self.channel_of(project)).collect();
        channels
            .pop_first()
            .filter(|_| channels.is_empty())
            .unwrap_or(self.app.settings.channel(self.config))
    }

    pub fn channel_of(self, project: &Project) -> &'a ChannelId {
        self.config
            .routed(&project.key, |route| &route.channel)
            .unwrap_or(self.app.settings.channel(self.config))
    }

    pub fn alerts_channel_of(self, project: &ProjectKey) -> &'a ChannelId {
        let routed = self.config.routed(project, |route| &route.alerts_channel);
        routed.unwrap_or(self.app.settings.alerts_channel(self.config))
    }

    /// Returns the alerts channels of the targets that need attention.
    pub fn alerts_channels(self, targets: &[Target]) -> BTreeSet<&'a ChannelId> {
        needing_attention(targets)
            .map(|target| self.alerts_channel_of(&target.project.key))
            .collect()
    }

    /// Returns whom an alert mentions for the targets that need attention. With none, it is the
    /// repository's setting.
    pub fn alerts_mention(self, targets: &[Target]) -> Option<String> {
        let own = self.config.alerts_mention.as_ref();
        let routed = |target: &Target| {
            self.config
                .routed(&target.project.key, |route| &route.alerts_mention)
                .or(own)
        };
        let mut mentions: Vec<_> = needing_attention(targets).map(routed).collect();
        if mentions.is_empty() {
            mentions.push(own);
        }
        let mentions: BTreeSet<&str> = mentions
            .into_iter()
            .flatten()
            .map(|mention| mention.0.as_str())
            .collect();
        (!mentions.is_empty()).then(|| Vec::from_iter(mentions).join(" "))
    }
}
