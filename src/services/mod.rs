//! The work that jobs and commands share: following repositories, tracking pulls, recording
//! landings, checking rights and talking to runners.

pub mod authorization;
pub mod causers;
pub mod heartbeat;
pub mod landings;
pub mod pulls;
pub mod readers;
pub mod repos;
pub mod runners;
pub mod runs;
