//! Scenarios that drive the real binary, with real git, a real engine and a real database.

#[macro_use]
mod support;

mod after_merge;
mod applies;
mod before_merge;
mod calls;
mod command_line;
mod conversations;
mod credentials;
mod github_app;
mod gitlab;
mod histories;
mod identity;
mod locks;
mod main_job;
mod merge_queue;
mod messages;
mod mirror;
mod network;
mod outages;
mod plan_cases;
mod pulls;
mod refusals;
mod several;
mod start_up;
mod talk;
mod transports;
mod verbs;
mod watcher;
mod webhooks;
