//! Reads a setting that is either one list for a whole repository, or a list for each project glob.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::domain::project::glob::Glob;

/// Lists by project glob. A plain list is kept under `**`.
#[derive(Debug)]
pub struct ByProject<T>(pub BTreeMap<Glob, Vec<T>>);

/// The visitor that reads a list, or a table of lists. An untagged enum would read both forms too,
/// but would lose the line and cause of a mistake.
struct EitherForm<T>(PhantomData<T>);

impl<T> Default for ByProject<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for ByProject<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EitherForm(PhantomData))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for EitherForm<T> {
    type Value = ByProject<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a sequence")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        let everything = Glob::try_from("**".to_owned()).map_err(A::Error::custom)?;
        Ok(ByProject(
            [(
                everything,
                Deserialize::deserialize(SeqAccessDeserializer::new(list))?,
            )]
            .into(),
        ))
    }

    fn visit_map<A: MapAccess<'de>>(self, lists: A) -> Result<Self::Value, A::Error> {
        Deserialize::deserialize(MapAccessDeserializer::new(lists)).map(ByProject)
    }
}
