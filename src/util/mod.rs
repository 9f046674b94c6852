//! Helpers for text, which know nothing of Planwire.

pub mod redact;
pub mod text;
