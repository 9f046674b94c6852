//! Verifies and reads GitLab's webhooks.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderMap;
use serde_json::Value;
use subtle::ConstantTimeEq;

use crate::config::Secret;
use crate::domain::outbox::message::COMMENT_MARKER;
use crate::domain::pull::event::Event;
use crate::domain::pull::{RepoName, pull_number};
use crate::forge::delivery::{Delivery, Rejection, is_signed};

const TOLERANCE_SECONDS: u64 = 300;

/// Checks that a webhook comes from GitLab. If `secret` is a signing token, it must have signed the
/// body within five minutes of now. Any other secret must be in the `X-Gitlab-Token` header as it
/// is.
pub fn verify(
    secret: &Secret,
    headers: &HeaderMap,
    body: &[u8],
    now_seconds: i64,
) -> Result<(), Rejection> {
    let header = |name| header(headers, name).unwrap_or_default();
    let Some(key) = secret.signing_key() else {
        let is_same = header("x-gitlab-token")
            .as_bytes()
            .ct_eq(secret.expose().as_bytes());
        return bool::from(is_same)
            .then_some(())
            .ok_or(Rejection::BadSignature);
    };
    let id = header("webhook-id");
    let time = header("webhook-timestamp");
    let signed = [id.as_bytes(), b".", time.as_bytes(), b".", body];
    let mut signatures = header("webhook-signature")
        .split(' ')
        .filter_map(|one| STANDARD.decode(one.strip_prefix("v1,")?).ok());
    if !signatures.any(|signature| is_signed(&key, &signed, &signature)) {
        return Err(Rejection::BadSignature);
    }
    let is_fresh = time
        .parse()
        .is_ok_and(|time: i64| time.abs_diff(now_seconds) <= TOLERANCE_SECONDS);
    is_fresh.then_some(()).ok_or(Rejection::Stale)
}

/// Reads the event of a verified webhook. Returns `None` for one that does not matter to Planwire.
pub fn read(forge: &str, headers: &HeaderMap, body: &[u8]) -> Result<Option<Delivery>, Rejection> {
    let payload: Value =
        serde_json::from_slice(body).map_err(|_| Rejection::Unreadable("the body is not JSON"))?;
    let details = &payload["object_attributes"];
    let repo = || {
        let repo = payload["project"]["path_with_namespace"]
            .as_str()
            .and_then(|path| RepoName::new(forge, path));
        repo.ok_or(Rejection::Unreadable(
            "project.path_with_namespace is missing, or is not a path",
        ))
    };
    let number = |iid: &Value| {
        iid.as_u64()
            .and_then(pull_number)
            .ok_or(Rejection::Unreadable("the merge request's iid is missing"))
    };
    let event = match payload["object_kind"].as_str().unwrap_or_default() {
        "merge_request" if is_review(&payload) => Event::Reviewed {
            repo: repo()?,
            number: number(&details["iid"])?,
        },
        // GitLab does not always say what an update has changed, so each is looked into.
        "merge_request" => Event::PullChanged {
            repo: repo()?,
            number: number(&details["iid"])?,
        },
        "note" if is_worth_reading(details) => Event::Commented {
            repo: repo()?,
            number: number(&payload["merge_request"]["iid"])?,
        },
        // A status has to join a new pipeline.
        "pipeline" if payload["merge_request"].is_object() && is_starting(details) => {
            Event::PullChanged {
                repo: repo()?,
                number: number(&payload["merge_request"]["iid"])?,
            }
        }
        "push" => match payload["ref"]
            .as_str()
            .and_then(|name| name.strip_prefix("refs/heads/"))
        {
            Some(branch) => Event::Pushed {
                repo: repo()?,
                branch: branch.to_owned(),
            },
            None => return Ok(None),
        },
        _ => return Ok(None),
    };
    // `X-Gitlab-Event-UUID` is shared by the events that one action sets off, so it cannot tell
    // them apart.
    Ok(Some(Delivery::new(
        header(headers, "webhook-id").or(header(headers, "idempotency-key")),
        body,
        event,
    )))
}

fn is_review(payload: &Value) -> bool {
    let action = payload["object_attributes"]["action"]
        .as_str()
        .unwrap_or_default();
    matches!(
        action,
        "approval" | "approved" | "unapproval" | "unapproved"
    ) || !payload["changes"]["reviewers"].is_null()
}

fn is_starting(pipeline: &Value) -> bool {
    pipeline["source"] != "external"
        && matches!(pipeline["status"].as_str(), Some("pending" | "running"))
}

fn is_worth_reading(note: &Value) -> bool {
    let is_own = note["note"]
        .as_str()
        .is_some_and(|body| body.starts_with(COMMENT_MARKER));
    note["noteable_type"] == "MergeRequest"
        && note["internal"] != true
        && note["system"] != true
        && !is_own
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
