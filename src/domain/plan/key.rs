//! The server's key, under which a plan's values are hashed and stored secrets are encrypted. The
//! hash is keyed because a short secret could be guessed from a plain hash.

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, Nonce, UnboundKey};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

/// The nonce for every encryption. With AES-GCM-SIV, reusing a nonce reveals only whether two texts
/// are the same.
const NONCE: [u8; 12] = [0; 12];

#[derive(Clone)]
pub struct PlanKey {
    mac: Hmac<Sha256>,
    id: String,
}

/// The key that runners hash plans with. It is made from the plan key, and can neither sign a link
/// nor open what is sealed.
#[derive(Serialize, Deserialize)]
pub struct RunnerKey {
    secret: [u8; 32],
    id: String,
}

impl From<&RunnerKey> for PlanKey {
    fn from(key: &RunnerKey) -> Self {
        Self {
            id: key.id.clone(),
            ..Self::new(&key.secret)
        }
    }
}

/// Returns the id of the `RunnerKey` that is made from the plan key with this id.
pub fn id_for_runners(id: &str) -> String {
    format!("{id} for runners")
}

impl PlanKey {
    pub fn new(secret: &[u8]) -> Self {
        let mut key = Self {
            mac: Hmac::new_from_slice(secret).expect("HMAC takes a key of any length"),
            id: String::new(),
        };
        key.id = key.hash("key id");
        key
    }

    /// Returns an id that tells this key from others, without revealing the key.
    pub fn id(&self) -> String {
        self.id.clone()
    }

    pub fn for_runners(&self) -> RunnerKey {
        RunnerKey {
            secret: self.derive(b"\xffrunners"),
            id: id_for_runners(&self.id),
        }
    }

    pub fn hash(&self, text: &str) -> String {
        hex::encode(&self.derive(text.as_bytes())[..16])
    }

    /// Encrypts a secret that has to be stored.
    pub fn seal(&self, secret: &str) -> String {
        let mut bytes = secret.as_bytes().to_vec();
        let sealed = self.cipher().seal_in_place_append_tag(
            Nonce::assume_unique_for_key(NONCE),
            Aad::empty(),
            &mut bytes,
        );
        sealed.expect("the cipher takes any text that fits in memory");
        hex::encode(bytes)
    }

    /// Decrypts what `seal` returned. Returns `None` unless this key sealed it.
    pub fn open(&self, sealed: &str) -> Option<String> {
        let mut bytes = hex::decode(sealed).ok()?;
        let opened = self
            .cipher()
            .open_in_place(
                Nonce::assume_unique_for_key(NONCE),
                Aad::empty(),
                &mut bytes,
            )
            .ok()?;
        String::from_utf8(opened.to_vec()).ok()
    }

    /// Returns the cipher for `seal` and `open`. Its key is the hash of bytes that are not valid
    /// text, so no stored hash can reveal a part of that key.
    fn cipher(&self) -> LessSafeKey {
        let key = self.derive(b"\xffcipher");
        LessSafeKey::new(UnboundKey::new(&AES_256_GCM_SIV, &key).expect("SHA-256 gives 256 bits"))
    }

    fn derive(&self, bytes: &[u8]) -> [u8; 32] {
        self.mac
            .clone()
            .chain_update(bytes)
            .finalize()
            .into_bytes()
            .into()
    }
}

/// The key in use, and those that stored plans may still have been made with.
pub struct Keys {
    pub current: PlanKey,
    pub former: Vec<PlanKey>,
}

impl Keys {
    /// Returns the former key with this id, or else the current one.
    pub fn with_id(&self, id: Option<&str>) -> &PlanKey {
        self.former
            .iter()
            .find(|key| id == Some(&key.id) || id == Some(&id_for_runners(&key.id)))
            .unwrap_or(&self.current)
    }

    /// Decrypts a sealed text with whichever of the keys sealed it, if any did.
    pub fn open(&self, sealed: &str) -> Option<String> {
        self.current
            .open(sealed)
            .or_else(|| self.former.iter().find_map(|key| key.open(sealed)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_key_that_sealed_a_text_opens_it() {
        let key = PlanKey::new(b"key");
        let other = PlanKey::new(b"other");
        let sealed = key.seal("pässword");
        assert!(!sealed.contains(&hex::encode("word")));
        assert_eq!(key.open(&sealed).as_deref(), Some("pässword"));
        assert_eq!(
            [other.open(&sealed), key.open(&sealed[2..]), key.open("")],
            [None, None, None]
        );
    }
}
