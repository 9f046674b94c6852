//! Gitea, and Forgejo, which has the same API.

use async_trait::async_trait;
use http::Method;
use serde_json::Value;

use super::http::{Reply, client, unreachable};
use super::rest::{Dialect, RestForge};
use super::{webhook, wire};
use crate::config::{ForgeSettings, Secret};
use crate::domain::commit::CommitId;
use crate::domain::pull::RepoName;
use crate::domain::remote::{RemoteError, RemoteResult};

pub struct Gitea {
    client: reqwest::Client,
    api: String,
    token: Secret,
}

impl Gitea {
    pub fn new(settings: &ForgeSettings) -> anyhow::Result<Self> {
        let api = settings.api_url.as_ref().map_or_else(|| format!("{}/api/v1", settings.url()), ToString::to_string);
        Ok(Self { client: client()?, api, token: settings.token.clone() })
    }
}

#[async_trait]
impl Dialect for Gitea {
    const WEBHOOKS: webhook::Format = webhook::Format {
        signature_headers: &["x-gitea-signature", "x-forgejo-signature"],
        signature_prefix: "",
        event_headers: &["x-gitea-event", "x-forgejo-event"],
        delivery_headers: &["x-gitea-delivery", "x-forgejo-delivery"],
        pull_events: &[
            ("pull_request", &["opened", "reopened", "synchronized", "edited", "closed"]),
            ("pull_request_approved", &["reviewed"]),
            ("pull_request_rejected", &["reviewed"]),
        ],
    };
    const LARGEST_PAGE: &str = "limit=50";

    async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> RemoteResult<Reply> {
        let mut request = self.client.request(method, format!("{}{path}", self.api)).bearer_auth(self.token.expose());
        if let Some(body) = body {
            request = request.json(body);
        }
        let exchange = async {
            let response = request.send().await?;
            let (status, headers) = (response.status(), response.headers().clone());
            Ok::<_, reqwest::Error>(Reply { status, headers, body: response.text().await? })
        };
        exchange.await.map_err(|error| unreachable(&error))
    }

    async fn pulls_of_commit(forge: &RestForge<Self>, commit_path: &str) -> RemoteResult<Vec<wire::Pull>> {
        match forge.get(&format!("{commit_path}/pull")).await {
            Err(RemoteError::NotFound(_)) => Ok(Vec::new()),
            found => found.map(|pull| vec![pull]),
        }
    }

    /// Gitea gives the branch's tip as the head, even when the branch has moved on since the merge.
    async fn merged_head(forge: &RestForge<Self>, repo: &RepoName, number: u64) -> RemoteResult<Option<CommitId>> {
        match forge.get::<Value>(&format!("/repos/{}/git/refs/pull/{number}/head", repo.path)).await {
            Err(RemoteError::NotFound(_)) => Ok(None),
            // The answer is one reference or a list of them.
            found => {
                found.map(|found| serde_json::from_value(found.get(0).unwrap_or(&found)["object"]["sha"].clone()).ok())
            }
        }
    }
}
