//! What the outbox holds.

pub mod lane;
pub mod message;
