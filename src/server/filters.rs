//! The query parameters that the console and the API share. An empty one is as good as none, as a form
//! sends every field.

use chrono::{NaiveDate, TimeDelta, Utc};
use serde::{Deserialize, Deserializer};
use utoipa::IntoParams;

use crate::domain::project::listed::ProjectFilter;
use crate::domain::pull::Repo;
use crate::domain::rollout::applied::SearchTerm;
use crate::queries::estate::{HistoryFilter, Paging};
use crate::util::text;

const USUAL_LIMIT: usize = 50;
const MAX_LIMIT: usize = 200;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// Only this repository: `acme/infra`, or `github:acme/infra`.
    #[serde(default, deserialize_with = "filled")]
    pub repo: Option<String>,
    /// The `next_cursor` of the page before.
    #[serde(default, deserialize_with = "filled")]
    cursor: Option<String>,
    /// How many items a page has: 50, or up to 200.
    limit: Option<usize>,
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ProjectQuery {
    /// A part of the name.
    #[serde(default, deserialize_with = "filled")]
    search: Option<String>,
    /// A directory that they are in, however deep.
    #[serde(default, deserialize_with = "filled")]
    folder: Option<String>,
    /// The name of a project, to get it with all that it depends on and all that depends on it.
    #[serde(default, deserialize_with = "filled")]
    around: Option<String>,
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    /// The name of a project.
    #[serde(default, deserialize_with = "filled")]
    project: Option<String>,
    /// A resource, one of its instances, or a module that it is in.
    #[serde(default, deserialize_with = "filled")]
    pub address: Option<String>,
    /// The login of someone who wrote, approved, merged, asked for or confirmed it.
    #[serde(default, deserialize_with = "filled")]
    person: Option<String>,
    /// `applied`, `failed` or `unknown`.
    #[serde(default, deserialize_with = "filled")]
    result: Option<String>,
    /// A date in UTC, a time with its zone, or a time ago such as `7d`.
    #[serde(default, deserialize_with = "filled")]
    since: Option<String>,
    /// The same. A date counts up to its end.
    #[serde(default, deserialize_with = "filled")]
    until: Option<String>,
}

/// A parameter that cannot be read.
pub struct BadParameter {
    pub name: &'static str,
    pub advice: &'static str,
}

impl BadParameter {
    pub const CURSOR: Self = Self {
        name: "cursor",
        advice: "use the `next_cursor` of the page before",
    };
}

impl ListQuery {
    pub fn paging(&self) -> Paging<'_> {
        Paging {
            cursor: self.cursor.as_deref(),
            limit: self.limit.unwrap_or(USUAL_LIMIT).clamp(1, MAX_LIMIT),
        }
    }

    pub fn wants(&self, repo: &Repo) -> bool {
        self.repo.as_ref().is_none_or(|given| {
            given.eq_ignore_ascii_case(&repo.name.path)
                || given.eq_ignore_ascii_case(&repo.name.to_string())
        })
    }
}

impl ProjectQuery {
    pub fn filter(&self) -> ProjectFilter {
        ProjectFilter {
            search: self.search.clone(),
            folder: self.folder.clone(),
            around: self.around.clone(),
        }
    }

    pub fn given(&self) -> Vec<(&'static str, &Option<String>)> {
        vec![
            ("search", &self.search),
            ("folder", &self.folder),
            ("around", &self.around),
        ]
    }
}

impl HistoryQuery {
    pub fn filter(&self) -> Result<HistoryFilter<'_>, BadParameter> {
        let result = self.result.as_deref();
        if result.is_some_and(|it| !["applied", "failed", "unknown"].contains(&it)) {
            return Err(BadParameter {
                name: "result",
                advice: "choose `applied`, `failed` or `unknown`",
            });
        }
        let terms = [
            self.project.as_deref().map(SearchTerm::Project),
            self.address.as_deref().map(SearchTerm::Address),
            self.person
                .as_deref()
                .map(|it| SearchTerm::Person(it.trim_start_matches('@'))),
            result.map(SearchTerm::Result),
        ];
        let time = |name, given: &Option<String>| {
            let read = given
                .as_deref()
                .map(|it| text::moment(it, Utc::now()))
                .transpose();
            let time = read.map_err(|advice| BadParameter { name, advice })?;
            Ok(time.map(|it| it.timestamp_millis()))
        };
        let is_date = self
            .until
            .as_ref()
            .is_some_and(|it| it.parse::<NaiveDate>().is_ok());
        let rest_of_day = TimeDelta::days(is_date.into()).num_milliseconds();
        Ok(HistoryFilter {
            terms: terms.into_iter().flatten().collect(),
            since: time("since", &self.since)?,
            until: time("until", &self.until)?.map(|it| it + rest_of_day),
        })
    }

    pub fn given(&self) -> Vec<(&'static str, &Option<String>)> {
        vec![
            ("project", &self.project),
            ("address", &self.address),
            ("person", &self.person),
            ("result", &self.result),
            ("since", &self.since),
            ("until", &self.until),
        ]
    }
}

fn filled<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let text = String::deserialize(deserializer)?;
    Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty()))
}
