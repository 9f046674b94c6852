//! Posts the alert of each incident, and what follows it. Edits notify nobody, so whatever is news
//! is a new message.

use std::collections::BTreeSet;

use anyhow::Result;

use super::alert::{Alert, AlertPlace};
use super::rollout::result_key;
use super::{Notifier, part_key, root_key};
use crate::domain::command::button::{About, Action};
use crate::domain::outbox::message::{Button, ThreadLink};
use crate::domain::rollout::Trigger;
use crate::domain::rollout::incident::{Change, Detail, Incident, IncidentEvent, Subject};
use crate::domain::rollout::recovery::Recovered;
use crate::domain::{IncidentId, RolloutId};
use crate::render::view::{Notice, NoticeKind};
use crate::render::{Template, view};

impl Notifier<'_> {
    /// Tells Slack what has happened to an incident.
    pub async fn incident(&mut self, event: &IncidentEvent) -> Result<()> {
        let IncidentEvent {
            incident,
            change,
            detail,
        } = event;
        match (&incident.subject, detail) {
            _ if *change == Change::Reminded => self.reminder(incident).await,
            // The command's own notice tells of it.
            _ if *change == Change::Acknowledged => Ok(()),
            (Subject::Rollout(rollout), _) => self.rollout_alert(incident, *change, rollout).await,
            (Subject::Rewritten | Subject::Stalled, _) => self.branch_alert(event).await,
            (Subject::Drift(_), Detail::Plan(plan)) => {
                self.drift_alert(&incident.id, *change, plan).await
            }
            (Subject::Drift(_), _) => self.retire_repeats(&incident.id, None).await,
        }
    }

    async fn rollout_alert(
        &mut self,
        incident: &Incident,
        change: Change,
        rollout: &RolloutId,
    ) -> Result<()> {
        let rollout = &self.tx.rollout(rollout).await?;
        let targets = &self.tx.targets(&rollout.id).await?;
        let view = &mut self
            .queries()
            .rollout_view_with(rollout, targets, Some(incident))
            .await?;
        let thread_link = match self.tx.pull_of(rollout).await? {
            Some(tracked) => Some(ThreadLink {
                root: root_key(&tracked.id),
                fallback_url: tracked.pull.url,
            }),
            None if matches!(rollout.cause, Trigger::Branch | Trigger::Removal) => {
                let fallback_url = self.ctx.forge.commit_url(&self.repo.name, &rollout.commit);
                Some(ThreadLink {
                    root: root_key(&rollout.id),
                    fallback_url,
                })
            }
            None => None,
        };
        let mut buttons = Vec::new();
        if !view.is_taken_over {
            buttons.extend(self.rollout_buttons(rollout, targets));
            buttons.extend(
                self.acknowledge_button(incident)
                    .into_iter()
                    .filter(|_| change != Change::Closed),
            );
        }
        let alert = Alert {
            sections: self.renderer().slack_single(Template::Alert(view)),
            buttons,
            thread_link,
        };
        self.put_alert(
            &incident.id,
            AlertPlace::Alert(self.ctx.alerts_channels(targets)),
            alert.clone(),
        )
        .await?;

        if change == Change::Closed {
            self.retire_repeats(&incident.id, Some(&alert.sections))
                .await?;
            let closed = self.renderer().slack_single(Template::AlertClosed(view));
            return self
                .put_alert(
                    &incident.id,
                    AlertPlace::Reply("closed".to_owned()),
                    closed.into(),
                )
                .await;
        }
        if let Some(target) = targets
            .iter()
            .find(|target| target.is_alarming())
            .filter(|_| change == Change::Recurred)
        {
            let repeat = AlertPlace::repeat(&format!("{}:{}", target.id, rollout.round), &alert);
            view.is_repeat = true;
            let again = Alert {
                sections: self.renderer().slack_single(Template::Alert(view)),
                ..alert.clone()
            };
            self.put_alert(&incident.id, repeat, again).await?;
        }
        // A direct push has no thread to show its result in.
        let shows_result =
            alert.thread_link.is_none() && rollout.recovered != Some(Recovered::Settled);
        if let Some(key) = result_key(rollout, targets, false).filter(|_| shows_result) {
            for (sections, number) in self
                .renderer()
                .slack(Template::Result(view))
                .into_iter()
                .zip(1..)
            {
                self.put_alert(
                    &incident.id,
                    AlertPlace::Reply(part_key(&key, number)),
                    sections.into(),
                )
                .await?;
            }
        }
        Ok(())
    }

    /// Posts an alert that Slack would not take as a comment on the rollout's pull. The alert
    /// itself goes on being tried.
    pub async fn alert_on_pull(&mut self, alert_key: &str, error: &str) -> Result<()> {
        let id = IncidentId::from(alert_key.split(':').next().unwrap_or_default().to_owned());
        let incident = self.tx.incident(&self.repo.id, &id).await?;
        let key = format!("{id}:unheard");
        let Some(Subject::Rollout(rollout)) = incident.map(|incident| incident.subject) else {
            return Ok(());
        };
        let rollout = self.tx.rollout(&rollout).await?;
        let is_said = self.tx.has_message(&part_key(&key, 1)).await?;
        let Some(tracked) = self
            .tx
            .pull_of(&rollout)
            .await?
            .filter(|_| !is_said && !rollout.resolved)
        else {
            return Ok(());
        };
        let targets = self.tx.targets(&rollout.id).await?;
        let page = Template::Unheard {
            slack_error: error,
            rollout: &self.queries().rollout_view(&rollout, &targets).await?,
        };
        self.put_comments(&tracked, &key, self.renderer().comments(page), None)
            .await
    }

    async fn reminder(&mut self, incident: &Incident) -> Result<()> {
        let kind = NoticeKind::Reminder {
            pull: None,
            alerts_mention: self.ctx.alerts_mention(&[]),
        };
        let mut notice = Notice::of(kind, self.repo);
        if let Subject::Rollout(id) = &incident.subject {
            let rollout = self.tx.rollout(id).await?;
            let targets = self.tx.targets(id).await?;
            // The later merge has an alert and reminders of its own.
            if self
                .queries()
                .rollout_view(&rollout, &targets)
                .await?
                .is_taken_over
            {
                return Ok(());
            }
            let tracked = self.tx.pull_of(&rollout).await?;
            notice.kind = NoticeKind::Reminder {
                pull: tracked.as_ref().map(|tracked| tracked.pull.number),
                alerts_mention: self.ctx.alerts_mention(&targets),
            };
            notice.projects = targets
                .into_iter()
                .filter(|target| !target.is_over())
                .map(|target| target.project.name)
                .collect();
            if let Some(login) = rollout
                .asked_by
                .map(|actor| actor.login)
                .or(tracked.map(|tracked| tracked.pull.author))
            {
                notice.by = Some(self.queries().person(&login).await?);
            }
        }
        let alert = Alert {
            buttons: self.acknowledge_button(incident),
            ..self
                .renderer()
                .slack_single(Template::Notice(&notice))
                .into()
        };
        self.put_alert(
            &incident.id,
            AlertPlace::reminder(incident.reminders),
            alert,
        )
        .await
    }

    async fn branch_alert(
        &mut self,
        IncidentEvent {
            incident,
            change,
            detail,
        }: &IncidentEvent,
    ) -> Result<()> {
        let view = view::Branch {
            repo: self.repo.name.path.clone(),
            branch: self.repo.apply_branch.clone(),
            last_commit: self.repo.cursor.to_string(),
            alerts_mention: self.ctx.alerts_mention(&[]),
            is_resolved: *change == Change::Closed,
            error: if let Detail::Error(error) = detail {
                Some(error.clone())
            } else {
                None
            },
        };
        let page = if incident.subject == Subject::Rewritten {
            Template::Rewritten(&view)
        } else {
            Template::Stalled(&view)
        };
        let mut alert = Alert::from(self.renderer().slack_single(page));
        if view.is_resolved {
            self.retire_repeats(&incident.id, None).await?;
        } else {
            alert.buttons = self.acknowledge_button(incident);
        }
        self.put_alert(&incident.id, AlertPlace::Alert(BTreeSet::new()), alert)
            .await
    }

    fn acknowledge_button(&self, incident: &Incident) -> Vec<Button> {
        let actions: &[Action] = if incident.acknowledged_by.is_none() {
            &[Action::Acknowledge]
        } else {
            &[]
        };
        self.buttons(
            actions,
            About::Incident(incident.id.clone()),
            "",
            &view::Question::default(),
        )
    }
}
