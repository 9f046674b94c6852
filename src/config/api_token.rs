//! The settings of an `[[api_token]]`.

use serde::Deserialize;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::values::Secret;
use crate::domain::command::Verb;
use crate::domain::rights::Logins;

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ApiToken {
    pub name: String,
    pub(super) token: Secret,
    pub logins: Logins,
    pub(super) verbs: Option<Vec<Verb>>,
}

impl ApiToken {
    /// Compares digests, so that the time it takes says nothing of the token's length either.
    pub fn is(&self, given: &str) -> bool {
        let own = Sha256::digest(self.token.expose());
        own[..].ct_eq(&Sha256::digest(given)[..]).into()
    }

    /// A token has no account in Slack, and so can never link or unlink one.
    pub fn allows(&self, verb: Verb) -> bool {
        match verb {
            Verb::Help => true,
            Verb::Link | Verb::Unlink => false,
            _ => self.verbs.as_ref().is_none_or(|all| all.contains(&verb)),
        }
    }
}
