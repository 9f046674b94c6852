//! Runs the migrations, and checks the state of a database's schema.

use anyhow::{Result, bail};
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::query;

use super::{Database, ReadTx, Store};

/// The error text for a database that has migrations which this version does not know.
pub const NEWER_SCHEMA: &str = "a newer Planwire has written to it; run that version";

pub(super) static MIGRATIONS: Migrator = sqlx::migrate!();

impl Store {
    pub(super) async fn migrated(self) -> Result<Self> {
        match MIGRATIONS.run(&self.pool).await {
            Err(MigrateError::VersionMissing(_)) => bail!(NEWER_SCHEMA),
            migrated => migrated?,
        }
        self.record_earlier_applies().await?;
        self.add_earlier_terms().await?;
        Ok(self)
    }
}

impl ReadTx {
    /// Whether the database has been migrated, which means that a server has started on it.
    pub async fn has_schema(&mut self) -> Result<bool> {
        let sql = match self.store.dialect {
            Database::Sqlite => "SELECT 1 FROM sqlite_master WHERE name = '_sqlx_migrations'",
            Database::Postgres { .. } => {
                "SELECT 1 WHERE to_regclass('_sqlx_migrations') IS NOT NULL"
            }
        };
        self.exists(query(sql)).await
    }

    /// Whether a server of this version has yet to start on it.
    pub async fn has_older_schema(&mut self) -> Result<bool> {
        let select = query("SELECT version FROM _sqlx_migrations WHERE version >= $1")
            .bind(latest_version());
        Ok(!self.exists(select).await?)
    }

    /// Whether a newer Planwire has changed the schema.
    pub async fn has_newer_schema(&mut self) -> Result<bool> {
        let select =
            query("SELECT version FROM _sqlx_migrations WHERE version > $1").bind(latest_version());
        self.exists(select).await
    }

    /// Whether the database user may create tables. Since PostgreSQL 15, only a database's owner
    /// may by default.
    pub async fn may_create_tables(&mut self) -> Result<bool> {
        let sql = "SELECT 1 WHERE has_schema_privilege(current_schema(), 'CREATE')";
        Ok(self.store.dialect == Database::Sqlite || self.exists(query(sql)).await?)
    }
}

fn latest_version() -> Option<i64> {
    MIGRATIONS.iter().map(|migration| migration.version).max()
}
