//! Posts events to the endpoints of `[[notify]]`: PagerDuty's Events API v2, and receivers of Standard
//! Webhooks.

use std::time::Duration;

use anyhow::Context;
use base64::Engine;
use hmac::{Hmac, KeyInit, Mac};
use http::{StatusCode, header};
use sha2::Sha256;

use crate::config::{NotifyKind, NotifySettings, Secret};
use crate::domain::outbox::message::Event;
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::util::text::causes;

const TIMEOUT: Duration = Duration::from_secs(15);
/// The pause after a rate limit that names no time.
const USUAL_PAUSE: Duration = Duration::from_secs(60);
const MAX_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Endpoints {
    /// Made on first use, as most servers have no `[[notify]]`.
    client: tokio::sync::OnceCell<reqwest::Client>,
}

impl Endpoints {
    pub async fn send(&self, endpoint: &NotifySettings, event: &Event) -> anyhow::Result<()> {
        let client = self.client.get_or_try_init(async || client()).await?;
        let mut request = client
            .post(endpoint.url())
            .header(header::CONTENT_TYPE, "application/json");
        let mut body = event.body.clone();
        if let Some(key) = &endpoint.routing_key {
            body["routing_key"] = key.expose().into();
        }
        let body = body.to_string();
        if let Some(key) = endpoint.secret.as_ref().and_then(Secret::signing_key) {
            let now = chrono::Utc::now().timestamp();
            request = request
                .header("webhook-id", &event.id)
                .header("webhook-timestamp", now)
                .header("webhook-signature", signature(&key, &event.id, now, &body));
        }
        let response = request.body(body).send().await.map_err(|error| {
            let cause = causes(&error.without_url());
            RemoteError::Unavailable(format!("cannot reach {}: {cause}", name_of(endpoint)))
        })?;
        let retry_after = response.headers().get(header::RETRY_AFTER);
        let retry_after = retry_after.and_then(|value| value.to_str().ok()?.parse().ok());
        Ok(outcome(
            endpoint,
            response.status(),
            retry_after.map(Duration::from_secs),
        )?)
    }
}

/// It follows no redirect, which would take the event to an address that nobody has configured.
fn client() -> anyhow::Result<reqwest::Client> {
    let builder = reqwest::Client::builder()
        .timeout(TIMEOUT)
        .redirect(reqwest::redirect::Policy::none())
        .user_agent("planwire");
    builder
        .build()
        .context("cannot set up HTTPS; are CA certificates installed?")
}

fn signature(key: &[u8], id: &str, timestamp: i64, body: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    let bytes = mac
        .chain_update(format!("{id}.{timestamp}.{body}"))
        .finalize()
        .into_bytes();
    format!(
        "v1,{}",
        base64::engine::general_purpose::STANDARD.encode(bytes)
    )
}

/// Decides what an answer means. A receiver of webhooks may answer 400 to a wrong signature, which
/// can be mended, so that is tried again.
fn outcome(
    endpoint: &NotifySettings,
    status: StatusCode,
    retry_after: Option<Duration>,
) -> RemoteResult<()> {
    let message = format!("{} answered {status}", name_of(endpoint));
    Err(match (status.as_u16(), retry_after) {
        (200..300, _) => return Ok(()),
        (429 | 503, Some(pause)) => {
            RemoteError::RateLimited(pause.clamp(Duration::from_secs(1), MAX_PAUSE))
        }
        (429, None) => RemoteError::RateLimited(USUAL_PAUSE),
        (400, _) if endpoint.kind == NotifyKind::Pagerduty => {
            RemoteError::Invalid(format!("{message}; check its `routing_key`"))
        }
        (410 | 413, _) => RemoteError::Invalid(message),
        (500.., _) => RemoteError::Unavailable(message),
        _ => RemoteError::Denied(message),
    })
}

/// Names an endpoint by its host alone, as the rest of its address may be a secret.
fn name_of(endpoint: &NotifySettings) -> String {
    let url = url::Url::parse(endpoint.url()).ok();
    let host = url
        .as_ref()
        .and_then(url::Url::host_str)
        .unwrap_or_default();
    format!("the [[notify]] at {host}")
}
