//! Opens connections to Slack, through the proxy that the environment names. Neither slack-morphism
//! nor the WebSocket client looks for one itself.

use std::sync::Arc;
use std::task::{Context, Poll};

use anyhow::Context as _;
use axum::BoxError;
use futures_util::future::BoxFuture;
use http::Uri;
use http::uri::Scheme;
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use tokio::net::TcpStream;
use tower_service::Service;

/// A connection to Slack, direct or through a proxy. It has TLS only if it leads to a proxy that
/// uses TLS. The caller must add TLS with Slack itself.
pub type Line = MaybeHttpsStream<TokioIo<TcpStream>>;

#[derive(Clone)]
pub struct Dialer {
    proxies: Arc<Matcher>,
    tcp: HttpConnector,
    tls: Arc<ClientConfig>,
}

impl Dialer {
    pub fn from_environment() -> anyhow::Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        let tls = ClientConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions()?
            .with_native_roots()
            .context("cannot set up HTTPS; are CA certificates installed?")?
            .with_no_client_auth();
        Ok(Self {
            proxies: Arc::new(Matcher::from_env()),
            tcp,
            tls: Arc::new(tls),
        })
    }

    pub fn with_tls(&self) -> HttpsConnector<Self> {
        HttpsConnector::from((self.clone(), self.tls.clone()))
    }

    pub async fn dial(mut self, destination: Uri) -> Result<Line, BoxError> {
        // Slack always has TLS, and proxies tunnel nothing else.
        let has_tls = destination.scheme() == Some(&Scheme::HTTPS);
        let Some(proxy) = self.proxies.intercept(&destination).filter(|_| has_tls) else {
            return Ok(Line::Http(self.tcp.call(destination).await?));
        };
        let mut tunnel = Tunnel::new(
            proxy.uri().clone(),
            HttpsConnector::from((self.tcp, self.tls)),
        );
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        let through =
            |error| anyhow::Error::new(error).context(format!("through the proxy {}", proxy.uri()));
        Ok(tunnel.call(destination).await.map_err(through)?)
    }
}

impl Service<Uri> for Dialer {
    type Response = Line;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Line, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, destination: Uri) -> Self::Future {
        Box::pin(self.clone().dial(destination))
    }
}
