//! The outcome of reading a webhook from any forge: a `Delivery` or a `Rejection`.

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use crate::domain::pull::event::Event;

/// A verified webhook whose event matters to Planwire.
pub struct Delivery {
    /// The id by which a repeat is recognised. It stays the same when the forge sends the event
    /// again.
    pub id: String,
    pub event: Event,
}

/// Why a webhook was not accepted.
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
    /// Like `Malformed`, but from a forge that turns a webhook off when it gets errors. So the
    /// server answers it with a success.
    #[error("ignored: {0}")]
    Unreadable(&'static str),
}

impl Delivery {
    /// Makes a delivery. If the forge gave no `id`, the hash of the body is used, so equal bodies
    /// count as one delivery.
    pub(super) fn new(id: Option<&str>, body: &[u8], event: Event) -> Self {
        Self {
            id: id.map_or_else(|| hex::encode(Sha256::digest(body)), str::to_owned),
            event,
        }
    }
}

/// Whether `signature` is the HMAC-SHA256 of `parts`, joined together. It compares in constant
/// time.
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
