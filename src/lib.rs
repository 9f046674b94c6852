//! Planwire plans Terraform, OpenTofu and Terragrunt pull requests in Slack, and applies on merge what was reviewed.
//!
//! Its interface is the `planwire` command, not this library. `ARCHITECTURE.md` has the map of the code.

mod cli;
mod command;
mod config;
mod data_dir;
mod domain;
mod engine;
mod forge;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
mod git;
mod ingress;
mod projects;
mod render;
mod runner;
mod slack;
mod store;
mod workflows;

#[doc(hidden)]
pub use cli::run;
