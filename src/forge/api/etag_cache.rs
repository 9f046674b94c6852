//! Keeps the last reply to each polled call, for when the forge says that nothing has changed.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use http::{StatusCode, header};

use super::{Call, Reply};

/// A reply that has not been asked for in this long is dropped. Many are about one commit, and are
/// never wanted again.
const LIFETIME: Duration = Duration::from_secs(6 * 3600);

/// The cached replies, by `slot`.
#[derive(Default)]
pub struct EtagCache(HashMap<String, Cached>);

struct Cached {
    /// The whole path, query included, that the reply answers.
    path: String,
    reply: Reply,
    used_at: Instant,
}

impl EtagCache {
    pub fn recall(&mut self, call: &Call, now: Instant) -> Option<Reply> {
        let cached = self.0.get_mut(&slot(call))?;
        cached.used_at = now;
        (cached.path == call.path).then(|| cached.reply.clone())
    }

    /// Returns the full reply to a polled call. A 304 is replaced by `known`, the cached reply
    /// whose ETag the request carried. A 200 that has an ETag is cached.
    pub fn complete(
        &mut self,
        call: &Call,
        reply: Reply,
        known: Option<Reply>,
        now: Instant,
    ) -> Reply {
        if let Some(mut known) = known.filter(|_| reply.status == StatusCode::NOT_MODIFIED) {
            known.headers.remove(header::DATE);
            known.headers.extend(
                reply
                    .headers
                    .get(header::DATE)
                    .map(|date| (header::DATE, date.clone())),
            );
            known.is_cached = true;
            return known;
        }
        if reply.status == StatusCode::OK && reply.etag().is_some() {
            self.0
                .retain(|_, cached| now.duration_since(cached.used_at) < LIFETIME);
            let cached = Cached {
                path: call.path.clone(),
                reply: reply.clone(),
                used_at: now,
            };
            self.0.insert(slot(call), cached);
        }
        reply
    }
}

/// Returns the cache key of a call. There is one for each page of each resource, whatever the rest
/// of the query, so that a query with a time in it replaces the one before.
fn slot(call: &Call) -> String {
    let resource = call.subject().split('?').next().unwrap_or_default();
    format!(
        "{resource} {}",
        call.path.rsplit_once("&page=").unwrap_or_default().1
    )
}

#[cfg(test)]
mod tests {
    use http::HeaderMap;

    use super::*;

    #[test]
    fn a_reply_is_kept_only_while_it_is_asked_for() {
        let headers = HeaderMap::from_iter([(header::ETAG, "\"1\"".parse().unwrap())]);
        let reply = Reply::new(StatusCode::OK, headers, "[]");
        let [pulls, old_head, new_head] =
            ["/pulls", "/commits/a/statuses", "/commits/b/statuses"].map(Call::get);
        let start = Instant::now();
        let mut cache = EtagCache::default();
        cache.complete(&pulls, reply.clone(), None, start);
        cache.complete(&old_head, reply.clone(), None, start);
        cache.recall(&pulls, start + LIFETIME / 2);

        let end = start + LIFETIME;
        cache.complete(&new_head, reply, None, end);
        let kept = [pulls, old_head, new_head].map(|call| cache.recall(&call, end).is_some());
        assert_eq!(kept, [true, false, true]);
    }
}
