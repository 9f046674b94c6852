//! What Planwire's OIDC tokens say about a run, and which key signs them.

pub mod claims;
pub mod keys;
mod subject;
