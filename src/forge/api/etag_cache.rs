//! The last answer to each call that is polled, for when the forge says that nothing has changed.

use std::collections::HashMap;

use http::{StatusCode, header};

use super::{Call, Reply};

/// Each holds the whole path that it answers.
#[derive(Default)]
pub struct EtagCache(HashMap<String, (String, Reply)>);

impl EtagCache {
    pub fn recall(&self, call: &Call) -> Option<Reply> {
        self.0
            .get(&slot(call))
            .filter(|(asked, _)| *asked == call.path)
            .map(|(_, reply)| reply.clone())
    }

    /// Fills in a 304 from `known`, which is what the request asked about, and remembers any other success.
    pub fn complete(&mut self, call: &Call, reply: Reply, known: Option<Reply>) -> Reply {
        if let Some(mut known) = known.filter(|_| reply.status == StatusCode::NOT_MODIFIED) {
            known.headers.remove(header::DATE);
            known.headers.extend(
                reply
                    .headers
                    .get(header::DATE)
                    .map(|date| (header::DATE, date.clone())),
            );
            known.is_remembered = true;
            return known;
        }
        if reply.status == StatusCode::OK && reply.etag().is_some() {
            self.0
                .insert(slot(call), (call.path.clone(), reply.clone()));
        }
        reply
    }
}

/// One for each page of each resource, so that a query with a time in it replaces the one before.
fn slot(call: &Call) -> String {
    let resource = call.subject().split('?').next().unwrap_or_default();
    format!(
        "{resource} {}",
        call.path.rsplit_once("&page=").unwrap_or_default().1
    )
}
