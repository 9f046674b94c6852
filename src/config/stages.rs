//! Reads a repository's `stages`, each of which is written as a glob alone or as a table.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::domain::project::glob::Glob;
use crate::domain::rollout::stages::{StageRule, Stages};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    name: Option<String>,
    #[serde(deserialize_with = "globs")]
    projects: Vec<Glob>,
    #[serde(default)]
    confirm: bool,
}

struct Written(StageRule);

/// The visitor that reads a stage from a glob or a table, as `GlobForms` reads one glob or a list.
/// Untagged enums would read these forms too, but would lose the line and cause of a mistake.
struct StageForms;
struct GlobForms;

pub fn stages<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Stages, D::Error> {
    Ok(Stages(
        Vec::<Written>::deserialize(deserializer)?
            .into_iter()
            .map(|written| written.0)
            .collect(),
    ))
}

fn globs<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Glob>, D::Error> {
    deserializer.deserialize_any(GlobForms)
}

impl<'de> Deserialize<'de> for Written {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Table {
            name,
            projects,
            confirm,
        } = deserializer.deserialize_any(StageForms)?;
        let first = projects
            .first()
            .ok_or_else(|| D::Error::custom("a stage needs at least one glob in `projects`"))?;
        Ok(Self(StageRule {
            name: name.unwrap_or_else(|| first.as_str().to_owned()),
            projects,
            confirm,
        }))
    }
}

impl<'de> Visitor<'de> for StageForms {
    type Value = Table;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            r#"a project glob, or a table such as { projects = "prod/**", confirm = true }"#,
        )
    }

    fn visit_str<E: Error>(self, glob: &str) -> Result<Table, E> {
        Ok(Table {
            name: None,
            projects: GlobForms.visit_str(glob)?,
            confirm: false,
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Table, A::Error> {
        Table::deserialize(MapAccessDeserializer::new(table))
    }
}

impl<'de> Visitor<'de> for GlobForms {
    type Value = Vec<Glob>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a project glob, or a list of them")
    }

    fn visit_str<E: Error>(self, glob: &str) -> Result<Vec<Glob>, E> {
        Ok(vec![Glob::try_from(glob.to_owned()).map_err(E::custom)?])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<Glob>, A::Error> {
        Deserialize::deserialize(SeqAccessDeserializer::new(list))
    }
}
