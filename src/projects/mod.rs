//! Finds a repository's projects, their order, and which of them a change affects. It parses files
//! and runs nothing.

mod catalog;
mod change;
mod digests;
mod discover;
mod discovered;
mod eval;
pub mod file_kinds;
mod impact;
mod inputs;
mod manifest;
mod order;
mod path;
pub mod syntax;
mod terragrunt;
#[cfg(test)]
mod tests;
mod tree;
mod yaml;

pub use self::catalog::Catalog;
pub use self::discover::stacks::stacks_to_generate;
pub use self::discover::workspaces::roots_to_list;
pub use self::file_kinds::{STACK_FOLDER, VALUES_FILE, is_configuration, manifest_names};
pub use self::impact::{Impact, Trees};
pub use self::manifest::{Manifest, ManifestError};
pub use self::path::{join, relative};
pub use self::terragrunt::stack::Stack;
pub use self::tree::{DiscoveryOptions, Entry, GeneratedFile, Tree};
pub use self::yaml::{or_default, read_yaml};
