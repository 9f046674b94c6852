//! Calls the gitlab crate's endpoints through `Api`.
//!
//! The crate's own client is not used: it has no timeout, calls GitLab as it is built, sends the
//! token wherever it is redirected, and takes a short page for the last.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use gitlab::api::Endpoint;
use serde::de::DeserializeOwned;
use url::Url;

use crate::config::ForgeSettings;
use crate::domain::remote::rate_limit::Throttle;
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::forge::api::{Api, ApiOptions, Bearer, Call, ErrorHints, Listing, Reply};

const API_OPTIONS: ApiOptions = ApiOptions {
    page_size: ("per_page", 100),
    // GitLab.com takes 60 notes in a minute.
    writes: Throttle::new(20, Duration::from_millis(1_500)),
    advice: ErrorHints::of_token(
        "its account needs the Developer role, and on a protected branch, the right to merge",
    ),
};

pub struct Client(Api);

impl Client {
    pub fn new(settings: &ForgeSettings) -> anyhow::Result<Self> {
        let root = settings
            .api_url
            .as_ref()
            .map_or_else(|| format!("{}/api/v4", settings.url()), ToString::to_string);
        Ok(Self(Api::new(
            &root,
            Arc::new(Bearer::new(settings.token()?)?),
            API_OPTIONS,
        )))
    }

    pub fn root(&self) -> &str {
        self.0.root()
    }

    pub fn calls_left(&self) -> Option<u64> {
        self.0.calls_left()
    }

    pub async fn one<T: DeserializeOwned>(&self, call: Call) -> RemoteResult<T> {
        self.0.call(call).await?.json()
    }

    pub async fn send(&self, call: Call) -> RemoteResult<()> {
        self.0.send(call).await
    }

    pub async fn all<T: DeserializeOwned>(&self, call: Call) -> RemoteResult<Vec<T>> {
        Ok(self.listing(call).await?.items)
    }

    pub async fn listing<T: DeserializeOwned>(&self, call: Call) -> RemoteResult<Listing<T>> {
        self.0.listing(call, Reply::json).await
    }
}

/// Turns the result of an endpoint's builder into a `Call`.
pub fn call(built: Result<impl Endpoint, impl Display>) -> RemoteResult<Call> {
    let invalid = |why: &dyn Display| {
        RemoteError::Invalid(format!("GitLab would not take this request: {why}"))
    };
    let endpoint = built.map_err(|error| invalid(&error))?;
    // The crate writes parameters only into a URL.
    let mut scratch = Url::parse("query:").map_err(|error| invalid(&error))?;
    endpoint.parameters().add_to_url(&mut scratch);
    let query = scratch
        .query()
        .filter(|query| !query.is_empty())
        .map(|query| format!("?{query}"));
    let mut call = Call::new(
        endpoint.method(),
        format!("/{}{}", endpoint.endpoint(), query.unwrap_or_default()),
    );
    call.body = endpoint.body().map_err(|error| invalid(&error))?;
    Ok(call)
}

/// Builds a call that the gitlab crate has no endpoint for. `rest` is the path below the project.
pub fn below_project(method: http::Method, project: &str, rest: &str) -> Call {
    Call::new(
        method,
        format!(
            "/projects/{}/{rest}",
            gitlab::api::common::path_escaped(project)
        ),
    )
}

pub fn below_merge_request(method: http::Method, project: &str, number: u64, rest: &str) -> Call {
    below_project(method, project, &format!("merge_requests/{number}/{rest}"))
}
