//! Checks each `[[notify]]`.

use super::{ConfigError, require};
use crate::config::values::is_https_or_loopback;
use crate::config::{NotifyKind, NotifySettings, Secret, Settings, Topic};

pub(super) fn check(settings: &Settings) -> Result<(), ConfigError> {
    for (place, endpoint) in settings.notify.iter().enumerate() {
        let index = place.to_string();
        let check =
            |holds, key: &str, advice: &str| require(holds, &["notify", &index, key], advice);
        check(
            is_https_or_loopback(endpoint.url()),
            "url",
            "write a URL that starts with https://, or with http:// on loopback",
        )?;
        for (key, is_empty) in [
            ("events", endpoint.events.as_ref().map(Vec::is_empty)),
            ("repos", endpoint.repos.as_ref().map(Vec::is_empty)),
            ("projects", endpoint.projects.as_ref().map(Vec::is_empty)),
        ] {
            let advice = "an empty list matches nothing; fill it in, or leave the key out";
            check(is_empty != Some(true), key, advice)?;
        }
        let secret_of = |it: &NotifySettings| it.secret.as_ref().and_then(Secret::signing_key);
        let mut earlier = settings.notify[..place].iter();
        check(
            earlier.all(|it| it.id() != endpoint.id() || secret_of(it) == secret_of(endpoint)),
            "secret",
            "an earlier entry posts to this `url` with another secret; use the same one",
        )?;
        match endpoint.kind {
            NotifyKind::Pagerduty => check_pagerduty(endpoint, check)?,
            NotifyKind::Webhook => check_webhook(endpoint, check)?,
        }
    }
    Ok(())
}

fn check_pagerduty(
    endpoint: &NotifySettings,
    check: impl Fn(bool, &str, &str) -> Result<(), ConfigError>,
) -> Result<(), ConfigError> {
    check(
        endpoint.routing_key.is_some(),
        "routing_key",
        "add the Integration Key of an Events API v2 integration",
    )?;
    check(
        endpoint.secret.is_none(),
        "secret",
        r#"it is for `kind = "webhook"`; remove it"#,
    )?;
    check(
        !endpoint
            .events
            .iter()
            .flatten()
            .any(|it| *it == Topic::Apply),
        "events",
        r#"only "incident" and "drift" can page someone"#,
    )
}

fn check_webhook(
    endpoint: &NotifySettings,
    check: impl Fn(bool, &str, &str) -> Result<(), ConfigError>,
) -> Result<(), ConfigError> {
    check(endpoint.url.is_some(), "url", "add the address to post to")?;
    let key = endpoint.secret.as_ref().and_then(Secret::signing_key);
    check(
        key.is_some_and(|key| (24..=64).contains(&key.len())),
        "secret",
        "use `whsec_` and then 24 to 64 bytes in base64; `echo whsec_$(openssl rand -base64 32)` makes one",
    )?;
    check(
        endpoint.routing_key.is_none(),
        "routing_key",
        r#"it is for `kind = "pagerduty"`; remove it"#,
    )
}
