//! The ways in which Planwire is reached. What they hear of, they verify, store and acknowledge; no more.

mod body;
mod connections;
mod http;
mod inbox;
mod pages;
mod poll;
mod slack;
mod socket;

pub use self::connections::serve;
pub use self::http::router;
pub use self::poll::poll;
pub use self::socket::listen;
