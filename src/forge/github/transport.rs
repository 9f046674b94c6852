//! Sends requests through octocrab, with an account's token, an installation's, or an App's own
//! signature.

use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use http::{HeaderValue, StatusCode, header};
use octocrab::{Octocrab, OctocrabBuilder};

use super::GitHub;
use super::installation::TokenScope;
use crate::config::{PrivateKey, Secret};
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::forge::api::{Call, Reply, Transport, client, unreachable};

const PERMISSION_RECHECK: Duration = Duration::from_secs(5);

type Request = http::Request<Vec<u8>>;

/// The `Transport` for GitHub.
pub struct Octo {
    octocrab: Octocrab,
    /// Where tokens come from. `None` if octocrab signs each request as the App.
    tokens: Option<GitHub>,
}

impl Octo {
    pub fn with_tokens(root: &str, tokens: GitHub) -> anyhow::Result<Self> {
        let octocrab = Octocrab::builder()
            .base_uri(origin(root)?)?
            .build_with_reqwest(client()?)?;
        Ok(Self {
            octocrab,
            tokens: Some(tokens),
        })
    }

    pub fn as_app(root: &str, id: u64, key: &PrivateKey) -> anyhow::Result<Self> {
        let builder = OctocrabBuilder::new()
            .app_from_rsa_pem(id.into(), key.expose())
            .ok();
        let builder = builder.context(
            "the App's private key is not an RSA key in PEM; use the file that GitHub gave you",
        )?;
        Ok(Self {
            octocrab: builder
                .base_uri(origin(root)?)?
                .build_with_reqwest(client()?)?,
            tokens: None,
        })
    }

    async fn execute(&self, mut request: Request, token: Option<&Secret>) -> RemoteResult<Reply> {
        if let Some(token) = token {
            let mut value =
                HeaderValue::try_from(format!("Bearer {}", token.expose())).map_err(|_| {
                    RemoteError::Denied("the token has a character that no token has".to_owned())
                })?;
            value.set_sensitive(true);
            request.headers_mut().insert(header::AUTHORIZATION, value);
        }
        request.headers_mut().insert(
            header::ACCEPT,
            HeaderValue::from_static("application/vnd.github+json"),
        );
        let exchange = async {
            let response = self.octocrab.execute(request).await?;
            let status = response.status();
            let headers = response.headers().clone();
            Ok::<_, octocrab::Error>(Reply::new(
                status,
                headers,
                &self.octocrab.body_to_string(response).await?,
            ))
        };
        exchange.await.map_err(|error| unreachable(&error))
    }
}

#[async_trait]
impl Transport for Octo {
    async fn send(&self, call: &Call, request: Request) -> RemoteResult<Reply> {
        let app = match &self.tokens {
            None => return self.execute(request, None).await,
            Some(GitHub::Account(token)) => return self.execute(request, Some(token)).await,
            Some(GitHub::App(app)) => app,
        };
        let place = TokenScope::of(call.subject());
        let token = app.api_token(&place).await?;
        let reply = self.execute(request.clone(), Some(&token)).await?;
        // A token keeps the permissions that it was made with, so only a new one shows that more
        // have been given.
        if reply.status == StatusCode::FORBIDDEN
            && reply.message().contains("not accessible by integration")
        {
            app.discard(&token, PERMISSION_RECHECK).await;
        }
        if reply.status != StatusCode::UNAUTHORIZED {
            return Ok(reply);
        }
        // A token can be revoked before its time. GitHub has not acted on the request, so it can be
        // sent again.
        app.discard(&token, Duration::ZERO).await;
        self.execute(request, Some(&app.api_token(&place).await?))
            .await
    }

    /// Names the quota by API and, for an App, by account. Each installation has limits of its own,
    /// and GraphQL is counted apart from the rest.
    fn quota(&self, call: &Call) -> String {
        let resource = if matches!(call.path.as_str(), "/graphql" | "/../graphql") {
            "graphql"
        } else {
            "core"
        };
        match &self.tokens {
            Some(GitHub::App(_)) => {
                format!("{resource} {}", TokenScope::of(call.subject()).owner())
            }
            _ => resource.to_owned(),
        }
    }
}

/// Returns the origin of the API, for octocrab's base URI. Requests come with whole URLs, so
/// octocrab only has to know where it may send the App's signature.
fn origin(root: &str) -> anyhow::Result<String> {
    Ok(url::Url::parse(root)?.origin().ascii_serialization())
}
