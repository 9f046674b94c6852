//! Finds a repository's projects, their order, and which of them a change affects. It parses files and runs nothing.

mod catalog;
mod change;
mod declared;
mod discover;
mod eval;
mod graph;
mod manifest;
mod module;
mod naming;
mod order;
mod path;
mod place;
mod reach;
mod readers;
mod roots;
mod source;
mod state;
mod syntax;
mod terragrunt;
#[cfg(test)]
mod tests;
mod tree;
mod variants;
mod walk;

pub use catalog::{Catalog, Impact};
pub use manifest::ManifestError;
pub use path::{join, relative};
pub use source::{declared_secrets, init_settings, module_source};
pub use tree::{Entry, Tree};
