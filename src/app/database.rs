//! Opens the server's database for the commands that only look at it.

use anyhow::{Context, Result, ensure};

use crate::config::DatabaseSettings;
use crate::data_dir::DATABASE;
use crate::store::{NEWER_SCHEMA, Store};

/// Opens the server's database, for a command that runs beside it. `None` if no server has started
/// on it yet.
pub async fn existing_store(settings: &DatabaseSettings) -> Result<Option<Store>> {
    let file = settings.data_dir.join(DATABASE);
    let opened = async {
        let store = match &settings.database_url {
            Some(url) => Store::connect_postgres(url.expose(), settings.lease_time.0).await?,
            None if file.try_exists()? => Store::connect_sqlite(&file).await?,
            None => return Ok(None),
        };
        let mut tx = store.read().await?;
        if !tx.has_schema().await? {
            ensure!(
                tx.may_create_tables().await?,
                "its user may not create tables; make that user the database's owner"
            );
            return Ok(None);
        }
        ensure!(!tx.has_newer_schema().await?, NEWER_SCHEMA);
        Ok(Some(store))
    };
    let name = if settings.database_url.is_some() {
        "the database at `database_url`".into()
    } else {
        file.to_string_lossy()
    };
    opened.await.with_context(|| format!("cannot use {name}"))
}
