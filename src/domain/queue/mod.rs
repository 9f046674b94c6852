//! Work that waits, and the servers that do it.

pub mod fair_queue;
pub mod heartbeat;
pub mod job;
