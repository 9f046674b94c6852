//! Puts events in the outbox for each `[[notify]]` that wants them.

use std::fmt::Display;

use anyhow::{Context, Result};
use serde::Serialize;

use super::Notifier;
use crate::config::{NotifyKind, NotifySettings, Topic};
use crate::domain::AttemptId;
use crate::domain::outbox::lane::Lane;
use crate::domain::outbox::message::{Event, Message};
use crate::domain::rollout::incident::{Change, Detail, IncidentEvent, Subject};
use crate::domain::signed_url;
use crate::render::Template;
use crate::render::json::{self, IncidentStep, PagerDutyEvent, Time, Webhook};
use crate::store::new_id;

impl Notifier<'_> {
    /// Tells of an apply that has ended, if it had anything to change.
    pub async fn apply_event(&mut self, id: &AttemptId) -> Result<()> {
        let endpoints = &self.ctx.app.settings.notify;
        if endpoints.is_empty() {
            return Ok(());
        }
        let Some(apply) = self.tx.apply(id).await? else {
            return Ok(());
        };
        let project = std::slice::from_ref(&apply.key);
        let event = Webhook::of_apply(&apply, Time(self.tx.now));
        for endpoint in endpoints {
            if !apply.details.changes.is_empty()
                && endpoint.wants(Topic::Apply, &apply.repo, project)
            {
                self.put_event(endpoint, &self.repo.id, &id.0, &event)
                    .await?;
            }
        }
        Ok(())
    }

    /// Tells each endpoint what it has not yet heard of an incident. One that was told of its opening
    /// hears of all the rest, whichever projects are in trouble by then.
    pub async fn incident_events(&mut self, event: &IncidentEvent) -> Result<()> {
        let endpoints = &self.ctx.app.settings.notify;
        if endpoints.is_empty() {
            return Ok(());
        }
        let incident = self.tx.incident(&self.repo.id, &event.incident.id).await?;
        let incident = incident.context("the incident is not stored")?;
        let (mut view, projects) = self.queries().incident_json(&incident).await?;
        let mut is_overdue_or_broken = false;
        if let Subject::Rollout(id) = &incident.subject {
            let rollout = self.tx.rollout(id).await?;
            view.run_url = self
                .ctx
                .rollout_url(&rollout, signed_url::Detail::AsInSlack);
            is_overdue_or_broken = rollout.problem.is_some()
                || (event.change == Change::Reminded && !projects.is_empty());
        }
        if let Detail::Error(error) = &event.detail {
            view.set_error(error);
        }
        let topic = match incident.subject {
            Subject::Drift(_) => Topic::Drift,
            Subject::Rollout(_) | Subject::Rewritten | Subject::Stalled => Topic::Incident,
        };
        // While it is being mended, or once it has closed, it has no project that says who is concerned.
        let is_news = incident.closed_at.is_none()
            && (!incident.recovering || is_overdue_or_broken || event.change == Change::Opened);
        let recurrence = new_id();
        for endpoint in endpoints {
            let opening = event_id(&view, IncidentStep::Opened);
            let has_heard = self.tx.has_message(&key_of(endpoint, &opening)).await?;
            if !(has_heard || is_news && endpoint.wants(topic, self.ctx.name, &projects)) {
                continue;
            }
            let steps = [
                (IncidentStep::Opened, true),
                (
                    IncidentStep::Recurred,
                    has_heard && event.change == Change::Recurred,
                ),
                // An earlier acknowledgement was of other trouble, and must not silence a new page.
                (
                    IncidentStep::Acknowledged,
                    event.change == Change::Acknowledged,
                ),
                (IncidentStep::Resolved, incident.closed_at.is_some()),
            ];
            for (step, _) in steps.into_iter().filter(|(_, has_come)| *has_come) {
                let id = match step {
                    IncidentStep::Recurred => recurrence.clone(),
                    _ => event_id(&view, step),
                };
                self.put_incident_event(endpoint, &id, step, &view).await?;
            }
        }
        Ok(())
    }

    async fn put_incident_event(
        &mut self,
        endpoint: &NotifySettings,
        id: &str,
        step: IncidentStep,
        incident: &json::Incident,
    ) -> Result<()> {
        match endpoint.kind {
            NotifyKind::Pagerduty => {
                let summary = self.renderer().plain(Template::Incident(incident));
                let event = PagerDutyEvent::of(step, incident, &summary);
                self.put_event(endpoint, &incident.id, id, &event).await
            }
            NotifyKind::Webhook => {
                let event = Webhook::of_incident(step, incident, Time(self.tx.now));
                self.put_event(endpoint, &incident.id, id, &event).await
            }
        }
    }

    /// Puts an event in the outbox, unless the endpoint has had one with this id.
    async fn put_event(
        &mut self,
        endpoint: &NotifySettings,
        owner: &(impl Display + Sync),
        id: &str,
        body: &(impl Serialize + Sync),
    ) -> Result<()> {
        let key = key_of(endpoint, id);
        if self.tx.has_message(&key).await? {
            return Ok(());
        }
        let lane = Lane::events(&self.repo.id, &endpoint.id(), owner);
        let message = Message::Event(Event {
            endpoint: endpoint.id(),
            id: id.to_owned(),
            body: self.renderer().json(body),
        });
        self.tx
            .put_message(self.ctx.name, &lane, &key, &message)
            .await
    }
}

fn event_id(incident: &json::Incident, step: IncidentStep) -> String {
    format!("{}_{}", incident.id, <&str>::from(step))
}

fn key_of(endpoint: &NotifySettings, id: &str) -> String {
    format!("{id}:event:{}", endpoint.id())
}
