//! What is posted to the endpoints of `[[notify]]`.

use serde::Serialize;

use super::{Apply, Incident, Time};
use crate::domain::rollout::applied::Applied;
use crate::util::text::shorten;

/// The most changes in an event, as receivers expect a small body.
const MAX_CHANGES: usize = 100;
const MAX_PAGERDUTY_SUMMARY: usize = 1_000;

#[derive(Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum IncidentStep {
    Opened,
    Recurred,
    Acknowledged,
    Resolved,
}

/// A payload in the form that Standard Webhooks recommends.
#[derive(Serialize)]
pub struct Webhook<T> {
    #[serde(rename = "type")]
    kind: String,
    timestamp: Time,
    data: T,
}

/// An event of PagerDuty's Events API v2, without its `routing_key`.
#[derive(Serialize)]
pub struct PagerDutyEvent<'a> {
    event_action: &'static str,
    dedup_key: String,
    #[serde(flatten)]
    trigger: Option<Trigger<'a>>,
}

#[derive(Serialize)]
struct Trigger<'a> {
    payload: Payload<'a>,
    client: &'static str,
    links: Vec<Link<'a>>,
}

#[derive(Serialize)]
struct Payload<'a> {
    summary: String,
    source: &'a str,
    severity: &'static str,
    timestamp: Time,
    class: &'static str,
    custom_details: &'a Incident,
}

#[derive(Serialize)]
struct Link<'a> {
    href: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
}

impl Webhook<Apply> {
    pub fn of_apply(applied: &Applied, timestamp: Time) -> Self {
        Self {
            kind: "apply.finished".to_owned(),
            timestamp,
            data: Apply::of(applied).shortened(MAX_CHANGES, None),
        }
    }
}

impl<'a> Webhook<&'a Incident> {
    pub fn of_incident(step: IncidentStep, data: &'a Incident, timestamp: Time) -> Self {
        let topic = if data.kind == "drift" {
            "drift"
        } else {
            "incident"
        };
        Self {
            kind: format!("{topic}.{}", <&str>::from(step)),
            timestamp,
            data,
        }
    }
}

impl<'a> PagerDutyEvent<'a> {
    pub fn of(step: IncidentStep, incident: &'a Incident, summary: &str) -> Self {
        let (event_action, trigger) = match step {
            IncidentStep::Opened | IncidentStep::Recurred => {
                ("trigger", Some(Trigger::of(incident, summary)))
            }
            IncidentStep::Acknowledged => ("acknowledge", None),
            IncidentStep::Resolved => ("resolve", None),
        };
        Self {
            event_action,
            dedup_key: format!("planwire-{}", incident.id),
            trigger,
        }
    }
}

impl<'a> Trigger<'a> {
    fn of(incident: &'a Incident, summary: &str) -> Self {
        let run = incident.run.as_ref();
        let is_broken = incident.kind != "drift" && run.is_none_or(|run| run.state == "failed");
        let to_run = incident
            .run_url
            .iter()
            .map(|href| Link { href, text: None });
        let to_pull = run.and_then(|run| run.pull.as_ref()).map(|pull| Link {
            href: &pull.url,
            text: Some(&pull.title),
        });
        Self {
            payload: Payload {
                summary: shorten(summary, MAX_PAGERDUTY_SUMMARY),
                source: &incident.repository.repo,
                severity: if is_broken { "error" } else { "warning" },
                timestamp: incident.opened_at,
                class: incident.kind,
                custom_details: incident,
            },
            client: "Planwire",
            links: to_run.chain(to_pull).collect(),
        }
    }
}
