//! What it takes to run the real `planwire` binary on one machine. None of it is shipped.
//!
//! Git, the engines, Gitea, PostgreSQL, Vault, Firefox and Kubernetes's control plane are real, and
//! moto mocks AWS. Slack, GitHub, GitLab, PagerDuty and HCP Terraform have stand-ins that keep state
//! and refuse what the real services refuse. Everything listens on loopback.

pub mod balancer;
pub mod browser;
pub mod cable;
pub mod cluster;
pub mod console;
mod database;
pub mod emulator;
pub mod endpoints;
pub mod forge;
pub mod gateway;
pub mod git;
pub mod gitea;
pub mod github;
pub mod gitlab;
pub mod hcp;
mod headers;
mod hosting;
pub mod moto;
pub mod oauth;
pub mod planwire;
pub mod postgres;
mod postmortem;
pub mod proxy;
pub mod relay;
pub mod repository;
mod runners;
mod server;
pub mod setup;
pub mod slack;
pub mod tools;
pub mod traffic;
pub mod tripwire;
pub mod vault;
mod wait;
pub mod world;

pub use server::serve;
pub use wait::until;
