//! Finds a repository's projects, their order, and which of them a change affects. It parses files and runs nothing.

mod catalog;
mod declared;
mod graph;
mod manifest;
mod module;
mod path;
mod source;
#[cfg(test)]
mod tests;
mod tree;

pub use catalog::{Catalog, Impact};
pub use manifest::ManifestError;
pub use path::join;
pub use source::{declared_secrets, module_source};
pub use tree::{Entry, Tree};
