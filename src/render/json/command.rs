//! A command that came through the API.

use serde::Serialize;
use utoipa::ToSchema;

use super::Time;

#[derive(Serialize, ToSchema)]
pub struct Command {
    pub id: String,
    /// Its text, with the value of any `-var` masked.
    pub command: String,
    pub received_at: Time,
    pub finished_at: Option<Time>,
    /// `done` if it changed or started something, `answered` if it only read, or `refused`. Null until
    /// it has been carried out.
    pub outcome: Option<String>,
    /// What was done, or which rule refused it, such as `locked` or `no_access`.
    pub kind: Option<String>,
    /// What a person would have been told. It is kept for a week.
    pub answer: Option<String>,
    /// The id of the apply that it has started or taken up.
    pub run: Option<String>,
}
