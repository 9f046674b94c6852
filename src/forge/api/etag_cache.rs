//! Keeps the last reply to each polled call, for when the forge says that nothing has changed.

use std::collections::HashMap;

use http::{StatusCode, header};

use super::{Call, Reply};

/// The cached replies, by `slot`. Each is stored with the whole path, query included, that it
/// answers.
#[derive(Default)]
pub struct EtagCache(HashMap<String, (String, Reply)>);

impl EtagCache {
    pub fn recall(&self, call: &Call) -> Option<Reply> {
        self.0
            .get(&slot(call))
            .filter(|(asked, _)| *asked == call.path)
            .map(|(_, reply)| reply.clone())
    }

    /// Returns the full reply to a polled call. A 304 is replaced by `known`, the cached reply
    /// whose ETag the request carried. A 200 that has an ETag is cached.
    pub fn complete(&mut self, call: &Call, reply: Reply, known: Option<Reply>) -> Reply {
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
                .insert(slot(call), (call.path.clone(), reply.clone()));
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
