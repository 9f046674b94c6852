//! Posts notices, which are short records of what was done and by whom, in every place that they
//! concern.

use std::collections::BTreeSet;

use anyhow::Result;

use super::alert::AlertPlace;
use super::{Notifier, part_key};
use crate::config::ChannelId;
use crate::domain::IncidentId;
use crate::domain::outbox::lane::Lane;
use crate::domain::outbox::message::{Message, SlackMessage};
use crate::domain::project::ProjectKey;
use crate::domain::pull::TrackedPull;
use crate::domain::rollout::Rollout;
use crate::render::Template;
use crate::render::view::{Notice, NoticeKind};

/// Where a notice is posted. If this names no thread, the notice goes to the repository's channel.
#[derive(Default)]
pub struct Audience {
    /// The pulls to tell, each in its thread and on the pull itself.
    pub pulls: Vec<TrackedPull>,
    pub rollouts: Vec<Rollout>,
    pub incidents: Vec<IncidentId>,
    /// Whether the notice is too minor to start a pull's thread for.
    pub is_quiet: bool,
    /// Whether the repository's channel is told even if a thread is.
    pub includes_channel: bool,
    /// The projects whose alerts channels are told too.
    pub alerted: Vec<ProjectKey>,
}

impl Audience {
    /// Whether the notice is sure to be a message of its own in the repository's channel.
    pub fn is_told_in_channel(&self) -> bool {
        let has_thread =
            !self.pulls.is_empty() || !self.rollouts.is_empty() || !self.incidents.is_empty();
        self.includes_channel || !has_thread
    }

    pub fn of_pull(tracked: &TrackedPull) -> Self {
        Self {
            pulls: vec![tracked.clone()],
            ..Self::default()
        }
    }
}

impl Notifier<'_> {
    /// Posts a notice to its audience. `name` goes into its keys, and must tell it from all other
    /// notices in the repository.
    pub async fn announce(
        &mut self,
        name: &str,
        audience: &Audience,
        notice: &Notice,
    ) -> Result<()> {
        let sections = self.renderer().slack_single(Template::Notice(notice));
        let mut has_place = !audience.pulls.is_empty() || !audience.incidents.is_empty();
        for tracked in &audience.pulls {
            if !audience.is_quiet || self.has_thread(tracked).await? {
                self.ensure_root(tracked).await?;
                self.put_in_thread(
                    &tracked.id,
                    &format!("{}:{name}", tracked.id),
                    sections.clone(),
                    Vec::new(),
                )
                .await?;
            }
            self.put_comments(
                tracked,
                &comment_key(name, tracked),
                self.renderer().comments(Template::Notice(notice)),
                None,
            )
            .await?;
        }
        for rollout in &audience.rollouts {
            let targets = self.tx.targets(&rollout.id).await?;
            if self.own_root(rollout, &targets).await? {
                has_place = true;
                self.put_in_thread(
                    &rollout.id,
                    &format!("{}:{name}", rollout.id),
                    sections.clone(),
                    Vec::new(),
                )
                .await?;
            }
        }
        for incident in &audience.incidents {
            self.put_alert(
                incident,
                AlertPlace::Reply(name.to_owned()),
                sections.clone().into(),
            )
            .await?;
        }
        let settings = &self.ctx.app.settings;
        let config = self.ctx.config;
        for channel in audience
            .alerted
            .iter()
            .map(|it| self.ctx.alerts_channel_of(it))
            .collect::<BTreeSet<_>>()
        {
            if channel != settings.channel(config) || !audience.includes_channel {
                self.put_in_alerts_channel(name, channel, notice).await?;
            }
        }
        if has_place && !audience.includes_channel {
            Ok(())
        } else {
            self.put_in_channel(name, Message::Slack(self.in_channel(sections, Vec::new())))
                .await
        }
    }

    /// Tells the repository's alerts channel that Planwire has lost data.
    pub async fn data_lost(&mut self) -> Result<()> {
        let channel = self.ctx.app.settings.alerts_channel(self.ctx.config);
        let notice = Notice::of(
            NoticeKind::DataLost {
                alerts_mention: self.ctx.alerts_mention(&[]),
            },
            self.repo,
        );
        self.put_in_alerts_channel(&format!("data-lost-{}", self.tx.now), channel, &notice)
            .await
    }

    /// Posts a notice in an alerts channel. It gets a lane of its own, so that a channel that
    /// refuses it holds up nothing else.
    async fn put_in_alerts_channel(
        &mut self,
        name: &str,
        channel: &ChannelId,
        notice: &Notice,
    ) -> Result<()> {
        let message = self.in_channel(
            self.renderer().slack_single(Template::Notice(notice)),
            Vec::new(),
        );
        let message = Message::Slack(SlackMessage {
            channel: channel.0.clone(),
            ..message
        });
        let repo = &self.repo.id;
        let channel = &channel.0;
        let lane = Lane::slack_aside(repo, &format!("@{channel}"));
        let key = format!("{repo}:{name}@{channel}");
        self.tx
            .put_message(&self.repo.name, &lane, &key, &message)
            .await
    }

    pub(super) async fn has_announced(
        &mut self,
        name: &str,
        tracked: &TrackedPull,
    ) -> Result<bool> {
        self.tx
            .has_message(&part_key(&comment_key(name, tracked), 1))
            .await
    }

    pub(super) async fn put_in_channel(&mut self, name: &str, message: Message) -> Result<()> {
        self.tx
            .put_message(
                &self.repo.name,
                &Lane::slack(&self.repo.id),
                &format!("{}:{name}", self.repo.id),
                &message,
            )
            .await
    }
}

fn comment_key(name: &str, tracked: &TrackedPull) -> String {
    format!("{}:{name}:forge", tracked.id)
}
