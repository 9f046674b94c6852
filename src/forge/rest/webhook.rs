//! Verifies and reads webhooks from GitHub and Gitea, which differ only in their names for things.

use http::HeaderMap;
use serde_json::Value;

use crate::config::Secret;
use crate::domain::outbox::message::COMMENT_MARKER;
use crate::domain::pull::event::Event;
use crate::domain::pull::{RepoName, pull_number};
use crate::forge::delivery::{Delivery, Rejection, is_signed};

type Events = &'static [(&'static str, &'static [&'static str])];
type PullEvent = fn(RepoName, u64) -> Event;

/// One forge's names for the headers, events and actions of its webhooks.
pub struct Format {
    /// The headers that may hold the signature. In this list and the other lists of headers, the
    /// first that is present counts.
    pub signature_headers: &'static [&'static str],
    pub signature_prefix: &'static str,
    pub event_headers: &'static [&'static str],
    pub delivery_headers: &'static [&'static str],
    /// The events, and their actions, that can change a pull's head, base, state or title.
    pub pull_events: Events,
    pub review_events: Events,
    pub comment_events: Events,
}

impl Format {
    pub fn read(
        &self,
        forge: &str,
        secret: Option<&Secret>,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Option<Delivery>, Rejection> {
        let header = |names: &[&str]| {
            names
                .iter()
                .find_map(|name| headers.get(*name)?.to_str().ok())
        };
        let signature = header(self.signature_headers)
            .and_then(|signature| signature.strip_prefix(self.signature_prefix));
        let key = secret.ok_or(Rejection::Closed)?.expose();
        let signature = hex::decode(signature.unwrap_or_default());
        if !signature.is_ok_and(|signature| is_signed(key.as_bytes(), &[body], &signature)) {
            return Err(Rejection::BadSignature);
        }

        let name = header(self.event_headers).ok_or(Rejection::Malformed(
            "the header that names the event is missing",
        ))?;
        let kinds: [(Events, PullEvent); 3] = [
            (self.pull_events, |repo, number| Event::PullChanged {
                repo,
                number,
            }),
            (self.review_events, |repo, number| Event::Reviewed {
                repo,
                number,
            }),
            (self.comment_events, |repo, number| Event::Commented {
                repo,
                number,
            }),
        ];
        let known = kinds.into_iter().find_map(|(events, make)| {
            Some((events.iter().find(|(event, _)| *event == name)?.1, make))
        });
        if known.is_none() && !matches!(name, "push" | "merge_group") {
            return Ok(None);
        }
        let payload = parse(body).ok_or(Rejection::Malformed("the body is not JSON"))?;
        // Comments on issues come under the same name as those on pulls.
        let is_on_issue =
            payload["issue"].is_object() && payload["issue"]["pull_request"].is_null();
        let is_own = payload["comment"]["body"]
            .as_str()
            .is_some_and(|body| body.starts_with(COMMENT_MARKER));
        if is_on_issue
            || is_own
            || known.is_some_and(|(actions, _)| {
                !actions.iter().any(|action| payload["action"] == *action)
            })
        {
            return Ok(None);
        }
        let repo = payload["repository"]["full_name"]
            .as_str()
            .and_then(|path| RepoName::new(forge, path));
        let repo = repo.ok_or(Rejection::Malformed(
            "repository.full_name is missing, or is not owner/name",
        ))?;
        let event = match (
            known,
            payload["ref"]
                .as_str()
                .and_then(|name| name.strip_prefix("refs/heads/")),
        ) {
            (Some((_, make)), _) => {
                let number = ["pull_request", "issue"]
                    .iter()
                    .find_map(|part| pull_number(payload[part]["number"].as_u64()?));
                make(
                    repo,
                    number.ok_or(Rejection::Malformed("pull_request.number is missing"))?,
                )
            }
            _ if name == "merge_group" => Event::QueueChanged { repo },
            (None, Some(branch)) => Event::Pushed {
                repo,
                branch: branch.to_owned(),
            },
            (None, None) => return Ok(None),
        };
        Ok(Some(Delivery::new(
            header(self.delivery_headers),
            body,
            event,
        )))
    }
}

/// Parses a body that is JSON, or JSON inside a form. A new webhook on GitHub sends the form,
/// unless someone changes the setting.
fn parse(body: &[u8]) -> Option<Value> {
    if !body.starts_with(b"payload=") {
        return serde_json::from_slice(body).ok();
    }
    serde_json::from_str(&url::form_urlencoded::parse(body).next()?.1).ok()
}
