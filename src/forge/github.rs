//! GitHub and GitHub Enterprise Server, through octocrab.

use anyhow::Context;
use async_trait::async_trait;
use http::Method;
use octocrab::Octocrab;
use octocrab::service::middleware::retry::RetryConfig;
use serde_json::Value;

use super::http::{Reply, client, unreachable};
use super::rest::{Dialect, RestForge};
use super::{webhook, wire};
use crate::config::ForgeSettings;
use crate::domain::remote::RemoteResult;

pub struct GitHub(Octocrab);

impl GitHub {
    pub fn new(settings: &ForgeSettings) -> anyhow::Result<Self> {
        let api = settings.api_url.as_ref().map_or_else(|| api_of(settings.url()), ToString::to_string);
        // By default octocrab resends a failed write at once, which posts the same comment four times.
        let builder = Octocrab::builder().base_uri(api)?.add_retry_config(RetryConfig::None);
        let octocrab = builder.personal_token(settings.token.expose().to_owned()).build_with_reqwest(client()?);
        octocrab.map(Self).context("cannot set up the GitHub client")
    }
}

fn api_of(web: &str) -> String {
    match web.strip_prefix("https://") {
        Some(host) if host == "github.com" || host.ends_with(".ghe.com") => format!("https://api.{host}"),
        _ => format!("{web}/api/v3"),
    }
}

#[async_trait]
impl Dialect for GitHub {
    const WEBHOOKS: webhook::Format = webhook::Format {
        signature_headers: &["x-hub-signature-256"],
        signature_prefix: "sha256=",
        event_headers: &["x-github-event"],
        delivery_headers: &["x-github-delivery"],
        pull_events: &[
            (
                "pull_request",
                &["opened", "reopened", "synchronize", "edited", "closed", "ready_for_review", "converted_to_draft"],
            ),
            ("pull_request_review", &["submitted", "dismissed"]),
        ],
    };
    const LARGEST_PAGE: &str = "per_page=100";

    async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> RemoteResult<Reply> {
        let exchange = async {
            let request = self.0.build_request(http::Request::builder().method(method).uri(path), body)?;
            let response = self.0.execute(request).await?;
            let (status, headers) = (response.status(), response.headers().clone());
            Ok::<_, octocrab::Error>(Reply { status, headers, body: self.0.body_to_string(response).await? })
        };
        exchange.await.map_err(|error| unreachable(&error))
    }

    async fn pulls_of_commit(forge: &RestForge<Self>, commit_path: &str) -> RemoteResult<Vec<wire::Pull>> {
        forge.list(&format!("{commit_path}/pulls")).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_github_has_its_api_in_its_own_place() {
        assert_eq!(api_of("https://github.com"), "https://api.github.com");
        assert_eq!(api_of("https://acme.ghe.com"), "https://api.acme.ghe.com");
        assert_eq!(api_of("https://git.acme.example"), "https://git.acme.example/api/v3");
    }
}
