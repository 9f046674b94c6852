//! Tells the errors that are likely to pass by themselves from those that need a person.

use std::sync::LazyLock;

use regex::Regex;

/// What clouds, registries, git and Go's HTTP client say of throttling, of a fault of their own, and
/// of a connection that broke.
const SIGNS: &[&str] = &[
    r"throttl(ed|ing)",
    "rate exceeded",
    "rate ?limit ?exceeded",
    "requestlimitexceeded",
    "too ?many ?requests",
    r"\bslowdown\b",
    r"\b50[0234] (internal server error|bad gateway|service unavailable|gateway time-?out)",
    r"(status ?code|response code|googleapi: error|returned error|http error)[:= ]+(429|50[0234])\b",
    "connection reset by peer",
    "tls handshake timeout",
    "i/o timeout",
    "client.timeout exceeded",
    "unexpected eof",
    "server sent goaway",
    "temporary failure in name resolution",
];

/// Whether the errors of a plan or an `init` have a passing cause.
pub fn is_transient(errors: &str) -> bool {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        // A name such as `throttling_rate_limit` is no sign, unlike `ThrottlingException`.
        let pattern = format!(r"(?i)({})([^_]|$)", SIGNS.join("|"));
        Regex::new(&pattern).expect("the pattern is valid")
    });
    SIGN.is_match(&Vec::from_iter(errors.split_whitespace()).join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_passing_causes_count() {
        let passing = [
            "api error ThrottlingException: Rate exceeded",
            "https response error StatusCode: 503, RequestID: 1",
            "could not query provider registry: 502 Bad\nGateway",
            "read tcp 10.0.0.1:5->10.0.0.2:443: read: connection\nreset by peer",
            "googleapi: Error 429: Quota",
            "bad response code: 500",
        ];
        for error in passing {
            assert!(is_transient(error), "{error}");
        }
        let lasting = [
            "https response error StatusCode: 403, AccessDenied",
            "An argument named \"throttling_rate_limit\" is not expected here.",
            "on main.tf line 503: Unsupported argument",
            "dial tcp: connect: connection refused",
            "Error acquiring the state lock",
        ];
        for error in lasting {
            assert!(!is_transient(error), "{error}");
        }
    }
}
