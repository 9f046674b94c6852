//! The plan keys that replicas share.

use std::collections::BTreeMap;

use anyhow::Result;
use sqlx::{Row, query};

use super::columns::{Columns, json};
use super::{ReadTx, Tx};
use crate::domain::plan::id_for_runners;

/// A plan key as the database has it, which is only in encrypted form.
pub struct StoredKey {
    pub generation: i64,
    pub key_id: String,
    /// The encrypted copies of the key, by the name of the secret that each was sealed with.
    pub sealed: BTreeMap<String, String>,
}

impl ReadTx {
    /// Returns the plan keys, oldest first.
    pub async fn plan_keys(&mut self) -> Result<Vec<StoredKey>> {
        self.all(
            query("SELECT * FROM plan_keys ORDER BY generation"),
            |row| {
                let generation = row.try_get("generation")?;
                Ok(StoredKey {
                    generation,
                    key_id: row.text("key_id")?,
                    sealed: row.json("sealed")?,
                })
            },
        )
        .await
    }

    pub async fn has_server_with_key(&mut self, key_id: &str) -> Result<bool> {
        let select = query("SELECT host FROM servers WHERE key_id = $1").bind(key_id);
        self.exists(select).await
    }

    pub async fn has_plan_with_key(&mut self, key_id: &str) -> Result<bool> {
        let sql = "SELECT id FROM plans WHERE key_id IN ($1, $2) LIMIT 1";
        self.exists(query(sql).bind(key_id).bind(id_for_runners(key_id)))
            .await
    }
}

impl Tx {
    /// Locks the table of plan keys, and returns them, oldest first. Other servers wait until this
    /// transaction has ended. It works only on PostgreSQL.
    pub async fn lock_plan_keys(&mut self) -> Result<Vec<StoredKey>> {
        self.execute(query("LOCK TABLE plan_keys IN EXCLUSIVE MODE"))
            .await?;
        self.plan_keys().await
    }

    pub async fn save_plan_key(&mut self, key: &StoredKey) -> Result<()> {
        let sql = "INSERT INTO plan_keys (generation, key_id, sealed) VALUES ($1, $2, $3)
                   ON CONFLICT (generation) DO UPDATE SET sealed = $3";
        self.execute(
            query(sql)
                .bind(key.generation)
                .bind(&key.key_id)
                .bind(json(&key.sealed)?),
        )
        .await
        .map(drop)
    }

    pub async fn delete_plan_key(&mut self, key: &StoredKey) -> Result<()> {
        self.execute(query("DELETE FROM plan_keys WHERE generation = $1").bind(key.generation))
            .await
            .map(drop)
    }
}
