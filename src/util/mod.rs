//! Utilities for text and redaction, which depend on no other part of Planwire.

pub mod redact;
pub mod text;
