//! Reads only where the database is, for a command that needs none of the server's tokens.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde::Deserialize;

use super::expand::{Expansion, Variables, file_variable};
use super::{chosen, read, table, typed};
use crate::config::{Interval, Secret, Settings, default_data_dir};

/// The keys, with the variable that sets each where there is no file.
const KEYS: [(&str, &str); 2] = [
    ("data_dir", "PLANWIRE_DATA_DIR"),
    ("database_url", "PLANWIRE_DATABASE_URL"),
];

#[derive(Deserialize)]
pub struct DatabaseSettings {
    #[serde(default = "default_data_dir")]
    pub data_dir: PathBuf,
    pub database_url: Option<Secret>,
    /// `load_database` leaves this at its default, as it reads only the `KEYS`.
    #[serde(default = "Interval::seconds::<60>")]
    pub lease_time: Interval,
}

impl From<&Settings> for DatabaseSettings {
    fn from(settings: &Settings) -> Self {
        Self {
            data_dir: settings.data_dir.clone(),
            database_url: settings.database_url.clone(),
            lease_time: settings.lease_time,
        }
    }
}

pub fn load_database(file: Option<&Path>, variables: &Variables) -> Result<DatabaseSettings> {
    let is_set = |name: &str| variables.get(name).is_some_and(|value| !value.is_empty());
    let (text, source) = match chosen(file) {
        Some(file) => (read(file)?, file),
        None => {
            let set = KEYS
                .iter()
                .filter(|(_, name)| is_set(name) || is_set(&file_variable(name)));
            let lines = set.map(|(key, name)| format!("{key} = \"${{{name}}}\"\n"));
            (lines.collect(), Path::new("the environment"))
        }
    };
    let mut written = table(&text).map_err(|mistake| mistake.in_file(source))?;
    let entries = std::mem::take(written.get_mut()).into_iter();
    let wanted = entries.filter(|(key, _)| KEYS.iter().any(|(own, _)| own == key.get_ref()));
    written.get_mut().extend(wanted);
    let expanded = Expansion::of(variables).expand_all(written.get_mut());
    expanded.map_err(|error| anyhow!("{}: {}", error.path.join("."), error.message))?;
    typed(&text, written).map_err(|mistake| mistake.in_file(source))
}
