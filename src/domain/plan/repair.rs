//! The commands that change a project's state by hand, and the lock that an engine takes on it.

use serde::{Deserialize, Serialize};

use super::address::ResourceAddress;

/// A change to a state that touches no infrastructure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Repair {
    Import {
        address: ResourceAddress,
        id: String,
    },
    Remove {
        addresses: Vec<ResourceAddress>,
    },
    Move {
        from: ResourceAddress,
        to: ResourceAddress,
    },
    Unlock {
        /// `None` for whichever lock the preview finds.
        id: Option<String>,
    },
}

impl Repair {
    /// Returns the words that its command starts with.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Import { .. } => "import",
            Self::Remove { .. } => "state rm",
            Self::Move { .. } => "state mv",
            Self::Unlock { .. } => "state unlock",
        }
    }
}

/// A lock on a state, as its backend describes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct StateLock {
    pub id: String,
    /// Its holder, as `user@host`. Empty if the backend does not say.
    pub who: String,
    /// When it was taken, to the second. Empty if the backend does not say.
    pub since: String,
}

impl StateLock {
    /// Returns the lock that an engine's error says is in the way.
    pub fn in_error(error: &str) -> Option<Self> {
        let (_, info) = error.split_once("Lock Info:")?;
        let field = |name: &str| {
            let value = info.lines().find_map(|line| line.trim().strip_prefix(name));
            value.unwrap_or_default().trim()
        };
        let created = chrono::DateTime::parse_and_remainder(field("Created:"), "%F %T%.f %z");
        let since = created.ok().filter(|(time, _)| time.timestamp() > 0);
        let lock = Self {
            id: field("ID:").to_owned(),
            who: field("Who:").to_owned(),
            since: since.map_or(String::new(), |(time, _)| {
                time.to_utc().format("%F %T UTC").to_string()
            }),
        };
        (!lock.id.is_empty()).then_some(lock)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_is_read_from_an_error() {
        let error = |created: &str| {
            format!(
                "Error: locked\nLock Info:\n  ID:   4f-a\n  Who:  kim@laptop\n  Created:   {created}\n"
            )
        };
        let lock = StateLock::in_error(&error("2026-03-01 10:15:07.123 +0100 CET")).unwrap();
        assert_eq!(
            [lock.id, lock.who, lock.since],
            ["4f-a", "kim@laptop", "2026-03-01 09:15:07 UTC"]
        );
        let undated = StateLock::in_error(&error("0001-01-01 00:00:00 +0000 UTC"));
        assert_eq!(undated.unwrap().since, "");
        assert_eq!(StateLock::in_error("Error: ID: 4f-a"), None);
    }
}
