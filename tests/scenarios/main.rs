//! Scenarios that drive the real binary, with real git, a real engine and a real database.

#[macro_use]
mod support;

mod after_merge;
mod applies;
mod atlantis;
mod backups;
mod before_merge;
mod bench;
mod calls;
#[cfg(target_os = "linux")]
mod checkouts;
mod command_line;
mod comparison;
#[cfg(target_os = "linux")]
mod confinement;
mod conversations;
mod crashes;
mod credentials;
mod discovery;
mod disk;
mod doctor;
mod drift;
mod estate;
mod forge_rules;
mod github_app;
mod gitlab;
mod hcp;
mod histories;
mod home;
mod identity;
mod keys;
mod layers;
mod limits;
mod locks;
mod main_job;
mod merge_queue;
mod messages;
mod mirror;
mod monitoring;
mod network;
mod no_ops;
mod outages;
mod pacing;
mod plan_cases;
mod policies;
#[cfg(target_os = "linux")]
mod processes;
mod providers;
mod pulls;
mod redaction;
mod refusals;
mod replicas;
mod reuse;
mod run_page;
mod scale;
mod second_person;
mod set_up;
mod several;
mod slack_types;
mod stacks;
mod stages;
mod start_up;
mod talk;
mod terminal;
mod terragrunt;
mod transports;
mod turns;
mod undelivered;
mod upgrade;
mod verbs;
mod versions;
mod watcher;
mod webhooks;
mod workflows;
mod workspaces;
