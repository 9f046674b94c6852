//! The keys with which OIDC tokens are signed.

use anyhow::Result;
use sqlx::{Row, query};

use super::columns::{Columns, json};
use super::{ReadTx, Tx};
use crate::domain::oidc::keys::SigningKey;

impl ReadTx {
    /// Returns every key, oldest first.
    pub async fn signing_keys(&mut self) -> Result<Vec<SigningKey>> {
        let select = query("SELECT * FROM signing_keys ORDER BY generation");
        self.all(select, |row| {
            Ok(SigningKey {
                generation: row.try_get("generation")?,
                public: row.json("public_key")?,
                sealed: row.text("sealed")?,
                signs_from: row.try_get("signs_from")?,
            })
        })
        .await
    }
}

impl Tx {
    /// Adds a key. Returns false if another server has added one of its generation first.
    pub async fn add_signing_key(&mut self, key: &SigningKey) -> Result<bool> {
        let sql = "INSERT INTO signing_keys (generation, public_key, sealed, signs_from) VALUES ($1, $2, $3, $4)
                   ON CONFLICT DO NOTHING";
        let insert = query(sql).bind(key.generation).bind(json(&key.public)?);
        self.execute(insert.bind(&key.sealed).bind(key.signs_from))
            .await
    }

    pub async fn reseal_signing_key(&mut self, generation: i64, sealed: &str) -> Result<()> {
        let update = query("UPDATE signing_keys SET sealed = $2 WHERE generation = $1");
        self.execute(update.bind(generation).bind(sealed))
            .await
            .map(drop)
    }

    pub async fn delete_signing_keys_before(&mut self, generation: i64) -> Result<()> {
        let delete = query("DELETE FROM signing_keys WHERE generation < $1").bind(generation);
        self.execute(delete).await.map(drop)
    }
}
