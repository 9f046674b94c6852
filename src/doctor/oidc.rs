//! Checks the OIDC issuer as a cloud would: from outside, at its public address.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Finding, Report};
use crate::app::issuer::{DISCOVERY_PATH, Issuer};
use crate::app::shared::Shared;
use crate::config::Settings;
use crate::util::text::in_full;

const SUBJECT: &str = "oidc";
const TIMEOUT: Duration = Duration::from_secs(10);

pub async fn check(settings: &Settings, shared: &Result<Shared>, report: Report<'_>) {
    let Some(settings) = &settings.oidc else {
        return;
    };
    report(match shared {
        Ok(shared) => Finding::of(SUBJECT, compare(Issuer { settings, shared }).await),
        Err(error) => Finding::warning(SUBJECT, format!("it is not checked: {}", in_full(error))),
    });
}

async fn compare(issuer: Issuer<'_>) -> Result<String> {
    let url = &issuer.settings.issuer;
    let discovery = fetch(&format!("{url}{DISCOVERY_PATH}")).await?;
    ensure!(
        discovery["issuer"] == url.as_str(),
        "{url} says that the issuer is {}; publish what `planwire oidc discovery` prints",
        discovery["issuer"]
    );
    let keys_url = discovery["jwks_uri"].as_str().unwrap_or_default();
    let published = fetch(keys_url).await?;
    let own = issuer.key_set().await?;
    let [published, own] =
        [&published, &own].map(|set| set["keys"].as_array().cloned().unwrap_or_default());
    ensure!(
        !own.is_empty(),
        "there is no signing key yet; restart the server"
    );
    let is_published = |key: &&Value| {
        published
            .iter()
            .any(|it| it["kid"] == key["kid"] && it["n"] == key["n"])
    };
    if let Some(key) = own.iter().find(|key| !is_published(key)) {
        anyhow::bail!(
            "{keys_url} lacks the key {}; publish what `planwire oidc keys` prints",
            key["kid"]
        );
    }
    Ok(format!("{url} publishes every signing key"))
}

async fn fetch(url: &str) -> Result<Value> {
    let fetching = async {
        let client = reqwest::Client::builder().timeout(TIMEOUT).build()?;
        client
            .get(url)
            .send()
            .await?
            .error_for_status()?
            .json()
            .await
    };
    let advice = || {
        format!(
            "cannot read {url}, and so no cloud could; lead it to `listen`, or to a static copy"
        )
    };
    fetching.await.with_context(advice)
}
