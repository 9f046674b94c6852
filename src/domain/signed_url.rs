//! Links to the page of a run. Whoever has one can read that page until it expires, and no other.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use subtle::ConstantTimeEq;

use super::plan::PlanKey;
use super::{RolloutId, RunId, Timestamp};

static SIGNATURE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(runs[!-~]*?signature(?:=|%3[Dd]))[0-9a-f]{32}").expect("the pattern is valid")
});

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum RunRef {
    Plan(RunId),
    Apply(RolloutId),
}

/// How much of the run a link shows. That is no more than the place where it is posted does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Detail {
    AsInSlack,
    Full,
}

/// The query of a link.
#[derive(Deserialize)]
pub struct SignedQuery {
    /// When the link expires, in seconds since the Unix epoch.
    expires: i64,
    signature: String,
}

/// Why a page is not shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PageError {
    Invalid,
    Expired,
    /// The run has been cleared away.
    Gone,
    Fault,
}

impl SignedQuery {
    pub fn parameters(&self) -> [(&'static str, String); 2] {
        [
            ("expires", self.expires.to_string()),
            ("signature", self.signature.clone()),
        ]
    }
}

impl RunRef {
    pub fn of(kind: &str, id: String) -> Option<Self> {
        [Self::Plan(id.clone().into()), Self::Apply(id.into())]
            .into_iter()
            .find(|run| run.kind() == kind)
    }

    pub fn id(&self) -> &str {
        match self {
            Self::Plan(RunId(id)) | Self::Apply(RolloutId(id)) => id,
        }
    }

    /// Returns the signed path of a run's page, below the server's URL.
    pub fn link(&self, key: &PlanKey, detail: Detail, until: Timestamp) -> String {
        let expires = until / 1000;
        let signature = self.signature(key, detail, expires);
        format!("{}?expires={expires}&signature={signature}", self.path())
    }

    /// Returns the path that someone who is signed in can use.
    pub fn path(&self) -> String {
        format!("/runs/{}/{}", self.kind(), self.id())
    }

    pub fn admit(
        &self,
        key: &PlanKey,
        query: &SignedQuery,
        now: Timestamp,
    ) -> Result<Detail, PageError> {
        let is_signed = |detail: &Detail| {
            bool::from(
                self.signature(key, *detail, query.expires)
                    .as_bytes()
                    .ct_eq(query.signature.as_bytes()),
            )
        };
        match [Detail::AsInSlack, Detail::Full]
            .into_iter()
            .find(is_signed)
        {
            None => Err(PageError::Invalid),
            Some(_) if now / 1000 >= query.expires => Err(PageError::Expired),
            Some(detail) => Ok(detail),
        }
    }

    fn kind(&self) -> &'static str {
        if matches!(self, Self::Plan(_)) {
            "plan"
        } else {
            "apply"
        }
    }

    fn signature(&self, key: &PlanKey, detail: Detail, expires: i64) -> String {
        let page = if detail == Detail::Full {
            "full run page"
        } else {
            "run page"
        };
        key.hash(&format!("{page} {expires} {} {}", self.kind(), self.id()))
    }
}

/// Removes the signatures from links in text that goes to a forge, where anyone may be reading.
pub fn without_signatures(text: &str) -> String {
    SIGNATURE.replace_all(text, "$1").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_opens_its_own_page_until_it_expires() {
        let key = PlanKey::new(b"key");
        let run = RunRef::Plan("a1".to_owned().into());
        let link = run.link(&key, Detail::AsInSlack, 60_000);
        let pass = |expires| SignedQuery {
            expires,
            signature: link.rsplit('=').next().unwrap().to_owned(),
        };
        assert_eq!(run.admit(&key, &pass(60), 59_999), Ok(Detail::AsInSlack));
        assert_eq!(run.admit(&key, &pass(60), 60_000), Err(PageError::Expired));
        assert_eq!(run.admit(&key, &pass(61), 0), Err(PageError::Invalid));
        assert_eq!(
            run.admit(&PlanKey::new(b"other"), &pass(60), 0),
            Err(PageError::Invalid)
        );
        for (kind, id) in [("apply", "a1"), ("plan", "a2")] {
            assert_eq!(
                RunRef::of(kind, id.into())
                    .unwrap()
                    .admit(&key, &pass(60), 0),
                Err(PageError::Invalid)
            );
        }
        assert_eq!(
            without_signatures(&format!("see {link}.")),
            "see /runs/plan/a1?expires=60&signature=."
        );
        let other = format!("https://files.example/a?signature={}", "0".repeat(32));
        assert_eq!(without_signatures(&other), other);
    }
}
