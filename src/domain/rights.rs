//! What a command takes: access to the repository, and for some, a place on the server's lists.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The accounts that someone acts as: a login, by the name of its forge.
pub type Logins = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Read,
    Write,
}

/// What a repository or project can keep to named users and teams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Privilege {
    Apply,
    ForceUnlock,
    /// To confirm alone what would take a second person.
    Emergency,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Principal {
    User(String),
    Team { org: String, name: String },
}

/// What Planwire's own account has to do in a repository, beyond comments and statuses.
#[derive(Clone, Copy)]
pub struct RequiredPermissions {
    pub approves: bool,
    pub merges: bool,
    pub reads_checks: bool,
    pub applies_open_pulls: bool,
    pub sets_labels: bool,
}

impl TryFrom<String> for Principal {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text
            .trim()
            .trim_start_matches('@')
            .split('/')
            .collect::<Vec<_>>()[..]
        {
            [login] if is_login(login) => Ok(Self::User(login.to_owned())),
            // GitLab's groups nest.
            [ref org @ .., name] if org.iter().copied().chain([name]).all(is_login) => {
                Ok(Self::Team {
                    org: org.join("/"),
                    name: name.into(),
                })
            }
            _ => Err("write a login, such as \"octocat\", or a team, such as \"acme/platform\""),
        }
    }
}

impl std::fmt::Display for Principal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::User(login) => f.write_str(login),
            Self::Team { org, name } => write!(f, "{org}/{name}"),
        }
    }
}

/// Returns whether the text could name an account, and so is safe in a URL.
pub fn is_login(text: &str) -> bool {
    !matches!(text, "" | "." | "..")
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}
