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
mod discovery;
mod github_app;
mod gitlab;
mod histories;
mod identity;
mod layers;
mod locks;
mod main_job;
mod merge_queue;
mod messages;
mod mirror;
mod network;
mod no_ops;
mod outages;
mod plan_cases;
mod pulls;
mod refusals;
mod scale;
mod several;
mod stages;
mod start_up;
mod talk;
mod terragrunt;
mod transports;
mod verbs;
mod watcher;
mod webhooks;
