//! The ways in which Planwire is reached. What they hear of, they verify, store and acknowledge; no more.

mod body;
mod connections;
mod http;
mod inbox;
pub mod metrics;
mod pages;
mod poller;
pub mod run_page;
mod slack;
mod socket_mode;

pub use self::connections::serve;
pub use self::http::router;
pub use self::poller::poll;
pub use self::socket_mode::listen;
