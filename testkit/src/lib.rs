//! What it takes to run the real `planwire` binary on one machine. None of it is shipped.
//!
//! Git, the engines, Gitea and PostgreSQL are real. Slack, GitHub and GitLab cannot run locally, so
//! they have stand-ins that keep state and refuse what the real services refuse. Everything listens
//! on loopback.

pub mod browser;
pub mod cable;
pub mod emulator;
pub mod forge;
pub mod gateway;
pub mod git;
pub mod gitea;
pub mod github;
pub mod gitlab;
pub mod hcp;
mod hosting;
pub mod moto;
pub mod planwire;
pub mod postgres;
mod postmortem;
pub mod proxy;
pub mod relay;
pub mod repository;
mod server;
pub mod setup;
pub mod slack;
pub mod tools;
pub mod traffic;
pub mod tripwire;
mod wait;
pub mod world;

pub use server::serve;
pub use wait::until;
