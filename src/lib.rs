//! Planwire plans Terraform, OpenTofu and Terragrunt pull requests in Slack, and applies on merge
//! what was reviewed.
//!
//! Its interface is the `planwire` command, not this library. `ARCHITECTURE.md` has the map of the
//! code.

mod app;
mod cli;
mod commands;
mod config;
mod data_dir;
mod doctor;
mod domain;
mod endpoints;
mod engine;
mod forge;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
mod git;
mod grammar;
mod jobs;
mod launcher;
mod notify;
mod projects;
mod queries;
mod render;
mod runner;
mod server;
mod services;
mod slack;
mod store;
mod transaction;
mod util;

#[doc(hidden)]
pub use crate::cli::run;
