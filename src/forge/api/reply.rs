//! Interprets a forge's HTTP replies: their bodies, errors, pages, redirects and rate limits.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use url::Url;

use super::Call;
use crate::domain::Timestamp;
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::util::text::shorten;

const MAX_MESSAGE: usize = 300;

#[derive(Clone)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: Arc<str>,
    /// Whether this reply came from the cache, because the forge said only that it has not changed.
    pub is_cached: bool,
}

/// What to tell an administrator when the forge refuses a call.
pub struct ErrorHints {
    /// What Planwire signs in with, as the subject of a sentence.
    pub credential: &'static str,
    pub on_401: &'static str,
    /// The advice for a 403 in which the forge does not say what is missing.
    pub on_403: &'static str,
}

impl ErrorHints {
    pub const fn of_token(on_403: &'static str) -> Self {
        Self {
            credential: "the forge's `token`",
            on_401: "the forge's `token` is wrong or has expired",
            on_403,
        }
    }
}

/// What a reply says about a rate limit that has been reached.
#[derive(Debug, PartialEq, Eq)]
pub enum Limit {
    /// The call was refused, with or without a time to wait.
    Hit(Option<Duration>),
    /// The call got through, but used up the quota, which resets after this long.
    Spent(Duration),
}

impl Reply {
    pub fn new(status: StatusCode, headers: HeaderMap, body: &str) -> Self {
        Self {
            status,
            headers,
            body: body.into(),
            is_cached: false,
        }
    }

    pub(super) fn checked(self, call: &Call, advice: &ErrorHints) -> RemoteResult<Self> {
        if self.status.is_success() {
            return Ok(self);
        }
        let answer = format!(
            "{} {} got {} {}",
            call.method,
            call.path,
            self.status,
            self.message()
        );
        let answer = answer.trim_end().to_owned();
        let credential = advice.credential;
        let needs = self
            .missing_right()
            .map(|right| format!("{credential} needs {right}"));
        let advised = |advice: &str| format!("{answer}; {advice}");
        Err(match self.status.as_u16() {
            300..400 => RemoteError::Denied(advised(
                "if the forge or repository has moved, update the configuration",
            )),
            401 => RemoteError::Denied(advised(advice.on_401)),
            403 => RemoteError::Denied(advised(needs.as_deref().unwrap_or(advice.on_403))),
            404 | 410 => RemoteError::NotFound(advised(&format!(
                "it is gone, or {}",
                needs.unwrap_or_else(|| format!("{credential} may not see it"))
            ))),
            405 | 406 | 409 => RemoteError::Declined(answer),
            400 | 413 | 422 => RemoteError::Invalid(answer),
            _ => RemoteError::Unavailable(answer),
        })
    }

    pub fn json<T: DeserializeOwned>(&self) -> RemoteResult<T> {
        serde_json::from_str(&self.body).map_err(unreadable)
    }

    /// Parses the list in one field of the body, for a list that comes wrapped in an object.
    pub fn list_in<T: DeserializeOwned>(&self, field: &str) -> RemoteResult<Vec<T>> {
        Vec::deserialize(self.json::<Value>()?.get(field).unwrap_or(&Value::Null))
            .map_err(unreadable)
    }

    /// Parses a list item by item, with `None` for an item that cannot be read, such as a pull
    /// whose branch has vanished. So one bad item hides no other.
    pub fn each<T: DeserializeOwned>(&self) -> RemoteResult<Vec<Option<T>>> {
        let items: Vec<&RawValue> = serde_json::from_str(&self.body).map_err(unreadable)?;
        Ok(items
            .into_iter()
            .map(|item| serde_json::from_str(item.get()).ok())
            .collect())
    }

    /// Returns the forge's own words for an error, shortened. GitLab's can be a list or an object,
    /// which is shown as JSON.
    pub fn message(&self) -> String {
        let body: Value = self.json().unwrap_or_default();
        let mut said = ["message", "error_description", "error"]
            .iter()
            .filter_map(|field| body.get(field));
        let text = |said: &Value| {
            said.as_str()
                .map_or_else(|| said.to_string(), str::to_owned)
        };
        let mut text = said.next().map(text).unwrap_or_default();
        // GitHub's "Validation Failed" has its reasons here.
        for error in body["errors"].as_array().into_iter().flatten() {
            let parts = ["field", "code", "message"]
                .map(|part| &error[part])
                .into_iter()
                .chain([error]);
            text += &format!(
                ": {}",
                Vec::from_iter(parts.filter_map(Value::as_str)).join(" ")
            );
        }
        // Cut between words, as half of a token would not be recognised and masked later.
        if text.len() > MAX_MESSAGE {
            text.truncate(
                text[..text.floor_char_boundary(MAX_MESSAGE)]
                    .rfind(' ')
                    .unwrap_or(0),
            );
            text.push('…');
        }
        text
    }

    /// The time of the reply by the forge's clock, or by ours if it has no `Date` header.
    pub fn time(&self) -> Timestamp {
        let date = self
            .header("date")
            .and_then(|date| chrono::DateTime::parse_from_rfc2822(date).ok());
        date.map_or_else(
            || chrono::Utc::now().timestamp_millis(),
            |date| date.timestamp_millis(),
        )
    }

    pub(super) fn etag(&self) -> Option<&HeaderValue> {
        self.headers.get(header::ETAG)
    }

    /// Whether the list has another page after `items_read` items. The total is checked too,
    /// because some of Gitea's lists have a total and no links.
    pub(super) fn has_more_than(&self, items_read: usize) -> bool {
        self.header("link")
            .is_some_and(|links| links.contains("rel=\"next\""))
            || self
                .header("x-next-page")
                .is_some_and(|page| !page.is_empty())
            || self
                .number("x-total-count")
                .is_some_and(|total| (items_read as u64) < total)
    }

    /// Returns the URL to send the request to again, if this is a redirect that is safe to follow.
    /// The token must stay within the origin, and a write must never turn into a read.
    pub(super) fn redirect(&self, method: &Method, from: &Url) -> Option<Url> {
        let keeps_method = matches!(
            (self.status.as_u16(), method),
            (307 | 308, _) | (301..=303, &Method::GET)
        );
        from.join(self.header("location")?)
            .ok()
            .filter(|next| keeps_method && next.origin() == from.origin())
    }

    /// Returns the number of calls left in the quota, and the time until it resets.
    pub(super) fn allowance(&self) -> Option<(u64, Duration)> {
        let of_limit = |name| {
            ["x-", ""]
                .iter()
                .find_map(|prefix| self.number(&format!("{prefix}ratelimit-{name}")))
        };
        let until_reset = of_limit("reset")?.saturating_sub(self.time().unsigned_abs() / 1000);
        Some((of_limit("remaining")?, Duration::from_secs(until_reset)))
    }

    /// Whether the reply's rate limit headers are about the main quota. GitHub has others, as for
    /// GraphQL, which say little about how much work can be done.
    pub(super) fn is_of_main_quota(&self) -> bool {
        self.header("x-ratelimit-resource")
            .is_none_or(|resource| resource == "core")
    }

    pub(super) fn limit(&self) -> Option<Limit> {
        let until_reset = self
            .allowance()
            .filter(|(left, _)| *left == 0)
            .map(|(_, until_reset)| until_reset);
        let asked = self
            .number("retry-after")
            .map(Duration::from_secs)
            .or(until_reset);
        match self.status.as_u16() {
            429 => Some(Limit::Hit(asked)),
            403 if asked.is_some() || self.message().contains("rate limit") => {
                Some(Limit::Hit(asked))
            }
            422 if ["abuse", "too quickly"]
                .iter()
                .any(|words| self.message().contains(words)) =>
            {
                Some(Limit::Hit(asked))
            }
            503 if asked.is_some() => Some(Limit::Hit(asked)),
            _ => until_reset.map(Limit::Spent),
        }
    }

    /// Returns the scope or permission that the credential lacks, from GitHub's headers or GitLab's
    /// body. Gitea needs no case here, as it names a missing scope in its message.
    fn missing_right(&self) -> Option<String> {
        let scopes = |name| {
            self.header(name)
                .map(|list| list.split([',', ' ']).filter(|scope| !scope.is_empty()))
        };
        let held = scopes("x-oauth-scopes");
        let accepted = scopes("x-accepted-oauth-scopes");
        let lacking = held.zip(accepted).and_then(|(held, accepted)| {
            let held: Vec<_> = held.collect();
            let accepted: Vec<_> = accepted.collect();
            (!accepted.is_empty() && !accepted.iter().any(|scope| held.contains(scope)))
                .then(|| accepted.join(" or "))
        });
        let body: Value = self.json().unwrap_or_default();
        let of_gitlab = body["scope"]
            .as_str()
            .filter(|_| body["error"] == "insufficient_scope");
        let permission = self
            .header("x-accepted-github-permissions")
            .filter(|_| self.status == StatusCode::FORBIDDEN);
        let right = match (
            lacking.or(of_gitlab.map(|scopes| scopes.replace(' ', " or "))),
            permission,
        ) {
            _ if self.header("x-github-sso").is_some() => {
                "to be authorised for the organisation's single sign-on".into()
            }
            (Some(scopes), _) => format!("the scope {scopes}"),
            (None, Some(permission)) => {
                format!(
                    "the permission {}",
                    permission.replace("; ", ";").replace(';', " or ")
                )
            }
            (None, None) => return None,
        };
        Some(shorten(&right, 200))
    }

    fn number(&self, name: &str) -> Option<u64> {
        self.header(name)?.trim().parse().ok()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

fn unreadable(error: serde_json::Error) -> RemoteError {
    RemoteError::Unavailable(format!(
        "cannot read the forge's answer ({error}); is its `url` right?"
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn reply(status: u16, headers: &[(&str, &str)], body: Value) -> Reply {
        let date = [("date", "Thu, 01 Jan 1970 00:16:40 GMT")];
        let headers = date
            .iter()
            .chain(headers)
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        Reply::new(
            status.try_into().unwrap(),
            headers.collect(),
            &body.to_string(),
        )
    }

    #[test]
    fn a_rate_limit_is_told_from_a_refusal() {
        let limit = |status, headers: &[_], message| {
            reply(status, headers, json!({"message": message})).limit()
        };
        let spent = ("x-ratelimit-remaining", "0");
        let left = ("x-ratelimit-remaining", "9");
        let reset = ("x-ratelimit-reset", "1090");
        let hit = |seconds| Some(Limit::Hit(Some(Duration::from_secs(seconds))));
        assert_eq!(
            limit(429, &[("retry-after", "7"), spent, reset], ""),
            hit(7)
        );
        assert_eq!(limit(403, &[spent, reset], ""), hit(90));
        assert_eq!(
            limit(
                429,
                &[("ratelimit-remaining", "0"), ("ratelimit-reset", "1030")],
                ""
            ),
            hit(30)
        );
        assert_eq!(
            limit(403, &[left], "You have exceeded a secondary rate limit"),
            Some(Limit::Hit(None))
        );
        assert_eq!(
            limit(200, &[spent, reset], ""),
            Some(Limit::Spent(Duration::from_secs(90)))
        );
        assert_eq!(limit(403, &[left, reset], "No"), None);

        let invalid = |error| {
            reply(
                422,
                &[],
                json!({"message": "Validation Failed", "errors": [error]}),
            )
        };
        assert_eq!(
            invalid(json!({"field": "data", "code": "abuse"})).limit(),
            Some(Limit::Hit(None))
        );
        assert_eq!(
            invalid(json!("was submitted too quickly")).limit(),
            Some(Limit::Hit(None))
        );
        let too_long =
            invalid(json!({"field": "body", "code": "custom", "message": "is too long"}));
        assert_eq!(
            (too_long.limit(), too_long.message().as_str()),
            (None, "Validation Failed: body custom is too long")
        );
    }

    #[test]
    fn a_refusal_names_what_is_missing() {
        let advice = ErrorHints {
            credential: "the token",
            on_401: "renew it",
            on_403: "give it more",
        };
        let scopes = |held| {
            [
                ("x-oauth-scopes", held),
                ("x-accepted-oauth-scopes", "repo, read:org"),
            ]
        };
        let cases: [(u16, &[_], Value, &str); 8] = [
            (
                401,
                &[],
                json!({"error": "invalid_token", "error_description": "Expired."}),
                "Expired.; renew it",
            ),
            (
                403,
                &[],
                json!({"message": {"base": ["No"]}}),
                r#"{"base":["No"]}; give it more"#,
            ),
            (
                403,
                &[],
                json!({"error": "insufficient_scope", "scope": "api"}),
                "the token needs the scope api",
            ),
            (
                403,
                &[("x-accepted-github-permissions", "a=write; b=read")],
                json!({}),
                "permission a=write or b=read",
            ),
            (
                403,
                &[("x-github-sso", "required")],
                json!({}),
                "single sign-on",
            ),
            (
                404,
                &scopes("gist"),
                json!({}),
                "it is gone, or the token needs the scope repo or read:org",
            ),
            (
                404,
                &scopes("gist, repo"),
                json!({}),
                "it is gone, or the token may not see it",
            ),
            (
                404,
                &[("x-accepted-github-permissions", "a=write")],
                json!({}),
                "the token may not see it",
            ),
        ];
        for (status, headers, body, ending) in cases {
            let error = reply(status, headers, body)
                .checked(&Call::get("/x"), &advice)
                .err()
                .unwrap()
                .to_string();
            assert!(
                error.starts_with(&format!("GET /x got {status} ")) && error.ends_with(ending),
                "{error}"
            );
        }
    }

    #[test]
    fn a_redirect_is_followed_only_within_the_origin_and_with_the_same_method() {
        let from = Url::parse("https://forge.example/api/a").unwrap();
        let follows = |status, method, to| {
            reply(status, &[("location", to)], json!({}))
                .redirect(&method, &from)
                .is_some()
        };
        assert!(
            follows(301, Method::GET, "/api/b")
                && follows(307, Method::POST, "https://forge.example/api/b")
        );
        assert!(!follows(301, Method::POST, "/api/b") && !follows(201, Method::POST, "/api/b"));
        for elsewhere in [
            "https://other.example/",
            "http://forge.example/",
            "https://forge.example:8443/",
            "//other.example",
        ] {
            assert!(!follows(307, Method::GET, elsewhere), "{elsewhere}");
        }
    }
}
