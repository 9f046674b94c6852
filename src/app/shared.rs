//! What the servers of one deployment share, and lend to a command that runs beside them.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::keys;
use crate::config::Settings;
use crate::domain::plan::Keys;
use crate::store::Store;

/// The deployment's database, and the keys that open what is sealed in it.
#[derive(Clone)]
pub struct Shared {
    pub store: Store,
    pub keys: Arc<Keys>,
}

impl Shared {
    /// Returns a value as it is to be stored, where it may hold a secret.
    pub fn seal(&self, value: &impl Serialize) -> Result<String> {
        Ok(self.keys.current.seal(&serde_json::to_string(value)?))
    }

    pub fn open<T: DeserializeOwned>(&self, sealed: &str) -> Result<T> {
        let text = self
            .keys
            .open(sealed)
            .context("it was sealed with another plan key")?;
        Ok(serde_json::from_str(&text)?)
    }

    /// Finds the keys of a database on which a server has started. It changes nothing.
    pub async fn beside_server(settings: &Settings, store: Option<Store>) -> Result<Self> {
        let advice = "start a server of this version first";
        let Some(store) = store else {
            bail!("there is no database yet; {advice}");
        };
        let is_older = store.read().await?.has_older_schema().await?;
        ensure!(!is_older, "the database is of an older version; {advice}");
        Ok(Self {
            keys: Arc::new(keys::existing(settings, &store).await?),
            store,
        })
    }
}
