//! Checks that forges can reach the server.

use std::time::Duration;

use super::Finding;
use crate::config::{ForgeSettings, HttpUrl, Settings};
use crate::store::Store;
use crate::util::text::causes;

const TIMEOUT: Duration = Duration::from_secs(10);

/// Checks that webhooks reach the server. Only an administrator may list a repository's webhooks,
/// so this goes by what has arrived.
pub async fn check(settings: &Settings, config: &ForgeSettings, store: Option<&Store>) -> Finding {
    let subject = format!("webhooks {}", config.name);
    let interval = humantime::format_duration(settings.poll_interval.0);
    if config.webhook_secret.is_none() {
        return Finding::ok(
            &subject,
            format!("none are set up, so Planwire polls every {interval}"),
        );
    }
    let silence = async {
        let mut tx = store?.read().await.ok()?;
        let last = tx.last_webhook(&config.name).await.ok()??;
        Some(Duration::from_secs(
            (tx.now - last).max(0).unsigned_abs() / 1000,
        ))
    };
    let base = settings
        .public_url
        .as_ref()
        .map_or("https://HOST", HttpUrl::as_str);
    match silence.await {
        Some(time) => Finding::ok(
            &subject,
            format!("the last one came {} ago", humantime::format_duration(time)),
        ),
        None => Finding::warning(
            &subject,
            format!(
                "none has come in the last week, so changes are seen only every {interval}; with the server running, \
                 have the forge send them to {base}/webhooks/{}, with the same secret",
                config.name
            ),
        ),
    }
}

/// Checks that `public_url` answers. If not, that is only a warning, as the server may not be
/// running yet, and need not be able to reach itself.
pub async fn check_public_url(url: &HttpUrl) -> Finding {
    let answer = async {
        let client = reqwest::Client::builder().timeout(TIMEOUT).build()?;
        client
            .get(format!("{url}/healthz"))
            .send()
            .await?
            .error_for_status()
    };
    match answer.await {
        Ok(_) => Finding::ok("public_url", format!("{url}/healthz answers")),
        Err(error) => Finding::warning(
            "public_url",
            format!(
                "it does not answer; once the server runs, see that it leads to `listen` ({})",
                causes(&error)
            ),
        ),
    }
}
