//! Opens and closes incidents, each with one alert. Edits notify nobody, so whatever is news is a new message.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Publisher, part_key, root_key, slack_lane};
use crate::config::ChannelId;
use crate::domain::IncidentId;
use crate::domain::button::{About, Action};
use crate::domain::incident::{Incident, Subject};
use crate::domain::job::Job;
use crate::domain::message::{Button, Message, SlackMessage, ThreadLink};
use crate::domain::pull::TrackedPull;
use crate::domain::rollout::{Cause, Rollout};
use crate::domain::target::Target;
use crate::render::view::{Deed, Notice};
use crate::render::{Page, Sections, view};

const ALERT: &str = "alert";
const AGAIN: &str = "again";
const REMINDER: &str = "reminder";

/// Whether a message's key is that of an alert, in any channel.
pub fn is_alert(key: &str) -> bool {
    kind_of(key) == Some(ALERT)
}

fn kind_of(key: &str) -> Option<&str> {
    key.split([':', '@']).nth(1)
}

pub(super) enum Place<'a> {
    /// In these channels, and in any that has it already. With none at all, in the repository's.
    Alert(BTreeSet<&'a ChannelId>),
    Reply(String),
    /// A reply that is shown in the channel too.
    Broadcast(String),
    /// A message of its own that links to the alert. The channel's copy of a reply has no buttons.
    Channel(String),
}

impl Place<'_> {
    /// For the alert said again, as there is news.
    pub fn repeat(name: &str) -> Self {
        Self::Broadcast(format!("{AGAIN}:{name}"))
    }
}

#[derive(Default)]
pub(super) struct Alert {
    pub sections: Sections,
    pub buttons: Vec<Button>,
    pub thread_link: Option<ThreadLink>,
}

impl From<Sections> for Alert {
    fn from(sections: Sections) -> Self {
        Self { sections, ..Self::default() }
    }
}

impl Publisher<'_> {
    /// The sweep that is asked for here sees to its reminders.
    pub async fn open_incident(&mut self, subject: &Subject) -> Result<Incident> {
        self.tx.enqueue(&Job::Sweep { repo: self.repo.name.clone() }).await?;
        self.tx.open_incident(&self.repo.id, subject).await
    }

    /// Repeats of the alert stand in the channel too, where they would go on looking open. They become `resolved`.
    pub(super) async fn close_incident(&mut self, incident: &IncidentId, resolved: Option<&Sections>) -> Result<()> {
        for (_, suffix) in self.copies(incident, BTreeSet::new()).await? {
            let lane = slack_lane(&format!("{incident}{suffix}"));
            self.retire(&lane, |key| kind_of(key) == Some(AGAIN), resolved).await?;
            self.retire(&lane, |key| kind_of(key) == Some(REMINDER), None).await?;
        }
        self.tx.close_incident(incident).await
    }

    /// `result` is the key of the rollout's result, if it has come to rest and has no thread to show that in.
    pub(super) async fn rollout_incident(
        &mut self,
        rollout: &Rollout,
        targets: &[Target],
        tracked: Option<&TrackedPull>,
        view: &view::Rollout,
        result: Option<String>,
    ) -> Result<()> {
        let (subject, trouble) =
            (Subject::Rollout(rollout.id.clone()), targets.iter().find(|target| target.is_alarming()));
        let incident = match self.tx.current_incident(&self.repo.id, &subject).await? {
            Some(incident) => incident,
            None if rollout.resolved || (trouble.is_none() && rollout.problem.is_none()) => return Ok(()),
            None => self.open_incident(&subject).await?,
        };
        let link = |root: String, fallback_url: String| ThreadLink { root, fallback_url };
        let thread_link = match tracked {
            Some(tracked) => Some(link(root_key(&tracked.id), tracked.pull.url.clone())),
            None => (rollout.cause == Cause::Branch)
                .then(|| link(root_key(&rollout.id), self.scope.forge.commit_url(&self.repo.name, &rollout.commit))),
        };
        let acknowledge = if rollout.resolved { Vec::new() } else { self.acknowledge_button(&incident) };
        let (sections, buttons) =
            (self.renderer().slack_single(Page::Alert(view)), self.rollout_buttons(rollout, targets));
        let alert = || Alert {
            sections: sections.clone(),
            buttons: [&buttons[..], &acknowledge].concat(),
            thread_link: thread_link.clone(),
        };
        self.put_alert(&incident.id, Place::Alert(self.alerts_channels(targets)), alert()).await?;

        if rollout.resolved {
            self.close_incident(&incident.id, Some(&sections)).await?;
            let closed = self.renderer().slack_single(Page::AlertClosed(view));
            return self.put_alert(&incident.id, Place::Reply("closed".to_owned()), closed.into()).await;
        }
        if let Some(target) = trouble.filter(|_| incident.recovering) {
            self.put_alert(&incident.id, Place::repeat(&format!("{}:{}", target.id, rollout.round)), alert()).await?;
        }
        if let Some(key) = result {
            for (sections, number) in self.renderer().slack(Page::Result(view)).into_iter().zip(1..) {
                self.put_alert(&incident.id, Place::Reply(part_key(&key, number)), sections.into()).await?;
            }
        }
        self.tx.save_incident(&Incident { recovering: trouble.is_none(), ..incident }).await
    }

    /// Says on the pull what Slack would not take as an alert. The alert itself goes on being tried.
    pub async fn alert_on_pull(&mut self, alert_key: &str, error: &str) -> Result<()> {
        let id = IncidentId::from(alert_key.split(':').next().unwrap_or_default().to_owned());
        let (incident, key) = (self.tx.incident(&self.repo.id, &id).await?, format!("{id}:unheard"));
        let Some(Subject::Rollout(rollout)) = incident.map(|incident| incident.subject) else { return Ok(()) };
        let (rollout, is_said) = (self.tx.rollout(&rollout).await?, self.tx.has_message(&part_key(&key, 1)).await?);
        let Some(tracked) = self.pull_of(&rollout).await?.filter(|_| !is_said && !rollout.resolved) else {
            return Ok(());
        };
        let targets = self.tx.targets(&rollout.id).await?;
        let page = Page::Unheard { slack_error: error, rollout: &self.rollout_view(&rollout, &targets).await? };
        self.put_comments(&tracked, &key, self.renderer().comments(page), None).await
    }

    pub async fn reminder(&mut self, incident: &Incident) -> Result<()> {
        let mut notice = Notice { alerts_mention: self.alerts_mention(&[]), ..Notice::of(Deed::Reminder, self.repo) };
        if let Subject::Rollout(id) = &incident.subject {
            let (rollout, targets) = (self.tx.rollout(id).await?, self.tx.targets(id).await?);
            let tracked = self.pull_of(&rollout).await?;
            notice.alerts_mention = self.alerts_mention(&targets);
            notice.projects =
                targets.into_iter().filter(|target| !target.is_over()).map(|target| target.project.name).collect();
            notice.pull = tracked.as_ref().map(|tracked| tracked.pull.number);
            if let Some(login) =
                rollout.asked_by.map(|actor| actor.login).or(tracked.map(|tracked| tracked.pull.author))
            {
                notice.by = Some(self.person(&login).await?);
            }
        }
        let alert = Alert {
            buttons: self.acknowledge_button(incident),
            ..self.renderer().slack_single(Page::Notice(&notice)).into()
        };
        self.put_alert(&incident.id, Place::Channel(format!("{REMINDER}:{}", incident.reminders)), alert).await
    }

    pub async fn rewrite_incident(&mut self) -> Result<()> {
        let view = self.branch_view(!self.repo.rewritten, None);
        self.branch_incident(&Subject::Rewritten, Page::Rewritten(&view), view.is_resolved).await
    }

    /// With an error it opens, and without one it closes.
    pub async fn stall_incident(&mut self, error: Option<String>) -> Result<()> {
        let view = self.branch_view(error.is_none(), error);
        self.branch_incident(&Subject::Stalled, Page::Stalled(&view), view.is_resolved).await
    }

    fn branch_view(&self, is_resolved: bool, error: Option<String>) -> view::Branch {
        view::Branch {
            repo: self.repo.name.path.clone(),
            branch: self.repo.apply_branch.clone(),
            last_commit: self.repo.cursor.to_string(),
            alerts_mention: self.alerts_mention(&[]),
            is_resolved,
            error,
        }
    }

    async fn branch_incident(&mut self, subject: &Subject, page: Page<'_>, is_resolved: bool) -> Result<()> {
        let incident = match (self.tx.current_incident(&self.repo.id, subject).await?, is_resolved) {
            (None, false) if self.scope.config.has_live_projects() => self.open_incident(subject).await?,
            (Some(incident), true) => self.close_incident(&incident.id, None).await.map(|()| incident)?,
            _ => return Ok(()),
        };
        let buttons = if is_resolved { Vec::new() } else { self.acknowledge_button(&incident) };
        self.put_alert(
            &incident.id,
            Place::Alert(BTreeSet::new()),
            Alert { buttons, ..self.renderer().slack_single(page).into() },
        )
        .await
    }

    fn acknowledge_button(&self, incident: &Incident) -> Vec<Button> {
        let actions: &[Action] = if incident.acknowledged_by.is_none() { &[Action::Acknowledge] } else { &[] };
        self.buttons(actions, About::Incident(incident.id.clone()), "", &view::Question::default())
    }

    pub(super) async fn put_alert(&mut self, incident: &IncidentId, place: Place<'_>, alert: Alert) -> Result<()> {
        let Alert { sections, buttons, thread_link } = alert;
        let wanted = if let Place::Alert(wanted) = &place { wanted.clone() } else { BTreeSet::new() };
        for (channel, suffix) in self.copies(incident, wanted).await? {
            let alert_key = format!("{incident}:{ALERT}{suffix}");
            let mut thread_link = thread_link.clone();
            let (key, parent) = match &place {
                Place::Channel(name) => {
                    let fallback_url = self.scope.forge.commit_url(&self.repo.name, &self.repo.cursor);
                    thread_link = Some(ThreadLink { root: alert_key, fallback_url });
                    (format!("{incident}:{name}{suffix}"), None)
                }
                Place::Alert(_) => (alert_key, None),
                Place::Reply(name) | Place::Broadcast(name) => (format!("{incident}:{name}{suffix}"), Some(alert_key)),
            };
            let message = SlackMessage {
                channel,
                parent,
                broadcast: matches!(place, Place::Broadcast(_)),
                sections: sections.clone(),
                thread_link,
                buttons: buttons.clone(),
            };
            let lane = slack_lane(&format!("{incident}{suffix}"));
            self.tx.put_message(&self.repo.name, &lane, &key, &Message::Slack(message)).await?;
        }
        Ok(())
    }

    /// Each channel has its own copy of the alert and of all that follows it, in a lane of its own. Returns the
    /// channels, each with what ends its keys and its lane.
    async fn copies(&mut self, incident: &IncidentId, wanted: BTreeSet<&ChannelId>) -> Result<Vec<(String, String)>> {
        let (config, mut channels) = (self.scope.config, wanted);
        let usual = self.scope.app.settings.alerts_channel(config);
        let suffix = |channel: &ChannelId| if channel == usual { String::new() } else { format!("@{}", channel.0) };
        for channel in config.routes().filter_map(|route| route.alerts_channel.as_ref()).chain([usual]) {
            if self.tx.has_message(&format!("{incident}:{ALERT}{}", suffix(channel))).await? {
                channels.insert(channel);
            }
        }
        if channels.is_empty() {
            channels.insert(usual);
        }
        Ok(channels.into_iter().map(|channel| (channel.0.clone(), suffix(channel))).collect())
    }
}
