//! Which key signs, and which are published.
//!
//! Clouds cache an issuer's keys. So a new key is published for a while before it signs, and an old
//! one stays published for a while after.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::domain::{Timestamp, later};

pub const OVERLAP: Duration = Duration::from_secs(24 * 3600);

pub struct SigningKey {
    pub generation: i64,
    pub public: PublicKey,
    /// The private key, sealed with the plan key.
    pub sealed: String,
    pub signs_from: Timestamp,
}

/// An RSA key, with the names that a JSON Web Key has.
#[derive(Serialize, Deserialize)]
pub struct PublicKey {
    pub kid: String,
    pub n: String,
    pub e: String,
}

/// Returns the key that signs at `now`. `keys` are oldest first.
pub fn signer(keys: &[SigningKey], now: Timestamp) -> Option<&SigningKey> {
    keys.iter().rfind(|key| key.signs_from <= now)
}

/// Returns the keys that are published at `now`. `keys` are oldest first.
pub fn published(keys: &[SigningKey], now: Timestamp) -> &[SigningKey] {
    let has_taken_over = |key: &SigningKey| later(key.signs_from, OVERLAP) <= now;
    &keys[keys.iter().rposition(has_taken_over).unwrap_or(0)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_published_before_it_signs_and_after() {
        let day = later(0, OVERLAP);
        let keys = [(1, 0), (2, 10 * day)].map(|(generation, signs_from)| SigningKey {
            generation,
            public: PublicKey {
                kid: String::new(),
                n: String::new(),
                e: String::new(),
            },
            sealed: String::new(),
            signs_from,
        });
        let at = |now| {
            let shown = published(&keys, now).iter().map(|key| key.generation);
            (
                signer(&keys, now).unwrap().generation,
                Vec::from_iter(shown),
            )
        };
        assert_eq!(at(10 * day - 1), (1, vec![1, 2]));
        assert_eq!(at(10 * day), (2, vec![1, 2]));
        assert_eq!(at(11 * day), (2, vec![2]));
    }
}
