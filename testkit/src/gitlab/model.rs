//! What the GitLab stand-in knows, and the webhooks that it sends.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, SecondsFormat, Utc};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use super::merge_requests::MergeRequest;
use super::notes::Note;
use super::pipelines::{Job, Pipeline};
use super::{REPO, SIGNING_TOKEN};
use crate::forge::{WEBHOOK_SECRET, http};
use crate::git::Git;
use crate::traffic::Traffic;

pub const REPORTER: u64 = 20;
pub const DEVELOPER: u64 = 30;
pub const MAINTAINER: u64 = 40;

/// It has one project, whose id is 1.
#[derive(Default)]
pub struct Site {
    pub url: String,
    pub git: Git,
    pub traffic: Traffic,
    pub settings: Settings,
    /// By token.
    pub logins: BTreeMap<String, &'static str>,
    /// Access levels, by the path of the project or a group, and the user's id.
    pub members: BTreeMap<(String, u64), u64>,
    /// In these lists, a thing's id is its place plus one.
    pub requests: Vec<MergeRequest>,
    pub pipelines: Vec<Pipeline>,
    pub jobs: Vec<Job>,
    pub notes: BTreeMap<u64, Note>,
    pub notes_made: u64,
    pub branches: BTreeMap<String, String>,
    /// As the events API has them, newest first.
    pub pushes: Vec<Value>,
    /// Webhooks that are yet to be sent: the event's name and its payload.
    events: Vec<(&'static str, Value)>,
    webhook_url: String,
    deliveries: u64,
}

#[derive(Default)]
pub struct Settings {
    /// It has approval rules and merged results pipelines.
    pub is_premium: bool,
    /// It does not say when an approval was given.
    pub is_old: bool,
    pub approvals_required: usize,
    pub pipeline_must_succeed: bool,
    /// Each push to a merge request starts a pipeline.
    pub has_ci: bool,
    /// Each push gets a pipeline in this state, with no jobs.
    pub jobless_pipelines: Option<&'static str>,
    pub requires_squash: bool,
    pub has_merge_trains: bool,
    pub fast_forwards: bool,
    /// It rebases a branch that is behind as it merges it.
    pub rebases_at_merge: bool,
    pub is_public: bool,
    pub signs_webhooks: bool,
    pub blocked: Vec<&'static str>,
    /// Only an account's own page says that it is one.
    pub service_accounts: Vec<&'static str>,
    /// They have a role through a private group, which a GitLab before 17.0 does not show.
    pub hidden_members: Vec<&'static str>,
    /// An approval rule leaves Planwire's account out.
    pub refuses_bots_approval: bool,
}

/// GitLab counts milliseconds.
pub fn stamp(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

pub fn user_id(login: &str) -> u64 {
    login
        .bytes()
        .fold(0_u32, |id, byte| {
            id.wrapping_mul(31).wrapping_add(byte.into())
        })
        .into()
}

/// The `webhook-signature` of a delivery.
pub fn sign(id: &str, timestamp: i64, body: &[u8]) -> String {
    let key = STANDARD
        .decode(SIGNING_TOKEN.strip_prefix("whsec_").unwrap())
        .unwrap();
    let mac = Hmac::<sha2::Sha256>::new_from_slice(&key)
        .unwrap()
        .chain_update(format!("{id}.{timestamp}."));
    format!(
        "v1,{}",
        STANDARD.encode(mac.chain_update(body).finalize().into_bytes())
    )
}

impl Site {
    pub fn new(git: Git, webhook_url: &str, traffic: Traffic) -> Self {
        Self {
            git,
            traffic,
            webhook_url: webhook_url.to_owned(),
            ..Self::default()
        }
    }

    pub fn user(&self, login: &str) -> Value {
        let state = if self.settings.blocked.contains(&login) {
            "blocked"
        } else {
            "active"
        };
        json!({"id": user_id(login), "username": login, "name": login, "state": state})
    }

    /// In `place`, or in any group above it.
    pub fn inherited_level(&self, place: &str, user: u64) -> Option<u64> {
        let is_above = |group: &str| format!("{place}/").starts_with(&format!("{group}/"));
        self.members
            .iter()
            .filter(|((group, id), _)| *id == user && is_above(group))
            .map(|(_, level)| *level)
            .max()
    }

    pub fn announce(&mut self, event: &'static str, mut payload: Value) {
        payload["project"] = json!({"id": 1, "path_with_namespace": REPO});
        self.events.push((event, payload));
    }

    pub async fn send_webhooks(&mut self) {
        for (event, payload) in std::mem::take(&mut self.events) {
            self.deliveries += 1;
            let id = format!("delivery-{}", self.deliveries);
            let now = Utc::now().timestamp();
            let body = payload.to_string();
            let request = http()
                .post(&self.webhook_url)
                .timeout(crate::forge::WEBHOOK_TIMEOUT)
                .header("content-type", "application/json")
                .header("x-gitlab-event", event)
                .header("x-gitlab-event-uuid", "shared-by-all")
                .header("idempotency-key", &id);
            let request = match self.settings.signs_webhooks {
                true => request
                    .header("webhook-signature", sign(&id, now, body.as_bytes()))
                    .header("webhook-timestamp", now)
                    .header("webhook-id", id),
                false => request.header("x-gitlab-token", WEBHOOK_SECRET),
            };
            request.body(body).send().await.ok();
        }
    }
}
