//! The jobs, with one module for each kind. Each loads what it needs, asks `domain` what to do, and
//! does it.

pub mod apply;
pub mod auto_approve;
pub mod automerge;
pub mod comment_sync;
pub mod deliver;
pub mod drift;
pub mod hooks;
pub mod merge_queue;
pub mod plan;
pub mod poll;
mod project_list;
pub mod retention;
pub mod timers;
pub mod worker;
