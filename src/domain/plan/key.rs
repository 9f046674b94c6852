//! The server's key, under which a plan's values are hashed. A plain hash of a short secret could be found by guessing.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

#[derive(Clone)]
pub struct PlanKey(Hmac<Sha256>);

impl PlanKey {
    pub fn new(secret: &[u8]) -> Self {
        Self(Hmac::new_from_slice(secret).expect("HMAC takes a key of any length"))
    }

    /// Tells keys apart, and gives none away.
    pub fn id(&self) -> String {
        self.hash("key id")
    }

    pub fn hash(&self, text: &str) -> String {
        hex::encode(&self.0.clone().chain_update(text).finalize().into_bytes()[..16])
    }
}
