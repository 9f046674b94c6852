//! How a project's code reads the outputs of another project.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reference {
    RemoteState(StateBlock),
    /// A `terraform_remote_state` block that may read other states too, in ways that cannot be told
    /// apart.
    SharedRemoteState(StateBlock),
    /// One of Terragrunt's `dependency` blocks.
    Dependency,
}

/// A `terraform_remote_state` block, or one instance of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StateBlock {
    /// Its file's path in the repository.
    pub file: String,
    pub name: String,
    pub instances: Instances,
}

/// Which instances of a block are meant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Instances {
    /// It has neither `count` nor `for_each`.
    Single,
    /// All that its `count` makes.
    Counted,
    /// All that its `for_each` makes.
    Each,
    /// The one with this key of its `for_each`.
    Keyed(String),
}
