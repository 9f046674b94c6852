//! What each verb does, once its command has been authorised.

pub mod apply;
pub mod branch;
pub mod cancel;
pub mod history;
pub mod incidents;
pub mod link;
pub mod locks;
pub mod open_pull;
pub mod orphans;
pub mod plan;
pub mod promote;
pub mod repair;
pub mod second_person;
pub mod state;
pub mod status;
pub mod waive;
