//! The ways in which Planwire hears that something may have changed. They verify, store and acknowledge; no more.

mod http;
mod poll;

pub use self::http::router;
pub use self::poll::poll;
