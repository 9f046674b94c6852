//! Moves values in and out of the only column types that both databases share: text and integers.

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::{Any, Row};

pub type Query<'q> = sqlx::query::Query<'q, Any, AnyArguments>;

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)?)
}

/// Serialises a value as JSON, and leaves `None` to be stored as NULL.
pub fn optional_json(value: Option<&impl Serialize>) -> Result<Option<String>> {
    value.map(json).transpose()
}

/// Removes NUL characters from outside text, as PostgreSQL refuses to store them.
pub fn storable(text: &str) -> String {
    text.replace('\0', "")
}

/// Returns the serialised name of an enum variant that holds no data, without its quotes.
pub fn word(variant: &impl Serialize) -> Result<String> {
    Ok(json(variant)?.trim_matches('"').to_owned())
}

/// Reads typed values from a row's columns.
pub trait Columns {
    /// Reads a text column as a string, an id or a variant's name (see `word`), or an `Option` of
    /// one.
    fn text<T: DeserializeOwned>(&self, column: &str) -> Result<T>;
    /// Reads a column that holds JSON. NULL reads as `None`.
    fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T>;
    /// Reads an integer column as a boolean: true unless it is 0.
    fn flag(&self, column: &str) -> Result<bool>;
}

impl Columns for AnyRow {
    fn text<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        let text: Option<String> = self.try_get(column)?;
        serde_json::from_value(text.map_or(Value::Null, Value::String))
            .with_context(|| format!("cannot read column {column}"))
    }

    fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        let text: Option<String> = self.try_get(column)?;
        serde_json::from_str(text.as_deref().unwrap_or("null"))
            .with_context(|| format!("cannot read column {column}"))
    }

    fn flag(&self, column: &str) -> Result<bool> {
        Ok(self.try_get::<i64, _>(column)? != 0)
    }
}
