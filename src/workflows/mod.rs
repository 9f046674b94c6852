//! One workflow per kind of job. Each loads what it needs, asks `domain` what to do, and does it.

mod app;
mod apply;
mod data_dir;
mod deliver;
mod landings;
mod plan;
mod progress;
mod publish;
mod pulls;
mod worker;

pub use app::App;
pub use worker::work;
