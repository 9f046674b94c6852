//! Finds a repository's projects, their order, and which of them a change affects. It parses files and runs nothing.

mod atlantis;
mod catalog;
mod change;
mod declared;
mod discover;
mod eval;
mod graph;
mod impact;
mod init_files;
mod manifest;
mod module;
mod naming;
mod notes;
mod order;
mod outputs;
mod path;
mod place;
mod reach;
mod readers;
mod references;
mod roots;
mod state;
pub mod syntax;
mod terragrunt;
#[cfg(test)]
mod tests;
mod tree;
mod variants;
mod walk;
mod workspaces;
mod yaml;

pub use catalog::Catalog;
pub use impact::{Impact, Trees};
pub use manifest::{Manifest, ManifestError, file_names as manifest_names};
pub use module::is_configuration;
pub use path::{join, relative};
pub use tree::{Entry, Outlook, Tree};
pub use workspaces::roots_to_list;
pub use yaml::{or_default, read_yaml};
