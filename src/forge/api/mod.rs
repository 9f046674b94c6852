//! The HTTP client for every call to a forge's API, which handles rate limits, pages, redirects and
//! caching in one place.
//!
//! Nothing here retries a write. A call that fails is left to its job, which first checks whether
//! it took effect.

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
/// The longest time until a quota resets that is believed.
const MAX_WINDOW: Duration = Duration::from_secs(24 * 3600);

/// What differs between one forge's API and another's.
pub struct ApiOptions {
    /// The name of the query parameter for the size of a page, and the largest value that it takes.
    pub page_size: (&'static str, usize),
    pub writes: Throttle,
    pub advice: ErrorHints,
}

/// A client for one forge's API.
pub struct Api {
    root: String,
    transport: Arc<dyn Transport>,
    page_size: (&'static str, usize),
    advice: ErrorHints,
    /// Paces writes. The lock is held for the length of a write, so that they go one at a time.
    writes: tokio::sync::Mutex<Throttle>,
    pauses: Mutex<Pauses>,
    /// For each quota, the number of calls that are left, and when that number resets.
    allowances: Mutex<HashMap<String, (u64, Instant)>>,
    etag_cache: Mutex<EtagCache>,
    circuit_breaker: CircuitBreaker,
}

/// One request to a forge's API, without its credentials.
#[derive(Clone)]
pub struct Call {
    pub method: Method,
    /// The path below the root of the API, with its query.
    pub path: String,
    /// The content type and the bytes of the body.
    pub body: Option<(&'static str, Vec<u8>)>,
    on_behalf_of: Option<String>,
    is_polled: bool,
    is_write: bool,
}

/// The items from all pages of a list.
pub struct Listing<T> {
    pub items: Vec<T>,
    /// When the first page was read, by the forge's clock.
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

    /// Makes the call use the credentials for `path`, instead of those for its own path.
    pub fn on_behalf_of(self, path: String) -> Self {
        Self {
            on_behalf_of: Some(path),
            ..self
        }
    }

    /// Marks the call as one that changes nothing, whatever its method, so it is not paced as a
    /// write.
    pub fn read_only(self) -> Self {
        Self {
            is_write: false,
            ..self
        }
    }

    /// The path that decides which credentials the call gets: its own, unless `on_behalf_of` gave
    /// another.
    pub fn subject(&self) -> &str {
        self.on_behalf_of.as_ref().unwrap_or(&self.path)
    }

    /// Marks the call as one that is made again and again. Its reply is cached, and the forge is
    /// asked only whether that has changed. On GitHub, a "not modified" costs no quota.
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
            etag_cache: Default::default(),
            circuit_breaker: Default::default(),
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

    /// Like `list`, for a list that is asked for again and again. See `Call::polled`.
    pub async fn list_polled<T: DeserializeOwned>(&self, path: &str) -> RemoteResult<Vec<T>> {
        let call = Call::get(path).polled();
        Ok(self.listing(call, Reply::json).await?.items)
    }

    /// Reads all pages of a list. Pages are asked for by number, so the token is never sent to
    /// where a `Link` header points.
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
            let may_have_grown = reply.is_cached && found.len() == size;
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

    /// Sends the call, and turns any reply but a success into an error.
    pub async fn call(&self, call: Call) -> RemoteResult<Reply> {
        self.checked(self.exchange(&call).await?, &call)
    }

    /// Like `call`, where the body of the reply does not matter.
    pub async fn send(&self, call: Call) -> RemoteResult<()> {
        self.call(call).await.map(drop)
    }

    /// Returns the reply if it is a success, and otherwise an error that says what to do about it.
    pub fn checked(&self, reply: Reply, call: &Call) -> RemoteResult<Reply> {
        reply.checked(call, &self.advice)
    }

    /// Sends the call within the rate limits, and returns the reply whatever its status. The
    /// exception is a reply that reports a rate limit, which pauses its quota and becomes an error.
    pub async fn exchange(&self, call: &Call) -> RemoteResult<Reply> {
        let quota = self.transport.quota(call);
        self.check_pause(&quota)?;
        // Forges have a separate limit on writes. Hitting it must not pause reads too, or a merge
        // would go unseen.
        let narrowest = if call.is_write {
            format!("{quota} writes")
        } else {
            quota.clone()
        };
        let mut turn = None;
        if call.is_write {
            self.check_pause(&narrowest)?;
            let wait = turn.insert(self.writes.lock().await).book(Instant::now());
            tokio::time::sleep(wait).await;
            // Another call may have hit a limit during the wait.
            self.check_pause(&quota)?;
            self.check_pause(&narrowest)?;
        }
        let cached = call
            .is_polled
            .then(|| self.etag_cache.lock().recall(call, Instant::now()))
            .flatten();
        let etag = cached.as_ref().and_then(Reply::etag);
        let reply = self.circuit_breaker.guard(self.follow(call, etag)).await?;
        self.record_rate_limit(&reply, &quota, &narrowest)?;
        Ok(if call.is_polled {
            self.etag_cache
                .lock()
                .complete(call, reply, cached, Instant::now())
        } else {
            reply
        })
    }

    fn check_pause(&self, quota: &str) -> RemoteResult<()> {
        self.pauses.lock().check(quota, Instant::now())
    }

    /// Records what a reply says of the rate limit, and fails if the call was refused for it. Such a
    /// refusal pauses only `narrowest`, unless the whole of `quota` is used up.
    fn record_rate_limit(&self, reply: &Reply, quota: &str, narrowest: &str) -> RemoteResult<()> {
        let now = Instant::now();
        if let Some((left, until_reset)) = reply.allowance().filter(|_| reply.is_of_main_quota()) {
            let resets_at = now + until_reset.min(MAX_WINDOW);
            self.allowances
                .lock()
                .insert(quota.to_owned(), (left, resets_at));
        }
        match reply.limit() {
            Some(Limit::Hit(asked)) => {
                let is_spent = reply.allowance().is_some_and(|(left, _)| left == 0);
                let paused = if is_spent { quota } else { narrowest };
                let pause = self.pauses.lock().begin(paused, asked, now);
                Err(RemoteError::RateLimited(pause))
            }
            Some(Limit::Spent(reset)) => {
                self.pauses.lock().begin(quota, Some(reset), now);
                Ok(())
            }
            None => Ok(()),
        }
    }

    /// Sends the call, and follows the redirects that are safe.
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

/// Percent-encodes text for use as one segment of a path, or one value of a query.
pub fn encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes())
        .collect::<String>()
        .replace('+', "%20")
}
