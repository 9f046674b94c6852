//! Finds a repository's projects, their order, and which of them a change affects. It parses files and runs nothing.

mod atlantis;
mod catalog;
mod change;
mod declared;
mod discover;
mod eval;
mod graph;
mod impact;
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

pub use catalog::Catalog;
pub use impact::{Impact, Trees};
pub use manifest::{ManifestError, file_names as manifest_names, or_default, read_yaml};
pub use path::{join, relative};
pub use source::{declared_secrets, init_settings, module_source, required_versions};
pub use tree::{Entry, Outlook, Tree};
