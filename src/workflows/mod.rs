//! One workflow per kind of job. Each loads what it needs, asks `domain` what to do, and does it.

mod app;
mod apply;
mod automerge;
mod clearance;
mod commands;
mod data_dir;
mod deliver;
mod drift;
mod following;
mod hooks;
mod identity;
mod landings;
mod locks;
mod merge_queue;
mod mirror;
mod no_op;
mod plan;
mod policies;
mod poll;
mod presence;
mod progress;
mod publish;
mod pulls;
mod slots;
mod survey;
mod sweep;
mod tidy;
mod walls;
mod watch;
mod worker;

pub use app::App;
pub use commands::{apologize, take_in};
pub use worker::work;
