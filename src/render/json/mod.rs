//! The JSON that programs read: the API's, that of events, and the lines of `planwire audit`. Its keys
//! are public, and its doc comments go into the OpenAPI description. The console shows the same values.

mod apply;
mod command;
mod event;
mod incident;
mod project;
mod pull;
mod run;

use chrono::{DateTime, SecondsFormat};
use serde::{Serialize, Serializer};
use utoipa::ToSchema;

pub use self::apply::Apply;
pub use self::command::Command;
pub use self::event::{IncidentStep, PagerDutyEvent, Webhook};
pub use self::incident::Incident;
pub use self::project::{Lock, Project, Unsettled};
pub use self::pull::{Pull, PullLink};
pub use self::run::{Run, RunProject, RunWithProjects};
use crate::domain::Timestamp;
use crate::domain::pull::RepoName;

/// A time in UTC, as RFC 3339 has it.
#[derive(Clone, Copy, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Time(pub Timestamp);

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let time = DateTime::from_timestamp_millis(self.0).unwrap_or_default();
        serializer.serialize_str(&time.to_rfc3339_opts(SecondsFormat::Millis, true))
    }
}

#[derive(Clone, Serialize, ToSchema)]
pub struct Repository {
    /// The name of its `[[forge]]`.
    pub forge: String,
    /// Its path, such as `acme/infra`.
    pub repo: String,
}

impl From<&RepoName> for Repository {
    fn from(name: &RepoName) -> Self {
        Self {
            forge: name.forge.clone(),
            repo: name.path.clone(),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page. Null on the last.
    pub next_cursor: Option<String>,
}
