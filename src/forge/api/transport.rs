//! Carries a request to a forge, with the credentials that it needs.

use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;

use super::{Call, Reply};
use crate::config::Secret;
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::util::text::causes;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(30);

#[async_trait]
pub trait Transport: Send + Sync {
    /// Adds credentials to `request` and sends it. `request` is made from `call`, but has another
    /// URL after a redirect.
    async fn send(&self, call: &Call, request: http::Request<Vec<u8>>) -> RemoteResult<Reply>;

    /// Names the quota that a call counts against. Calls with the same quota share a rate limit.
    fn quota(&self, _: &Call) -> String {
        String::new()
    }
}

/// A transport that sends one fixed token with every request.
pub struct Bearer {
    client: reqwest::Client,
    token: Secret,
}

impl Bearer {
    pub fn new(token: &Secret) -> anyhow::Result<Self> {
        Ok(Self {
            client: client()?,
            token: token.clone(),
        })
    }
}

#[async_trait]
impl Transport for Bearer {
    async fn send(&self, _: &Call, request: http::Request<Vec<u8>>) -> RemoteResult<Reply> {
        let exchange = async {
            let request =
                reqwest::RequestBuilder::from_parts(self.client.clone(), request.try_into()?);
            let response = request.bearer_auth(self.token.expose()).send().await?;
            let status = response.status();
            let headers = response.headers().clone();
            Ok::<_, reqwest::Error>(Reply::new(status, headers, &response.text().await?))
        };
        exchange.await.map_err(|error| unreachable(&error))
    }
}

/// Builds the HTTP client for a forge. It follows no redirect, as `Api` decides which are safe.
pub fn client() -> anyhow::Result<reqwest::Client> {
    let builder = reqwest::Client::builder()
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(TIMEOUT);
    let builder = builder
        .redirect(reqwest::redirect::Policy::none())
        .user_agent("planwire");
    builder
        .build()
        .context("cannot set up HTTPS; are CA certificates installed?")
}

pub fn unreachable(error: &(dyn std::error::Error + 'static)) -> RemoteError {
    RemoteError::Unavailable(format!("cannot reach the forge: {}", causes(error)))
}
