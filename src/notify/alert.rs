//! Where the messages of an incident go: which channels get a copy, and under which keys.

use std::collections::BTreeSet;
use std::fmt::Display;

use anyhow::Result;

use super::Notifier;
use crate::config::ChannelId;
use crate::domain::IncidentId;
use crate::domain::outbox::lane::Lane;
use crate::domain::outbox::message::{Button, Message, SlackMessage, ThreadLink};
use crate::render::Sections;

const ALERT: &str = "alert";
const AGAIN: &str = "again";
const REMINDER: &str = "reminder";

/// Whether a message's key is that of an alert, in any channel.
pub fn is_alert(key: &str) -> bool {
    kind_of(key) == Some(ALERT)
}

/// Whether a message's key is that of a repeat of an alert, or of a reminder.
pub fn follows_alert(key: &str) -> bool {
    matches!(kind_of(key), Some(AGAIN | REMINDER))
}

fn kind_of(key: &str) -> Option<&str> {
    key.split([':', '@']).nth(1)
}

/// Where a message about an incident goes. The strings name the message within its incident.
pub(super) enum AlertPlace<'a> {
    /// The alert itself. It goes to these channels, and to any that has it already. With none at
    /// all, it goes to the repository's alerts channel.
    Alert(BTreeSet<&'a ChannelId>),
    /// A reply in the alert's thread.
    Reply(String),
    /// A reply that is shown in the channel too.
    Broadcast(String),
    /// A message of its own in the channel. Unlike the channel's copy of a reply, it can have
    /// buttons. Unless it links to a thread already, it links to the alert.
    Channel(String),
}

impl AlertPlace<'_> {
    /// Returns the place for a repeat of the alert, which is posted when there is news.
    pub fn repeat(name: &str, alert: &Alert) -> Self {
        let name = format!("{AGAIN}:{name}");
        match alert.buttons.is_empty() {
            true => Self::Broadcast(name),
            false => Self::Channel(name),
        }
    }

    /// Returns the place for the reminder with this number.
    pub fn reminder(number: impl Display) -> Self {
        Self::Channel(format!("{REMINDER}:{number}"))
    }
}

#[derive(Clone, Default)]
pub(super) struct Alert {
    pub sections: Sections,
    pub buttons: Vec<Button>,
    pub thread_link: Option<ThreadLink>,
}

impl From<Sections> for Alert {
    fn from(sections: Sections) -> Self {
        Self {
            sections,
            ..Self::default()
        }
    }
}

impl Notifier<'_> {
    /// Takes the buttons off the repeats and reminders of a closed incident, which would otherwise
    /// go on looking open. The repeats get the text `resolved`, if there is one.
    pub(super) async fn retire_repeats(
        &mut self,
        incident: &IncidentId,
        resolved: Option<&Sections>,
    ) -> Result<()> {
        for (_, suffix) in self.copies(incident, BTreeSet::new()).await? {
            let lane = Lane::slack_aside(incident, &suffix);
            self.retire(&lane, |key| kind_of(key) == Some(AGAIN), resolved)
                .await?;
            self.retire(&lane, |key| kind_of(key) == Some(REMINDER), None)
                .await?;
        }
        Ok(())
    }

    pub(super) async fn put_alert(
        &mut self,
        incident: &IncidentId,
        place: AlertPlace<'_>,
        alert: Alert,
    ) -> Result<()> {
        let Alert {
            sections,
            buttons,
            thread_link,
        } = alert;
        let wanted = if let AlertPlace::Alert(wanted) = &place {
            wanted.clone()
        } else {
            BTreeSet::new()
        };
        for (channel, suffix) in self.copies(incident, wanted).await? {
            let alert_key = format!("{incident}:{ALERT}{suffix}");
            let mut thread_link = thread_link.clone();
            let (key, parent) = match &place {
                AlertPlace::Channel(name) => {
                    let fallback_url = self
                        .ctx
                        .forge
                        .commit_url(&self.repo.name, &self.repo.cursor);
                    thread_link.get_or_insert(ThreadLink {
                        root: alert_key,
                        fallback_url,
                    });
                    (format!("{incident}:{name}{suffix}"), None)
                }
                AlertPlace::Alert(_) => (alert_key, None),
                AlertPlace::Reply(name) | AlertPlace::Broadcast(name) => {
                    (format!("{incident}:{name}{suffix}"), Some(alert_key))
                }
            };
            let message = SlackMessage {
                channel,
                parent,
                broadcast: matches!(place, AlertPlace::Broadcast(_)),
                sections: sections.clone(),
                thread_link,
                buttons: buttons.clone(),
            };
            let lane = Lane::slack_aside(incident, &suffix);
            self.tx
                .put_message(&self.repo.name, &lane, &key, &Message::Slack(message))
                .await?;
        }
        Ok(())
    }

    /// Returns the channels that get an incident's messages, each with the suffix of its keys and
    /// its lane. Each channel has its own copy of the alert and of all that follows it, in a lane
    /// of its own.
    async fn copies(
        &mut self,
        incident: &IncidentId,
        wanted: BTreeSet<&ChannelId>,
    ) -> Result<Vec<(String, String)>> {
        let config = self.ctx.config;
        let mut channels = wanted;
        let usual = self.ctx.app.settings.alerts_channel(config);
        let suffix = |channel: &ChannelId| {
            if channel == usual {
                String::new()
            } else {
                format!("@{}", channel.0)
            }
        };
        for channel in config
            .routes()
            .filter_map(|route| route.alerts_channel.as_ref())
            .chain([usual])
        {
            if self
                .tx
                .has_message(&format!("{incident}:{ALERT}{}", suffix(channel)))
                .await?
            {
                channels.insert(channel);
            }
        }
        if channels.is_empty() {
            channels.insert(usual);
        }
        Ok(channels
            .into_iter()
            .map(|channel| (channel.0.clone(), suffix(channel)))
            .collect())
    }
}
