//! The ways in which Planwire is reached: HTTP routes, Socket Mode and the poll timer. What comes
//! in is only verified, stored and acknowledged here, and jobs do the rest. Some routes only show
//! something, such as metrics, the console or the page of a run.

mod api;
mod body;
mod connections;
mod console;
mod filters;
mod headers;
mod http;
mod inbox;
mod metrics;
mod oidc;
mod poller;
mod probes;
mod run_page;
mod runners;
mod session;
mod slack;
mod socket_mode;

pub use self::connections::serve;
pub use self::http::router;
pub use self::poller::poll;
pub use self::socket_mode::listen;
