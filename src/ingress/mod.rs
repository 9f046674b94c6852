//! The ways in which Planwire hears of anything. They verify, store and acknowledge; no more.

mod body;
mod http;
mod inbox;
mod poll;
mod slack;
mod socket;

pub use self::http::router;
pub use self::poll::poll;
pub use self::socket::listen;
