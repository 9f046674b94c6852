//! What comes of reading a webhook, on any forge.

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use crate::domain::pull::event::Event;

pub struct Delivery {
    /// Stays the same when the forge sends the event again.
    pub id: String,
    pub event: Event,
}

#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("this forge has no webhook_secret, so it takes no webhooks")]
    Closed,
    #[error(
        "the signature is missing or wrong; give the webhook the same secret as Planwire's webhook_secret"
    )]
    BadSignature,
    #[error("the signature's time is over five minutes from Planwire's; check both clocks")]
    Stale,
    #[error("{0}")]
    Malformed(&'static str),
    /// Malformed, from a forge that turns a webhook off when it gets errors.
    #[error("ignored: {0}")]
    Unreadable(&'static str),
}

impl Delivery {
    /// With no `id` from the forge, equal bodies are one delivery.
    pub(super) fn new(id: Option<&str>, body: &[u8], event: Event) -> Self {
        Self {
            id: id.map_or_else(|| hex::encode(Sha256::digest(body)), str::to_owned),
            event,
        }
    }
}

/// Compares in constant time.
pub(super) fn is_signed(key: &[u8], parts: &[&[u8]], signature: &[u8]) -> bool {
    let Ok(mac) = Hmac::<Sha256>::new_from_slice(key) else {
        return false;
    };
    parts
        .iter()
        .fold(mac, Mac::chain_update)
        .verify_slice(signature)
        .is_ok()
}
