//! Git commits, as far as decisions need them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A full object name. It is only ever hexadecimal, so it is safe in an argument vector or a URL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct CommitId(String);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a full commit id")]
pub struct NotACommit(String);

impl CommitId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn short(&self) -> &str {
        &self.0[..7]
    }
}

impl TryFrom<String> for CommitId {
    type Error = NotACommit;

    fn try_from(text: String) -> Result<Self, NotACommit> {
        let is_full_name =
            matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_full_name {
            Ok(Self(text.to_ascii_lowercase()))
        } else {
            Err(NotACommit(text))
        }
    }
}

impl fmt::Display for CommitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug)]
pub struct Commit {
    pub id: CommitId,
    /// For a merge commit, its second parent.
    pub merged: Option<CommitId>,
    pub author: String,
    pub authorship: Authorship,
}

/// One of a pull's own commits, as its forge lists them.
#[derive(Clone, Debug)]
pub struct PullCommit {
    pub id: CommitId,
    pub authorship: Authorship,
}

/// What a rebase leaves unchanged about a commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Authorship {
    pub unix_seconds: i64,
    pub subject: String,
}

impl Authorship {
    pub fn new(unix_seconds: i64, message: &str) -> Self {
        Self {
            unix_seconds,
            subject: message
                .trim()
                .lines()
                .next()
                .unwrap_or_default()
                .trim()
                .to_owned(),
        }
    }
}

#[cfg(test)]
impl CommitId {
    pub fn numbered(number: usize) -> Self {
        Self(format!("{number:040x}"))
    }
}
