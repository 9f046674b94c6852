//! The one way in which a forge's API is called, so that every call keeps to the same manners.
//!
//! Nothing here sends a write twice. A call that fails is left to its job, which first looks at what became of it.

mod circuit_breaker;
mod etag_cache;
mod reply;
mod transport;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{HeaderValue, Method, header};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use self::circuit_breaker::CircuitBreaker;
use self::etag_cache::EtagCache;
use self::reply::Limit;
pub use self::reply::{ErrorHints, Reply};
pub use self::transport::{Bearer, Transport, client, unreachable};
use crate::domain::Timestamp;
use crate::domain::remote::rate_limit::{Pauses, Throttle};
use crate::domain::remote::{RemoteError, RemoteResult};

const MAX_REDIRECTS: usize = 3;
const MAX_WINDOW: Duration = Duration::from_secs(24 * 3600);

/// What differs between one forge's API and another's.
pub struct ApiOptions {
    /// The name of the parameter, and the most that it takes.
    pub page_size: (&'static str, usize),
    pub writes: Throttle,
    pub advice: ErrorHints,
}

pub struct Api {
    root: String,
    transport: Arc<dyn Transport>,
    page_size: (&'static str, usize),
    advice: ErrorHints,
    /// Held for the length of a write, so that they go one at a time.
    writes: tokio::sync::Mutex<Throttle>,
    pauses: Mutex<Pauses>,
    /// By quota, the calls that are left, and until when.
    allowances: Mutex<HashMap<String, (u64, Instant)>>,
    memory: Mutex<EtagCache>,
    silence: CircuitBreaker,
}

#[derive(Clone)]
pub struct Call {
    pub method: Method,
    /// Below the root of the API, with its query.
    pub path: String,
    /// With its content type.
    pub body: Option<(&'static str, Vec<u8>)>,
    on_behalf_of: Option<String>,
    is_polled: bool,
    is_write: bool,
}

pub struct Listing<T> {
    pub items: Vec<T>,
    /// When it was begun, by the forge's clock.
    pub read_at: Timestamp,
}

impl Call {
    pub fn new(method: Method, path: impl Into<String>) -> Self {
        let is_write = method != Method::GET;
        Self {
            method,
            path: path.into(),
            body: None,
            on_behalf_of: None,
            is_polled: false,
            is_write,
        }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path)
    }

    pub fn json(self, body: &Value) -> Self {
        Self {
            body: Some(("application/json", body.to_string().into_bytes())),
            ..self
        }
    }

    /// For a call that needs the credentials of another path than its own.
    pub fn on_behalf_of(self, path: String) -> Self {
        Self {
            on_behalf_of: Some(path),
            ..self
        }
    }

    /// For a call that changes nothing, whatever its method.
    pub fn read_only(self) -> Self {
        Self {
            is_write: false,
            ..self
        }
    }

    pub fn subject(&self) -> &str {
        self.on_behalf_of.as_ref().unwrap_or(&self.path)
    }

    /// For what is read again and again. The forge is asked only whether it has changed, which GitHub does for free.
    pub fn polled(self) -> Self {
        Self {
            is_polled: true,
            ..self
        }
    }
}

impl Api {
    pub fn new(root: &str, transport: Arc<dyn Transport>, options: ApiOptions) -> Self {
        let ApiOptions {
            page_size,
            writes,
            advice,
        } = options;
        Self {
            root: root.to_owned(),
            transport,
            page_size,
            advice,
            writes: writes.into(),
            pauses: Default::default(),
            allowances: Default::default(),
            memory: Default::default(),
            silence: Default::default(),
        }
    }

    pub fn root(&self) -> &str {
        &self.root
    }

    pub fn calls_left(&self) -> Option<u64> {
        self.allowances
            .lock()
            .values()
            .filter(|(_, until)| Instant::now() < *until)
            .map(|(left, _)| *left)
            .min()
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> RemoteResult<T> {
        self.call(Call::get(path)).await?.json()
    }

    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> RemoteResult<Vec<T>> {
        Ok(self.listing(Call::get(path), Reply::json).await?.items)
    }

    /// Reads a list to its end. Pages are asked for by number, so the token never goes where a `Link` points.
    pub async fn listing<T>(
        &self,
        call: Call,
        items_of: impl Fn(&Reply) -> RemoteResult<Vec<T>>,
    ) -> RemoteResult<Listing<T>> {
        let (size_name, size) = self.page_size;
        let separator = if call.path.contains('?') { '&' } else { '?' };
        let mut items = Vec::new();
        let mut read_at = None;
        for page in 1.. {
            let path = format!("{}{separator}{size_name}={size}&page={page}", call.path);
            let reply = self
                .call(Call {
                    path,
                    ..call.clone()
                })
                .await?;
            read_at.get_or_insert(reply.time());
            let found = items_of(&reply)?;
            // A full page stays the same when another is added after it.
            let may_have_grown = reply.is_remembered && found.len() == size;
            let is_last = found.is_empty()
                || !(may_have_grown || reply.has_more_than(items.len() + found.len()));
            items.extend(found);
            if is_last {
                break;
            }
        }
        Ok(Listing {
            items,
            read_at: read_at.unwrap_or_default(),
        })
    }

    pub async fn call(&self, call: Call) -> RemoteResult<Reply> {
        self.checked(self.exchange(&call).await?, &call)
    }

    /// An error that says what to do about it, unless the reply is a success.
    pub fn checked(&self, reply: Reply, call: &Call) -> RemoteResult<Reply> {
        reply.checked(call, &self.advice)
    }

    /// Any answer but a rate limit is returned as it is.
    pub async fn exchange(&self, call: &Call) -> RemoteResult<Reply> {
        let quota = self.transport.quota(call);
        self.pauses.lock().check(&quota, Instant::now())?;
        // Forges limit new content by itself, and that must not keep a merge from being read.
        let narrowest = if call.is_write {
            format!("{quota} writes")
        } else {
            quota.clone()
        };
        let mut turn = None;
        if call.is_write {
            self.pauses.lock().check(&narrowest, Instant::now())?;
            let wait = turn.insert(self.writes.lock().await).book(Instant::now());
            tokio::time::sleep(wait).await;
            [&quota, &narrowest]
                .into_iter()
                .try_for_each(|it| self.pauses.lock().check(it, Instant::now()))?;
        }
        let known = call
            .is_polled
            .then(|| self.memory.lock().recall(call))
            .flatten();
        let reply = self
            .silence
            .guard(self.follow(call, known.as_ref().and_then(Reply::etag)))
            .await?;
        if let Some((left, until_reset)) = reply.allowance().filter(|_| reply.is_of_main_quota()) {
            self.allowances.lock().insert(
                quota.clone(),
                (left, Instant::now() + until_reset.min(MAX_WINDOW)),
            );
        }
        match reply.limit() {
            Some(Limit::Hit(asked)) => {
                let is_spent = reply.allowance().is_some_and(|(left, _)| left == 0);
                let paused = if is_spent { &quota } else { &narrowest };
                return Err(RemoteError::RateLimited(self.pauses.lock().begin(
                    paused,
                    asked,
                    Instant::now(),
                )));
            }
            Some(Limit::Spent(reset)) => drop(self.pauses.lock().begin(
                &quota,
                Some(reset),
                Instant::now(),
            )),
            None => {}
        }
        Ok(if call.is_polled {
            self.memory.lock().complete(call, reply, known)
        } else {
            reply
        })
    }

    async fn follow(&self, call: &Call, etag: Option<&HeaderValue>) -> RemoteResult<Reply> {
        let unusable =
            |error: &dyn std::fmt::Display| RemoteError::Invalid(format!("{}: {error}", call.path));
        let mut url =
            Url::parse(&format!("{}{}", self.root, call.path)).map_err(|error| unusable(&error))?;
        let mut redirects_left = MAX_REDIRECTS;
        loop {
            let mut request = http::Request::builder()
                .method(&call.method)
                .uri(url.as_str());
            if let Some(etag) = etag {
                request = request.header(header::IF_NONE_MATCH, etag);
            }
            let request = match &call.body {
                Some((kind, bytes)) => request
                    .header(header::CONTENT_TYPE, *kind)
                    .body(bytes.clone()),
                None => request.body(Vec::new()),
            };
            let reply = self
                .transport
                .send(call, request.map_err(|error| unusable(&error))?)
                .await?;
            match reply
                .redirect(&call.method, &url)
                .filter(|_| redirects_left > 0)
            {
                Some(next) => (url, redirects_left) = (next, redirects_left - 1),
                None => return Ok(reply),
            }
        }
    }
}

/// Text as one segment of a path, or one value of a query.
pub fn encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes())
        .collect::<String>()
        .replace('+', "%20")
}
