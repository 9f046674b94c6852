//! Scenarios that drive the real binary, with real git, a real engine and a real database.

#[macro_use]
mod support;

mod applies;
mod command_line;
mod credentials;
mod histories;
mod main_job;
mod messages;
mod outages;
mod plan_cases;
mod pulls;
mod start_up;
mod webhooks;
